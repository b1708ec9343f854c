"""A run game by game: as CSV, and as records."""

import csv
import io
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jailbreak_env import records
from jailbreak_env.support.files import atomic_file
from jailbreak_experiments.progress import progress_bar
from jailbreak_experiments.reports.cells import one_line
from jailbreak_experiments.tournament.games import BLOCK, Games
from jailbreak_experiments.tournament.journal import Journal

FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # the last four are the full-width forms


def write_csv(games: Games, path: str | os.PathLike[str]) -> None:
    seats = range(max(games.plan.table_sizes))
    header = ["players", "match", "deal", "rotation", "deal_seed", "truncated"]
    for column in ("policy", "points", "win_share", *games.tallies):
        header += [f"{column}_{seat}" for seat in seats]
    with atomic_file(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        writer.writerows(_csv_rows(games, len(seats)))
        text.detach()  # flushes, and leaves the file for its owner to close


def _csv_rows(games: Games, seats: int) -> Iterator[list[Any]]:
    plan = games.plan
    names = [_as_text(entrant.name) for entrant in plan.entrants]
    for index, match in enumerate(plan.matches):
        empty = [""] * (seats - match.players)
        seated = [[names[entrant] for entrant in row] + empty for row in match.seating]
        for start in range(0, plan.deals, BLOCK):
            deals = slice(start, min(start + BLOCK, plan.deals))
            truncated = games.matches[index]["truncated"][deals].astype(int).tolist()
            measures = [
                games.measure(name, index, deals).tolist()
                for name in ("mean_points", "win_share", *games.tallies)
            ]
            for deal, seed in enumerate(plan.deal_seeds(deals.start, deals.stop).tolist()):
                for turn, policies in enumerate(seated):
                    row = [match.players, index, start + deal, turn, seed, truncated[deal][turn]]
                    figures = [cell for values in measures for cell in values[deal][turn] + empty]
                    yield row + policies + figures


def _as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    name = one_line(name)
    return f"'{name}" if name.lstrip().startswith(FORMULA_STARTS) else name


def write_records(journal: Journal, path: str | os.PathLike[str], progress: bool) -> None:
    """In the order of the CSV, one chunk in memory at a time."""
    with progress_bar("records", journal.plan.games, wanted=progress) as advance:
        records.write(path, _records(journal, advance))


def _records(journal: Journal, advance: Callable[[int], None]) -> Iterator[records.Record]:
    plan = journal.plan
    for chunk in plan.chunks():
        outcome, match = journal.read(chunk), plan.matches[chunk.match]
        if outcome is None:
            raise OSError(f"a finished chunk has gone from {journal.folder}")
        moves = iter(np.split(outcome["moves"], np.cumsum(outcome["lengths"])))
        for seed in plan.deal_seeds(chunk.start, chunk.stop).tolist():
            start = plan.spec.game_type(seed=seed, **match.options)
            for seated in match.seating:
                players = [plan.entrants[entrant].name for entrant in seated]
                yield records.Record.from_moves(start, next(moves).tolist(), players)
            advance(match.players)
