"""`help()` answers without the manual: it explains each argument, and what is returned."""

import importlib
import inspect
import re
from typing import NoReturn

import pytest

from test_public_surface import MODULES


def is_ours(thing):
    return thing.__module__.startswith("jailbreak_")


def public_callables(module):
    """Each function, class and method, with its name, its docstring and the code that it calls."""
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.isfunction(thing):
            yield name, inspect.getdoc(thing), thing
        elif inspect.isclass(thing):
            yield name, class_doc(thing), constructor(thing)
            for member, method in methods(thing):
                yield f"{name}.{member}", inspect.getdoc(method), method


def class_doc(kind):
    """With that of the base whose constructor it inherits, if it refers the reader to that base."""
    doc = inspect.getdoc(kind) or ""
    base = next(base for base in kind.__mro__ if "__init__" in vars(base))
    return f"{doc}\n{inspect.getdoc(base)}" if f"`{base.__name__}`" in doc else doc


def constructor(kind):
    """Our function that takes the class's arguments, if there is one."""
    for function in (kind.__init__, kind.__new__):
        if inspect.isfunction(function) and is_ours(function):
            return function
    return None


def methods(kind):
    names = {name for base in kind.__mro__ if is_ours(base) for name in vars(base)}
    for name in sorted(names):
        method = getattr(kind, name)
        if not name.startswith("_") and (inspect.isfunction(method) or inspect.ismethod(method)):
            yield name, method


def documented_arguments(doc):
    """Those that have an entry, or that a sentence names in backticks."""
    entries = re.findall(r"^ +([*\w, ]+):", doc, re.M)
    return set(re.findall(r"\w+", " ".join([*entries, *re.findall(r"`.*?`", doc)])))


def unexplained(doc, function):
    """What a docstring leaves out. Without arguments, its first line says what is returned."""
    if not doc:
        return ["everything"]
    if function is None:
        return []
    signature = inspect.signature(function)
    if signature.return_annotation is NoReturn:  # it only refuses
        return []
    arguments = [name for name in signature.parameters if name not in ("self", "cls")]
    missing = [name for name in arguments if name not in documented_arguments(doc)]
    is_constructor = function.__name__ in ("__init__", "__new__")
    returns = not is_constructor and signature.return_annotation not in (None, "None")
    if returns and arguments and not re.search(r"\b(Returns|Yields)\b", doc):
        missing.append("Returns")
    return missing


@pytest.mark.parametrize("module", MODULES)
def test_help_explains_each_argument_and_what_is_returned(module):
    found = list(public_callables(importlib.import_module(module)))
    assert found
    gaps = {name: unexplained(doc, function) for name, doc, function in found}
    assert {name: missing for name, missing in gaps.items() if missing} == {}


def test_the_check_finds_what_is_left_out():
    def add(one: int, other: int) -> int: ...

    assert unexplained("Add to `one` the other.", add) == ["other", "Returns"]
    assert unexplained("Add.\n\nArgs:\n    one, other: Numbers.\n\nReturns:\n    Sum.", add) == []
