"""The policy contract, the base of the built-in policies, and a policy as the engine seats it."""

from __future__ import annotations

import dataclasses
import importlib.metadata
import inspect
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from jailbreak_env.engine.log import EventLog, joined
from jailbreak_env.engine.observations import observe
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import POLICIES, derive_seed, derive_seeds
from jailbreak_env.support.errors import OUR_PACKAGES, IllegalActionError, brief, check_seed


@runtime_checkable
class Policy(Protocol):
    """Anything that picks a legal move from a view. It may also have any of:

    - `act_batch(views)`: one move for each of many views. It is then asked in place of `act`.
    - `new_game(seat, seed)`: the policy for that seat of one game, which may remember the play.
    - `assess(view)`: the probability of each action, and the reward that the mover expects.
    - `name`: what records call it.
    """

    def act(self, view: Any) -> int | str:
        """Choose a move.

        Args:
            view: The `View` of the seat to move.

        Returns:
            A legal action id, or a move's name.
        """


def check_turn(view: Any) -> None:
    """Refuse to be asked about anything but the view of a seat that is to move."""
    if not isinstance(view, BaseView):
        raise TypeError(f"a policy takes game.view(seat), not a {type(view).__name__}")
    if view.is_over or view.seat != view.to_move:
        raise IllegalActionError(f"seat {view.seat} has no move to make")


def as_views(given: Any, seeds: Callable[[int], np.ndarray] | None = None) -> Views:
    """Views, from Views, one view or a list of views. `seeds(count)` gives those that they lack."""
    if isinstance(given, Views):
        return given
    listed = list(given) if isinstance(given, list | tuple | Iterator) else [given]
    if not listed:
        raise ValueError("the list of views is empty")
    for view in listed:
        check_turn(view)
        if view.spec is not listed[0].spec or view.options != listed[0].options:
            raise ValueError("views that are asked about together must have one game and options")
    states = joined([v.states for v in listed])
    log = EventLog.joined([v.log for v in listed])
    drawn = np.zeros(len(listed), np.uint64) if seeds is None else seeds(len(listed))
    return Views(listed[0].spec, states, listed[0].options, drawn, log)


class BatchPolicy:
    """A policy written as `act_batch`. Its `act` draws on a stream of its own.

    A class or object that sets `reads_history = False` gets views without one, which saves copying
    it. Subclasses do not inherit that.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = check_seed(seed)
        self._decisions = 0

    def act_batch(self, views: Views) -> np.ndarray:
        """Choose a move in each of several games.

        Args:
            views: `batch.views()`, a list of views of seats that are to move, or one such view.

        Returns:
            An action for each view, `[n]`.
        """
        raise NotImplementedError

    def check_game(self, spec: GameSpec) -> None:
        """Raise ValueError if this policy cannot play that game."""

    def act(self, view: BaseView) -> int:
        check_turn(view)
        return int(self.act_batch(Views.repeating(view, self._next_seeds(1)))[0])

    def _checked(self, given: Any) -> Views:
        """What `act_batch` or `assess_batch` was given, as views of a game that it plays."""
        views = given if type(given) is Views else as_views(given, self._next_seeds)
        self.check_game(views.spec)
        return views

    def _next_seeds(self, count: int) -> np.ndarray:
        first = self._decisions + 1
        self._decisions = self._decisions + count
        return derive_seeds(derive_seed(self._seed, POLICIES), np.arange(first, first + count))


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
        views = self._checked(views)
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
        return self.function(*observe(view.spec, view.states, view.seat))


_WAYS_TO_PLAY = ("act", "act_batch", "new_game")


@dataclasses.dataclass(frozen=True, eq=False)
class Player:
    """Nothing but `as_player` looks at which methods a policy has."""

    policy: Any
    name: str
    spec: GameSpec
    source: str | None  # the text that it was loaded from; None for a Python object
    batched: bool  # asked through `act_batch`
    remembers: bool  # has `new_game`
    assess: Callable[[Any], tuple[Any, float]] | None  # its own, if that speaks of its own play
    assesses_batches: bool  # and an `assess_batch` that no `assess` overrides
    reads_history: bool
    has_chooser: bool  # its own class has `compiled_chooser()`, which plays as `act_batch` does
    # A mixture's members, one of whom plays each seat of each game, and their running weights.
    members: tuple[Player, ...] = ()
    bounds: tuple[float, ...] = (1.0,)

    @property
    def baseline(self) -> int:
        """Its place among the game's compiled baselines, or -1."""
        compiled = self.batched and not self.remembers and type(self.policy) is Baseline
        return self.spec.baselines.index(self.policy.name) if compiled else -1

    def decide(self, views: Views) -> Sequence[Any]:
        """One answer for each view, unchecked."""
        if self.batched:
            return self.policy.act_batch(views)
        return [self.policy.act(view) for view in views]

    def new_game(self, seat: int, seed: int) -> Player:
        """The player for that seat of one game: this one, unless the policy has `new_game`."""
        if not self.remembers:
            return self
        made = self.policy.new_game(seat, seed)
        if not (callable(made) or hasattr(made, "act") or hasattr(made, "act_batch")):
            raise ValueError(
                f"{self.name}.new_game must return the policy for that seat, not {brief(made)}"
            )
        seated = as_player(made, self.spec, name=self.name)
        return dataclasses.replace(seated, remembers=False)

    def reseeded(self, seed: int) -> Player:
        """A user's class that was named by text and takes `seed`, made again; else this player."""
        if self.members:
            seeds = (derive_seed(seed, place) >> 32 for place in range(len(self.members)))
            members = tuple(map(Player.reseeded, self.members, seeds))
            return self if members == self.members else dataclasses.replace(self, members=members)
        kind = type(self.policy.function if type(self.policy) is FunctionPolicy else self.policy)
        if self.source is None or kind.__module__.partition(".")[0] in (*OUR_PACKAGES, "builtins"):
            return self
        if not takes_seed(kind):
            return self
        return as_player(self.source, self.spec, name=self.name, seed=seed)


