"""The environments' spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from jailbreak_env.engine.spec import GameSpec


class Discrete(spaces.Discrete):
    """Gymnasium's space, with the same samples from a mask in a fraction of the time."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        if probability is None and type(mask) is np.ndarray and mask.dtype == np.int8:
            legal = mask.nonzero()[0] if mask.shape == (self.n,) else ()
            if len(legal) == mask.tobytes().count(1) > 0:
                # `choice`, which Gymnasium calls, makes this same draw, and none for one action.
                return legal[self.np_random.integers(len(legal)) if len(legal) > 1 else 0]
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
