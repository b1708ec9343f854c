"""Five questions about 1 A.M. Jailbreak: a lab's games, and the tables and plots from them."""

import contextlib
import functools
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import input_files
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env import __version__
from jailbreak_env.engine.play import Seats
from jailbreak_env.engine.policy import BatchPolicy, Player
from jailbreak_env.engine.rewards import margins, win_shares
from jailbreak_env.engine.view import Views
from jailbreak_env.one_am.actions import DRAW_DECK, SHOOT, STOP
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.one_am.state import LEADER, OPTIONAL_DRAW, TABLE_SIZES, TURN
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import check_integer, check_seed, printable
from jailbreak_env.support.outputs import check_outputs, save_each, write_output
from jailbreak_env.support.progress import Progress
from jailbreak_experiments.collection import deal_blocks
from jailbreak_experiments.intervals import ERROR, mean_of, share_of, slope_of
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.table import Row, Table, one_line, percent, plus_minus, show
from jailbreak_experiments.tournament.run import run_schedule
from jailbreak_experiments.tournament.schedule import DEAL_STREAM, DICE_STREAM, Match, Schedule

BATCH = 500  # games in play at a time
FORMAT, VERSION = "jailbreak-study", 1
FEWEST_DEALS, MOST_DEALS = 2, 1_000_000
SUFFIXES = ("md", "json", "svg")
# The phase in which each move is offered, and its actions. Some other move is always legal.
MOVES = {
    "shooting ahead": (TURN, range(SHOOT, DRAW_DECK)),
    "the optional draw": (OPTIONAL_DRAW, range(DRAW_DECK, STOP)),
}
OURS = "ours"

Findings = tuple[list[Row], list[Table], Plot]


class Rounds(NamedTuple):
    """Games with one policy in every seat, observed round by round."""

    leaders: np.ndarray  # [deal, round, seat]: in the opening hand
    points: np.ndarray  # [deal, round, seat]
    daybreaks: np.ndarray  # [deal]: the share of its rounds that daybreak ended
    decisions: np.ndarray  # [deal]

    @property
    def wins(self) -> np.ndarray:
        """Each seat's share of the win, at `[deal, seat]`."""
        return win_shares(SPEC, self.points.sum(axis=1))


class Lab:
    """Policies from weakest to strongest. All play the arena's deals for this seed."""

    def __init__(self, entrants: Sequence[Entrant], seed: int) -> None:
        self.entrants = [resolve(each, SPEC, name=one_line(each.name)) for each in entrants]
        if len({each.name for each in entrants}) < len(entrants):
            raise ValueError("a study takes each policy once")
        self.seed, self.strongest = check_seed(seed), self.entrants[-1]
        self._played: dict[tuple[Any, ...], Rounds] = {}  # for studies that need the same games

    def self_play(self, entrant: Entrant, deals: int, **options: Any) -> Rounds:
        """One game for each deal. Rotating identical policies would add nothing."""
        options = SPEC.check_options(options)
        key, size = (entrant.name, deals, *options.values()), options["num_players"]
        if key in self._played:
            return self._played[key]
        parts, streams = [], (DEAL_STREAM, DICE_STREAM)
        numbers = np.split(np.arange(deals), range(BATCH, deals, BATCH))
        blocks = deal_blocks([entrant], SPEC, options, self.seed, streams, numbers, rotate=False)
        bar = Progress(f"games of {entrant.name}, {size} players", deals)
        with contextlib.closing(blocks), bar:
            for table, seeds in blocks:
                parts.append(_observe(table, options["rounds"]))
                bar.advance(len(seeds))
        return self._played.setdefault(key, Rounds(*map(np.concatenate, zip(*parts, strict=True))))

    def duel(
        self, one: Entrant, among: Entrant, deals: int, error: float = ERROR, **options: Any
    ) -> dict[str, Any]:
        """The arena's figures for one seat among copies of another policy."""
        size = options["num_players"]
        match = Match((0, *[1] * (size - 1)), SPEC.check_options(options))
        played = run_schedule(Schedule(SPEC, "duel", (one, among), 2, (match,), deals, self.seed))
        return (
            {"policy": one.name, "players": size}
            | share_of(played.by_deal("win_share", 0, [0]), error=error).under("win_share")
            | mean_of(played.by_deal("margin", 0, [0])).under("margin")
        )


def _observe(table: Seats, count: int) -> Rounds:
    """Play games of so many rounds, and note how each round begins and ends."""
    states, size = table.games.states, table.games.num_players
    leaders = np.zeros((len(states), count, size), np.int16)
    points, rounds = np.zeros_like(leaders), states["round"].copy()
    leaders[:, 0] = states["hands"][:, :size, LEADER]
    for rows in table.steps():
        before, dealt = rounds[rows], states["round"][rows] != rounds[rows]
        scored = states["is_over"][rows] | dealt
        points[rows[scored], before[scored] - 1] = states["points"][rows[scored], :size]
        leaders[rows[dealt], before[dealt]] = states["hands"][rows[dealt], :size, LEADER]
        rounds[rows] = states["round"][rows]
    daybreaks = states["daybreaks"] / states["rounds"]
    return Rounds(leaders, points, daybreaks, table.games.log.lengths.astype(float))


