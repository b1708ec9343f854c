"""One digest of the code that a user wrote, by which a run knows its algorithm and its network.

It covers a class's methods and constants, those of the user's own bases, and the user's functions,
classes and constants that they name, such as `SLOPE`, `args.slope` or `CONFIG["slope"]`. A constant
is a number, a text, or a tuple of these. Lists and other objects are state, and do not count. Nor
do comments, docstrings, the code of libraries, or the name and the file of the class.
"""

import argparse
import ast
import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import json
import linecache
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace

Parts = Sequence[tuple[type, Mapping[str, object]]]

_LIBRARIES = {"torch", "jailbreak_env", "jailbreak_agents", "jailbreak_experiments"}
_CONSTANTS = (bool, int, float, complex, str, bytes, type(None))
# These come and go with docstrings, line breaks, and where a module was imported.
_FILLERS = {"NOP", "EXTENDED_ARG", "PUSH_NULL"}
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR"}
_OWN_NAME = "__class__"  # stands for the class's name, as in `super(Net, self)`


def code_digest(code: object, parts: Parts = ()) -> str:
    """The digest of a class, or the text that it declares as its `digest`.

    Bytecode differs between versions of Python, and `python -c` keeps no source. So a digest has
    a part for each, and is compared by `is_same_code`.

    Args:
        code: A class, a function, or an object that stands for its class.
        parts: The class and the attributes of each object that it is built from.

    Returns:
        A short text to store.
    """
    if isinstance(declared := getattr(code, "digest", None), str):
        return declared
    is_code = isinstance(code, type | FunctionType | functools.partial)
    root = code if is_code else type(code)
    hashes = [_Reader(root, _bytecode).digest(parts)]
    with contextlib.suppress(_NoSourceError):
        hashes.append(_Reader(root, _syntax).digest(parts))
    return ":".join(["code", *hashes])


def is_same_code(digest: str, stored: str) -> bool:
    """Whether two results of `code_digest` agree: as texts, in bytecode, or in source."""
    if digest.startswith("code:") and stored.startswith("code:"):
        return not set(digest.split(":")[1:]).isdisjoint(stored.split(":")[1:])
    return digest == stored


def is_library(kind: type) -> bool:
    """Whether a class is torch's or ours, and so never the user's."""
    return kind.__module__.partition(".")[0] in _LIBRARIES


class _NoSourceError(Exception):
    """A function has no source, or its file was edited after it was compiled."""


