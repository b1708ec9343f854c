"""Policies by name, by path, or by `module:attr`."""

import functools
import importlib
import inspect
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jailbreak_agents.networks.checkpoint import Checkpoint, load_checkpoint
from jailbreak_agents.one_am.heuristic import Heuristic
from jailbreak_agents.one_am.master import Master
from jailbreak_agents.one_am.search import Search
from jailbreak_env.engine.policy import Baseline, Policy, as_policy
from jailbreak_env.engine.spec import GAMES, find_spec
from jailbreak_env.support.errors import brief, check_seed, require_extra

SHIPPED = Path(__file__).parent / "weights"


@functools.cache
def _shipped(name: str) -> Checkpoint:
    return load_checkpoint(SHIPPED / name)


# Released names are frozen: a better policy gets the next version, and the bare name stays on v0.
LADDER: dict[str, Callable[[int], Policy]] = {
    "heuristic-v0": Heuristic,
    "search-v0": Search,
    "champion-v0": lambda seed: _shipped("champion-v0").policy(seed),
    "master-v0": lambda seed: Master(_shipped("champion-v0").policy(), seed),
}


def names() -> list[str]:
    """The built-in policies of every game."""
    baselines = [name for game in GAMES for name in find_spec(game).baselines]
    return list(dict.fromkeys([*baselines, *(name.removesuffix("-v0") for name in LADDER)]))


def load(
    source: str | os.PathLike[str], seed: int | None = None, *, allow_pickle: bool = False
) -> Policy:
    """A policy from a built-in name, a run or checkpoint's path, or "module:attr".

    A Stable-Baselines3 zip holds pickles, which can run any code, so it needs `allow_pickle`.
    """
    seed = check_seed(seed)
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"a policy is loaded from a name or a path, not {brief(source)}")
    if isinstance(source, str):
        if rung := LADDER.get(source) or LADDER.get(f"{source}-v0"):
            return rung(seed)
        if source in names():
            return Baseline(source, seed)
    if str(source) and os.path.exists(source):  # noqa: PTH110 (Path.exists raises for long names)
        return _from_file(Path(source), seed, allow_pickle)
    if isinstance(source, str) and re.fullmatch(r"\w[\w.]*:[\w.]+", source):
        return _from_module(source, seed)
    raise ValueError(
        f"unknown policy {str(source)[:200]!r}: it is not a checkpoint's path, not module:attr, "
        f"and not one of {', '.join(names())}"
    )


def shipped_or_given(source: str) -> Path:
    """The checkpoint of a shipped network, or else the path itself."""
    for name in (source, f"{source}-v0"):
        if name in LADDER and (SHIPPED / name).is_dir():
            return SHIPPED / name
    return Path(source)


def _from_file(path: Path, seed: int, allow_pickle: bool) -> Policy:
    if path.suffix.lower() != ".zip" or path.is_dir():
        return load_checkpoint(path).policy(seed)
    if not allow_pickle:
        raise ValueError(
            f"{path} is a Stable-Baselines3 zip, and unpickling it can run any code. If you trust "
            "it, arena, play and replay take --allow-pickle (allow_pickle=True in Python). A run's "
            "folder holds no pickle, and works everywhere"
        )
    require_extra("train", "sb3_contrib")
    from jailbreak_agents.sb3.policy import load_zip

    return load_zip(path)


def _from_module(source: str, seed: int) -> Policy:
    """The attribute is a policy, a function of observation and mask, or a class to instantiate."""
    module, _, attribute = source.partition(":")
    folder = str(Path.cwd())
    if folder not in sys.path and "" not in sys.path:
        sys.path.insert(0, folder)  # as `python -m` does; a console script does not
    try:
        found: Any = importlib.import_module(module)
        for name in attribute.split("."):
            found = getattr(found, name)
        if isinstance(found, type):
            found = found(seed=seed) if "seed" in inspect.signature(found).parameters else found()
    except Exception as error:
        raise ValueError(f"cannot load {source}: {type(error).__name__}: {error}") from error
    return as_policy(found)
