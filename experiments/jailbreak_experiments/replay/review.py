"""Moves judged by the chance to win, from their player's view: at one table, or over a game."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from jailbreak_agents.advice import candidates, unlearned, weigh
from jailbreak_agents.ladder.names import BEST_CHAMPION
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.pictures.scene import plural, spaced
from jailbreak_env.records import Record
from jailbreak_env.support.progress import Progress
from jailbreak_experiments.replay.opinions import spelled
from jailbreak_experiments.reports.table import Table, text_of

LEAST_LOSS = 0.01  # of the chance to win
MOST_MOVES = 1000
# Evaluations of the network for a whole game, and at most for one decision.
SCREENING, MOST_SCREENING = 480_000, 10_000
SUSPECTS, RETRIAL = 30, 12_000  # in a game, and the evaluations for each
RETRIAL_DEALS = 100, 1000  # the fewest and the most


def advise(view: Any, top: int, seed: int, evaluations: int) -> tuple[Table, str]:
    """A table of the best moves, and the verdict in words."""
    trials = weigh(view, seed=seed, evaluations=evaluations)
    best, *rivals = trials.contenders()
    rows = []
    for move in trials.ranked[:top]:
        worth, lead = trials.worth(move), trials.lead(best, move)
        chance = _percent(worth.win_chance, worth.win_error)
        behind = "" if move == best else _percent(lead.win_chance, lead.win_error)
        rows.append([spelled(view, move), chance, behind, f"{worth.points:+z.2f}"])
    title = f"Moves for seat {view.seat}: the best {len(rows)} of {len(trials.points)}"
    note = (
        "± is a standard error. Points are this round's: the others' cards left, on average, less "
        f"seat {view.seat}'s. Each move was tried on the same {trials.deals:,} deals of the unseen "
        f"cards, with {BEST_CHAMPION} playing on for every seat."
    )
    level = [move for move in rivals if not trials.lead(best, move).win_error]
    lines = [f"Best: {spelled(view, best)}"]
    for words, moves in [
        ("As likely to win on every deal", level),
        ("Too close to call, so one may be better", [each for each in rivals if each not in level]),
    ]:
        if moves:
            lines.append(f"{words}: {', '.join(spelled(view, move) for move in moves)}")
    if len(trials.points) > 1 + len(rivals):
        lines.append("All other moves are less likely to win, with 95% confidence.")
    headings = ["move", "chance to win", "behind the best", "points"]
    return Table(title, headings, rows, note), "\n".join([*lines, unlearned(view)]).strip()


def _percent(share: float, error: float) -> str:
    return f"{share:.1%} ± {error:.1%}"


class Mistake(NamedTuple):
    number: int  # of the move, from 1
    seat: int
    hand: str
    move: str
    better: str
    loss: float  # points of the round's margin
    error: float  # the standard error of `loss`
    win_chance: float  # after the move that was made
    win_loss: float  # how much higher that is after the better move
    win_error: float  # the standard error of `win_loss`


@dataclasses.dataclass(frozen=True, repr=False)
class Review:
    mistakes: list[Mistake]  # the costliest first
    decisions: int
    seat: int | None  # None if all were reviewed
    warning: str  # empty, unless the rules are new to the champion

    @property
    def summary(self) -> str:
        whose = "all seats" if self.seat is None else f"seat {self.seat}"
        found = plural(len(self.mistakes), "clear mistake")
        return f"Review of {whose}: {found} in {plural(self.decisions, 'decision')}"

    def table(self) -> Table | str:
        """The mistakes, for a terminal."""
        if not self.mistakes:
            return f"{self.summary}. {self.warning}".strip()
        headings = ["move", "seat", "hand", "made", "better", "chance lost", "points lost"]
        rows = [
            [*map(str, each[:5]), _percent(each.win_loss, each.win_error), f"{each.loss:z.1f}"]
            for each in self.mistakes
        ]
        note = "The chance to win the game ± a standard error, by what the player could see."
        return Table(self.summary, headings, rows, f"{note} {self.warning}".strip(), labels=5)

    def __repr__(self) -> str:
        return text_of(self.table())


class _Suspect(NamedTuple):
    number: int
    view: Any
    move: str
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
    record: Record, seat: int | None = None, show_progress: Callable[[str], None] | None = None
) -> Review:
    """The review of one seat, or of all. It is the same every time.

    The best of several noisy estimates looks better than it is, so a first search only names
    suspects. Each is then tried against the one move that seemed best, on fresh deals, and it is
    that second loss which is tested and reported.
    """
    if reason := why_no_review(record):
        raise ValueError(reason)
    games = list(record.games())
    decisions = [
        (number, game.view(game.to_move), move)
        for number, (game, move) in enumerate(zip(games, record.moves, strict=False), 1)
        if seat in (None, game.to_move) and len(game.legal_actions()) > 1
    ]
    suspects, mistakes = [], []
    with Progress("searches", len(decisions) + SUSPECTS, show=show_progress) as bar:
        for decision in decisions:
            suspects.append(_screen(*decision, min(SCREENING // len(decisions), MOST_SCREENING)))
            bar.advance(1)
        suspects = sorted((each for each in suspects if each.loss > 0), key=lambda each: -each.loss)
        for suspect in suspects[:SUSPECTS]:
            if mistake := _retry(suspect, min(len(suspects), SUSPECTS)):
                mistakes.append(mistake)
            bar.advance(1)
    mistakes.sort(key=lambda mistake: -mistake.win_loss)
    return Review(mistakes, len(decisions), seat, unlearned(games[0].view(0)))


def _screen(number: int, view: Any, move: str, evaluations: int) -> _Suspect:
    """How much better than a move the best of the champion's own seems."""
    made = spelled(view, move)
    others = [action for action in candidates(view) if spelled(view, action) != made]
    trials = weigh(view, [move, *others], seed=derive_seed(0, number, 0), evaluations=evaluations)
    better = int(next(each for each in trials.ranked if each != move))
    per_trial = trials.spent / (trials.deals * len(trials.points))
    deals = min(max(round(RETRIAL / (2 * per_trial)), RETRIAL_DEALS[0]), RETRIAL_DEALS[1])
    return _Suspect(number, view, move, better, trials.lead(better, move).win_chance, deals)


def _retry(suspect: _Suspect, suspects: int) -> Mistake | None:
    """All the suspects share the chance that a sound move is marked."""
    number, view, move, better, _, deals = suspect
    trials = weigh(view, [better, move], seed=derive_seed(0, number, 1), deals=deals)
    lead = trials.lead(better, move)
    if lead.win_chance < LEAST_LOSS or not trials.surely_ahead(better, move, suspects):
        return None
    cards = spaced(view.hand), spelled(view, move), spelled(view, better)
    chances = trials.worth(move).win_chance, lead.win_chance, lead.win_error
    return Mistake(number, view.seat, *cards, *lead, *chances)
