"""What each move does for the chance to win, by a master's search played to the round's end.

A master stops a trial early and trusts the network's value, whose error no standard error would
show. Here the round is played out, on sampled deals that all the moves share.
"""

import dataclasses
import math
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jailbreak_agents.entrants.names import BUILT_IN
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.features.prospects import win_chances
from jailbreak_agents.ladder.beliefs import shipped_beliefs
from jailbreak_agents.ladder.master import Master
from jailbreak_agents.ladder.names import BEST_CHAMPION, champion
from jailbreak_agents.ladder.trials import Endings, play_trials
from jailbreak_env.engine.moves import legal_move
from jailbreak_env.engine.policy import check_turn
from jailbreak_env.engine.rewards import margins
from jailbreak_env.engine.view import BaseView
from jailbreak_env.kernels.chance import derive_seeds
from jailbreak_env.one_am.game import SPEC, View
from jailbreak_env.support.errors import check_integer, check_seed

EVALUATIONS, MOST_EVALUATIONS = 100_000, 100_000_000
FEWEST_DEALS, MOST_DEALS = 16, 20_000
BATCH = 1024  # trials that are played together
FALSE_ALARM = 0.05  # the chance of any wrong verdict, over all the moves that are compared

Move = int | str


class _Points(NamedTuple):
    points: float  # the round's margin: the others' cards left, on average, less the seat's own
    error: float


class Worth(_Points):
    """The pair `(points, error)`, which also has a `win_chance`. Errors are standard errors."""

    win_chance: float
    win_error: float

    @classmethod
    def of(cls, chances: np.ndarray, points: np.ndarray) -> "Worth":
        worth = cls(*_estimate(points))
        worth.win_chance, worth.win_error = _estimate(chances)
        return worth

    def __repr__(self) -> str:
        chance = f"{self.win_chance:.1%} ± {self.win_error:.1%}"
        return f"<wins {chance}, {self.points:+z.2f} ± {self.error:.2f} points>"


@dataclasses.dataclass(frozen=True)
class Trials:
    """How each move turned out, on each of the same sampled deals."""

    chances: dict[Move, np.ndarray]  # to win the game, once the round is over
    points: dict[Move, np.ndarray]
    deals: int
    spent: int  # network evaluations

    @property
    def ranked(self) -> list[Move]:
        """The likeliest to win first. Points decide between equals."""
        worths = {move: self.worth(move) for move in self.points}
        return sorted(worths, key=lambda move: (-worths[move].win_chance, -worths[move].points))

    def worth(self, move: Move) -> Worth:
        return Worth.of(self.chances[move], self.points[move])

    def lead(self, move: Move, other: Move) -> Worth:
        """How far `move` is ahead of `other`, deal by deal."""
        chances, points = self.chances, self.points
        return Worth.of(chances[move] - chances[other], points[move] - points[other])

    def surely_ahead(self, move: Move, other: Move, comparisons: int) -> bool:
        """A one-sided t test, at the level that one of so many may have (Bonferroni)."""
        from scipy.special import stdtrit  # slow to import

        lead = self.lead(move, other)
        errors = stdtrit(self.deals - 1, 1 - FALSE_ALARM / comparisons)
        return bool(lead.win_chance > errors * lead.win_error)

    def contenders(self) -> list[Move]:
        """The best move, and those that are not surely behind it."""
        best, *others = self.ranked
        pairs = len(others) * (len(others) + 1)  # any move could have come out on top
        return [best, *(move for move in others if not self.surely_ahead(best, move, pairs))]


def action_values(
    view: View, seed: int | None = 0, *, evaluations: int = EVALUATIONS
) -> dict[int, Worth]:
    """Each legal action's worth to the seat to move, the likeliest to win the game first.

    A worth has `win_chance` and `win_error`, and is the pair `(points, error)` of this round's
    margin. The strongest champion plays on for everyone. All the actions are tried on the same
    sampled deals, as many as `evaluations` of its network pay for.
    """
    trials = weigh(view, seed=seed, evaluations=evaluations)
    if doubt := unlearned(view):
        warnings.warn(doubt, stacklevel=2)
    return {int(action): trials.worth(action) for action in trials.ranked}


def unlearned(view: View) -> str:
    """A warning for figures from rules that the champion never learned; else empty."""
    fact = resolve(BUILT_IN + BEST_CHAMPION).unlearned(view.options)
    return f"{fact} It may play these rules badly, and the figures rest on it." if fact else ""


def weigh(
    view: View,
    moves: Iterable[Move] | None = None,
    *,
    seed: int | None = 0,
    evaluations: int = EVALUATIONS,
    deals: int | None = None,
) -> Trials:
    """Try moves, given by id or by name; by default, all that are legal.

    The cost of the first few deals decides how many `evaluations` pay for, unless `deals` says.
    """
    _check_view(view)
    seed = check_seed(seed)
    evaluations = check_integer("evaluations", evaluations, 1, MOST_EVALUATIONS)
    moves = list(dict.fromkeys(view.legal_actions() if moves is None else moves))
    actions, placed = zip(*(legal_move(SPEC, view.states, move) for move in moves), strict=True)
    network = champion(BEST_CHAMPION)

    def play(first: int, stop: int) -> Endings:
        seeds = derive_seeds(seed, np.arange(first, stop))
        worlds = shipped_beliefs().worlds(view.states, view.log, seeds)
        return play_trials(network, worlds, actions, placed=placed)

    stages = [play(0, FEWEST_DEALS)]
    if deals is None:
        affordable = FEWEST_DEALS * evaluations // stages[0].evaluations
        deals = min(max(affordable, FEWEST_DEALS), MOST_DEALS)
    each = BATCH // len(moves)
    stages += [play(first, min(first + each, deals)) for first in range(FEWEST_DEALS, deals, each)]
    totals = np.hstack([stage.totals for stage in stages])  # [move, deal, seat]
    rounds_left = np.array([view.options["rounds"] - view.round])
    chances = [win_chances(by_deal, rounds_left)[:, view.seat] for by_deal in totals]
    points = margins(SPEC, totals - view.scores)[..., view.seat]
    return Trials(
        dict(zip(moves, chances, strict=True)),
        dict(zip(moves, points, strict=True)),
        deals,
        sum(stage.evaluations for stage in stages),
    )


def candidates(view: View) -> list[int]:
    """The champion's likeliest moves, as many as a master tries at most."""
    moves, logits, _ = champion(BEST_CHAMPION).score_movers(view.states)
    return [int(action) for action in moves.actions[np.argsort(-logits)[: Master.candidates]]]


def _check_view(view: View) -> None:
    if isinstance(view, BaseView) and view.spec is not SPEC:
        raise ValueError(f"there is advice for {SPEC.title} only, not for {view.spec.title}")
    check_turn(view)


def _estimate(values: np.ndarray) -> tuple[float, float]:
    """The mean and its standard error. Rounded, so that a certain outcome is exact."""
    mean, error = values.mean(), values.std(ddof=1) / math.sqrt(len(values))
    return round(float(mean), 9) + 0.0, round(float(error), 9)
