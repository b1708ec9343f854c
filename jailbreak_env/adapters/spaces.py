"""The environments' spaces."""

from typing import Any

import numpy as np
from gymnasium import spaces

from jailbreak_env.engine.observations import INT8
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels.compile import light_kernel


class Discrete(spaces.Discrete):
    """Gymnasium's space, with the same samples from a mask in a fraction of the time."""

    def sample(self, mask: Any = None, probability: Any = None) -> Any:
        is_flat = type(mask) is np.ndarray and mask.dtype is INT8 and mask.ndim == 1
        count = _count_ones(mask, int(self.n)) if is_flat else 0
        if probability is not None or not count:
            return super().sample(mask, probability)
        scaled = 0
        while count > 1:  # the draw that `Generator.choice` makes (Lemire's), without its checks
            bits = self.np_random.bit_generator.ctypes
            scaled = bits.next_uint32(bits.state_address) * count
            low = scaled & 0xFFFFFFFF
            if low >= count or low >= 2**32 % count:
                break
        return self.start + _nth_one(mask, scaled >> 32)  # type: ignore[operator]


@light_kernel
def _count_ones(mask: np.ndarray, size: int) -> int:
    """0 unless the mask has that many entries, each 0 or 1."""
    count = stray = 0
    for place in range(len(mask)):
        count += mask[place]
        stray |= mask[place] & ~1
    return count if len(mask) == size and not stray else 0


@light_kernel
def _nth_one(mask: np.ndarray, n: int) -> int:
    place = -1
    while n >= 0:
        place += 1
        n -= mask[place]
    return place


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
