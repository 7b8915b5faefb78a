"""The `admctl` command."""

from admctl import terminal

app = terminal.new_app("Admission control for gateways that fill up.")


def main() -> None:
    terminal.run(app)
