"""The environments' spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from jailbreak_env.engine.spec import GameSpec

_INT8 = np.dtype(np.int8)


class Discrete(spaces.Discrete):
    """Gymnasium's space, with the same samples from a mask in a fraction of the time."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        if probability is None and type(mask) is np.ndarray and mask.dtype is _INT8:
            legal = mask.nonzero()[0]
            count = len(legal)
            if mask.ndim == 1 and len(mask) == self.n and 0 < count == mask.tobytes().count(1):
                # `choice`, which Gymnasium calls, makes this same draw, and none for one action.
                return legal[self.np_random.integers(count) if count > 1 else 0]
        return super().sample(mask, probability)


def observation_spaces(spec: GameSpec, history: int) -> dict[str, spaces.Space]:
    """The parts of a seat's observation, by name."""
    parts: dict[str, spaces.Space] = {"observation": _box(spec.observation.high)}
    if history:
        parts["history"] = _box(np.tile(spec.history.high, (history, 1)))
    return parts


def learner_space(spec: GameSpec, history: int) -> spaces.Space:
    """A single learner observes the vector alone, unless it asks for a history."""
    parts = observation_spaces(spec, history)
    return spaces.Dict(parts) if history else parts["observation"]


def state_space(spec: GameSpec) -> spaces.Box:
    return _box(np.concatenate([spec.observation.high, spec.hidden.high]))


def _box(high: np.ndarray) -> spaces.Box:
    return spaces.Box(0, high, dtype=np.float32)
