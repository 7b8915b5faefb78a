from typer.testing import CliRunner

from admsim.cli import app

AWKWARD_NAME = "<script>alert(1)</script> $x$ [b]"
SCENARIO = f"""
[[pool]]
name = "a <b>pool"
capacity = 4
class = [{{ name = "voice", reward = 20 }}, {{ name = "{AWKWARD_NAME}", reward = 1 }}]

[traffic]
voice = {{ arrival_rate = 1, mean_hold = 3 }}
"{AWKWARD_NAME}" = {{ arrival_rate = 3, mean_hold = 3 }}
"""


def admsim(command, folder, *options, text=SCENARIO):
    """Run a command on the scenario, and return what it printed."""
    scenario = folder / "scenario.toml"
    scenario.write_text(text)
    arguments = [command, scenario, "--arrivals", 600, *options]
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
