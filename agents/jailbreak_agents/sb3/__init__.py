"""Stable-Baselines3 support. Needs the `train` extra."""

from jailbreak_env.support.errors import require_extra as _require_extra

_require_extra("train", "stable_baselines3", "sb3_contrib")

from jailbreak_agents.sb3.policy import MovePolicy  # noqa: E402
from jailbreak_agents.sb3.vec_env import JailbreakVecEnv  # noqa: E402

__all__ = ["JailbreakVecEnv", "MovePolicy"]
