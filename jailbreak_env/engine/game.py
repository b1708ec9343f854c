"""One game in progress: the Python face of the compiled rules."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from jailbreak_env.engine.positions import open_position
from jailbreak_env.engine.spec import GameSpec, find_spec
from jailbreak_env.engine.view import BaseView, Table, copy_states, legal_actions
from jailbreak_env.kernels import loops
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.support.errors import (
    IllegalActionError,
    as_integer,
    brief,
    check_flag,
    check_integer,
    check_seed,
)

_FIRST = np.zeros(1, np.int64)


class BaseGame(Table):
    """A whole game, hidden cards included. Hand policies a `view`, never this."""

    _game: ClassVar[str]

    def __init__(
        self, num_players: int | None = None, *, seed: int | None = None, **options: Any
    ) -> None:
        self.spec = find_spec(self._game)
        if num_players is not None:
            options["num_players"] = num_players
        self._options = self.spec.check_options(options)
        self.states = self.spec.blank_state(self._options)
        loops.start_games(self.states, _FIRST, np.array([check_seed(seed)], np.uint64))

    @classmethod
    def from_position(
        cls,
        position: Mapping[str, Any] | str | os.PathLike[str],
        *,
        seed: int | None = None,
        **options: Any,
    ) -> Self:
        """Continue from a position, or from the path of a JSON file that holds one.

        Later shuffles follow `seed`, else the position's, else 0.
        """
        spec = find_spec(cls._game)
        states, options = spec.read_position(open_position(position), options)
        if seed is not None:
            states["seed"] = check_seed(seed)
        return cls._wrap(spec, states, options)

    def step(self, action: int | str) -> None:
        """Make a move, given by id or by name. A refused move changes nothing."""
        self._apply(*self._read_action(action))

    def _apply(self, number: int, detail: int) -> None:
        if loops.step_one(self.states, number, detail) == loops.REFUSED:
            raise refusal(self.spec, self.states[0], number)

    def _read_action(self, action: Any) -> tuple[int, int]:
        """An action id within range, legal or not, and its detail."""
        number = action if type(action) is int else as_integer(action)
        if number is not None and 0 <= number < len(self.spec.action_names):
            return number, 0
        if not isinstance(action, str) or self.is_over:
            raise refusal(self.spec, self.states[0], action)
        try:
            return self.spec.parse_move(self.states[0], action)
        except ValueError as error:
            raise IllegalActionError(f"{error}. {_offer(self.spec, self.states[0])}") from None

    def view(self, seat: int) -> Any:
        """A snapshot of all that `seat` may know, with no way to the rest."""
        seat = check_integer("seat", seat, 0, self.num_players - 1)
        states = copy_states(self.states)
        loops.hide_one(states, seat)
        view: BaseView = self.spec.view_type._wrap(self.spec, states, self._options)
        view._seat = seat
        return view

    def position(self) -> dict[str, Any]:
        """The whole table as JSON-ready data that `from_position` restores."""
        return self.spec.write_position(self.states[0])

    def picture(self, seat: int | None = None, *, all_hands: bool = False) -> Picture:
        """The table as a seat sees it, by default the one to move; or with every hand face up."""
        view = self.view(self.to_move if seat is None else seat)
        if check_flag("all_hands", all_hands):
            return self.spec.picture(self.states[0], tuple(range(self.num_players)))
        return view.picture()

    def copy(self) -> Self:
        return copy.copy(self)

    def __copy__(self) -> Self:
        return self._wrap(self.spec, copy_states(self.states), self._options)

    def _shown_seats(self) -> tuple[int, ...]:
        return (self.to_move,)


def refusal(spec: GameSpec, state: Any, action: Any, prefix: str = "") -> IllegalActionError:
    """The error for an action that was not accepted: why not, and what is legal."""
    number = as_integer(action)
    if state["is_over"]:
        return IllegalActionError(f"{prefix}the game is over, so no move is legal")
    if number is None:
        why = f"an action must be an integer id, not the {type(action).__name__} {brief(action)}"
    elif not 0 <= number < spec.num_actions:
        why = f"action {brief(number)} is out of range: ids run from 0 to {spec.num_actions - 1}"
    else:
        why = f"'{spec.action_names[number]}' ({number}) is illegal: "
        why += spec.why_illegal(state, number)
    return IllegalActionError(f"{prefix}{why}. {_offer(spec, state)}")


def _offer(spec: GameSpec, state: Any) -> str:
    moves = ", ".join(spec.action_names[action] for action in legal_actions(state))
    return f"Legal moves for seat {state['to_move']}: {moves}"
