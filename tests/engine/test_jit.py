"""numba's own cache would go on running a kernel's old callee."""

import os
import subprocess
import sys

KERNEL = """
from admsim.callee import answer
from admctl.core.jit import lean_kernel

@lean_kernel
def ask():
    return answer()
"""
CALLEE = """
from admctl.core.jit import inline

@inline
def answer():
    return {}
"""
ASK = "from admsim.kernel import ask; print(ask(), len(ask.stats.cache_hits))"


def test_a_kernel_is_cached_until_its_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "admsim"  # found before the real one
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "kernel.py").write_text(KERNEL)

    def answer_and_cache_hits(answer):
        (package / "callee.py").write_text(CALLEE.format(answer))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", ASK]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [answer_and_cache_hits(each) for each in (1, 1, 2)] == [
        ["1", "0"],
        ["1", "1"],
        ["2", "0"],
    ]
