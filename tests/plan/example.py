import json

import numpy as np
from typer.testing import CliRunner

from admsim.cli import app


def plan(*arguments):
    """What `admsim plan` prints."""
    return CliRunner().invoke(app, ["plan", *map(str, arguments)], catch_exceptions=False).stdout


def planned(*arguments):
    return json.loads(plan(*arguments, "--json", "--no-report"))


def write_calls(path, column="class", values=("gold", "rest"), count=3000):
    """About 2 erlangs of the first value and 6 of the second, as (start, duration, value)."""
    random = np.random.default_rng(1)
    starts, holds = np.cumsum(random.integers(1, 15, count)), random.integers(1, 120, count)
    chosen = random.choice(values, count, p=[0.25, 0.75])
    calls = list(zip(starts.tolist(), holds.tolist(), chosen.tolist(), strict=True))
    path.write_text(json.dumps([{"start": at, "duration": s, column: v} for at, s, v in calls]))
    return calls
