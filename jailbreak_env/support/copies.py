"""Copies that share no memory with their originals."""

import copy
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


def copy_array(array: np.ndarray) -> np.ndarray:
    # `array.copy()` takes structs field by field, and twenty times as long for one game.
    return np.ndarray(array.shape, array.dtype, bytearray(array.tobytes()))
