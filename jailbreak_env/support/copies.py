"""Copies that share no memory with their originals."""

import copy
import math
from typing import Any, Self

import numpy as np


class OwnsMemory:
    """For objects whose arrays kernels write to.

    Ray, Dask and joblib unpickle arrays as windows on shared or read-only memory. Kernels would
    write through them, so each is copied on arrival.
    """

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update({name: _owned(value) for name, value in attributes.items()})

    def __copy__(self) -> Self:
        return copy.deepcopy(self)


def _owned(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_owned, value))
    return copy_array(value) if isinstance(value, np.ndarray) else value


def zeroed(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    # `np.zeros` visits each field of a struct, and takes five times as long for one game.
    return np.ndarray(shape, dtype, bytearray(math.prod(shape) * dtype.itemsize))


def copy_array(array: np.ndarray) -> np.ndarray:
    # `array.copy()` takes structs field by field, and twenty times as long for one game.
    return np.ndarray(array.shape, array.dtype, bytearray(array.tobytes()))


def repeated(array: np.ndarray, times: int) -> np.ndarray:
    """`np.tile` for a flat array of structs, as fast as `copy_array`."""
    return np.frombuffer(bytearray(array.tobytes() * times), array.dtype)