class Denied(BatchPolicy):
    """A player that is shown some actions as illegal in one phase, and so picks among the rest."""

    def __init__(self, player: Player, phase: int, actions: Sequence[int]) -> None:
        super().__init__(0)
        self.player, self.phase, self.actions = player, phase, actions
        if player.remembers:  # having this method would cost any other player its batches
            self.new_game = self._for_one_game

    def act_batch(self, views: Views) -> Any:
        states = copy_array(views.states)
        forbidden = np.zeros(64 * states["legal"].shape[1], bool)
        forbidden[self.actions] = True
        words = np.packbits(forbidden, bitorder="little").view("<i8")
        states["legal"][states["phase"] == self.phase] &= ~words
        return self.player.decide(Views(views.spec, states, views.options, views.seeds, views.log))

    def _for_one_game(self, seat: int, seed: int) -> "Denied":
        return Denied(self.player.new_game(seat, seed), self.phase, self.actions)


def publish(lab: Lab, names: Sequence[str], deals: int | None, out: Path) -> None:
    """Run each study, print its tables and save its files."""
    inputs = input_files(*(entrant.source for entrant in lab.entrants))
    check_outputs(*(out / f"{name}.{end}" for name in names for end in SUFFIXES), inputs=inputs)
    deals = None if deals is None else check_integer("deals", deals, FEWEST_DEALS, MOST_DEALS)
    rules = [SPEC.check_options({"num_players": size}) for size in TABLE_SIZES]
    unlearned = [text for each in lab.entrants for text in map(each.unlearned, rules) if text]
    for name in names:
        answer, usual_deals, question = STUDIES[name]
        rows, tables, plot = answer(lab, count := deals or usual_deals)
        show("\n".join([question, *unlearned]), *tables)
        document = {
            "format": FORMAT,
            "version": VERSION,
            "study": name,
            "release": __version__,
            "environment": SPEC.env_id,
            "entrants": [entrant.describe() for entrant in lab.entrants],
            "deals": count,
            "seed": lab.seed,
            "rows": rows,
        } | ({"warnings": unlearned} if unlearned else {})
        parts = [*(table.markdown() for table in tables), *unlearned]
        parts += [f"{count:,} deals for each table, seed {lab.seed}.", f"![{question}]({name}.svg)"]
        texts = "\n\n".join(parts), json.dumps(document, indent=1), plot.html()
        saves = [
            (out / f"{name}.{end}", functools.partial(write_output, content=f"{text}\n"))
            for end, text in zip(SUFFIXES, texts, strict=True)
        ]
        save_each(*saves)
        print(printable(f"Saved {out / name}.md, .json and .svg"), end="\n\n")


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
    def figures(games: Rounds) -> list[Row]:
        shares = enumerate(games.wins.T)
        return [{"seat": seat} | share_of(wins).under("win_share") for seat, wins in shares]

    rows, dots = _by_policy(lab, deals, figures), []
    for row in rows:
        gain, *interval = np.array([row["win_share"], *row["win_share_ci"]]) - 1 / row["players"]
        place = f"{row['players']} players, seat {row['seat']}"
        dots.append(Dot(place, gain, interval, row["policy"], 0))
    title = "Win share by seat, with one policy in every seat"
    plot = Plot("The advantage of each seat", "win share minus a fair share", dots, 100, "%")
    return rows, [_grid(title, rows, lambda row: percent(row, "win_share"))], plot


def leaders(lab: Lab, deals: int) -> Findings:
    """The shuffle hands leaders out at random, so a slope on their number is their effect."""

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
    title, dots = "The worth of a leader in the opening hand", _dots(rows, "margin_gain", 0)
    return rows, tables, Plot(title, "points of margin in that round", dots)


def endings(lab: Lab, deals: int) -> Findings:
    def figures(games: Rounds) -> list[Row]:
        escapes = share_of(1 - games.daybreaks).under("by_escape")
        return [escapes | share_of(games.daybreaks).under("by_daybreak")]

    rows = _by_policy(lab, deals, figures)
    title = "Rounds ended by escape, with one policy in every seat"
    note, axis = "Daybreak ends all the others.", "share of rounds; daybreak ends the others"
    table = _grid(title, rows, lambda row: percent(row, "by_escape"), note)
    return rows, [table], Plot(title, axis, _dots(rows, "by_escape"), 100, "%")


