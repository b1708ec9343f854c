"""A run game by game, as CSV."""

import csv
import io
import os
from collections.abc import Iterator
from typing import Any

from jailbreak_env.support.files import atomic_file
from jailbreak_experiments.reports.cells import one_line
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.plan import deal_seeds

FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # the last four are the full-width forms


def write_csv(outcomes: Outcomes, path: str | os.PathLike[str]) -> None:
    columns = {"points": "mean_points", **{n: n for n in ("win_share", *outcomes.tallies)}}
    if outcomes.plan.forfeits:
        columns["forfeited"] = "forfeited"
    seats = range(max(outcomes.plan.table_sizes))
    header = ["players", "match", "deal", "rotation", "deal_seed", "truncated"]
    header += [f"{column}_{seat}" for column in ("policy", *columns) for seat in seats]
    with atomic_file(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(header)
        writer.writerows(_rows(outcomes, list(columns.values()), len(seats)))
        text.detach()  # flushes, and leaves the file for its owner to close


def _rows(outcomes: Outcomes, measures: list[str], seats: int) -> Iterator[list[Any]]:
    plan = outcomes.plan
    names = [_as_text(entrant.name) for entrant in plan.entrants]
    for index, start, stop in plan.chunks():
        match, deals = plan.matches[index], slice(start, stop)
        empty = [""] * (seats - match.players)
        seated = [[names[entrant] for entrant in row] + empty for row in match.seating]
        truncated, *figures = (
            (1 * outcomes.measure(name, index, deals)).tolist() for name in ("truncated", *measures)
        )
        for deal, seed in enumerate(deal_seeds(plan.seed, start, stop).tolist()):
            for turn, policies in enumerate(seated):
                row = [match.players, index, start + deal, turn, seed, truncated[deal][turn]]
                yield row + policies + [x for values in figures for x in values[deal][turn] + empty]


def _as_text(name: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    name = one_line(name)
    return f"'{name}" if name.lstrip().startswith(FORMULA_STARTS) else name
