"""Keeping users' policies from carrying anything from one seat, or one chunk, to another."""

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

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.language import LanguageModel
from jailbreak_agents.entrants.mixture import Mixture
from jailbreak_agents.entrants.program import Program
from jailbreak_agents.networks.trained import TrainedPolicy
from jailbreak_agents.users_code import random_state_seeded
from jailbreak_env.engine.policy import Baseline, BatchPolicy, FunctionPolicy
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import OUR_PACKAGES

# The limits of the search for a policy's generators and programs, and where it does not look.
DEEPEST = 7
WIDEST = 64
LIBRARIES = (*OUR_PACKAGES, "numpy")
# Our classes that hold an object of the user's, which has to be copied as a policy is.
WRAPPERS = (FunctionPolicy, TrainedPolicy, LanguageModel, Mixture, Entrant)

# The global generators belong to the process, and a Dask worker may have several threads.
one_at_a_time = threading.RLock()


def users_network(policy: Any) -> Any:
    """The torch module of a run that trained the user's own class."""
    return getattr(policy, "module", None) if isinstance(policy, TrainedPolicy) else None


def is_compiled(policy: Any) -> bool:
    """Whether it plays inside the game's kernel, where there is nothing to isolate."""
    if type(policy) is Mixture:
        return all(is_compiled(member.policy) for member in policy.members)
    return type(policy) is Baseline


def is_copied(policy: Any) -> bool:
    """Whether it could remember a game.

    A plain function has no `self` to remember with, and a class may say that it is `stateless`.
    A subclass does not inherit that, since it may add state.
    """
    if type(policy) is Mixture:
        return any(is_copied(member.policy) for member in policy.members)
    if type(policy) is FunctionPolicy:
        return not inspect.isfunction(policy.function)
    is_stateless = "stateless" in vars(type(policy)) and policy.stateless
    return not (is_stateless or is_compiled(policy))


class Programs(dict[str, Program]):
    """The processes of outside programs, by where in a policy each was found."""

    def close(self) -> None:
        while self:
            self.popitem()[1].close()


@contextlib.contextmanager
def isolated(policies: Mapping[Any, Any], seed: int, programs: Programs) -> Iterator[list[Any]]:
    """A copy of the policy under each key, with every generator in reach seeded, on one thread.

    Copies alone would repeat one random stream in every chunk. The caller's generators are put
    back afterwards. Threads are limited because they can change the order of a network's sums.

    Each key has processes of its own for its outside programs, which stay for the next call.
    """
    with one_at_a_time, contextlib.ExitStack() as undo:
        copies = []
        for key, policy in policies.items():
            stand_ins = {
                id(found): programs.setdefault(path, found.another())
                for path, found in _reachable(policy, str(key), set(), DEEPEST)
                if isinstance(found, Program)
            }
            copies.append(_copy(policy, stand_ins) if is_copied(policy) else policy)
        undo.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        undo.enter_context(random_state_seeded(seed))
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        seen: set[int] = set()
        for place, policy in enumerate(copies):
            for path, found in _reachable(policy, str(place), seen, DEEPEST):
                if _is_generator(found):
                    _reseed(found, derive_seed(seed, zlib.crc32(path.encode())), undo.callback)
        yield copies


@functools.lru_cache(maxsize=1)
def _thread_pools(_modules_loaded: int) -> ThreadpoolController:
    """Scanning the loaded libraries is slow, and only an import can add one."""
    return ThreadpoolController()


def _copy(value: Any, stand_ins: dict[int, Program], by_parts: bool = True) -> Any:
    """A deep copy, in which an attribute that holds a lock, a socket or the like is shared."""
    with contextlib.suppress(Exception):
        return copy.deepcopy(value, dict(stand_ins))
    if not by_parts or hasattr(value, "__del__"):  # which would close what is shared
        return value
    if type(value) is tuple:  # such as a mixture's members
        return tuple(_copy(part, stand_ins) for part in value)
    with contextlib.suppress(Exception):
        twin = copy.copy(value)
        for name, part in vars(value).items():
            vars(twin)[name] = _copy(part, stand_ins, by_parts=isinstance(value, WRAPPERS))
        return twin
    return value


def _is_generator(value: object) -> bool:
    """Whether it is a random generator that can be seeded."""
    torch_generator = getattr(sys.modules.get("torch"), "Generator", random.Random)
    kinds = np.random.Generator, np.random.RandomState, random.Random, torch_generator, BatchPolicy
    return isinstance(value, kinds) and not isinstance(value, random.SystemRandom)


def _reseed(generator: Any, seed: int, afterwards: Callable[..., Any]) -> None:
    """Seed a generator in place, and hand `afterwards` the call that restores it."""
    if isinstance(generator, BatchPolicy):
        before = {name: getattr(generator, name, 0) for name in ("_seed", "_decisions")}
        afterwards(vars(generator).update, before)
        vars(generator).update(_seed=seed, _decisions=0)
    elif isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        afterwards(setattr, bits, "state", bits.state)
        bits.state = type(bits)(seed).state
    elif isinstance(generator, np.random.RandomState):
        afterwards(generator.set_state, generator.get_state(legacy=False))
        generator.seed(seed >> 32)
    elif isinstance(generator, random.Random):
        afterwards(generator.setstate, generator.getstate())
        generator.seed(seed)
    else:  # torch's
        afterwards(generator.set_state, generator.get_state())
        generator.manual_seed(seed)


def _reachable(value: Any, path: str, seen: set[int], depth: int) -> Iterator[tuple[str, Any]]:
    """What a value leads to, each under a path that is the same in any process."""
    if id(value) not in seen:
        seen.add(id(value))
        yield path, value
        for name, part in _parts(value) if depth else ():
            yield from _reachable(part, f"{path}.{name}", seen, depth - 1)


def _parts(value: Any) -> list[tuple[object, Any]]:
    """What a value holds or uses, each under a name or a number."""
    if isinstance(value, BatchPolicy) and not is_copied(value):
        return []
    if type(value) is Mixture:
        return [(place, member.policy) for place, member in enumerate(value.members)]
    if inspect.isfunction(value):
        if (value.__module__ or "").partition(".")[0] in LIBRARIES:
            return []
        with contextlib.suppress(ValueError):  # a closure's cell may still be empty
            used = inspect.getclosurevars(value)
            named = {name: each for name, each in value.__globals__.items() if _is_generator(each)}
            named |= {**used.globals, **used.nonlocals, **(value.__kwdefaults__ or {})}
            return [*sorted(named.items()), *enumerate(value.__defaults__ or ())]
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
        if name in ("act", "act_batch", "__call__") or _is_generator(member)
    }
    return [*vars(value).items(), *sorted(members.items())]
