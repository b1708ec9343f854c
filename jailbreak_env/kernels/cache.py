"""Compiled kernels on disk. Any failure to load or to save costs a recompile, and nothing else.

Numba's own cache will not do. It notices edits to a kernel's own file only, it raises when a file
is damaged or the disk is full, and processes that compile at once overwrite each other's index.
Here each signature has a file of its own, named by all that went into it, with a checksum.
"""

import contextlib
import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

from jailbreak_env.support.files import write_atomically

_ROOT = Path(__file__).parents[1]
_CHECKSUM_BYTES = 32


class KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        # Taken on import: a file that is edited later is not what this process compiles.
        self._sources = _fingerprint(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(signature, context.codegen()):
            with contextlib.suppress(Exception):
                content = path.read_bytes()
                checksum = content[:_CHECKSUM_BYTES]
                payload = content[_CHECKSUM_BYTES:]
                if hashlib.sha256(payload).digest() == checksum:
                    return compiler.CompileResult._rebuild(context, *serialize.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses in this process
            return
        for path in self._paths(signature, result.codegen):
            with contextlib.suppress(Exception):
                payload = serialize.dumps(result._reduce())
                write_atomically(path, hashlib.sha256(payload).digest() + payload)
                return

    def _paths(self, signature: Any, codegen: Any) -> Iterator[Path]:
        tools = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        settings = sorted(item for item in os.environ.items() if _alters_code(item[0]))
        key = repr((self._sources, signature, codegen.magic_tuple(), tools, settings))
        name = f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"
        return (folder / name for folder in _folders())


def _alters_code(variable: str) -> bool:
    return variable.startswith("NUMBA_") and not re.search("CACHE|THREAD", variable)


def _folders() -> Iterator[Path]:
    """The folder that the user chose, or else one in the package, then one in their home."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    if chosen:
        yield Path(chosen) / "jailbreak-env"
        return
    yield _ROOT / "__pycache__" / "kernels"
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    if home.is_absolute():
        yield home / "jailbreak-env"


@functools.cache
def _fingerprint(module: str) -> bytes:
    """A hash of all the source that a kernel of this module can take code or constants from."""
    return _toolkit_and_games() + _digest(sorted(_with_imports(module)))


@functools.cache
def _toolkit_and_games() -> bytes:
    """All of it, since the hooks reach a game's code without importing it."""
    folders = [Path(__file__).parent, *(path.parent for path in _ROOT.glob("*/rules.py"))]
    return _digest(
        sorted(path for each in folders if each.name != "jax" for path in each.glob("*.py"))
    )


def _with_imports(module: str) -> set[Path]:
    """A module's file and, outside this package, those of its own package that it leads to."""
    package = module.partition(".")[0]
    files = set()
    waiting = [module]
    while waiting:
        file = getattr(sys.modules.get(waiting.pop()), "__file__", None)
        if file and Path(file) not in files:
            files.add(Path(file))
            if package != _ROOT.name:
                waiting += _imported(package, Path(file).read_text(encoding="utf-8"))
    return files


def _imported(package: str, source: str) -> Iterator[str]:
    for module, names in re.findall(rf"^from ({package}\S*) import (\([^)]*|.*)", source, re.M):
        yield from (module, *(f"{module}.{name}" for name in re.findall(r"\w+", names)))


def _digest(paths: Iterable[Path]) -> bytes:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).digest()