def moves(lab: Lab, deals: int) -> Findings:
    subject, rows, lines, dots = lab.strongest, [], [], []
    for players, move in itertools.product(TABLE_SIZES, MOVES):
        denied = Entrant(subject.name, Denied(subject.player(SPEC), *MOVES[move]))
        row = lab.duel(denied, subject, deals, num_players=players)
        rows.append({**row, "without": move})
        figures = [f"{1 / players:.1%}", percent(row, "win_share"), plus_minus(row, "margin", "+")]
        lines.append([str(players), move, *figures])
        place, series = f"{players} players", f"without {move}"
        dots.append(Dot(place, row["win_share"], row["win_share_ci"], series, 1 / players))
    title = f"One {subject.name} without a move, among copies that have it"
    headings = ["players", "without", "fair share", "win share", "margin"]
    table = Table(title, headings, lines, "The policy was not retrained for the mask.", labels=2)
    return rows, [table], Plot(title, "win share; the dashed line is a fair share", dots, 100, "%")


def rulings(lab: Lab, deals: int) -> Findings:
    """How much play and the order of the policies change under the other reading of a ruling."""
    rows, play_lines, order_lines, dots = [], [], [], []
    readings, steps = list(_readings()), list(itertools.pairwise(lab.entrants))
    error = ERROR / max(len(readings) * len(steps), 1)  # so that the verdicts hold together
    for players, ruling, change in readings:
        options = {"num_players": players, **change}
        row: Row = {"policy": lab.strongest.name, "players": players}
        row |= {"ruling": ruling, "options": options}
        usual = _measures(lab.self_play(lab.strongest, deals, num_players=players))
        for name, values in _measures(lab.self_play(lab.strongest, deals, **options)).items():
            gains, bounded = values - usual[name], name == "by_escape"
            row |= (share_of(values) if bounded else mean_of(values)).under(name)
            if change:
                gain = share_of(gains, -1, 1) if bounded else mean_of(gains)
                row |= gain.under(f"{name}_change")
        row["ladder"] = [
            lab.duel(upper, lower, deals, error, **options) | {"among": lower.name}
            for lower, upper in steps
        ]
        row["order"] = _order(row["ladder"], 1 / players)
        rows.append(row)

        suffix, sign = ("_change", "+") if change else ("", "")
        figures = [
            percent(row, f"by_escape{suffix}", sign),
            plus_minus(row, f"mean_points{suffix}", sign),
            plus_minus(row, f"decisions{suffix}", sign, digits=1),
        ]
        play_lines.append([str(players), ruling, *figures])
        shares = [percent(step, "win_share") for step in row["ladder"]]
        order_lines.append([str(players), ruling, row["order"], *shares])
        place = f"{players} players" + (", our rulings" if ruling == OURS else f", {ruling}")
        dots.append(Dot(place, row["decisions"], row["decisions_ci"]))

    play = Table(
        f"Play with {lab.strongest.name} in every seat",
        ["players", "ruling", "rounds ended by escape", "points a game", "decisions a game"],
        play_lines,
        "Signed figures are changes from our rulings, on the same deals. No policy was retrained.",
        labels=2,
    )
    order = Table(
        "Win share of each policy among copies of the one below it",
        ["players", "ruling", "order", *(f"{up.name} among {low.name}" for low, up in steps)],
        order_lines,
        "The order holds if every interval is above a fair share. The intervals hold together.",
        labels=3,
    )
    return rows, [play, order] if steps else [play], Plot(play.title, "decisions a game", dots)


def _readings() -> Iterator[tuple[int, str, dict[str, Any]]]:
    for players in TABLE_SIZES:
        yield players, OURS, {}
        if players > 2:  # with two players, one escape has to end the round
            other = 1 if SPEC.check_options({"num_players": players})["escapes_to_end"] == 2 else 2
            yield players, f"escapes_to_end={other}", {"escapes_to_end": other}
        yield players, "pass_on_empty_tunnel", {"pass_on_empty_tunnel": True}


def _measures(games: Rounds) -> dict[str, np.ndarray]:
    return {
        "by_escape": 1 - games.daybreaks,
        "mean_points": games.points.sum(axis=1).mean(axis=1),
        "decisions": games.decisions,
    }


def _order(ladder: list[Row], fair: float) -> str:
    if any(step["win_share_ci"][1] < fair for step in ladder):
        return "broken"
    return "holds" if all(step["win_share_ci"][0] > fair for step in ladder) else "unclear"


# What answers each, with how many deals for each table unless told otherwise, and its question.
STUDIES = {
    "seats": (seats, 10_000, "Which seat has the advantage?"),
    "leaders": (leaders, 10_000, "What is a leader in the opening hand worth?"),
    "moves": (moves, 600, "What are shooting ahead and the optional draw worth?"),
    "endings": (
        endings,
        10_000,
        "How often does a round end by escape, and how often at daybreak?",
    ),
    "rulings": (rulings, 600, "How much do the rulings change play, and the ladder's order?"),
}
