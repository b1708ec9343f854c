"""Stable-Baselines3 support. Needs the `train` extra."""

import importlib as _importlib
import typing as _typing

from jailbreak_env.support.errors import require_extra as _require_extra

if _typing.TYPE_CHECKING:
    from jailbreak_agents.sb3.policy import MovePolicy as MovePolicy
    from jailbreak_agents.sb3.vec_env import JailbreakVecEnv as JailbreakVecEnv

# Imported on first use, so that the command line can list `train`'s settings without torch.
_HOMES = {"JailbreakVecEnv": "vec_env", "MovePolicy": "policy"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> _typing.Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _require_extra("train", "stable_baselines3", "sb3_contrib")
    return getattr(_importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
