"""The adviser behind hints, advice and reviews: its move, and what any move is worth.

A master stops a playout early and trusts the network's value, whose error no standard error would
show. So a move's worth comes from playouts to the round's end, on deals that all the moves share.
"""

import dataclasses
import functools
import math
import warnings
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import BUILT_IN
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.features.prospects import win_chances
from jailbreak_agents.search.trials import Endings, play_trials
from jailbreak_env.engine.moves import legal_move
from jailbreak_env.engine.policy import check_turn
from jailbreak_env.engine.rewards import margins
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.kernels.chance import derive_seeds
from jailbreak_env.one_am.game import SPEC, View
from jailbreak_env.support.errors import check_integer, check_seed

# Its search gives the hints, and its network plays the playouts. Even a small search over
# champion-v3 is slower, and it measured stronger with two players but weaker with four.
ADVISER = "master-v2"

EVALUATIONS = 100_000
MOST_EVALUATIONS = 100_000_000
FEWEST_DEALS = 16
MOST_DEALS = 20_000
BATCH = 1024  # playouts that run together
FALSE_ALARM = 0.05  # the chance of any wrong verdict, over all the moves that are compared

Move = int | str


class _Points(NamedTuple):
    points: float
    error: float


class Worth(_Points):
    """What a move is worth to its seat. It unpacks as the pair `(points, error)`.

    Attributes:
        win_chance: the seat's chance to win the game, from 0 to 1.
        win_error: the standard error of `win_chance`.
        points: the round's margin: the others' cards left, on average, less the seat's own.
        error: the standard error of `points`.
    """

    win_chance: float
    win_error: float

    @classmethod
    def of(cls, chances: np.ndarray, points: np.ndarray) -> "Worth":
        """The means of two arrays that have an entry for each deal."""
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

    @property
    def ranked(self) -> list[Move]:
        """The likeliest to win first. Points decide between equals."""
        worths = {move: self.worth(move) for move in self.points}
        return sorted(worths, key=lambda move: (-worths[move].win_chance, -worths[move].points))

    def worth(self, move: Move) -> Worth:
        return Worth.of(self.chances[move], self.points[move])

    def lead(self, move: Move, other: Move) -> Worth:
        """How far `move` is ahead of `other`, deal by deal."""
        chances = self.chances[move] - self.chances[other]
        points = self.points[move] - self.points[other]
        return Worth.of(chances, points)

    def surely_ahead(self, move: Move, other: Move, comparisons: int) -> bool:
        """A one-sided t test, with Bonferroni's correction for so many comparisons."""
        from scipy.special import stdtrit  # slow to import

        lead = self.lead(move, other)
        critical = stdtrit(self.deals - 1, 1 - FALSE_ALARM / comparisons)
        return bool(lead.win_chance > critical * lead.win_error)

    def contenders(self) -> list[Move]:
        """The best move, and those that are not surely behind it."""
        best, *others = self.ranked
        pairs = len(others) * (len(others) + 1)  # any move could have come out on top
        return [best, *(move for move in others if not self.surely_ahead(best, move, pairs))]


def action_values(
    view: View, seed: int | None = 0, *, evaluations: int = EVALUATIONS
) -> dict[int, Worth]:
    """What each legal action is worth to the seat to move, in 1 A.M. Jailbreak.

    All the actions are tried on the same sampled deals of the hidden cards. The network behind
    the hints plays on for every seat, to the end of the round.

    Args:
        view: of the seat to move, from `game.view(seat)` or `View.from_position`.
        seed: decides the sampled deals. None draws a new one.
        evaluations: about how often the network is asked. Four times as many halve the errors.

    Returns:
        A `Worth` for each action id, the likeliest to win the game first. It has `win_chance` and
        `win_error`, and unpacks as the `(points, error)` of this round's margin.
    """
    trials = weigh(view, seed=seed, evaluations=evaluations)
    warning = unlearned(view)
    if warning:
        warnings.warn(warning, stacklevel=2)
    return {int(action): trials.worth(action) for action in trials.ranked}


@functools.cache
def _adviser() -> Entrant:
    return resolve(BUILT_IN + ADVISER)


def advised_move(view: BaseView) -> int:
    """The adviser's action. It depends on the view alone, so that a review finds a hint again."""
    _check_view(view)
    seeds = derive_seeds(0, len(view.history))
    return int(_adviser().policy.act_batch(Views.repeating(view, seeds))[0])


def unlearned(view: BaseView) -> str:
    """A warning, if the adviser never learned these rules; else empty."""
    fact = _adviser().unlearned(view.options)
    return f"{fact} It may play these rules badly, and its advice rests on that." if fact else ""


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
    master = _adviser().policy

    def play(first: int, stop: int) -> Endings:
        seeds = derive_seeds(seed, np.arange(first, stop))
        worlds = master.sampler.worlds(view.states, view.log, seeds)
        return play_trials(master.network, worlds, actions, placed=placed)

    batches = [play(0, FEWEST_DEALS)]
    if deals is None:
        affordable = FEWEST_DEALS * evaluations // batches[0].evaluations
        deals = min(max(affordable, FEWEST_DEALS), MOST_DEALS)
    batch_deals = BATCH // len(moves)
    for first in range(FEWEST_DEALS, deals, batch_deals):
        batches.append(play(first, min(first + batch_deals, deals)))

    totals = np.hstack([batch.totals for batch in batches])  # [move, deal, seat]
    rounds_left = np.array([view.options["rounds"] - view.round])
    chances = [win_chances(by_deal, rounds_left)[:, view.seat] for by_deal in totals]
    points = margins(SPEC, totals - view.scores)[..., view.seat]
    return Trials(
        chances=dict(zip(moves, chances, strict=True)),
        points=dict(zip(moves, points, strict=True)),
        deals=deals,
    )


def _check_view(view: BaseView) -> None:
    if isinstance(view, BaseView) and view.spec is not SPEC:
        raise ValueError(f"there is advice for {SPEC.title} only, not for {view.spec.title}")
    check_turn(view)


def _estimate(values: np.ndarray) -> tuple[float, float]:
    """The mean and its standard error. Rounded, so that a certain outcome is exact."""
    mean = float(values.mean())
    error = float(values.std(ddof=1)) / math.sqrt(len(values))
    return round(mean, 9) + 0.0, round(error, 9)  # adding 0.0 turns -0.0 into 0.0
