"""Making users' policies play a chunk the same way whatever they played before it."""

import contextlib
import copy
import functools
import inspect
import random
import sys
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from jailbreak_agents.users_code import random_state_seeded
from jailbreak_env.engine.policy import BatchPolicy, Policy
from jailbreak_env.kernels.chance import derive_seed

DEEPEST, WIDEST = 6, 64  # limits of the search for a policy's generators

# The global generators belong to the process, and a Dask worker may have several threads.
_one_at_a_time = threading.RLock()


@contextlib.contextmanager
def isolated(policies: Mapping[int, Policy], seed: int) -> Iterator[dict[int, Policy]]:
    """Copies of the policies, with every generator in reach seeded anew, on one thread.

    Copies alone would repeat one random stream in every chunk. The caller's generators are put
    back afterwards. Threads are limited because they can change the order of a network's sums.
    """
    copies = {index: _copy(policy) for index, policy in policies.items()}
    with _one_at_a_time, contextlib.ExitStack() as undo:
        undo.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        undo.enter_context(random_state_seeded(seed))
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        seen: set[int] = set()
        for place, policy in enumerate(copies.values()):
            for path, generator in _generators(policy, str(place), seen, DEEPEST):
                undo.callback(_reseed(generator, derive_seed(seed, zlib.crc32(path.encode()))))
        yield copies


@functools.lru_cache(maxsize=1)
def _thread_pools(_modules_loaded: int) -> ThreadpoolController:
    """Scanning the loaded libraries is slow, and only an import can add one."""
    return ThreadpoolController()


def is_generator(value: Any) -> bool:
    torch_generator = getattr(sys.modules.get("torch"), "Generator", random.Random)
    kinds = np.random.Generator, np.random.RandomState, random.Random, torch_generator
    return isinstance(value, kinds)


def _has_dice(value: Any) -> bool:
    return is_generator(value) or isinstance(value, BatchPolicy)


def _copy(policy: Policy) -> Policy:
    try:
        return copy.deepcopy(policy)
    except Exception:  # it holds a lock, a socket or the like
        return policy


def _reseed(generator: Any, seed: int) -> Callable[[], Any]:
    """Seed a generator in place, and return what restores it."""
    if isinstance(generator, BatchPolicy):
        before = {name: getattr(generator, name, 0) for name in ("_seed", "_decisions")}
        vars(generator).update(_seed=seed, _decisions=0)
        return functools.partial(vars(generator).update, before)
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        restore = functools.partial(setattr, bits, "state", bits.state)
        bits.state = type(bits)(seed).state
        return restore
    if isinstance(generator, np.random.RandomState):
        restore = functools.partial(generator.set_state, generator.get_state(legacy=False))
        generator.seed(seed >> 32)
        return restore
    if not isinstance(generator, random.Random):  # torch's
        restore = functools.partial(generator.set_state, generator.get_state())
        generator.manual_seed(seed)
        return restore
    restore = functools.partial(generator.setstate, generator.getstate())
    generator.seed(seed)
    return restore


def _generators(value: Any, path: str, seen: set[int], depth: int) -> Iterator[tuple[str, Any]]:
    """The generators that a value leads to, each under a path that is the same in any process."""
    if id(value) in seen or isinstance(value, random.SystemRandom):
        return
    seen.add(id(value))
    if _has_dice(value):
        yield path, value
    if depth:
        for name, part in _parts(value):
            yield from _generators(part, f"{path}.{name}", seen, depth - 1)


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if inspect.isfunction(value):
        with contextlib.suppress(ValueError):  # a closure's cell may still be empty
            reach = inspect.getclosurevars(value)
            shared = {n: v for n, v in value.__globals__.items() if _has_dice(v)}
            named = {**shared, **reach.globals, **reach.nonlocals, **(value.__kwdefaults__ or {})}
            ours = value.__module__ and value.__module__.startswith(("jailbreak_", "numpy"))
            return [] if ours else [*sorted(named.items()), *enumerate(value.__defaults__ or ())]
    if inspect.ismethod(value):
        return [("self", value.__self__), ("function", value.__func__)]
    if isinstance(value, functools.partial):
        return [("function", value.func), *enumerate(value.args), *value.keywords.items()]
    if isinstance(value, list | tuple):
        return list(enumerate(value[:WIDEST]))
    if isinstance(value, dict):
        return list(enumerate(value.values())) if len(value) <= WIDEST else []
    if inspect.ismodule(value) or inspect.isclass(value) or not hasattr(value, "__dict__"):
        return []
    members = {
        name: member
        for owner in reversed(type(value).__mro__)
        for name, member in vars(owner).items()
        if name in ("act", "act_batch", "__call__") or _has_dice(member)
    }
    return [*vars(value).items(), *sorted(members.items())]
