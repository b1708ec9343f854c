"""Gymnasium wrappers for libraries that cannot use `action_masks()`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from jailbreak_env.support.errors import IllegalActionError, as_integer, brief

__all__ = ["MaskInObservation", "NearestLegalAction", "nearest_legal"]


class MaskInObservation(gymnasium.ObservationWrapper, RecordConstructorArgs):
    """Observations become `{"obs": vector, "mask": bools}`, the keys that Tianshou reads.

    The mask in `info` will not do: a replay buffer stores it with the step before its own.

    Args:
        env: An environment from `gymnasium.make`.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        RecordConstructorArgs.__init__(self)
        gymnasium.ObservationWrapper.__init__(self, env)
        self._mask = env.get_wrapper_attr("action_masks")
        mask = spaces.Box(0, 1, (int(env.action_space.n),), np.bool_)  # type: ignore[attr-defined,arg-type]
        self.observation_space = spaces.Dict(obs=env.observation_space, mask=mask)

    def observation(self, observation: np.ndarray) -> dict[str, np.ndarray]:
        return {"obs": observation, "mask": self._mask()}


class NearestLegalAction(gymnasium.ActionWrapper, RecordConstructorArgs):
    """Plays `nearest_legal` in place of an illegal action, for algorithms that have no masks.

    Args:
        env: An environment from `gymnasium.make`.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        RecordConstructorArgs.__init__(self)
        gymnasium.ActionWrapper.__init__(self, env)
        self._mask = env.get_wrapper_attr("action_masks")

    def action(self, action: Any) -> Any:
        return nearest_legal(action, self._mask())


def nearest_legal(action: Any, mask: np.ndarray) -> int:
    """Replace an action by a legal one.

    Args:
        action: An action id, legal or not.
        mask: `[actions]`, true or 1 for each legal action.

    Returns:
        The legal id that is closest to `action`; of two, the lower.
    """
    number = as_integer(action)
    if number is None or not 0 <= number < len(mask):
        raise IllegalActionError(
            f"an action must be an integer id from 0 to {len(mask) - 1}, not {brief(action)}"
        )
    legal = np.flatnonzero(mask)
    if not len(legal):
        raise IllegalActionError("the mask allows no action")
    return int(legal[np.abs(legal - number).argmin()])
