"""One game in progress: the Python face of the compiled rules."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from jailbreak_env.engine.log import EventLog
from jailbreak_env.engine.moves import read_move, refusal
from jailbreak_env.engine.observations import FIRST
from jailbreak_env.engine.positions import open_position
from jailbreak_env.engine.rewards import Payoff, Reward
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.engine.view import OpenFacts, assemble, make_view
from jailbreak_env.kernels import loops, seeing
from jailbreak_env.kernels.compile import EntryPoints
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import check_flag, check_integer, check_seed

ViewType = TypeVar("ViewType")

_step_one = EntryPoints(loops.step_one)
_built_in_payoff = functools.cache(Payoff)


class BaseGame(OpenFacts, Generic[ViewType]):
    """A whole game, hidden cards included. Hand policies a `view`, never this."""

    _game: ClassVar[str]

    def __init__(
        self, num_players: int | None = None, *, seed: int | None = None, **options: Any
    ) -> None:
        self.spec = find_spec(self._game)
        if num_players is not None:
            options["num_players"] = num_players
        self._options = self.spec.check_options(options)
        self.states = dealt(self.spec.blank_state(self._options), check_seed(seed))
        self.log = EventLog.empty(self.spec)

    @classmethod
    def from_position(
        cls,
        position: Mapping[str, Any] | str | os.PathLike[str],
        *,
        seed: int | None = None,
        **options: Any,
    ) -> Self:
        """Continue from a table.

        Args:
            position: A dict with `hands`, `cell` and `deck` (for Hunt, `hands` and `reserve`), or
                the path of a JSON file that holds one. `position()` writes every optional key.
            seed: It fixes the later shuffles. By default the position's, or else 0.
            **options: The rule options. The hands tell `num_players`.

        Returns:
            The game, with an empty history.
        """
        spec = find_spec(cls._game)
        states, options = spec.read_position(open_position(position), options)
        if seed is not None:
            states["seed"] = check_seed(seed)
        return assemble(cls, spec, states, options, EventLog.empty(spec))

    def step(self, action: int | str, *, reward: Reward = "margin") -> np.ndarray:
        """Make a move for the seat to move. A refused move changes nothing.

        Args:
            action: An action id, or a move's name.
            reward: "margin", "win", or a function of a `RoundEnd`, as in the environments.

        Returns:
            Each seat's reward for the move, float64 `[players]`.
        """
        make_payoff = _built_in_payoff if isinstance(reward, str) else Payoff
        paid = advance(self, action, make_payoff(self.spec, reward))
        return np.zeros(self._options["num_players"]) if paid is None else paid

    def view(self, seat: int) -> ViewType:
        """What a seat may know.

        Args:
            seat: Its number, from 0.

        Returns:
            A snapshot, from which the hidden cards and the seed are erased.
        """
        seat = check_integer("seat", seat, 0, self.num_players - 1)
        states = copy_array(self.states)
        seeing.conceal_one(states, seat)
        log = self.log.seen_by(states, FIRST, FIRST + seat)
        return make_view(self.spec, states, self._options, seat, log)

    def position(self) -> dict[str, Any]:
        """The whole table as JSON-ready data that `from_position` restores."""
        return self.spec.write_position(self.states[0])

    def picture(self, seat: int | None = None, *, all_hands: bool = False) -> Picture:
        """Draw the table.

        Args:
            seat: Whose view to draw. By default that of the seat to move.
            all_hands: Whether to show every hand face up.

        Returns:
            A `Picture`, which shows itself in a notebook and has `save(path)`.
        """
        view: Any = self.view(self.to_move if seat is None else seat)
        if check_flag("all_hands", all_hands):
            return self.spec.picture(self.states[0], tuple(range(self.num_players)))
        return view.picture()

    def copy(self) -> Self:
        """A game that goes on by itself, with the same history and the same later deals."""
        states = copy_array(self.states)
        return assemble(type(self), self.spec, states, self._options, self.log.copy_of(0))

    __copy__ = copy

    def _shown_seats(self) -> tuple[int, ...]:
        return (self.to_move,)


def dealt(blank: np.ndarray, seed: int) -> np.ndarray:
    """A new game's array of one state, with the options that a blank one holds."""
    states = copy_array(blank)
    loops.start_games(states, FIRST, np.array([seed], np.uint64))
    return states


def advance(game: BaseGame, move: Any, payoff: Payoff) -> np.ndarray | None:
    """Make a move or forfeit for it. Returns each seat's reward, or None if nobody is paid."""
    spec = game.spec
    states = game.states
    log = game.log
    action, detail = read_move(spec, states, move)
    round_log = None if payoff.function is None else payoff.round_log(1)
    step_one = _step_one[spec, log.events is None, round_log is None]
    outcome = step_one(states, action, detail, log.events, log.lengths, round_log)
    if outcome == loops.MOVED:
        return None
    if outcome == loops.SCORED:
        return payoff.pay(states, round_log)
    if outcome == loops.LOG_FULL:
        log.make_room()
        return advance(game, move, payoff)
    payoff.refuse(refusal(spec, states[0], action))
    return payoff.forfeit(states[0])


def before_deal(game: BaseGame, move: int | str) -> Any:
    """The table that a move leaves, if a new round's deal would at once replace it; else None."""
    if game.spec.last_round_field is None:
        return None
    real = game.copy()
    held = game.copy()
    field = game.spec.last_round_field
    rounds = game.states[game.spec.last_round_field]
    held.states[field] = held.states["shuffles"]
    real.step(move)
    held.step(move)
    held.states[field] = rounds
    return held if held.is_over and not real.is_over else None
