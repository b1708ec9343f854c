"""A run's games as a file of records."""

import collections
import contextlib
import hashlib
import itertools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jailbreak_env.engine.rewards import NOBODY
from jailbreak_env.records.lines import to_line
from jailbreak_env.records.record import from_ids
from jailbreak_env.support.files import atomic_file, user_path
from jailbreak_experiments.tournament.outcomes import Outcome
from jailbreak_experiments.tournament.plan import Chunk, Plan, deal_seeds


class Recording(contextlib.ExitStack):
    """Writes games as they come. If that fails, the run goes on, and only `save` raises."""

    def __init__(self, plan: Plan, path: str | os.PathLike[str]) -> None:
        super().__init__()
        self._plan, self._path = plan, user_path(path).resolve()
        self._draft = self.enter_context(atomic_file(self._path))
        self._failure: OSError | None = None
        self._counts: collections.Counter[str] = collections.Counter()

    def add(self, chunk: Chunk, outcome: Outcome) -> None:
        try:
            if self._failure is None:
                self._draft.writelines(self._lines(chunk, outcome))
        except OSError as error:
            self._failure = error
            with contextlib.suppress(OSError):
                self.__exit__(OSError, error, None)  # gives back the room that the draft took

    def save(self) -> None:
        """Put the file in place. One that was there before, and differs, moves aside."""
        if self._failure is not None:
            raise self._failure
        self._draft.seek(0)
        if self._path.is_file() and self._path.stat().st_size:
            with self._path.open("rb") as old:
                files: list[Any] = [old, self._draft]
                digests = {hashlib.file_digest(file, "sha256").digest() for file in files}
            if len(digests) > 1:
                spares = (Path(f"{self._path}.old{number}") for number in itertools.count(1))
                spare = self._path.rename(next(path for path in spares if not path.exists()))
                warnings.warn(f"the earlier {self._path} was moved to {spare}", stacklevel=2)
        self.close()
        if repeats := self._counts["repeats"]:
            warnings.warn(
                f"{repeats:,} of the {self._counts['games']:,} games in {self._path} are "
                "duplicates: the same deal, played the same way from another rotation of the "
                "seats. Split training and test data by deal, or use `jailbreak record`, whose "
                "games are distinct",
                stacklevel=2,
            )

    def _lines(self, chunk: Chunk, outcome: Outcome) -> Iterator[bytes]:
        plan, match = self._plan, self._plan.matches[chunk.match]
        names = [[plan.entrants[entrant].name for entrant in seated] for seated in match.seating]
        moves = iter(np.split(outcome["moves"], np.cumsum(outcome["lengths"])))
        forfeited = outcome.get("offenders", np.full(outcome["truncated"].shape, NOBODY)) != NOBODY
        for deal, seed in enumerate(deal_seeds(plan.seed, chunk.start, chunk.stop).tolist()):
            games = list(itertools.islice(moves, match.players))
            distinct = {actions.tobytes() for actions in games}
            self._counts.update(games=len(games), repeats=len(games) - len(distinct))
            for actions, players, lost in zip(games, names, forfeited[deal], strict=True):
                yield to_line(from_ids(plan.spec, match.options, seed, actions, players, lost))
