"""What a seat may know, for one game or for many."""

from __future__ import annotations

import functools
import random
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels import loops
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.support.errors import check_seed


def legal_actions(state: Any) -> list[int]:
    bits = np.unpackbits(state["legal"].astype("<i8").view(np.uint8), bitorder="little")
    return np.flatnonzero(bits).tolist()


def copy_states(states: np.ndarray) -> np.ndarray:
    # `states.copy()` goes field by field, and takes twenty times as long for one game.
    return np.frombuffer(bytearray(states.tobytes()), states.dtype)


def observe(spec: GameSpec, states: np.ndarray, seat: int) -> tuple[np.ndarray, np.ndarray]:
    """A seat's observation and action mask, from an array of one state."""
    observation = np.zeros(spec.observation.size, np.float32)
    mask = np.zeros(len(spec.action_names), np.int8)
    loops.observe_one(states, seat, spec.observation.records(observation), mask)
    return observation, mask


def observe_movers(spec: GameSpec, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    observations = np.zeros((len(states), spec.observation.size), np.float32)
    masks = np.zeros((len(states), spec.num_actions), np.int8)
    loops.observe_movers(states, spec.observation.records(observations), masks)
    return observations, masks


def whole_table(spec: GameSpec, states: np.ndarray, observations: np.ndarray) -> np.ndarray:
    """The movers' observations, followed by all that they cannot see."""
    hidden = np.zeros((len(states), spec.hidden.size), np.float32)
    loops.reveal_games(states, spec.hidden.records(hidden))
    return np.concatenate([observations, hidden], axis=1)


class Table:
    """What a game and a view have in common: the facts that are open to everyone."""

    spec: GameSpec
    states: np.ndarray  # an array of one state, which is what kernels take
    _options: dict[str, Any]

    @classmethod
    def _wrap(cls, spec: GameSpec, states: np.ndarray, options: dict[str, Any]) -> Self:
        table = cls.__new__(cls)
        table.spec, table.states, table._options = spec, states, options
        return table

    @property
    def options(self) -> dict[str, Any]:
        """Every rule option, defaults included."""
        return dict(self._options)

    @property
    def num_players(self) -> int:
        return self._options["num_players"]

    @property
    def to_move(self) -> int:
        """The seat whose decision is next; once the game is over, the seat that moved last."""
        return self.states["to_move"].item()

    @property
    def is_over(self) -> bool:
        return self.states["is_over"].item()

    @property
    def scores(self) -> list[int]:
        """Each seat's total over the finished rounds."""
        return self.states["scores"][0, : self.num_players].tolist()

    def legal_actions(self) -> list[int]:
        """Sorted action ids. Empty once the game is over, and in the view of a waiting seat."""
        return legal_actions(self.states[0])

    def _shown_seats(self) -> tuple[int, ...]:
        raise NotImplementedError

    def picture(self) -> Picture:
        """The table as this seat sees it."""
        return self.spec.picture(self.states[0], self._shown_seats())

    def _repr_html_(self) -> str:
        return self.picture()._repr_html_()

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def __str__(self) -> str:
        return self.spec.text(self.states[0], self._shown_seats())


class BaseView(Table):
    """All that one seat may know. The hidden cards and the seed are erased, not merely private."""

    _seat: int

    @property
    def seat(self) -> int:
        return self._seat

    @property
    def observation(self) -> np.ndarray:
        return observe(self.spec, self.states, self._seat)[0]

    @property
    def action_mask(self) -> np.ndarray:
        return observe(self.spec, self.states, self._seat)[1]

    def sample_game(self, seed: int | None = None) -> Any:
        """A game that this seat could not tell from the real one, with hidden cards dealt anew.

        With no seed it draws one from `random`, which the arena seeds, so that rollouts repeat.
        """
        seed = random.getrandbits(64) if seed is None else check_seed(seed)
        states = copy_states(self.states)
        loops.sample_games(states, np.array([seed], np.uint64))
        return self.spec.game_type._wrap(self.spec, states, self._options)

    def _shown_seats(self) -> tuple[int, ...]:
        return (self._seat,)


class Views:
    """The views of the seats to move in several games, for a policy's `act_batch`.

    `seeds` holds 64 random bits for each decision. A policy that draws on nothing else plays the
    same however the games are batched.
    """

    def __init__(
        self, spec: GameSpec, states: np.ndarray, options: dict[str, Any], seeds: np.ndarray
    ) -> None:
        self.spec, self.states, self.options = spec, states, options
        self.seeds = seeds

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        states = copy_states(self.states[index : index + 1])
        view = self.spec.view_type._wrap(self.spec, states, self.options)
        view._seat = view.to_move
        return view

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    @functools.cached_property
    def _encoded(self) -> tuple[np.ndarray, np.ndarray]:
        return observe_movers(self.spec, self.states)

    @property
    def observation(self) -> np.ndarray:
        return self._encoded[0]

    @property
    def action_mask(self) -> np.ndarray:
        return self._encoded[1]
