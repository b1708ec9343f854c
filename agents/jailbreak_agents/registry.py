"""Policies by name, by path, or by `module:attr`."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jailbreak_agents.networks.checkpoint import Checkpoint, load_checkpoint, load_policy
from jailbreak_agents.one_am.beliefs import Beliefs
from jailbreak_agents.one_am.heuristic import Heuristic
from jailbreak_agents.one_am.master import Master, MasterV1
from jailbreak_agents.one_am.search import Search
from jailbreak_agents.programs.program import PREFIX, Program
from jailbreak_agents.users_code import MODULE_ATTR, find_attribute, loading, random_state_kept
from jailbreak_env.engine.policy import Baseline, Policy, as_policy, takes_seed
from jailbreak_env.engine.spec import GAMES, find_spec
from jailbreak_env.support.errors import brief, check_seed, require_extra
from jailbreak_env.support.files import user_path

SHIPPED = Path(__file__).parent / "weights"


@functools.cache
def shipped(name: str) -> Checkpoint:
    """The checkpoint of a network that comes with the package."""
    return load_checkpoint(SHIPPED / name)


@functools.cache
def shipped_beliefs() -> Beliefs:
    """Those that were fitted to the self-play of `champion-v1`."""
    return Beliefs.read(SHIPPED / "beliefs-v1.safetensors")


# Released names are frozen: a better policy gets the next version, and the bare name stays on v0.
LADDER: dict[str, Callable[[int], Policy]] = {
    "heuristic-v0": Heuristic,
    "search-v0": Search,
    "champion-v0": lambda seed: shipped("champion-v0").policy(seed),
    "master-v0": lambda seed: Master(shipped("champion-v0").policy(), seed),
    "champion-v1": lambda seed: shipped("champion-v1").policy(seed),
    "master-v1": lambda seed: MasterV1(shipped("champion-v1").policy(), shipped_beliefs(), seed),
}


def names() -> list[str]:
    """The built-in policies of every game."""
    baselines = [name for game in GAMES for name in find_spec(game).baselines]
    return list(dict.fromkeys([*baselines, *(name.removesuffix("-v0") for name in LADDER)]))


def load(
    source: str | os.PathLike[str],
    seed: int | None = None,
    *,
    allow_pickle: bool = False,
    network: Any = None,
) -> Policy:
    """A policy from a built-in name, a checkpoint's path, "module:attr" or "exec:COMMAND".

    A Stable-Baselines3 zip holds pickles, which can run any code, so it needs `allow_pickle`.
    A run that trained your own network needs its class, or its "module:attr", as `network`;
    other policies ignore that. The caller's global random generators are left as they were.
    """
    seed = check_seed(seed)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"a policy is loaded from a name or a path, not {brief(source)}")
    if isinstance(source, str):
        if rung := LADDER.get(source) or LADDER.get(f"{source}-v0"):
            return rung(seed)
        if source in names():
            return Baseline(source, seed)
        if source.startswith(PREFIX):
            return Program(source.removeprefix(PREFIX), seed)
    path = user_path(source)
    if str(source) and os.path.exists(path):  # noqa: PTH110 (Path.exists raises for long names)
        if path.suffix.lower() == ".zip" and not path.is_dir():
            return _from_zip(path, allow_pickle)
        with random_state_kept():  # building a torch network draws its first weights
            return load_policy(path, seed, network)
    if isinstance(source, str) and MODULE_ATTR.fullmatch(source):
        return _from_module(source, seed)
    raise ValueError(
        f"unknown policy {str(source)[:200]!r}: it is not a checkpoint's path, not module:attr, "
        f"not exec:COMMAND, and not one of {', '.join(names())}"
    )


def shipped_or_given(source: str) -> Path:
    """The checkpoint of a shipped network, or else the path itself."""
    for name in (source, f"{source}-v0"):
        if name in LADDER and (SHIPPED / name).is_dir():
            return SHIPPED / name
    return user_path(source)


def _from_zip(path: Path, allow_pickle: bool) -> Policy:
    if not allow_pickle:
        raise ValueError(
            f"{path} is a Stable-Baselines3 zip, and unpickling it can run any code. If you trust "
            "it, give --allow-pickle (allow_pickle=True in Python) where a command takes it. A "
            "run's folder holds no pickle, and works everywhere"
        )
    require_extra("train", "sb3_contrib")
    from jailbreak_agents.sb3.policy import load_zip

    with random_state_kept():  # Stable-Baselines3 seeds every generator from the model
        return load_zip(path)


def _from_module(source: str, seed: int) -> Policy:
    """The attribute is a policy or its name, a function of observation and mask, or a class."""
    found = find_attribute(source)
    if isinstance(found, str | os.PathLike) and found != source:
        return load(found, seed)
    if isinstance(found, type):
        with loading(source):
            found = found(seed=seed) if takes_seed(found) else found()
    return as_policy(found)
