"""What each move is worth, by `master-v1`'s search with every trial played to the round's end.

A master stops a trial early and trusts the network's value, whose error no standard error would
show. Here the only error is that of the sampled deals, which all the moves share.
"""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np

from jailbreak_agents.one_am.master import Master
from jailbreak_agents.one_am.trials import try_moves
from jailbreak_agents.registry import shipped, shipped_beliefs
from jailbreak_env.engine.moves import read_move
from jailbreak_env.engine.observations import observe_movers
from jailbreak_env.engine.policy import check_turn
from jailbreak_env.engine.view import BaseView
from jailbreak_env.kernels.chance import derive_seeds
from jailbreak_env.one_am.game import View
from jailbreak_env.one_am.spec import POINT_VALUE, SPEC
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import check_integer, check_seed

EVALUATIONS, MOST_EVALUATIONS = 100_000, 100_000_000
FEWEST_DEALS, MOST_DEALS = 16, 20_000
BATCH = 1024  # trials that are played together

Move = int | str


@dataclasses.dataclass(frozen=True)
class Trials:
    """The round's margin after each move, in points, on each of the same sampled deals."""

    points: dict[Move, np.ndarray]
    deals: int
    spent: int  # network evaluations

    @property
    def ranked(self) -> list[Move]:
        """The moves, best first."""
        return sorted(self.points, key=lambda move: -self.value(move)[0])

    def value(self, move: Move) -> tuple[float, float]:
        """The move's mean, and its standard error."""
        return _estimate(self.points[move])

    def lead(self, move: Move, other: Move) -> tuple[float, float]:
        """How far `move` is ahead of `other`, deal by deal, and the standard error of that."""
        return _estimate(self.points[move] - self.points[other])


def action_values(
    view: View, seed: int | None = 0, *, evaluations: int = EVALUATIONS
) -> dict[int, tuple[float, float]]:
    """Each legal action's worth to the seat to move, and its standard error, best first.

    The worth is this round's margin in points: the cards that the others are left with, on
    average, less the seat's own, if `champion-v1` plays on for everyone. All the actions are tried
    on the same sampled deals, as many as `evaluations` of the network pay for.
    """
    trials = weigh(view, seed=seed, evaluations=evaluations)
    return {int(action): trials.value(action) for action in trials.ranked}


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
    if not moves:
        raise ValueError("there are no moves to weigh")
    actions, placed = zip(*(_read_move(view, move) for move in moves), strict=True)
    champion, level = shipped("champion-v1").policy(), _level(view)

    def play(first: int, stop: int) -> tuple[np.ndarray, int]:
        seeds = derive_seeds(seed, np.arange(first, stop))
        worlds = shipped_beliefs().worlds(level, view.log, seeds)
        return try_moves(champion, worlds, actions, placed=placed)

    stages = [play(0, FEWEST_DEALS)]
    if deals is None:
        deals = min(max(FEWEST_DEALS * evaluations // stages[0][1], FEWEST_DEALS), MOST_DEALS)
    deals = check_integer("deals", deals, FEWEST_DEALS, MOST_DEALS)
    each = BATCH // len(moves)
    stages += [play(first, min(first + each, deals)) for first in range(FEWEST_DEALS, deals, each)]
    rewards, costs = zip(*stages, strict=True)
    points = np.hstack(rewards) / abs(POINT_VALUE)
    return Trials(dict(zip(moves, points, strict=True)), deals, sum(costs))


def candidates(view: View) -> list[int]:
    """The champion's likeliest moves, as many as a master tries at most."""
    _check_view(view)
    moves, logits, _ = shipped("champion-v1").policy().score(*observe_movers(SPEC, _level(view)))
    return [int(action) for action in moves.actions[np.argsort(-logits)[: Master.candidates]]]


def _level(view: View) -> np.ndarray:
    """The view's state as the first round of three, in which the champion plays for points."""
    states = copy_array(view.states)
    states["scores"], states["round"], states["rounds"] = 0, 1, 3
    return states


def _check_view(view: View) -> None:
    if isinstance(view, BaseView) and view.spec is not SPEC:
        raise ValueError(f"there is advice for {SPEC.title} only, not for {view.spec.title}")
    check_turn(view)


def _read_move(view: View, move: Move) -> tuple[int, int]:
    """The action, and the leaders that its name places."""
    view.sample_game(0).step(move)  # refuses an illegal one, which the kernels would not
    return read_move(SPEC, view.states, move)


def _estimate(points: np.ndarray) -> tuple[float, float]:
    """Rounded, so that a certain outcome is exact."""
    mean, error = points.mean(), points.std(ddof=1) / math.sqrt(len(points))
    return round(float(mean), 9) + 0.0, round(float(error), 9)
