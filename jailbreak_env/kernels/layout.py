"""Vectors whose slices have names."""

import numpy as np


class Layout:
    """A float32 vector with named slices. Kernels write it as a struct of the same names."""

    def __init__(self, **fields: tuple[int | tuple[int, ...], float]) -> None:
        """Each field is its shape and its upper bound; the lower bound is 0."""
        self.dtype = np.dtype(
            [(name, np.float32, np.empty(shape).shape) for name, (shape, _) in fields.items()]
        )
        self.size = self.dtype.itemsize // 4
        self.slices: dict[str, slice] = {}
        self.high = np.empty(self.size, np.float32)
        start = 0
        for name, (shape, high) in fields.items():
            self.slices[name] = slice(start, start := start + int(np.prod(shape)))
            self.high[self.slices[name]] = high

    def structs(self, vectors: np.ndarray) -> np.ndarray:
        """The same memory as contiguous `[n, size]` vectors, as `n` structs."""
        return np.frombuffer(vectors, self.dtype)
