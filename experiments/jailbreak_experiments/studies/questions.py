"""The five studies. Each takes a lab and the deals for each table, and gives its findings."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_env.engine.rewards import margins
from jailbreak_env.one_am.actions import DRAW_DECK, SHOOT, STOP
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.one_am.state import OPTIONAL_DRAW, TABLE_SIZES, TURN
from jailbreak_experiments.intervals import ERROR, mean_of, share_of, slope_of
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.table import Row, Table, percent, plus_minus
from jailbreak_experiments.studies.lab import Denied, Lab, Rounds

# The phase in which each move is offered, and its actions. Some other move is always legal.
MOVES = {
    "shooting ahead": (TURN, range(SHOOT, DRAW_DECK)),
    "the optional draw": (OPTIONAL_DRAW, range(DRAW_DECK, STOP)),
}
OURS = "ours"


class Findings(NamedTuple):
    rows: list[Row]  # every figure, for the JSON
    tables: list[Table]
    plot: Plot


class Study(NamedTuple):
    answer: Callable[[Lab, int], Findings]
    deals: int  # for each table, unless the user says otherwise
    question: str


def _by_policy(lab: Lab, deals: int, figures: Callable[[Rounds], list[Row]]) -> list[Row]:
    """The rows that `figures` makes of each policy's self-play at each table size."""
    rows = []
    for players in TABLE_SIZES:
        made = [figures(lab.self_play(each, deals, num_players=players)) for each in lab.entrants]
        for line in zip(*made, strict=True):
            for entrant, row in zip(lab.entrants, line, strict=True):
                rows.append({"policy": entrant.name, "players": players} | row)
    return rows


def _grid(title: str, rows: list[Row], cell: Callable[[Row], str], note: str = "") -> Table:
    """Those rows with a column for each policy."""
    labels = [key for key in ("players", "seat") if key in rows[0]]
    lines = itertools.groupby(rows, lambda row: [str(row[key]) for key in labels])
    headings = [*labels, *dict.fromkeys(row["policy"] for row in rows)]
    cells = [[*label, *map(cell, line)] for label, line in lines]
    return Table(title, headings, cells, note, labels=len(labels))


def _dots(rows: list[Row], key: str, reference: float | None = None) -> list[Dot]:
    return [
        Dot(f"{row['players']} players", row[key], row[f"{key}_ci"], row["policy"], reference)
        for row in rows
    ]


def seats(lab: Lab, deals: int) -> Findings:
    """Each seat's win share, with one policy in every seat."""

    def figures(games: Rounds) -> list[Row]:
        shares = enumerate(games.wins.T)
        return [{"seat": seat} | share_of(wins).under("win_share") for seat, wins in shares]

    rows = _by_policy(lab, deals, figures)
    dots = []
    for row in rows:
        gain, *interval = np.array([row["win_share"], *row["win_share_ci"]]) - 1 / row["players"]
        place = f"{row['players']} players, seat {row['seat']}"
        dots.append(Dot(place, gain, interval, row["policy"], 0))
    title = "Win share by seat, with one policy in every seat"
    plot = Plot("The advantage of each seat", "win share minus a fair share", dots, 100, "%")
    return Findings(rows, [_grid(title, rows, lambda row: percent(row, "win_share"))], plot)


def leaders(lab: Lab, deals: int) -> Findings:
    """What a leader in the opening hand gains, in margin and in win share.

    The shuffle hands leaders out at random, so a slope on their number is their effect.
    """

    def figures(games: Rounds) -> list[Row]:
        margin = slope_of(games.leaders, margins(SPEC, games.points))
        wins = slope_of(games.leaders.sum(axis=1), games.wins)
        return [margin.under("margin_gain") | wins.under("win_share_gain")]

    rows = _by_policy(lab, deals, figures)
    points = "Points of margin gained in the round, for each leader"
    shares = "Percentage points of win share gained, for each leader"
    tables = [
        _grid(points, rows, lambda row: plus_minus(row, "margin_gain", "+")),
        _grid(shares, rows, lambda row: plus_minus(row, "win_share_gain", "+", 100, 1)),
    ]
    title = "The worth of a leader in the opening hand"
    plot = Plot(title, "points of margin in that round", _dots(rows, "margin_gain", 0))
    return Findings(rows, tables, plot)


