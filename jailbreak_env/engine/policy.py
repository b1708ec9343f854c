"""The policy contract, and the base of the built-in policies."""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import numpy as np

from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import POLICIES, derive_seed, derive_seeds
from jailbreak_env.support.errors import IllegalActionError, check_seed


@runtime_checkable
class Policy(Protocol):
    """Anything that picks a legal move from a view. It may also have any of:

    - `act_batch(views)`: one move for each of many views. It is then asked in place of `act`.
    - `new_game(seat, seed)`: the policy for that seat of one game, which may remember the play.
    - `assess(view)`: the probability of each action, and the reward that the mover expects.
    - `name`: what records call it.
    """

    def act(self, view: Any) -> int | str:
        """An action id, or a move's name."""


def check_turn(view: Any) -> None:
    """Refuse to be asked about anything but the view of a seat that is to move."""
    if not isinstance(view, BaseView):
        raise TypeError(f"a policy takes game.view(seat), not a {type(view).__name__}")
    if view.is_over or view.seat != view.to_move:
        raise IllegalActionError(f"seat {view.seat} has no move to make")


class BatchPolicy:
    """A policy written as `act_batch`. Its `act` draws on a stream of its own.

    A class that sets `reads_history = False` gets views without one, which saves copying it.
    Subclasses do not inherit that.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = check_seed(seed)
        self._decisions = 0

    def act_batch(self, views: Views) -> np.ndarray:
        raise NotImplementedError

    def check_game(self, spec: GameSpec) -> None:
        """Raise ValueError if this policy cannot play that game."""

    def act(self, view: BaseView) -> int:
        return int(self.act_batch(self._alone(view))[0])

    def _alone(self, view: BaseView) -> Views:
        check_turn(view)
        self._decisions += 1
        seeds = derive_seeds(derive_seed(self._seed, POLICIES), self._decisions)
        return Views.repeating(view, seeds)


class Baseline(BatchPolicy):
    """One of the policies that are compiled into a game, such as `random` and `greedy`."""

    reads_history = False

    def __init__(self, name: str, seed: int | None = None) -> None:
        super().__init__(seed)
        self.name = name

    def check_game(self, spec: GameSpec) -> None:
        if self.name not in spec.baselines:
            raise ValueError(
                f"{self.name} does not play {spec.title}, "
                f"whose baselines are {', '.join(spec.baselines)}"
            )

    def act_batch(self, views: Views) -> np.ndarray:
        self.check_game(views.spec)
        actions = np.empty(len(views), np.int64)
        which = views.spec.baselines.index(self.name)
        loops.baseline_actions(views.states, which, views.seeds, actions)
        return actions


class FunctionPolicy:
    """A plain function of observation and action mask."""

    reads_history = False

    def __init__(self, function: Callable[[np.ndarray, np.ndarray], int | str]) -> None:
        self.function = function

    def act(self, view: BaseView) -> int | str:
        return self.function(view.observation, view.action_mask)
