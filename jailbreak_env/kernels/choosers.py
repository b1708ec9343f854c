"""Policies that the play loop asks without coming back to Python.

The loop is compiled once for each game, and cannot know the types of a policy's data. So it calls
a small kernel that does know them by its address, and that one unpacks the data for the policy.
"""

import pkgutil
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils

from jailbreak_env.kernels.compile import instruction, light_kernel


class Chooser:
    """A module's `kernel(views, seeds, actions, *data)`, which fills `actions`, with its data.

    Its moves must depend on nothing else, since it may be asked twice. It serves one game.
    """

    _memory: np.ndarray | None = None

    def __init__(self, kernel: Any, *data: Any) -> None:
        self._name = f"{kernel.__module__}:{kernel.__name__}"
        self._data = data

    def __getstate__(self) -> dict[str, Any]:
        return {"_name": self._name, "_data": self._data}  # addresses hold in one process only

    def addresses(self, views: np.ndarray) -> np.ndarray:
        """`code` and `data`, for `call(code, (data, (views, seeds, actions)))` in a kernel."""
        if self._memory is None:
            vars(self).setdefault("_memory", self._link(views))  # of two threads, the first wins
        return self._memory  # type: ignore[return-value]

    def _link(self, views: np.ndarray) -> np.ndarray:
        asked = views, np.zeros(0, np.uint64), np.zeros(0, np.int64)
        chooser = _compiled(
            pkgutil.resolve_name(self._name), *map(numba.typeof, asked + self._data)
        )
        packed = _address(chooser), self._data
        kind = numba.typeof(packed)
        entry = _compiled(_enter, types.CPointer(kind), numba.typeof(asked))
        context = entry.target_context
        memory = np.zeros(2 + context.get_abi_sizeof(context.get_data_type(kind)), np.int64)
        _pack(memory[2:], packed)
        memory[:2] = _address(entry), memory[2:].ctypes.data
        return memory[:2]  # which keeps the rest alive


def _compiled(kernel: Any, *kinds: Any) -> Any:
    kernel.compile(kinds)
    return kernel.overloads[kinds]


def _address(compiled: Any) -> int:
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@light_kernel
def _pack(memory: np.ndarray, packed: Any) -> None:
    _store(memory.ctypes.data, packed)


@light_kernel
def _enter(pointer: Any, asked: Any) -> None:
    code, data = _load(pointer)
    call(code, asked + data)


@instruction
def _store(_typing: Any, _address: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> None:
        pointer = builder.inttoptr(given[0], context.get_data_type(value).as_pointer())
        context.pack_value(builder, value, given[1], pointer)

    return types.void(types.uintp, value), generate


@instruction
def _load(_typing: Any, pointer: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> Any:
        return context.unpack_value(builder, pointer.dtype, given[0])

    return pointer.dtype(pointer), generate


@instruction
def call(_typing: Any, _code: Any, arguments: Any) -> Any:
    """Call the kernel at an address, which returns None. Its errors pass on."""

    def generate(context: Any, builder: Any, _signature: Any, given: Any) -> None:
        convention = context.call_conv
        kinds = arguments.types
        code = builder.inttoptr(
            given[0], convention.get_function_type(types.none, kinds).as_pointer()
        )
        values = cgutils.unpack_tuple(builder, given[1])
        status, _ = convention.call_function(builder, code, types.none, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, arguments), generate
