"""The `admsim` command."""

from admctl import terminal
from admsim.commands import compare, demo, experiment, run, scenarios, solve

app = terminal.new_app("Simulate traffic through admctl, and measure what it earns.")
app.command()(demo.demo)
app.command()(solve.solve)
app.command()(run.run)
app.command()(compare.compare)
app.command()(experiment.experiment)
app.command()(scenarios.scenarios)


def main() -> None:
    terminal.run(app)
