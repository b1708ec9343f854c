"""What a policy is, and how names and functions become one."""

import importlib.metadata
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import POLICIES, derive_seed, derive_seeds
from jailbreak_env.support.errors import IllegalActionError, brief, check_seed


@runtime_checkable
class Policy(Protocol):
    """Anything that picks a legal action from a view.

    It may also have `act_batch(views)`, which returns one action for each of many views.
    """

    def act(self, view: Any) -> int: ...


class BatchPolicy:
    """A policy written as `act_batch`. Its `act` draws on a stream of its own."""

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
        if not isinstance(view, BaseView):
            raise TypeError(f"a policy takes game.view(seat), not a {type(view).__name__}")
        if view.is_over or view.seat != view.to_move:
            raise IllegalActionError(f"seat {view.seat} has no move to make")
        self._decisions += 1
        seeds = derive_seeds(derive_seed(self._seed, POLICIES), self._decisions)
        return Views(view.spec, view.states, view.options, seeds)


class Baseline(BatchPolicy):
    """One of the policies that are compiled into a game, such as `random` and `greedy`."""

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

    def __init__(self, function: Callable[[np.ndarray, np.ndarray], int]) -> None:
        self.function = function

    def act(self, view: BaseView) -> int:
        return self.function(view.observation, view.action_mask)


def as_policy(source: Any, spec: GameSpec | None = None) -> Policy:
    """A policy from a policy, a function, or anything that `jailbreak_agents.load` takes."""
    policy: Any
    if isinstance(source, str) and spec is not None and source in spec.baselines:
        policy = Baseline(source)
    elif isinstance(source, str | os.PathLike):
        policy = _installed_loader()(source)
    elif isinstance(source, type):
        raise ValueError(f"{source.__name__} is a class; pass an instance, {source.__name__}()")
    elif isinstance(source, Policy):
        policy = source
    elif callable(source):
        policy = FunctionPolicy(source)
    else:
        raise ValueError(
            f"{brief(source)} is not a policy: give a name, an object with act(view), "
            "or a function of observation and mask"
        )
    if spec is not None and isinstance(policy, BatchPolicy):
        policy.check_game(spec)
    return policy


def decide(policy: Any, views: Views) -> Sequence[Any] | np.ndarray:
    """Ask a policy for its actions, unchecked, in one call if it can."""
    if hasattr(policy, "act_batch"):
        return policy.act_batch(views)
    return [policy.act(view) for view in views]


def _installed_loader() -> Callable[[Any], Policy]:
    for entry in importlib.metadata.entry_points(group="jailbreak_env", name="load_policy"):
        return entry.load()
    raise ValueError("only baselines can be seated by name until jailbreak-env is installed")
