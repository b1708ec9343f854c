"""A run game by game, as CSV."""

import itertools
from collections.abc import Iterator
from typing import Any

from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import CSV
from jailbreak_experiments.reports import table
from jailbreak_experiments.reports.table import one_line
from jailbreak_experiments.tournament.outcomes import Outcomes


def write_csv(outcomes: Outcomes, path: PathLike) -> None:
    columns = {"points": "mean_points", **{n: n for n in ("win_share", *outcomes.tallies)}}
    if outcomes.schedule.forfeits:
        columns["forfeited"] = "forfeited"
    seats = range(max(outcomes.schedule.table_sizes))
    header = ["players", "match", "deal", "rotation", "deal_seed", "truncated"]
    header += [f"{column}_{seat}" for column in ("policy", *columns) for seat in seats]
    rows = _rows(outcomes, list(columns.values()), len(seats))
    table.write_csv(path, CSV, itertools.chain([header], rows))


def _rows(outcomes: Outcomes, measures: list[str], seats: int) -> Iterator[list[Any]]:
    schedule = outcomes.schedule
    names = [table.as_text(one_line(entrant.name)) for entrant in schedule.entrants]
    for chunk in schedule.chunks():
        index, start, stop = chunk
        match, deals = schedule.matches[index], slice(start, stop)
        empty = [""] * (seats - match.players)
        seated = [[names[entrant] for entrant in row] + empty for row in match.seating]
        truncated, *figures = (
            (1 * outcomes.measure(name, index, deals)).tolist() for name in ("truncated", *measures)
        )
        for deal, seed in enumerate(schedule.deal_seeds(chunk).tolist()):
            for turn, policies in enumerate(seated):
                row = [match.players, index, start + deal, turn, seed, truncated[deal][turn]]
                yield row + policies + [x for values in figures for x in values[deal][turn] + empty]