def endings(lab: Lab, deals: int) -> Findings:
    """The shares of rounds that end by escape and at daybreak."""

    def figures(games: Rounds) -> list[Row]:
        escapes = share_of(1 - games.daybreaks).under("by_escape")
        return [escapes | share_of(games.daybreaks).under("by_daybreak")]

    rows = _by_policy(lab, deals, figures)
    title = "Rounds ended by escape, with one policy in every seat"
    note = "Daybreak ends all the others."
    axis = "share of rounds; daybreak ends the others"
    table = _grid(title, rows, lambda row: percent(row, "by_escape"), note)
    return Findings(rows, [table], Plot(title, axis, _dots(rows, "by_escape"), 100, "%"))


def moves(lab: Lab, deals: int) -> Findings:
    """How the strongest policy does without a kind of move, among copies that have it."""
    policy = lab.strongest
    rows = []
    lines = []
    dots = []
    for players, move in itertools.product(TABLE_SIZES, MOVES):
        denied = Entrant(policy.name, Denied(policy.player(SPEC), *MOVES[move]))
        row = _lone_seat(denied, players, *lab.among(denied, policy, deals, num_players=players))
        rows.append(row | {"without": move})
        fair = 1 / players
        figures = [f"{fair:.1%}", percent(row, "win_share"), plus_minus(row, "margin", "+")]
        lines.append([str(players), move, *figures])
        series = f"without {move}"
        dots.append(Dot(f"{players} players", row["win_share"], row["win_share_ci"], series, fair))
    title = f"One {policy.name} without a move, among copies that have it"
    headings = ["players", "without", "fair share", "win share", "margin"]
    table = Table(title, headings, lines, "The policy was not retrained for the mask.", labels=2)
    plot = Plot(title, "win share; the dashed line is a fair share", dots, 100, "%")
    return Findings(rows, [table], plot)


def _lone_seat(entrant: Entrant, players: int, shares: np.ndarray, leads: np.ndarray) -> Row:
    row: Row = {"policy": entrant.name, "players": players}
    return row | share_of(shares).under("win_share") | mean_of(leads).under("margin")


def rulings(lab: Lab, deals: int) -> Findings:
    """How much play and the order of the policies change under the other reading of a ruling."""
    readings = list(_readings())
    steps = list(itertools.pairwise(lab.entrants))
    error = ERROR / max(len(readings) * len(steps), 1)  # so that the verdicts hold together
    rows = []
    for players, ruling, change in readings:
        options = {"num_players": players, **change}
        row: Row = {"policy": lab.strongest.name, "players": players}
        row |= {"ruling": ruling, "options": options}
        row |= _play_under(lab, deals, players, change)
        row["ladder"] = [_step(lab, upper, lower, deals, options, error) for lower, upper in steps]
        row["order"] = _order(row["ladder"])
        rows.append(row)

    tables = [_play_table(lab, rows)]
    if steps:
        tables.append(_order_table(rows))
    dots = []
    for row in rows:
        ruling = "our rulings" if row["ruling"] == OURS else row["ruling"]
        place = f"{row['players']} players, {ruling}"
        dots.append(Dot(place, row["decisions"], row["decisions_ci"]))
    return Findings(rows, tables, Plot(tables[0].title, "decisions a game", dots))


