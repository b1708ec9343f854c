"""Files of records, one game a line, and recording into them. None is held in memory whole."""

import collections
import contextlib
import copy
import dataclasses
import errno
import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, Self

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.moves import move_names
from jailbreak_env.records.record import FORFEITED, Record, from_line, to_line
from jailbreak_env.support.errors import as_integer, brief
from jailbreak_env.support.files import (
    MOST_BYTES,
    PathLike,
    atomic_file,
    encoding_of,
    locked,
    parse_json,
    real_path,
    typed_number,
    user_path,
)
from jailbreak_env.support.outputs import output_file

RecordSource = PathLike | Record | Iterable[Record]


def write(path: PathLike, records: Record | Iterable[Record]) -> None:
    """Write a new file of records, which appears once it is whole.

    Args:
        path: Where to. A file in the way moves aside.
        records: One `Record`, or any number.
    """
    with output_file(path) as file:
        file.writelines(map(to_line, [records] if isinstance(records, Record) else records))


def read(path: PathLike) -> Iterator[Record]:
    """Read a file of records, and check every move against the rules.

    A line that was cut short, as by a crash, is left out with a warning. Any other fault raises
    ValueError.

    Args:
        path: A JSON Lines file, with one game on each line.

    Returns:
        Its records, one at a time.
    """
    return (_parse(*entry) for entry in _games(path))


def records_in(source: RecordSource) -> Iterator[Record]:
    if isinstance(source, str | os.PathLike):
        source = read(source)
    for record in source if isinstance(source, Iterable) else [source]:
        if not isinstance(record, Record):
            raise ValueError(f"give one file's path, or Records, not {brief(record)}")
        yield record


def read_one(path: PathLike, number: int) -> Record:
    """One game, counted from 1, or back from -1. The others are not replayed."""
    wanted = as_integer(number)
    found = 0
    if not wanted:
        raise ValueError(f"games are numbered from 1, or back from -1, not {brief(number)}")
    if wanted < 0:
        wanted += 1 + count(path)
    for found, entry in enumerate(_games(path), 1):
        if found == wanted:
            return _parse(*entry)
    raise ValueError(f"there is no game {number} in {path}, which has {found}")


def read_last(path: PathLike, most: int) -> list[Record]:
    """The last few games, if there is a file. The others are not replayed."""
    entries = collections.deque(_games(path) if user_path(path).exists() else (), maxlen=most)
    return [_parse(*entry) for entry in entries]


def count(path: PathLike) -> int:
    """How many games a file holds, with none replayed."""
    return sum(1 for _ in _games(path))


def seeds(path: PathLike) -> Iterator[int | None]:
    """The seed of each game in a file, with none replayed. None if a line gives none."""
    for line, _ in _games(path):
        try:
            fields = parse_json(line)
        except ValueError:  # `read` reports it
            fields = None
        yield as_integer(typed_number(fields.get("seed"))) if isinstance(fields, dict) else None


