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
            flags = mask.tobytes()
            count = flags.count(1)
            if count and mask.ndim == 1 and count + flags.count(0) == len(flags) == int(self.n):
                chosen = _below(self.np_random, count) if count > 1 else 0
                after = flags.split(b"\1", chosen + 1)[-1]
                return self.start + (len(flags) - len(after) - 1)
        return super().sample(mask, probability)


def _below(generator: np.random.Generator, count: int) -> int:
    """The draw that `generator.choice` makes (Lemire's), without its slow checks on arguments."""
    bits = generator.bit_generator.ctypes
    while True:
        scaled = bits.next_uint32(bits.state) * count
        if scaled & 0xFFFFFFFF >= 2**32 % count:
            return scaled >> 32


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