def _readings() -> Iterator[tuple[int, str, dict[str, Any]]]:
    for players in TABLE_SIZES:
        yield players, OURS, {}
        if players > 2:  # with two players, one escape has to end the round
            other = 1 if SPEC.check_options({"num_players": players})["escapes_to_end"] == 2 else 2
            yield players, f"escapes_to_end={other}", {"escapes_to_end": other}
        yield players, "pass_on_empty_tunnel", {"pass_on_empty_tunnel": True}


def _play_under(lab: Lab, deals: int, players: int, change: dict[str, Any]) -> Row:
    """The strongest policy's self-play with these options, and its changes from our rulings."""
    usual = _measures(lab.self_play(lab.strongest, deals, num_players=players))
    changed = _measures(lab.self_play(lab.strongest, deals, num_players=players, **change))
    row: Row = {}
    for name, values in changed.items():
        is_share = name == "by_escape"
        row |= (share_of(values) if is_share else mean_of(values)).under(name)
        if change:
            gains = values - usual[name]
            row |= (share_of(gains, -1, 1) if is_share else mean_of(gains)).under(f"{name}_change")
    return row


def _measures(games: Rounds) -> dict[str, np.ndarray]:
    return {
        "by_escape": 1 - games.daybreaks,
        "mean_points": games.points.sum(axis=1).mean(axis=1),
        "decisions": games.decisions,
    }


def _step(
    lab: Lab, upper: Entrant, lower: Entrant, deals: int, options: dict[str, Any], error: float
) -> Row:
    """One policy among copies of the one below it, and its gain in a duel that goes both ways."""
    players = options["num_players"]
    shares, leads = lab.among(upper, lower, deals, **options)
    reverse = 1 - shares if players == 2 else lab.among(lower, upper, deals, **options)[0]
    gain = share_of(shares - reverse, -1, 1, error).under("win_share_gain")
    return _lone_seat(upper, players, shares, leads) | gain | {"among": lower.name}


def _order(ladder: list[Row]) -> str:
    if any(step["win_share_gain_ci"][1] < 0 for step in ladder):
        return "broken"
    return "holds" if all(step["win_share_gain_ci"][0] > 0 for step in ladder) else "unclear"


def _play_table(lab: Lab, rows: list[Row]) -> Table:
    lines = []
    for row in rows:
        suffix = "" if row["ruling"] == OURS else "_change"
        sign = "+" if suffix else ""
        figures = [
            percent(row, f"by_escape{suffix}", sign),
            plus_minus(row, f"mean_points{suffix}", sign),
            plus_minus(row, f"decisions{suffix}", sign, digits=1),
        ]
        lines.append([str(row["players"]), row["ruling"], *figures])
    return Table(
        f"Play with {lab.strongest.name} in every seat",
        ["players", "ruling", "rounds ended by escape", "points a game", "decisions a game"],
        lines,
        "Signed figures are changes from our rulings, on the same deals. No policy was retrained.",
        labels=2,
    )


def _order_table(rows: list[Row]) -> Table:
    pairs = [f"{step['policy']} over {step['among']}" for step in rows[0]["ladder"]]
    lines = []
    for row in rows:
        gains = [percent(step, "win_share_gain", "+") for step in row["ladder"]]
        lines.append([str(row["players"]), row["ruling"], row["order"], *gains])
    return Table(
        "The lead of each policy over the one below it",
        ["players", "ruling", "order", *pairs],
        lines,
        "A lead is its win share among copies of the other, less the other's among copies of it. "
        "The order holds if every interval is above zero. The intervals hold together.",
        labels=3,
    )


STUDIES = {
    "seats": Study(seats, 10_000, "Which seat has the advantage?"),
    "leaders": Study(leaders, 10_000, "What is a leader in the opening hand worth?"),
    "moves": Study(moves, 600, "What are shooting ahead and the optional draw worth?"),
    "endings": Study(
        endings, 10_000, "How often does a round end by escape, and how often at daybreak?"
    ),
    "rulings": Study(rulings, 600, "How much do the rulings change play, and the ladder's order?"),
}