def check_appendable(path: PathLike) -> None:
    """Fail now, and not after a game, if records cannot be added to this file."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"record must be a file's path, not {brief(path)}")
    file = real_path(path)
    if file.exists() and not file.is_file():
        raise ValueError(f"cannot write {path}: it is a folder or a device, not a file")
    with appending(path), file.open("rb") as opened:
        if encoding_of(opened.read(2)) == "utf-16":
            raise ValueError(f"cannot add to {path}, which is UTF-16: save it as UTF-8")
        try:
            next(read(path), None)
        except ValueError as error:
            raise ValueError(f"will not add to a file that is not of records: {error}") from None


@contextlib.contextmanager
def appending(path: PathLike) -> Iterator[Callable[[Record], None]]:
    """Yield a function that adds a game whole, or not at all. Other writers wait meanwhile.

    Neither Windows nor a network disk keeps two appends apart by itself.
    """
    real = real_path(path)
    real.parent.mkdir(parents=True, exist_ok=True)
    with locked(real), real.open("a+b", buffering=0) as file:
        yield lambda record: _add(file, to_line(record))


def append(path: PathLike, record: Record) -> None:
    with appending(path) as add:
        add(record)


def update(path: PathLike, old: Record | None, new: Record) -> None:
    """Add `new` at the end, in place of the last `old`: a game that has gone on since."""
    real = real_path(path)
    if old is None or not real.exists():
        append(path, new)
        return
    stale = to_line(old)
    line = to_line(new)
    with locked(real):
        with real.open("r+b", buffering=0) as file:
            start = file.seek(max(file.seek(0, os.SEEK_END) - len(stale), 0))
            if file.read() == stale:  # as a rule; the cost then does not grow with the file
                _write_at(file, start, line, stale)
                return
        with atomic_file(real) as draft, real.open("rb") as lines:
            last = max((at for at, each in enumerate(lines) if each == stale), default=None)
            lines.seek(0)
            draft.writelines(each for at, each in enumerate(lines) if at != last)
            _add(draft, line)


def _add(file: IO[bytes], line: bytes) -> None:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - 1, 0))
    _write_at(file, size, line if file.read(1) in (b"", b"\n") else b"\n" + line)


def _write_at(file: IO[bytes], start: int, line: bytes, before: bytes = b"") -> None:
    """End the file with this line, in one write. If that fails, put back what stood there."""
    try:
        file.seek(start)
        if file.write(line) < len(line):
            raise OSError(errno.ENOSPC, "No room for another game")
        if len(line) < len(before):
            file.truncate()
    except OSError as error:
        file.seek(start)
        file.write(before)
        file.truncate(start + len(before))
        raise OSError(error.errno, error.strerror, str(file.name)) from None


def _games(path: PathLike) -> Iterator[tuple[str, str]]:
    """Each game's line, with its place in words."""
    games = 0
    torn = list[tuple[str, str]]()
    for number, line in _lines(path):
        if _is_torn(line):
            torn.append((line, f"{path}, line {number}"))
        elif torn and not games and not line.startswith("{"):
            break
        else:
            games += 1
            _warn_of(torn)
            yield line, f"{path}, game {games} (line {number})"
    if games:
        _warn_of(torn)
    else:
        yield from torn[:1]  # this is no file of records, and reading its first line says why


def _is_torn(line: str) -> bool:
    """Whether a write stopped short. A power cut can also leave zeros in place of the text."""
    if "\0" not in line and not (line.startswith("{") and line.count("{") > line.count("}")):
        return False
    with contextlib.suppress(ValueError):
        parse_json(line)  # the braces may be in a player's name
        return False
    return True


def _warn_of(torn: list[tuple[str, str]]) -> None:
    while torn:
        warnings.warn(f"{torn.pop(0)[1]} is cut short, so its game is left out", stacklevel=4)


def _lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number."""
    with user_path(path).open("rb") as file:
        text = io.TextIOWrapper(file, encoding_of(file.peek(2)), errors="surrogateescape")
        try:
            for number, line in enumerate(iter(lambda: text.readline(MOST_BYTES + 1), ""), 1):
                if len(line) > MOST_BYTES:
                    raise ValueError(
                        f"{path}, line {number}: longer than the limit of {MOST_BYTES:,} characters"
                    )
                line = line.strip().strip("\ufeff").strip()
                if line:
                    yield number, line
        except UnicodeError:
            raise ValueError(f"{path} begins as UTF-16 text, but is not") from None


def _parse(line: str, place: str) -> Record:
    try:
        line.encode()
    except UnicodeError:
        raise ValueError(f"{place}: not UTF-8 text; save the file as UTF-8") from None
    if line in ("{", "["):
        raise ValueError(
            f"{place}: records are JSON Lines, so each game must be on one line of its own"
        )
    try:
        return from_line(line)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


class Recorder:
    """Adds one game after another to a file. It keeps no file open, so it can be pickled."""

    def __init__(self, path: PathLike) -> None:
        check_appendable(path)
        self._path = real_path(path)
        self._start: BaseGame | None = None
        self._players: Sequence[str] = ()

    def __deepcopy__(self, _memo: Any) -> Self:
        """The game in progress is the original's to record: a search's copies only imagine it."""
        twin = copy.copy(self)
        twin._start = None
        return twin

    def begin(self, game: BaseGame, players: Sequence[str] = ()) -> None:
        self._start = game.copy()
        self._players = players

    def end(self, game: BaseGame) -> None:
        """Write the game as it stands now, once, unless it was left before its first move."""
        start = self._start
        self._start = None
        if start is None:
            return
        moves = move_names(game.spec, game.log.of(0)[len(start.log.of(0)) :])
        if moves or game.is_over:
            record = Record.from_moves(start, moves, self._players)
            if game.states["forfeited"].item():
                record = dataclasses.replace(record, end=FORFEITED)
            append(self._path, record)
