"""Where results go: checked before the work that makes them, and saved one by one after it."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jailbreak_env.records import read as read_records
from jailbreak_env.support.files import user_path

Output = str | os.PathLike[str] | None


def check_writable(*paths: Output, records: Output = None) -> None:
    """Fail now, and not after an hour of play, if these files could not be written.

    Only the one for `records` may already hold games.
    """
    files = [user_path(path) for path in (*paths, records) if path is not None]
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError("two outputs name the same file")
    for file in files:
        if file.exists() and not file.is_file():
            raise ValueError(f"cannot write {file}: it is a folder or a device, not a file")
        folder = next(parent for parent in file.resolve().parents if parent.exists())
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise OSError(f"cannot write {file}: {error.strerror} ({folder})") from None
    for path in paths:
        if path is not None and _holds_games(user_path(path)):
            raise ValueError(f"{path} holds stored games, which this would replace")


def _holds_games(file: Path) -> bool:
    with contextlib.suppress(ValueError, OSError):
        return next(read_records(file), None) is not None
    return False


def save_each(*outputs: tuple[Any, Callable[[Any], Any]], failed: OSError | None = None) -> None:
    """Save to each path that is given. One that fails is reported after the others are written."""
    problems = [str(failed)] if failed else []
    for path, save in outputs:
        try:
            if path is not None:
                save(path)
        except OSError as error:
            problems.append(f"{path} was not saved: {error.strerror or error}")
    if problems:
        raise OSError("; ".join(problems))
