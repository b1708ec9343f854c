"""How kernels are compiled and where the machine code is cached."""

import functools
import hashlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# One element of a structured array. Numba passes it by pointer, with no reference counting.
Record: TypeAlias = Any

_njit: Any = numba.njit  # its type stubs leave out the options that skip unused wrappers


def inline(function: Function) -> Function:
    """Compile a function that only kernels call, into its callers."""
    compiled = _njit(
        forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
    )(function)
    return cast(Function, compiled)


def instruction(function: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by its LLVM code, where Python cannot express the fast way."""
    return intrinsic(prefer_literal=True)(function)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached if possible."""
    compiled = _njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    folder = _cache_folder(function.__module__.partition(".")[0])
    if folder is not None and not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        settings: Any = numba.config
        previous, settings.CACHE_DIR = settings.CACHE_DIR, str(folder)
        try:
            compiled.enable_caching()
        finally:
            settings.CACHE_DIR = previous
    return cast(Function, compiled)


@functools.cache
def _cache_folder(package: str) -> Path | None:
    name = f"kernels-{_fingerprint(package)}"
    for root in _cache_roots():
        try:
            (root / name).mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=root / name) as probe:
                probe.write(b"a full disk fails here")
        except OSError:
            continue
        return root / name
    return None


def _cache_roots() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
    yield Path(__file__).parent / "__pycache__"
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    if home.is_absolute():
        yield home / "jailbreak-env"


def _fingerprint(package: str) -> str:
    """Hash every module that imports this one.

    Numba notices edits to a kernel's own file only, and would keep running stale copies of the
    functions and constants that it takes from other files.
    """
    digest = hashlib.sha256(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
    for name in sorted({"jailbreak_env", package}):
        for folder in getattr(sys.modules[name], "__path__", ()):
            for path in sorted(Path(folder).rglob("*.py")):
                source = path.read_bytes()
                if b"core.compile import" in source:
                    digest.update(source)
    return digest.hexdigest()[:16]
