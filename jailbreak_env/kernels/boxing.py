"""Turning a kernel's result into Python objects without running any Python code.

Python runs a signal's handler at its next bytecode. Numba's own conversion runs some, to unpickle
the class of each array or named tuple that a kernel returns, and to call a named tuple's
constructor. So a Ctrl-C that arrives during a kernel is raised in there. Numba does not check for
that error, goes on with a null pointer, and the process crashes.
"""

from llvmlite import ir
from numba import types
from numba.core import pythonapi


class SignalSafeAPI(pythonapi.PythonAPI):
    """Keeps those classes among the kernel's constants, which are loaded with its code."""

    _constants: pythonapi.EnvironmentManager | None = None  # set while a result is converted

    # Numba passes `env_manager`, which holds the constants, by that name.

    def from_native_return(
        self, kind: types.Type, value: ir.Value, env_manager: pythonapi.EnvironmentManager
    ) -> ir.Value:
        self._constants = env_manager
        result = super().from_native_return(kind, value, env_manager)
        self._constants = None
        return result

    def from_native_value(
        self,
        kind: types.Type,
        value: ir.Value,
        env_manager: pythonapi.EnvironmentManager | None = None,
    ) -> ir.Value:
        if env_manager is None or not isinstance(kind, types.NamedTuple | types.NamedUniTuple):
            return super().from_native_value(kind, value, env_manager)
        items = self.from_native_value(types.Tuple(kind.types), value, env_manager)
        construct = _constant(env_manager, tuple.__new__)
        named_class = _constant(env_manager, kind.instance_class)
        result = self.call_function_objargs(construct, [named_class, items])
        self.decref(items)
        return result

    # Numba fetches a class with `unserialize(serialize_object(the_class))`.

    def serialize_object(self, value: object) -> ir.Value:
        if self._constants is None:
            return super().serialize_object(value)
        return _constant(self._constants, value)

    def unserialize(self, value: ir.Value) -> ir.Value:
        if self._constants is None:
            return super().unserialize(value)
        self.incref(value)
        return value


def _constant(constants: pythonapi.EnvironmentManager, value: object) -> ir.Value:
    """A borrowed reference."""
    return constants.read_const(constants.add_const(value))
