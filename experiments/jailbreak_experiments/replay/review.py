"""Where a game was lost: each seat's outlook, and the decisions that cost it most.

A decision is judged from its player's view alone. The best of several noisy estimates looks better
than it is, so a first search only names suspects. Each is then tried against the one move that
seemed best, on fresh deals, and it is that second loss which is tested and reported.
"""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from statistics import NormalDist
from typing import Any, NamedTuple

from jailbreak_agents.one_am.advice import candidates, weigh
from jailbreak_env.engine.rewards import margins
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.pictures.words import plural, spaced
from jailbreak_env.records import Record
from jailbreak_experiments.progress import Advance, progress_bar
from jailbreak_experiments.reports.table import Table

FALSE_ALARM = 0.05  # the most that the chance may be of any mark in a game on a sound move
LEAST_LOSS = 0.3  # points
MOST_MOVES = 1000
# Evaluations of the network for a whole game, and at most for one decision.
SCREENING, MOST_SCREENING = 480_000, 10_000
SUSPECTS, RETRIAL = 30, 12_000  # in a game, and the evaluations for each
RETRIAL_DEALS = 100, 1000  # the fewest and the most

Progress = Callable[[str, int], AbstractContextManager[Advance]]


class Mistake(NamedTuple):
    number: int  # of the move, from 1
    seat: int
    hand: str
    move: str
    better: str
    loss: float  # points of the round's margin
    error: float  # the standard error of `loss`


@dataclasses.dataclass(frozen=True, repr=False)
class Review:
    """`mistakes` come costliest first.

    `outlooks` has, for each seat, the margin in points with which it could expect to end the
    round, earlier rounds included, by the number of moves made.
    """

    mistakes: list[Mistake]
    outlooks: dict[int, dict[int, float]]
    decisions: int

    def table(self) -> Table | str:
        """The mistakes, for a terminal."""
        among = f"Review of {plural(self.decisions, 'decision')}"
        if not self.mistakes:
            return f"{among}: none lost more than the search's noise can explain."
        headings = ["move", "seat", "hand", "made", "better", "points lost"]
        rows = [
            [*map(str, each[:5]), f"{each.loss:.2f} ± {each.error:.2f}"] for each in self.mistakes
        ]
        note = "Points of the round's margin ± a standard error, by what the player could see."
        return Table(f"{among}: those that cost most", headings, rows, note, labels=5)

    def __repr__(self) -> str:
        table = self.table()
        return table if isinstance(table, str) else table.text()


class _Decision(NamedTuple):
    number: int
    view: Any
    move: str


class _Suspect(NamedTuple):
    decision: _Decision
    better: int
    loss: float
    deals: int  # that a retrial can afford


def why_no_review(record: Record) -> str:
    """The reason that a game cannot be reviewed; empty if it can."""
    if record.game != MAIN_GAME:
        titles = find_spec(record.game).title, find_spec(MAIN_GAME).title
        return "there is no review for {}: its search plays only {}".format(*titles)
    if len(record.moves) > MOST_MOVES:
        return f"a review takes a game of at most {MOST_MOVES:,} moves, not {len(record.moves):,}"
    return ""


def review_game(
    record: Record, seats: Sequence[int] | None = None, progress: Progress = progress_bar
) -> Review:
    """The review of some seats, by default all. It is the same every time."""
    if reason := why_no_review(record):
        raise ValueError(reason)
    games = list(record.games())
    seats = range(games[0].num_players) if seats is None else seats
    decisions: dict[int, list[_Decision]] = {seat: [] for seat in seats}
    outlooks: dict[int, dict[int, float]] = {seat: {0: _margin(games[0], seat)} for seat in seats}
    for number, move in enumerate(record.moves, 1):
        game, after = games[number - 1 : number + 1]
        if game.to_move in seats and len(game.legal_actions()) > 1:
            decisions[game.to_move].append(_Decision(number, game.view(game.to_move), move))
        for seat in seats if after.scores != game.scores else ():
            outlooks[seat][number] = _margin(after, seat)

    count, most_suspects = sum(map(len, decisions.values())), SUSPECTS // len(seats)
    mistakes = []
    with progress("searches", count + most_suspects * len(seats)) as advance:
        for seat, own in decisions.items():
            suspects = []
            for decision in own:
                evaluations = min(SCREENING // (len(seats) * len(own)), MOST_SCREENING)
                outlook, suspect = _screen(decision, evaluations)
                outlooks[seat].setdefault(decision.number, outlook)
                suspects += [suspect] if suspect.loss > 0 else []
                advance(1)
            suspects = sorted(suspects, key=lambda suspect: -suspect.loss)[:most_suspects]
            advance(most_suspects - len(suspects))
            for suspect in suspects:
                # Bonferroni: the seats, and then a seat's suspects, share the chance of an error.
                errors = NormalDist().inv_cdf(1 - FALSE_ALARM / (len(seats) * len(suspects)))
                mistake = _retry(suspect)
                if mistake.loss > max(errors * mistake.error, LEAST_LOSS):
                    mistakes.append(mistake)
                advance(1)
    return Review(
        sorted(mistakes, key=lambda mistake: -mistake.loss),
        {seat: dict(sorted(outlook.items())) for seat, outlook in outlooks.items()},
        count,
    )


def _screen(decision: _Decision, evaluations: int) -> tuple[float, _Suspect]:
    """The outlook after a move, and how much better the best of the champion's moves seems."""
    number, view, move = decision
    made = view.spec.parse_move(view.states[0], move)
    others = [action for action in candidates(view) if (action, 0) != made]
    trials = weigh(view, [move, *others], seed=derive_seed(0, number, 0), evaluations=evaluations)
    better = max(others, key=trials.value)
    per_trial = trials.spent / (trials.deals * len(trials.points))
    deals = min(max(round(RETRIAL / (2 * per_trial)), RETRIAL_DEALS[0]), RETRIAL_DEALS[1])
    outlook = _margin(view, view.seat) + trials.value(move)[0]
    return outlook, _Suspect(decision, better, trials.lead(better, move)[0], deals)


def _retry(suspect: _Suspect) -> Mistake:
    (number, view, move), better, _, deals = suspect
    trials = weigh(view, [better, move], seed=derive_seed(0, number, 1), deals=deals)
    name = view.spec.action_names[better]
    return Mistake(number, view.seat, spaced(view.hand), move, name, *trials.lead(better, move))


def _margin(game: Any, seat: int) -> float:
    return float(margins(game.spec, game.scores)[seat])
