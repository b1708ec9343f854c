"""Files that a user asks for: checked before the work that makes them, and never at a loss.

An output takes the place only of an earlier one of its kind, which it knows by how that begins.
The earlier one moves aside to NAME.old1, unless it has the same figures, or is a picture that
takes a moment to draw again. Any other file is refused.
"""

import codecs
import contextlib
import dataclasses
import filecmp
import functools
import itertools
import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import (
    MOST_BYTES,
    PathLike,
    atomic_file,
    draft_beside,
    locked,
    move,
    real_path,
    user_path,
)

MARK = "jailbreak-env"  # our name in a file's comment or metadata


class TakenError(ValueError):
    """Something is at an output's path that must stay, or cannot be moved."""


@dataclasses.dataclass(frozen=True)
class Kind:
    """A kind of output. `start` is a pattern for how its files begin, in any release."""

    name: str
    start: bytes
    redrawn: bytes | None = None  # how those begin that are replaced, and not moved aside
    timings: bytes | None = None  # what differs even between two runs of one command


_SVG = rb'<svg xmlns="http://www\.w3\.org/2000/svg" '
_MARKED = rb".{,2000}" + MARK.encode()

RESULT = Kind(
    "a saved result",
    rb'\s*\{\s*"format":\s*"jailbreak-(arena|bench|evaluation|exploit|study)"',
    timings=rb'"seconds_per_decision": [^,\n]*',
)
RECORDS = Kind("a file of game records", rb'\s*\{[^\n]*"moves"\s*:\s*\[')
HTML = Kind(
    "a report or a replay",
    rb"<!doctype html>.{,400}content=\"default-src 'none'; style",
    timings=rb'<td data-heading="a decision"[^<]*',
)
CSV = Kind("a table of games", rb"players,match,deal,rotation,")
LATEX = Kind("a table of ours in LaTeX", rb"% Scores from " + MARK.encode())
ONNX = Kind("an exported policy", rb"\x08.\x12." + MARK.encode())  # its producer's name
SVG = Kind("a picture or a plot of ours", _SVG + rb'[^>]*role="img"', _SVG + rb"[^>]*aria-label")
# Our earlier releases left no mark in these, so one without it may be ours or not: it moves aside.
PNG = Kind("a PNG picture", rb"\x89PNG", _MARKED)
GIF = Kind("a GIF animation", rb"GIF8", _MARKED)
PDF = Kind("a plot of ours in PDF", rb"%PDF.*" + MARK.encode())


def check_outputs(*outputs: tuple[PathLike | None, Kind]) -> None:
    """Fail now, and not after an hour of work, if a path that is given cannot take its kind."""
    files = [(_checked(path, kind), path) for path, kind in outputs if path is not None]
    if len(dict(files)) < len(files):
        raise ValueError("two outputs name the same file")
    for file, path in files:
        folder = next(parent for parent in file.parents if parent.exists())
        probe = draft_beside(folder / file.name)
        try:
            probe.touch()
            probe.unlink()
        except OSError as error:
            raise OSError(f"cannot write {path}: {error.strerror} ({folder})") from None


@contextlib.contextmanager
def output_file(path: PathLike, kind: Kind) -> Iterator[IO[bytes]]:
    """A binary file that appears at `path` once it is whole."""
    check_outputs((path, kind))
    with atomic_file(path, functools.partial(_place, kind)) as file:
        yield file


def write_output(path: PathLike, kind: Kind, content: str | bytes) -> None:
    with output_file(path, kind) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def save_each(*outputs: tuple[Any, Callable[[Any], Any]], failed: Exception | None = None) -> None:
    """Save to each path that is given. One that fails is reported after the others are written."""
    problems = [str(failed)] if failed else []
    for path, save in outputs:
        try:
            if path is not None:
                _save_somewhere(path, save)
        except (OSError, ValueError) as error:
            problems.append(f"{path} was not saved: {getattr(error, 'strerror', None) or error}")
    if problems:
        raise OSError("; ".join(problems))


def _save_somewhere(path: PathLike, save: Callable[[Any], Any]) -> None:
    try:
        save(path)
    except TakenError as error:  # since the work began, as by a spreadsheet that opened the file
        save(kept := _spare(real_path(path), "new"))
        raise OSError(f"{error}. What was to go there is in {kept}") from None


def _checked(path: PathLike, kind: Kind) -> Path:
    """The file that `path` names, if there is none yet, or one that `kind` may follow."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"an output is named by its path, not {brief(path)}")
    if (file := user_path(path)).exists() and not file.is_file():
        raise TakenError(f"cannot write {path}: it is a folder or a device, not a file")
    head = _head(file)
    if head and not re.match(kind.start, head, re.DOTALL):
        what = "holds stored games" if re.match(RECORDS.start, head) else f"is not {kind.name}"
        raise TakenError(f"{path} {what}, and this would replace it: choose another name")
    return real_path(file)


def _head(file: Path) -> bytes:
    if not file.exists():
        return b""
    try:
        with file.open("r+b") as opened:  # to write as well: Windows refuses if it is in use
            return opened.read(MOST_BYTES).removeprefix(codecs.BOM_UTF8)
    except PermissionError:
        raise TakenError(f"cannot write {file}: it is read-only, or open in a program") from None


def _place(kind: Kind, draft: Path, file: Path) -> None:
    """Put a finished draft in place. If that has become impossible, keep it by another name."""
    with locked(file):
        try:
            head = _head(_checked(file, kind))
            redrawn = kind.redrawn and re.match(kind.redrawn, head, re.DOTALL)
            earlier = None
            if head and not redrawn and not _are_alike(kind, draft, file):
                move(file, earlier := _spare(file, "old"))
            move(draft, file)
        except (OSError, ValueError) as error:
            move(draft, kept := _spare(file, "new"))
            raise OSError(f"{error}. What was to go there is in {kept}") from None
    if earlier:
        warnings.warn(f"the earlier {file} was moved to {earlier}", stacklevel=1)


def _are_alike(kind: Kind, *files: Path) -> bool:
    if kind.timings is None:
        return filecmp.cmp(files[0], files[1], shallow=False)
    return len({re.sub(kind.timings, b"", file.read_bytes()) for file in files}) == 1


def _spare(file: Path, word: str) -> Path:
    names = (Path(f"{file}.{word}{number}") for number in itertools.count(1))
    return next(name for name in names if not name.exists())
