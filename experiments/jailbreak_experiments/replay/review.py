"""The review of a game: the moves that were clearly worse than the hint would have been."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from jailbreak_agents.advice import advised_move, unlearned, weigh
from jailbreak_env import View
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.pictures.scene import plural, spaced
from jailbreak_env.records import Record
from jailbreak_env.support.progress import Progress
from jailbreak_experiments.replay.advise import percent
from jailbreak_experiments.replay.wording import in_words, spelled
from jailbreak_experiments.reports.table import Table, text_of

LEAST_LOSS = 0.01  # of the chance to win
MOST_MOVES = 1000
# Sampled deals for a whole review, and the fewest and the most for one comparison.
DEALS = 15_000
FEWEST_DEALS = 100
MOST_DEALS = 1000
SEED = 1  # of those deals; the hints draw theirs from 0


class Mistake(NamedTuple):
    """A move that clearly lowered its player's chance to win the game.

    Attributes:
        number: of the move in its game, from 1.
        seat: that made it.
        hand: the seat's cards before it, such as "3 5 L".
        move: its name.
        better: the name of the move that a hint would have given.
        loss: the points of the round's margin that it cost.
        error: the standard error of `loss`.
        win_chance: after the move that was made, from 0 to 1.
        win_loss: how much higher that chance is after the better move.
        win_error: the standard error of `win_loss`.
    """

    number: int
    seat: int
    hand: str
    move: str
    better: str
    loss: float
    error: float
    win_chance: float
    win_loss: float
    win_error: float


@dataclasses.dataclass(frozen=True, repr=False)
class Review:
    """What `Replay(..., review=True)` found. It prints as a table.

    Attributes:
        mistakes: each a `Mistake`, the costliest first.
        decisions: how many moves were reviewed. Forced moves are not.
        seat: whose moves those were, or None for all seats.
        warning: empty, unless the adviser never learned the game's rule options.
    """

    mistakes: list[Mistake]
    decisions: int
    seat: int | None
    warning: str

    @property
    def summary(self) -> str:
        """One line, such as "Review of seat 0: 2 clear mistakes in 48 decisions"."""
        whose = "all seats" if self.seat is None else f"seat {self.seat}"
        found = plural(len(self.mistakes), "clear mistake")
        return f"Review of {whose}: {found} in {plural(self.decisions, 'decision')}"

    def table(self) -> Table | str:
        """The mistakes for a terminal, or only the summary if there are none."""
        if not self.mistakes:
            return f"{self.summary}. {self.warning}".strip()
        headings = ["move", "seat", "hand", "made", "better", "chance lost", "points lost"]
        rows = [
            [
                str(mistake.number),
                str(mistake.seat),
                mistake.hand,
                in_words(mistake.move),
                in_words(mistake.better),
                percent(mistake.win_loss, mistake.win_error),
                f"{mistake.loss:z.1f}",
            ]
            for mistake in self.mistakes
        ]
        note = "The chance to win the game ± a standard error, by what the player could see."
        return Table(self.summary, headings, rows, f"{note} {self.warning}".strip(), labels=5)

    def __repr__(self) -> str:
        return text_of(self.table())


class _Decision(NamedTuple):
    number: int
    view: View
    move: str


def why_no_review(record: Record) -> str:
    """The reason that a game cannot be reviewed; empty if it can."""
    if record.game != MAIN_GAME:
        title = find_spec(record.game).title
        return f"there is no review for {title}: its search plays only {find_spec(MAIN_GAME).title}"
    if len(record.moves) > MOST_MOVES:
        return f"a review takes a game of at most {MOST_MOVES:,} moves, not {len(record.moves):,}"
    return ""


def review_game(
    record: Record, seat: int | None = None, show_progress: Callable[[str], None] | None = None
) -> Review:
    """Compare each move with the hint that its player would have got.

    Where the two differ, both are played out on the same deals. The hint was chosen on other deals,
    so the luck that may have favoured it there does not bias the comparison.

    Args:
        record: a game of 1 A.M. Jailbreak, finished or not.
        seat: whose moves to review, or None for all seats.
        show_progress: takes the progress bar as HTML, in place of the terminal or the notebook.

    Returns:
        The review, which is the same every time.
    """
    reason = why_no_review(record)
    if reason:
        raise ValueError(reason)
    games = list(record.games())
    decisions = [
        _Decision(number, game.view(game.to_move), spelled(game, move))
        for number, (game, move) in enumerate(zip(games, record.moves, strict=False), 1)
        if seat in (None, game.to_move) and len(game.legal_actions()) > 1
    ]

    disputed = []
    with Progress("moves checked", len(decisions), show=show_progress) as bar:
        for decision in decisions:
            hint = spelled(decision.view, advised_move(decision.view))
            if hint != decision.move:
                disputed.append((decision, hint))
            bar.advance(1)

    mistakes = []
    with Progress("moves played out", len(disputed), show=show_progress) as bar:
        for decision, hint in disputed:
            mistake = _compare(decision, hint, len(disputed))
            if mistake:
                mistakes.append(mistake)
            bar.advance(1)
    mistakes.sort(key=lambda mistake: -mistake.win_loss)
    return Review(mistakes, len(decisions), seat, unlearned(games[0].view(0)))


def _compare(decision: _Decision, hint: str, comparisons: int) -> Mistake | None:
    """All of a review's comparisons share its deals, and its chance to mark a sound move."""
    number, view, move = decision
    deals = min(max(DEALS // comparisons, FEWEST_DEALS), MOST_DEALS)
    trials = weigh(view, [hint, move], seed=derive_seed(SEED, number), deals=deals)
    lead = trials.lead(hint, move)
    if lead.win_chance < LEAST_LOSS or not trials.surely_ahead(hint, move, comparisons):
        return None
    return Mistake(
        number=number,
        seat=view.seat,
        hand=spaced(view.hand),
        move=move,
        better=hint,
        loss=lead.points,
        error=lead.error,
        win_chance=trials.worth(move).win_chance,
        win_loss=lead.win_chance,
        win_error=lead.win_error,
    )
