"""Errors: the checks on users' arguments that raise them, and faults in users' own code."""

import contextlib
import importlib.util
import reprlib
import secrets
import sysconfig
import traceback
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded


class IllegalActionError(ValueError):
    """An action that cannot be taken now. Nothing has changed."""


class ResetNeededError(IllegalActionError, ResetNeeded):
    """A step before the first reset, or after the end."""


class NoHistoryError(ValueError, AttributeError):
    """A history was asked of games that keep none."""

    def __str__(self) -> str:
        return "these games keep no history: build their Batch with history=, such as history=16"


class UnknownNameError(ValueError):
    """An option, key or setting that does not exist."""

    name: Any = None


class MissingExtraError(ModuleNotFoundError):
    """An optional dependency is not installed."""


class UsersCodeError(ValueError):
    """The user's own code raised, or tried to end the process."""


def printable(text: str) -> str:
    """Escape control characters, which could move a terminal's cursor or recolour it."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def brief(value: Any) -> str:
    """A user's value, short and escaped, for an error message."""
    try:
        return reprlib.repr(value)
    except ValueError:  # Python refuses to print an integer of thousands of digits
        return "a huge number"


def as_integer(value: Any) -> int | None:
    """The value of a Python or NumPy integer or a 0-d integer array. Bools are not integers."""
    if isinstance(value, np.ndarray) and value.shape == ():
        value = value[()]
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    return None


def check_integer(name: str, value: Any, low: int, high: int | None = None) -> int:
    number = as_integer(value)
    if number is None or number < low or (high is not None and number > high):
        span = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise ValueError(f"{name} must be an integer {span}, not {brief(value)}")
    return number


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {brief(value)}")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(
            f"{name} must be one of {', '.join(map(repr, choices))}, not {brief(value)}"
        )
    return value


def check_names(kind: str, given: Collection[Any], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            known_ones = f"the known ones are {', '.join(known)}"
            error = UnknownNameError(f"unknown {kind} {brief(name)}; {known_ones}")
            error.name = name
            raise error


def check_seed(seed: Any) -> int:
    """The seed, or a fresh one for None."""
    return secrets.randbits(63) if seed is None else check_integer("seed", seed, 0, 2**64 - 1)


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"{module} is not installed. It comes with the {extra} extra; "
                f'in a clone of jailbreak-env, run: pip install ".[{extra}]"'
            )


OUR_PACKAGES = ("jailbreak_env", "jailbreak_agents", "jailbreak_experiments")
FAULTS = (Exception, SystemExit)  # all that a user's code may raise, but for Ctrl-C


@contextlib.contextmanager
def users_code(who: str, among_ours: bool = False) -> Iterator[None]:
    """Run a user's code, and report its fault as "`who` raised KeyError: 3 (bot.py, line 12)".

    With `among_ours` the block runs our code too, whose own errors pass as they are.
    """
    try:
        yield
    except UsersCodeError:
        raise
    except FAULTS as error:
        theirs = isinstance(error, SystemExit) or place_in_user_code(error)
        if among_ours and (isinstance(error, ValueError | OSError) or not theirs):
            raise
        raise UsersCodeError(f"{who} {describe_exception(error)}") from error


def describe_exception(error: BaseException) -> str:
    """Such as "raised KeyError: 3 (bot.py, line 12)"."""
    return f"raised {type(error).__name__}: {error}{place_in_user_code(error)}"


def place_in_user_code(error: BaseException) -> str:
    """The last line that the error passed through which is neither ours nor a library's."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users(frame)]
    return f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""


def _is_users(frame: traceback.FrameSummary) -> bool:
    file = frame.filename
    if (file, frame.name) == ("<string>", "__init__"):  # generated for a dataclass
        return False
    foreign = {*OUR_PACKAGES, "site-packages", "dist-packages"}
    standard = file.startswith(("<frozen", sysconfig.get_path("stdlib")))
    return not (standard or foreign & set(Path(file).parts) or file.endswith(".pyx"))
