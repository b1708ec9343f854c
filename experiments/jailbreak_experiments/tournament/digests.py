"""A digest of all that decides a policy's play: its code, and every value that the code reaches."""

import contextlib
import copyreg
import dis
import functools
import hashlib
import importlib.util
import inspect
import io
import sys
import threading
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jailbreak_agents.networks.policy import TrainedPolicy
from jailbreak_env.engine.policy import BatchPolicy
from jailbreak_env.support.errors import OUR_PACKAGES
from jailbreak_experiments.tournament.isolation import is_generator

_PLAIN = (type(None), bool, int, float, complex, str, type(...), types.GetSetDescriptorType)
_INERT = (type(threading.Lock()), type(threading.RLock()))
_BOOKKEEPING = ("_abc_impl", "_seed", "_decisions")  # the last two are set anew for each chunk


def digest_of(policy: Any) -> str | None:
    """None if it cannot be told, because the policy holds something like a socket or a C library.

    Libraries count by name only. Files that a policy opens while it plays do not count.
    """
    try:
        return _own_digest(policy) or _Digests().of(policy).hex()
    except Exception:  # whatever pickling a user's object may raise
        return None


def is_users(module: Any) -> bool:
    """Whether a module is neither ours, nor Python's, nor an installed library's."""
    name, file = getattr(module, "__name__", "__main__"), getattr(module, "__file__", None)
    if name == "__main__":
        return True
    known = name.partition(".")[0] in (*OUR_PACKAGES, *sys.stdlib_module_names)
    return not (known or {"site-packages", "dist-packages"} & set(Path(file or "").parts))


def users_network(policy: Any) -> Any:
    """The torch module of a run that trained the user's own class."""
    return getattr(policy, "module", None) if isinstance(policy, TrainedPolicy) else None


def _own_digest(value: Any) -> str | None:
    """A policy may state its digest. One that it only inherits misses what its class adds."""
    if not hasattr(type(value), "act") or users_network(value) is not None:
        return None
    stated = "digest" in {*vars(type(value)), *getattr(value, "__dict__", ())}
    digest = getattr(value, "digest", None) if stated or _is_library(type(value)) else None
    return digest if isinstance(digest, str) else None


def _is_library(code: Any) -> bool:
    """Whether this is a library's function or class, and is found there under its name."""
    found = module = sys.modules.get(getattr(code, "__module__", None) or "")
    for name in str(getattr(code, "__qualname__", "")).split("."):
        found = getattr(found, name, None)
    return found is code and not is_users(module)


class _Digests:
    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, bytes]] = {}  # holds each value, so that no id is reused

    def of(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return hashlib.sha256(ascii(value).encode()).digest()
        if isinstance(value, bytes):
            return hashlib.sha256(b"\0" + value).digest()
        if id(value) not in self._known:
            self._known[id(value)] = value, b"a cycle"
            parts = list(map(self.of, _parts(value)))
            parts = sorted(parts) if isinstance(value, set | frozenset) else parts
            whole = b"".join([type(value).__name__.encode(), *parts])
            self._known[id(value)] = value, hashlib.sha256(whole).digest()
        return self._known[id(value)][1]


def _parts(value: Any) -> list[Any]:
    if is_generator(value) or isinstance(value, _INERT):
        return []  # the arena seeds each generator itself
    if isinstance(value, io.IOBase) and value.writable() and not value.readable():
        return []  # a log
    if type(value) in (list, tuple, set, frozenset):
        return list(value)
    if type(value) in (dict, types.MappingProxyType):
        return list(value.items())
    if type(value) is np.ndarray:
        data = value.tolist() if value.dtype.hasobject else value.tobytes()
        return [str(value.dtype), value.shape, data]
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return [str(value.dtype), value.detach().cpu().double().numpy()]
    return _code_parts(value) or _object_parts(value)


def _code_parts(value: Any) -> list[Any]:
    if inspect.ismodule(value):
        return [value.__name__]
    if inspect.iscode(value):
        return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if callable(value) and _is_library(value):
        return [value.__qualname__]
    if inspect.isclass(value):
        members = vars(value).items()
        kept = {n: m for n, m in members if not n.startswith("__") or inspect.isfunction(m)}
        return [value.__bases__, _without_bookkeeping(kept)]
    if inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        defaults = value.__defaults__, value.__kwdefaults__
        return [value.__code__, defaults, cells, vars(value), *_globals_of(value)]
    if "__wrapped__" in dir(value):  # a static or class method, a cache, or a compiled function
        return [value.__wrapped__]
    return []


def _object_parts(value: Any) -> list[Any]:
    if digest := _own_digest(value):
        return [digest]
    if (network := users_network(value)) is not None and _is_library(type(value)):
        return [value.digest, network]  # its own digest misses what the class's code reaches
    if isinstance(value, BatchPolicy):
        return [type(value), _without_bookkeeping(vars(value))]
    reducer = copyreg.dispatch_table.get(type(value))
    recipe = reducer(value) if reducer else value.__reduce_ex__(4)  # what pickle would store
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _without_bookkeeping(members: dict[str, Any]) -> dict[str, Any]:
    return {name: member for name, member in members.items() if name not in _BOOKKEEPING}


def _globals_of(function: Any) -> Iterator[Any]:
    """The globals that a function names, and what it names inside the user's other modules."""
    if not is_users(sys.modules.get(function.__globals__.get("__name__"))):
        return  # a library's decorator, which holds the user's function in its closure
    steps = list(_instructions(function.__code__))
    names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    loaded = sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"})
    reached = [function.__globals__[name] for name in loaded if name in function.__globals__]
    for value in reached:
        yield value
        if inspect.ismodule(value) and is_users(value):
            inside = (vars(value)[name] for name in names if name in vars(value))
            reached += [each for each in inside if not any(each is old for old in reached)]
    for name in sorted({step.argval for step in steps if step.opname == "IMPORT_NAME"}):
        with contextlib.suppress(ImportError, ValueError, AttributeError, TypeError, OSError):
            found: Any = importlib.util.find_spec(name)
            if is_users(types.SimpleNamespace(__name__=name, __file__=found.origin)):
                yield Path(found.origin).read_bytes()


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)
