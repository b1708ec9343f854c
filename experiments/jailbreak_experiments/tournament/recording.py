"""The arena's games as a file of records."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator

import numpy as np

from jailbreak_env.engine.rewards import NOBODY
from jailbreak_env.records.record import from_ids, to_line
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import output_file
from jailbreak_experiments.tournament.dealer import Scoresheet
from jailbreak_experiments.tournament.schedule import Chunk, Schedule


class Recording(contextlib.ExitStack):
    """Writes games as they come. If that fails, the run goes on, and only `save` raises."""

    def __init__(self, schedule: Schedule, path: PathLike) -> None:
        super().__init__()
        self._schedule = schedule
        self._draft = self.enter_context(output_file(path))
        self._failure: OSError | None = None
        self._games = 0
        self._duplicates = 0

    def add(self, chunk: Chunk, sheet: Scoresheet) -> None:
        if self._failure is not None:
            return
        try:
            self._draft.writelines(self._lines(chunk, sheet))
        except OSError as error:
            self._failure = error
            with contextlib.suppress(OSError):
                self.__exit__(OSError, error, None)  # gives back the room that the draft took

    def save(self, path: PathLike) -> None:
        if self._failure is not None:
            raise self._failure
        self.close()
        if self._duplicates:
            warnings.warn(
                f"{self._duplicates:,} of the {self._games:,} games in {path} are duplicates: "
                "the same deal, played the same way from another rotation of the seats. Split "
                "training and test data by deal, or use `jailbreak record`, whose games differ",
                stacklevel=2,
            )

    def _lines(self, chunk: Chunk, sheet: Scoresheet) -> Iterator[bytes]:
        schedule = self._schedule
        match = schedule.matches[chunk.match]
        names = [[schedule.entrants[each].name for each in seated] for seated in match.seating]
        moves = iter(np.split(sheet["logged"], np.cumsum(sheet["lengths"])))
        forfeited = sheet.get("offenders", np.full(sheet["truncated"].shape, NOBODY)) != NOBODY
        for deal, seed in enumerate(schedule.deal_seeds(chunk).tolist()):
            games = list(itertools.islice(moves, match.players))
            self._games += len(games)
            self._duplicates += len(games) - len({logged.tobytes() for logged in games})
            for logged, players, lost in zip(games, names, forfeited[deal], strict=True):
                yield to_line(from_ids(schedule.spec, match.options, seed, logged, players, lost))
