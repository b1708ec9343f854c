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
from jailbreak_env.kernels.compile import Direct
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import check_flag, check_integer, check_seed

ViewType = TypeVar("ViewType")

_step_one = Direct(loops.step_one)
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
        """Continue from a position, or from the path of a JSON file that holds one.

        Later shuffles follow `seed`, else the position's, else 0. The history starts empty.
        """
        spec = find_spec(cls._game)
        states, options = spec.read_position(open_position(position), options)
        if seed is not None:
            states["seed"] = check_seed(seed)
        return assemble(cls, spec, states, options, EventLog.empty(spec))

    def step(self, action: int | str, *, reward: Reward = "margin") -> np.ndarray:
        """Make a move, given by id or by name, and return each seat's reward for it.

        `reward` is "margin" or "win", as in the environments. A refused move changes nothing.
        """
        make_payoff = _built_in_payoff if isinstance(reward, str) else Payoff
        paid = advance(self, action, make_payoff(self.spec, reward))
        return np.zeros(self._options["num_players"]) if paid is None else paid

    def view(self, seat: int) -> ViewType:
        """A snapshot of all that `seat` may know, with no way to the rest."""
        seat = check_integer("seat", seat, 0, self.num_players - 1)
        states = copy_array(self.states)
        seeing.conceal_one(states, seat)
        log = self.log.seen_by(states, FIRST, FIRST + seat)
        return make_view(self.spec, states, self._options, seat, log)

    def position(self) -> dict[str, Any]:
        """The whole table as JSON-ready data that `from_position` restores."""
        return self.spec.write_position(self.states[0])

    def picture(self, seat: int | None = None, *, all_hands: bool = False) -> Picture:
        """The table as a seat sees it, by default the one to move; or with every hand face up."""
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
    loops.start_games(states := copy_array(blank), FIRST, np.array([seed], np.uint64))
    return states


def advance(game: BaseGame, move: Any, payoff: Payoff) -> np.ndarray | None:
    """Make a move or forfeit for it. Returns each seat's reward, or None if nobody is paid."""
    spec, states, log = game.spec, game.states, game.log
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
    real, held = game.copy(), game.copy()
    field, rounds = game.spec.last_round_field, game.states[game.spec.last_round_field]
    held.states[field] = held.states["shuffles"]
    real.step(move)
    held.step(move)
    held.states[field] = rounds
    return held if held.is_over and not real.is_over else None
