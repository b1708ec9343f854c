"""The decorators that turn Python into machine code."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
from numba.extending import intrinsic

from jailbreak_env.kernels.cache import KernelCache
from jailbreak_env.kernels.pipeline import KernelCompiler
from jailbreak_env.support.signals import handlers_deferred

Function = TypeVar("Function", bound=Callable[..., Any])

# One element of a structured array. Numba passes it by pointer, with no reference counting.
Struct: TypeAlias = Any

_njit: Any = numba.njit  # its type stubs leave out the options that skip unused wrappers

if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
    raise ImportError(
        "jailbreak_env cannot run with NUMBA_DISABLE_JIT set: its rules use processor "
        "instructions that plain Python lacks. Unset it; NUMBA_BOUNDSCHECK=1 helps to debug kernels"
    )


def _for_kernels(function: Function, **options: Any) -> Function:
    """Give `forceinline` and `_nrt` (it may make arrays), or Numba copies its first caller's."""
    compiled = _njit(
        error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options
    )(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Compile a function that only kernels call, into its callers."""
    return _for_kernels(function, forceinline=True, _nrt=True)


def light_inline(function: Function) -> Function:
    """An `inline` that makes no arrays, and so is spared Numba's reference counting."""
    return _for_kernels(function, forceinline=True, _nrt=False)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and that is too large to copy into each caller."""
    return _for_kernels(function, forceinline=False, _nrt=True)


def light_helper(function: Function) -> Function:
    """A `helper` that makes no arrays, and so is spared Numba's reference counting."""
    return _for_kernels(function, forceinline=False, _nrt=False)


def instruction(function: Callable[..., Any]) -> Callable[..., Any]:
    """Define an operation by its LLVM code, where Python cannot express the fast way."""
    return intrinsic(prefer_literal=True)(function)


@inline
def index(place: int) -> Any:
    """A place that is not negative. Numba then leaves out its check for counting from the end."""
    return numba.uint64(place)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached if possible."""
    return _cached(function)


def light_kernel(function: Function) -> Function:
    """A `kernel` that makes no arrays, and so is spared Numba's reference counting."""
    return _cached(function, _nrt=False)


class EntryPoints(dict[Any, Callable[..., Any]]):
    """A kernel's compiled versions, called without Numba's slow choice among them.

    `entry_points[key](...)` runs the code for the types of the first call under that key. So the
    key must tell apart all that varies, such as the game, and every array must be contiguous.
    """

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled

    def __missing__(self, key: Any) -> Callable[..., Any]:
        def first_call(*arguments: Any) -> Any:
            self[key] = self._compiled.compile(tuple(map(numba.typeof, arguments)))
            return self[key](*arguments)

        return first_call


def _cached(function: Function, **options: Any) -> Function:
    compiled = _njit(
        pipeline_class=KernelCompiler,
        nogil=True,
        forceinline=False,
        error_model="numpy",
        no_cfunc_wrapper=True,
        **options,
    )(function)
    compiled._cache = KernelCache(function)  # Numba has no public way to choose a cache
    # An exception in the midst of compiling or loading can break Numba for good, or crash LLVM.
    compiled.compile = handlers_deferred()(compiled.compile)
    return cast(Function, compiled)
