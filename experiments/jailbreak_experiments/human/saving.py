"""The files of records that get a person's game, move by move."""

from collections.abc import Iterator
from pathlib import Path

from jailbreak_env.records.record import Record
from jailbreak_env.records.storage import check_appendable, read_last, update
from jailbreak_env.support.files import PathLike, real_path

FILE = "runs/played.jsonl"  # where a notebook's games go
RECENT = 20  # games at the end of a file, among which an earlier one is sought


class GameFiles:
    """Each file holds the current game once. One that fails does not keep it from the others."""

    def __init__(self) -> None:
        self.paths: list[Path] = []
        self.errors: dict[Path, OSError] = {}  # of the latest save
        self._stored: dict[Path, Record] = {}  # the current game, as each file has it
        self._continued: Record | None = None

    def add(self, path: PathLike) -> Path:
        check_appendable(path)
        file = real_path(path)
        if file not in self.paths:
            self.paths.append(file)
            self._look_for_continued(file)
        return file

    def begin(self, continued: Record | None) -> None:
        """Another game is now the current one: a new one, or one that the files may have."""
        self.errors = {}
        self._stored = {}
        self._continued = continued
        for path in self.paths:
            self._look_for_continued(path)

    def save(self, record: Record) -> None:
        """Bring each file up to date. A failure goes into `errors`, and may be tried again."""
        self.errors = {}
        for path in self.paths:
            if self._stored.get(path) == record:
                continue
            try:
                update(path, self._stored.get(path), record)
            except OSError as error:
                self.errors[path] = error
            else:
                self._stored[path] = record

    def holding(self, record: Record) -> list[Path]:
        """The files that are up to date with this record."""
        return [path for path, stored in self._stored.items() if stored == record]

    def recent_games(self) -> Iterator[Record]:
        """File by file, the latest first."""
        for path in self.paths:
            yield from reversed(read_last(path, RECENT))

    def _look_for_continued(self, path: Path) -> None:
        if self._continued is not None and self._continued in read_last(path, RECENT):
            self._stored[path] = self._continued
