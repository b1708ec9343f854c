"""Counter-based randomness: a draw depends on a seed and an index, and on nothing else."""

from typing import Any

import numpy as np

from jailbreak_env.kernels.compile import inline, light_kernel

# Independent streams that one game's seed feeds. Shuffles use the indices from 0 up.
NEXT_GAME, POLICIES, SEAT, ROWS, MEMBER = -1, -2, -3, -4, -5


@inline
def _scramble(bits: Any) -> Any:
    """The SplitMix64 output function."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def derive(seed: Any, index: Any) -> Any:
    """64 random bits: the `index`th draw of a seed, and itself a seed."""
    key = _scramble(np.uint64(seed) + np.uint64(0x9E3779B97F4A7C15))
    # Adding the key back makes the result useless for recovering the seed.
    return _scramble(key + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)) + key


@inline
def below(bits: Any, count: int) -> int:
    """Turn 64 random bits into one of 0 .. count - 1."""
    return np.int64(((bits >> np.uint64(32)) * np.uint64(count)) >> np.uint64(32))  # type: ignore[return-value]


@inline
def shuffle(cards: Any, count: int, seed: Any) -> None:
    """Shuffle the first `count` cards (Fisher-Yates)."""
    for last in range(count - 1, 0, -1):
        other = below(derive(seed, last), last + 1)
        cards[last], cards[other] = cards[other], cards[last]


@light_kernel
def _derive_each(seeds: np.ndarray, indices: np.ndarray) -> None:
    for i in range(len(seeds)):
        seeds[i] = derive(seeds[i], indices[i])


@light_kernel
def _derive_alike(seeds: np.ndarray, index: int) -> None:
    for i in range(len(seeds)):
        seeds[i] = derive(seeds[i], index)


def derive_seeds(seeds: Any, indices: Any) -> np.ndarray:
    """`derive` for Python, broadcast over arrays. The result is a flat uint64 array."""
    if type(indices) is int:  # every restart comes this way, and broadcasting would be most of it
        alike = np.array(seeds, np.uint64).ravel()
        _derive_alike(alike, indices)
        return alike
    seeds = np.asarray(seeds, np.uint64)
    indices = np.asarray(indices, np.int64)
    shape = np.broadcast(seeds, indices).shape
    out = np.empty(shape, np.uint64)
    spread = np.empty(shape, np.int64)
    out[...] = seeds
    spread[...] = indices
    _derive_each(out.ravel(), spread.ravel())
    return out.ravel()


@light_kernel
def _derive_one(seed: Any, index: int) -> Any:
    return derive(seed, index)


def derive_seed(seed: int, *indices: int) -> int:
    """The seed that a path of indices leads to."""
    for index in indices:
        seed = _derive_one(np.uint64(seed), int(index))
    return seed
