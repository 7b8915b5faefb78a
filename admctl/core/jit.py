"""How kernels are compiled and cached.

numba's own cache notices a change only in a kernel's own file, and none in its flags. So each
module's kernels go in a folder named for a hash of the module, all it imports, and the flags.
"""

import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Record = Any  # one element of a structured array; in a kernel, a reference to it

F = TypeVar("F", bound=Callable[..., Any])

_OWN_IMPORT = re.compile(rb"^(?:from|import) (admctl|admsim)([\w.]*)", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile a function that Python calls, and that may allocate arrays."""
    return _compile(function)


def lean_kernel(function: F) -> F:
    """Compile a function that allocates nothing, and so need not count references to arrays."""
    return _compile(function, _nrt=False)


def background_kernel(function: F) -> F:
    """Compile a lean kernel that lets other threads run meanwhile."""
    return _compile(function, _nrt=False, nogil=True)


def inline(function: F) -> F:
    """Compile a small step into the kernels that call it. Only they can, and it cannot allocate."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(F, numba.njit(_nrt=False, forceinline=True, **options)(function))


def subroutine(function: F) -> F:
    """As `inline`, for a step that is large or seldom taken: it is called, and so compiled once."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(F, numba.njit(_nrt=False, **options)(function))


def plain_or_inline(function: F) -> F:
    """Leave a function as it is for Python, and compile it into any kernel that calls it."""
    return cast(F, register_jitable(_nrt=False, forceinline=True, error_model="numpy")(function))


def for_types_of(function: F, *arguments: object) -> F:
    """The kernel's machine code for arguments of just these types, which it will not check.

    Working out the types of a dozen arrays takes numba longer than deciding on a flow.
    """
    return cast(F, cast(Any, function).compile(tuple(map(numba.typeof, arguments))))


def cache_root() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("admctl"))


def _compile(function: F, **options: bool) -> F:
    folder = _cache_folder(Path(function.__code__.co_filename))
    compile_ = numba.njit(cache=bool(folder), error_model="numpy", no_cfunc_wrapper=True, **options)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder
    try:
        return cast(F, compile_(function))
    finally:
        numba.config.CACHE_DIR = usual


@functools.cache
def _cache_folder(module: Path) -> str:
    """Empty where nothing can be written: kernels are then compiled at each start."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for source in sorted(_with_imports(module, set())):
        digest.update(_read(source))
    folder = cache_root() / f"{module.stem}-{digest.hexdigest()[:16]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return ""
    return str(folder) if os.access(folder, os.W_OK) else ""


def _with_imports(module: Path, found: set[Path]) -> set[Path]:
    found.add(module)
    for imported in _imports(module):
        if imported not in found:
            _with_imports(imported, found)
    return found


@functools.cache
def _imports(module: Path) -> list[Path]:
    paths: list[Path] = []
    for package, dotted in _OWN_IMPORT.findall(_read(module)):
        root = Path(sys.modules[package.decode()].__path__[0])
        target = root.joinpath(*dotted.decode().split("."))
        if not target.is_dir():
            paths.append(target.with_suffix(".py"))
        else:
            # Any module that the importer mentions might be among the imported names.
            words = {*re.findall(r"\w+", _read(module).decode()), "__init__"}
            paths.extend(path for path in target.glob("*.py") if path.stem in words)
    return paths


@functools.cache
def _read(source: Path) -> bytes:
    return source.read_bytes()
