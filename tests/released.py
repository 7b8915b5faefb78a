"""The code of version 0.1, as it was released."""

import io
import subprocess
import tarfile
from pathlib import Path

from tests import needs

COMMIT = "434e238"


def unpack(folder):
    """Python finds it there before today's, when run in that folder."""
    git = [needs.program("git"), "-C", Path(__file__).parents[1], "archive", COMMIT, "admctl"]
    archive = subprocess.run(git, capture_output=True)
    if archive.returncode:
        needs.unavailable("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder
