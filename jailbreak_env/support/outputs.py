"""Files that a user asks for: checked before the work that makes them, and never at a loss.

A file that is in an output's way moves aside to NAME.old1, unless it is empty or has the same
bytes. An output that is also an input of the command is refused.
"""

import contextlib
import filecmp
import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import (
    PathLike,
    atomic_file,
    draft_beside,
    locked,
    move,
    real_path,
)


def check_outputs(*paths: PathLike | None, inputs: Iterable[PathLike | None] = ()) -> None:
    """Fail now, and not after an hour of work, if an output cannot be written.

    Args:
        paths: the outputs. None stands for one that was not asked for.
        inputs: the files that the work reads, which no output may displace.
    """
    read = {real_path(path) for path in inputs if path is not None}
    written: set[Path] = set()
    for path in paths:
        if path is None:
            continue
        file = _file_at(path)
        if any(_is_same_file(file, other) for other in read):
            raise ValueError(f"{path} is also an input: choose another name for the output")
        if any(_is_same_file(file, other) for other in written):
            raise ValueError(f"two outputs name the same file, {path}")
        _check_writable(file)
        written.add(file)


@contextlib.contextmanager
def output_file(path: PathLike) -> Iterator[IO[bytes]]:
    """A binary file that appears at `path` once it is whole."""
    with atomic_file(_file_at(path), _place) as file:
        yield file


def write_output(path: PathLike, content: str | bytes) -> None:
    with output_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def save_each(
    *outputs: tuple[PathLike | None, Callable[[Any], object]], failed: Exception | None = None
) -> None:
    """Save to each path that is given. One that fails is reported after the others are written.

    Args:
        outputs: pairs of a path, or None, and the function that saves to it.
        failed: an earlier failure to save, to report with these.
    """
    problems = [str(failed)] if failed else []
    for path, save in outputs:
        if path is None:
            continue
        try:
            save(path)
        except (OSError, ValueError) as error:
            problems.append(f"{path} was not saved: {getattr(error, 'strerror', None) or error}")
    if problems:
        raise OSError("; ".join(problems))


def _file_at(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"an output is named by its path, not {brief(path)}")
    file = real_path(path)
    if file.exists() and not file.is_file():
        raise ValueError(f"cannot write {path}: it is a folder or a device, not a file")
    return file


def _is_same_file(one: Path, other: Path) -> bool:
    """Two paths may differ and still name one file, as where a disk ignores case."""
    return one == other or (one.exists() and other.exists() and one.samefile(other))


def _check_writable(file: Path) -> None:
    if file.exists():
        try:
            file.open("r+b").close()  # Windows refuses this, and a move, while the file is in use
        except PermissionError:
            problem = "it is read-only, or open in a program"
            raise ValueError(f"cannot write {file}: {problem}") from None
    folder = next(parent for parent in file.parents if parent.exists())
    probe = draft_beside(folder / file.name)
    try:
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise OSError(f"cannot write {file}: {error.strerror} ({folder})") from None


def _place(draft: Path, file: Path) -> None:
    """Put a finished draft in place. If that has become impossible, keep it by another name."""
    earlier = None
    with locked(file):
        try:
            if _would_be_lost(file, draft):
                earlier = _free_name(file, "old")
                move(file, earlier)
            move(draft, file)
        except OSError as error:
            kept = _free_name(file, "new")
            move(draft, kept)
            raise OSError(f"{error}. What was to go there is in {kept}") from None
    if earlier:
        warnings.warn(f"the earlier {file} was moved to {earlier}", stacklevel=1)


def _would_be_lost(file: Path, draft: Path) -> bool:
    has_content = file.is_file() and file.stat().st_size > 0
    return has_content and not filecmp.cmp(draft, file, shallow=False)


def _free_name(file: Path, word: str) -> Path:
    names = (Path(f"{file}.{word}{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())
