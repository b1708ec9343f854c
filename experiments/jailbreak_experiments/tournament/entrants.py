"""The policies in a run: their names, and what identifies them in its record."""

import contextlib
import dataclasses
import hashlib
import inspect
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import jailbreak_agents
from jailbreak_agents.networks.checkpoint import WEIGHTS, find_checkpoint
from jailbreak_agents.registry import names, shipped_or_given
from jailbreak_env.engine.policy import Baseline, FunctionPolicy, Policy, as_policy
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.support.errors import brief

LONGEST_NAME = 1000
OUR_PACKAGES = ("jailbreak_env", "jailbreak_agents", "jailbreak_experiments")


@dataclasses.dataclass(frozen=True)
class Entrant:
    name: str
    policy: Policy
    source: str | None = None  # what `jailbreak_agents.load` was given; None for a Python object
    sha256: str | None = None  # of its weights, or else of the file that defines it

    @property
    def is_compiled(self) -> bool:
        return type(self.policy) is Baseline

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "source": self.source, "sha256": self.sha256}


def enter(given: Any, spec: GameSpec, name: Any = None, allow_pickle: bool = False) -> Entrant:
    """Load a policy once, so that a run folder that is still training cannot change under us."""
    source = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    policy, digest = given, None
    if source is not None:
        policy = jailbreak_agents.load(given, seed=0, allow_pickle=allow_pickle)
        digest = _weights_digest(source, built_in=given in names())
    if name is None:
        name = source or str(getattr(given, "__name__", None) or _class_name(given))
    if not isinstance(name, str) or not 0 < len(name) <= LONGEST_NAME:
        raise ValueError(f"a name is text of 1 to {LONGEST_NAME} characters, not {brief(name)}")
    try:
        policy = as_policy(policy, spec)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    # A path that is not valid UTF-8 must not fail later, when a report is written.
    name = name.encode(errors="backslashreplace").decode()
    return Entrant(name, policy, source, digest or _code_digest(policy))


def home_module(policy: Policy) -> ModuleType | None:
    """The module that holds a policy's code."""
    code: Any = policy.function if isinstance(policy, FunctionPolicy) else policy
    code = getattr(code, "func", code)  # functools.partial
    return inspect.getmodule(code if inspect.isroutine(code) else type(code))


def _class_name(policy: Any) -> str:
    return policy.name if isinstance(policy, Baseline) else type(policy).__name__


def _weights_digest(source: str, built_in: bool) -> str | None:
    path = shipped_or_given(source) if built_in else Path(source)
    if built_in and path == Path(source):
        return None
    with contextlib.suppress(ValueError, OSError):
        return _digest(path if path.suffix.lower() == ".zip" else find_checkpoint(path) / WEIGHTS)
    return None


def _code_digest(policy: Policy) -> str | None:
    """Built-in code has none: the package's version identifies it."""
    module = home_module(policy)
    file = getattr(module, "__file__", None)
    if module is None or file is None or module.__name__.partition(".")[0] in OUR_PACKAGES:
        return None
    with contextlib.suppress(OSError):
        return _digest(Path(file))
    return None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