def as_player(
    source: Any, spec: GameSpec, *, name: str | None = None, seed: int | None = None, **loading: Any
) -> Player:
    """The player for a policy, a function, or text that `jailbreak_agents.load` takes.

    `seed` and `loading` are passed on to that function.
    """
    if isinstance(source, Player):
        return source
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    is_model = hasattr(source, "predict") and hasattr(source, "policy") and not _can_play(source)
    # The loader refuses a name that is also a run's folder, and knows Stable-Baselines3's models.
    if isinstance(source, str) and source in spec.baselines and not Path(source).is_dir():
        policy: Any = Baseline(source, seed)
    elif text is not None or is_model or is_network(source):
        policy = check_policy(_installed_loader()(source, seed, **loading))
    else:
        policy = check_policy(source)
    if isinstance(policy, BatchPolicy):
        policy.check_game(spec)
    # A method that a subclass overrides beats the inherited one that would have hidden it.
    act, act_batch, assess = (_depth(policy, each) for each in ("act", "act_batch", "assess"))
    remembers = callable(getattr(policy, "new_game", None))
    own = {**vars(type(policy)), **getattr(policy, "__dict__", {})}  # nothing inherited
    reads_history = remembers or own.get("reads_history") is not False
    player = Player(
        policy=policy,
        name=name or policy_name(source),
        spec=spec,
        source=text,
        batched=act_batch <= act and act_batch < math.inf,
        remembers=remembers,
        assess=policy.assess if math.inf > assess <= min(act, act_batch) else None,
        assesses_batches=_depth(policy, "assess_batch") <= assess < math.inf,
        reads_history=reads_history,
        has_chooser="compiled_chooser" in own and 0 < act_batch <= act and not reads_history,
    )
    if not _depth(policy, "mixed_players") <= _depth(policy, "new_game") < math.inf:
        return player
    members, bounds = policy.mixed_players(spec)
    reads = any(member.reads_history for member in members)
    return dataclasses.replace(player, members=members, bounds=bounds, reads_history=reads)


def check_policy(given: Any) -> Any:
    """A policy as it is, or a function of observation and mask as one."""
    if isinstance(given, type):
        raise ValueError(f"{given.__name__} is a class; pass an instance, {given.__name__}()")
    if _can_play(given):
        return given
    if callable(given):
        return FunctionPolicy(given)
    raise ValueError(
        f"{brief(given)} is not a policy: give a name, an object with act(view), "
        "or a function of observation and mask"
    )


def is_network(given: object) -> bool:
    """Whether it is a torch module that takes one argument, which is then `network_inputs`."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(given, torch.nn.Module):
        return False
    module = getattr(given, "_orig_mod", given)  # what `torch.compile` wraps
    # Only the class is asked, because `self.act = nn.ReLU()` is no way to play.
    if _can_play(type(module)):
        return False
    arguments = inspect.signature(module.forward).parameters.values()
    return sum(each.default is each.empty for each in arguments) == 1


def _can_play(given: Any) -> bool:
    return any(callable(getattr(given, method, None)) for method in _WAYS_TO_PLAY)


def policy_name(given: Any) -> str:
    """What to call a policy, or the name or path that it was given by."""
    if isinstance(given, str | os.PathLike):
        return str(given)
    given = given.function if isinstance(given, FunctionPolicy) else given
    given = getattr(given, "func", given)  # functools.partial
    return str(getattr(given, "name", getattr(given, "__name__", type(given).__name__)))


def takes_seed(kind: type) -> bool:
    return "seed" in inspect.signature(kind).parameters


def _depth(policy: Any, method: str) -> float:
    """How far up from the object itself a method is defined; infinite if it has none."""
    if not callable(getattr(policy, method, None)):
        return math.inf
    owners = [getattr(policy, "__dict__", {}), *map(vars, type(policy).__mro__)]
    return next((depth for depth, names in enumerate(owners) if method in names), len(owners))


def _installed_loader() -> Callable[..., Any]:
    for entry in importlib.metadata.entry_points(group="jailbreak_env", name="load_policy"):
        return entry.load()
    raise ValueError("only baselines can be seated by name until jailbreak-env is installed")
