"""Numba's compiler, made to finish sooner, and to build kernels that survive Ctrl-C.

This overrides private parts of Numba, so .ci/check-oldest runs it on the oldest version too.
"""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import codegen, compiler

from jailbreak_env.kernels.boxing import SignalSafeAPI
from jailbreak_env.support.notice import SlowWorkNotice

_NOTICE = SlowWorkNotice("jailbreak-env is compiling for this machine. That happens only once.")
_WRAPPER_PREFIX = "_ZN7cpython"  # of the function through which Python calls compiled code


class KernelCompiler(compiler.Compiler):
    """Compiles a kernel, and with it each function that the kernel calls."""

    def compile_extra(self, function: Callable[..., Any]) -> compiler.CompileResult:
        context = self.state.targetctx  # a copy that serves this kernel alone
        context.get_python_api = functools.partial(SignalSafeAPI, context)
        with _NOTICE.during_work(), _collector_paused(), _lean_libraries(context.codegen()):
            return super().compile_extra(function)


class _LeanLibrary(codegen.JITCodeLibrary):
    """The code of one function. Unless Python can call it, it is only ever linked into others.

    Numba optimises such a helper, with all the helpers below it, and makes machine code of it that
    nothing runs. Most functions are helpers, and here they skip both steps.
    """

    _is_helper = False

    def finalize(self) -> None:
        names = [function.name for function in self._final_module.functions]
        self._is_helper = not any(name.startswith(_WRAPPER_PREFIX) for name in names)
        super().finalize()

    def _optimize_final_module(self) -> None:
        if not self._is_helper:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_helper:
            self._finalized = True
        else:
            super()._finalize_final_module()

    @property
    def codegen(self) -> Any:
        return _WithoutMachineCode(self._codegen) if self._is_helper else self._codegen


class _WithoutMachineCode:
    """A helper's code generator."""

    def __init__(self, generator: codegen.Codegen) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)

    def set_env(self, name: str, environment: object) -> None:
        """Numba would write the address of the function's constants into its machine code."""


@contextlib.contextmanager
def _lean_libraries(generator: codegen.JITCPUCodegen) -> Iterator[None]:
    """The compiler's lock is held meanwhile, so other users of Numba are not affected."""
    usual = generator._library_class
    try:
        generator._library_class = _LeanLibrary
        yield
    finally:
        generator._library_class = usual


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, which Python would search for cycles again and again."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
