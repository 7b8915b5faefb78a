"""What the deployment tests share."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.daemon import PATIENCE_SECONDS

DEPLOY = Path(__file__).parents[2] / "deploy"
DEMO_CONFIG = DEPLOY / "compose/config/admctl.toml"


def output_of(*command, stdin=""):
    done = subprocess.run(
        list(map(str, command)),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def simulated_traffic(daemon, speed):
    """The traffic in the daemon's own configuration file, for as long as the block runs."""
    options = ("--target", daemon.address, "--speed", speed, "--arrivals", 200_000)
    return running(sys.executable, "-m", "admsim", "run", daemon.config_file, *options)