class _Reader:
    """Turns a class, and all that it names, into JSON data."""

    def __init__(self, root: object, read_body: Callable[[CodeType, str], object]) -> None:
        self._root = root
        self._read_body = read_body
        self._home = _module_of(root).partition(".")[0]
        self._seen: list[object] = []
        self._keys: set[str] = set()  # the attributes and texts that its functions name

    def digest(self, parts: Parts) -> str:
        described = [self._describe(self._root)]
        for kind, attributes in parts:
            code = self._describe(kind)
            settings = self._with_entries(attributes, self._keys)
            described.append([code, self._describe_each(settings)])
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()[:16]

    def _describe(self, value: object) -> object:
        """None, for what is neither code nor a constant."""
        if type(value) in _CONSTANTS:
            return repr(value)
        if isinstance(value, tuple):
            return [self._describe(each) for each in value]
        if isinstance(value, functools.partial):
            return self._describe((value.func, value.args, tuple(value.keywords.items())))
        if isinstance(value, staticmethod | classmethod | MethodType):
            return self._describe(value.__func__)
        if isinstance(value, property):
            return self._describe((value.fget, value.fset))
        if isinstance(value, functools.cached_property):
            return self._describe(value.func)
        if isinstance(value, type | FunctionType) and self._is_users(_module_of(value)):
            if value in self._seen:
                return self._seen.index(value)
            self._seen.append(value)
            return self._class(value) if isinstance(value, type) else self._function(value)
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):
            return self._describe(wrapped) if callable(wrapped) else None
        if isinstance(value, type) or inspect.isroutine(value):
            return getattr(value, "__name__", None)
        return None

    def _class(self, kind: type) -> object:
        own = [each for each in kind.__mro__[:-1] if self._is_users(each.__module__)]
        bases = [base.__name__ for each in own for base in each.__bases__ if base not in own]
        return [bases, [members for each in own if (members := self._members(each))]]

    def _describe_each(self, values: Mapping[str, object]) -> dict[str, object]:
        described = {name: self._describe(values[name]) for name in sorted(values)}
        return {name: each for name, each in described.items() if each is not None}

    def _members(self, kind: type) -> dict[str, object]:
        members = {name: each for name, each in vars(kind).items() if _is_written(name, each)}
        return self._describe_each(members)

    def _function(self, function: FunctionType) -> object:
        owner = function.__code__.co_qualname.rpartition(".")[0].rpartition(".")[2]
        defaults = (function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
        named = self._outer_values(function, owner)
        body = self._read_body(function.__code__, owner)
        return [body, self._describe(defaults), self._describe_each(named)]

    def _outer_values(self, function: FunctionType, owner: str) -> dict[str, object]:
        """What a function reads from its module and its closure. What it assigns is state."""
        code = function.__code__
        steps = [step for each in _with_inner(code) for step in dis.get_instructions(each)]

        def arguments(*operations: str) -> set[str]:
            found = [step.argval for step in steps if step.opname in operations]
            return {each for each in found if isinstance(each, str)}

        outer = function.__globals__
        values = {name: outer[name] for name in arguments("LOAD_GLOBAL") & outer.keys()}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # a cell may still be empty
                values[name] = cell.cell_contents
        for name in arguments("STORE_GLOBAL", "STORE_DEREF") | {owner, _OWN_NAME}:
            values.pop(name, None)

        keys = arguments("LOAD_ATTR", "LOAD_METHOD", "LOAD_CONST") - arguments("STORE_ATTR")
        self._keys |= keys
        return self._with_entries(values, keys)

    def _with_entries(self, values: Mapping[str, object], keys: set[str]) -> dict[str, object]:
        """Add `args.slope` beside `args`, if "slope" is among the keys."""
        found = dict(values)
        for name, value in values.items():
            entries = self._entries(value)
            found |= {f"{name}.{key}": entries[key] for key in keys & entries.keys()}
        return found

    def _entries(self, value: object) -> Mapping[str, object]:
        """Those of something that holds settings or helpers."""
        if type(value) is dict:
            return value
        if isinstance(value, ModuleType):
            return vars(value) if self._is_users(value.__name__) else {}
        if isinstance(value, argparse.Namespace | SimpleNamespace):
            return vars(value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {
                each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)
            }
        return {}

    def _is_users(self, module: str) -> bool:
        """A package that is installed is a library, unless the class itself lives in it."""
        package = module.partition(".")[0]
        if package in _LIBRARIES:
            return False
        if package == self._home:
            return True
        folders = Path(getattr(sys.modules.get(module), "__file__", None) or "").parts
        is_installed = "site-packages" in folders or "dist-packages" in folders
        return not is_installed and package not in sys.stdlib_module_names


def _module_of(code: object) -> str:
    if isinstance(code, FunctionType):  # a decorator's wrapper borrows `__module__`
        return str(code.__globals__.get("__name__", "builtins"))
    return str(getattr(code, "__module__", "builtins"))


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _is_written(name: str, member: object) -> bool:
    """Python itself fills in `__doc__`, `__module__`, `__annotate_func__` and the like."""
    if name.startswith("__"):
        return isinstance(member, FunctionType) and not name.startswith("__annotate")
    return True


def _bytecode(code: CodeType, owner: str) -> list[object]:
    """A function's instructions, with nothing that says where it stands."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS]
    described: list[object] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for step in steps:
        argument = step.argval
        if step.opcode in dis.hasjrel:
            argument = sum(each.offset < step.argval for each in steps)
        elif step.opname == "KW_NAMES":  # Python 3.11 does not look these up
            argument = code.co_consts[step.arg or 0]
        elif isinstance(argument, CodeType):
            argument = _bytecode(argument, owner)
        elif isinstance(argument, frozenset):
            argument = sorted(map(repr, argument))
        elif step.opcode not in dis.hasconst and argument == owner:
            argument = _OWN_NAME
        described.append([_SYNONYMS.get(step.opname, step.opname), repr(argument)])
    return described


def _syntax(code: CodeType, owner: str) -> object:
    """A function's syntax tree, if its file or its notebook cell still compiles to this code."""
    linecache.checkcache(code.co_filename)
    tree, compiled = _compiled("".join(linecache.getlines(code.co_filename)))
    namesakes = [each for each in _with_inner(compiled) if each.co_qualname == code.co_qualname]
    running = _bytecode(code, owner)
    lines = [each.co_firstlineno for each in namesakes if _bytecode(each, owner) == running]
    nodes = [node for node in ast.walk(tree) if _first_line(node) in lines[:1]]
    if not nodes:
        raise _NoSourceError
    return [_tree(node, owner) for node in nodes]


@functools.lru_cache(maxsize=8)
def _compiled(source: str) -> tuple[ast.Module, CodeType]:
    try:
        with warnings.catch_warnings(action="ignore"):  # the user saw them at the import
            tree = ast.parse(source)
            return tree, compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    except (SyntaxError, ValueError):
        raise _NoSourceError from None


def _first_line(node: ast.AST) -> int | None:
    """A function's `co_firstlineno`."""
    if isinstance(node, ast.FunctionDef):
        return node.decorator_list[0].lineno if node.decorator_list else node.lineno
    return node.lineno if isinstance(node, ast.Lambda) else None


def _tree(node: object, owner: str) -> object:
    """As `ast.dump`, less docstrings, annotations, and the empty fields that versions add."""
    if isinstance(node, list):
        return [_tree(each, owner) for each in node if not _is_docstring(each)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.Name):
        return _OWN_NAME if node.id == owner else node.id
    if not isinstance(node, ast.AST):
        return node
    fields = {
        name: _tree(value, owner)
        for name, value in ast.iter_fields(node)
        if value and name not in ("annotation", "returns")
    }
    return [type(node).__name__, fields]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
