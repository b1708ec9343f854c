"""Sending users' code to other processes, which may not be able to import it."""

import contextlib
import functools
import inspect
import io
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import msgspec

from jailbreak_env.support.errors import OUR_PACKAGES

_registry_lock = threading.Lock()  # cloudpickle has one list of the modules to send by value


def pickled(value: object, users_objects: Iterable[object] = ()) -> bytes:
    """A pickle that brings the user's own code along. `pickle.loads` reads it.

    Args:
        value: What to send.
        users_objects: The classes, functions and objects within it that the user gave. Code from
            their modules is sent by value, unless it is ours, Python's or an installed library's.
    """
    modules = {_users_module(each) for each in users_objects} - {None}
    with _registry_lock, contextlib.ExitStack() as undo, io.BytesIO() as file:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
            undo.callback(cloudpickle.unregister_pickle_by_value, module)
        _Pickler(file).dump(value)
        return file.getvalue()


def _users_module(code: object) -> ModuleType | None:
    while isinstance(code, functools.partial):
        code = code.func
    name = getattr(code, "__module__", None) or ""
    return None if _is_library(name) else sys.modules.get(name)


def _is_library(module: str) -> bool:
    if module.partition(".")[0] in (*OUR_PACKAGES, *sys.stdlib_module_names):
        return True
    folders = Path(getattr(sys.modules.get(module), "__file__", None) or "").parts
    return "site-packages" in folders or "dist-packages" in folders


class _Pickler(cloudpickle.Pickler):
    """Cloudpickle cannot rebuild a struct's class, such as the `Settings` of a user's algorithm."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, msgspec.Meta):
            return functools.partial(msgspec.Meta, **dict(obj.__rich_repr__())), ()
        is_struct = isinstance(obj, type) and issubclass(obj, msgspec.Struct)
        if not is_struct or _is_library(obj.__module__):
            return super().reducer_override(obj)

        fields = []
        for field in msgspec.structs.fields(obj):
            default = field.default_factory() if callable(field.default_factory) else field.default
            fields.append((field.name, field.type, default))
        methods = {
            name: member
            for name, member in vars(obj).items()
            if inspect.isfunction(member) or isinstance(member, property | classmethod)
        }
        rebuild = functools.partial(msgspec.defstruct, bases=obj.__bases__)
        # The methods are its state, and so are set last: they may refer to the class.
        return rebuild, (obj.__name__, fields), (None, methods)
