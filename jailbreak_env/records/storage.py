"""Files of records, one game a line. None is ever held in memory whole."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from jailbreak_env.records.lines import from_line, to_line
from jailbreak_env.records.record import Record
from jailbreak_env.support.errors import as_integer, brief
from jailbreak_env.support.files import MOST_BYTES, atomic_file, encoding_of

Source = str | os.PathLike[str]


def write(path: Source, records: Iterable[Record]) -> None:
    """Write a new file, which replaces `path` only once it is whole."""
    with atomic_file(path) as file:
        for record in [records] if isinstance(records, Record) else records:
            file.write(to_line(record))


def read(path: Source) -> Iterator[Record]:
    """The games of a file, one at a time, each replayed through the rules."""
    return (_parse(*entry) for entry in _lines(path))


def read_one(path: Source, number: int) -> Record:
    """One game, counted from 1, or back from -1. The others are not replayed."""
    wanted, count = as_integer(number), 0
    if not wanted:
        raise ValueError(f"games are numbered from 1, or back from -1, not {brief(number)}")
    if wanted < 0:
        wanted += 1 + sum(1 for _ in _lines(path))
    for count, entry in enumerate(_lines(path), 1):
        if count == wanted:
            return _parse(*entry)
    raise ValueError(f"there is no game {number} in {path}, which has {count}")


def check_appendable(path: Source) -> None:
    """Fail now, and not after a game, if records cannot be added to this file."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("a+b") as file:
        file.seek(0)
        if encoding_of(file.read(2)) == "utf-16":
            raise ValueError(f"cannot add to {path}, which is UTF-16: save it as UTF-8")
    try:
        next(read(path), None)
    except ValueError as error:
        raise ValueError(f"will not add to a file that is not of records: {error}") from None


def append(path: Source, record: Record) -> None:
    """Add a game in one write, so that several environments may share a file."""
    line = to_line(record)
    with Path(path).open("a+b", buffering=0) as file:
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            line = line if file.read(1) == b"\n" else b"\n" + line
        written = file.write(line)
        if written < len(line):
            file.truncate(file.tell() - written)
            raise OSError(f"no room for another game in {path}")


def _lines(path: Source) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, with its place in words."""
    with Path(path).open("rb") as file:
        text = io.TextIOWrapper(file, encoding_of(file.peek(2)), errors="surrogateescape")
        games = 0
        try:
            for number, line in enumerate(iter(lambda: text.readline(MOST_BYTES + 1), ""), 1):
                if len(line) > MOST_BYTES:
                    raise ValueError(
                        f"{path}, line {number}: longer than the limit of {MOST_BYTES:,} characters"
                    )
                if line.strip().strip("\ufeff"):
                    games += 1
                    yield line, f"{path}, game {games} (line {number})"
        except UnicodeError:
            raise ValueError(f"{path} begins as UTF-16 text, but is not") from None


def _parse(line: str, place: str) -> Record:
    try:
        line.encode()
    except UnicodeError:
        raise ValueError(f"{place}: not UTF-8 text; save the file as UTF-8") from None
    if line.strip() in ("{", "["):
        raise ValueError(f"{place}: records are JSON Lines, so each game must be on one line")
    try:
        return from_line(line.strip())
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
