"""The `admsim` command."""

import atexit
import gc

from admctl.cli import terminal
from admsim.commands import compare, demo, experiment, plan, run, scenarios, solve

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

app = terminal.new_app("Simulate traffic through admctl, and measure what it earns.")
app.command()(demo.demo)
app.command()(plan.plan)
app.command()(solve.solve)
app.command()(run.run)
app.command()(compare.compare)
app.command()(experiment.experiment)
app.command()(scenarios.scenarios)


def main() -> None:
    # numba's start-up makes many objects and no garbage: walking them took a fifth of a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    terminal.run(app)
