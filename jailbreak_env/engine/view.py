"""What a seat may know, for one game or for many."""

from __future__ import annotations

import functools
import hashlib
import random
from collections.abc import Iterator
from typing import Any, Generic, TypeVar, overload

import numpy as np

from jailbreak_env import legacy
from jailbreak_env.engine.log import NO_LOG, EventLog, as_bytes
from jailbreak_env.engine.observations import (
    FIRST,
    legal_actions,
    movers,
    observe,
    observe_movers,
)
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels import loops
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.support.copies import OwnsMemory, copy_array, repeated
from jailbreak_env.support.errors import check_seed

GameType = TypeVar("GameType")
EventType = TypeVar("EventType")
T = TypeVar("T", bound="OpenFacts")


def assemble(kind: type[T], spec: GameSpec, states: np.ndarray, options: Any, log: EventLog) -> T:
    """A game or view made of these parts, which it takes over."""
    table = kind.__new__(kind)
    table.spec = spec
    table.states = states
    table.log = log
    table._options = options
    return table


def make_game(spec: GameSpec, states: np.ndarray, options: Any, log: EventLog | None = None) -> Any:
    """A game around an array of one state. With no log given, its history starts here."""
    return assemble(spec.game_type, spec, states, options, log or EventLog.empty(spec))


def make_view(
    spec: GameSpec, states: np.ndarray, options: Any, seat: int, log: EventLog | None = None
) -> Any:
    """A view around a state and a log from which all that `seat` cannot see is already erased."""
    view = assemble(spec.view_type, spec, states, options, log or EventLog.empty(spec))
    view._seat = seat
    return view


class OpenFacts(OwnsMemory):
    """What a game and a view have in common: the facts that are open to everyone."""

    # These three are for the engine and its clients, and may change in any release.
    spec: GameSpec
    states: np.ndarray  # an array of one state, which is what kernels take
    log: EventLog

    _options: dict[str, Any]

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__(legacy.upgraded(attributes, EventLog.empty))

    @property
    def options(self) -> dict[str, Any]:
        """Every rule option, defaults included."""
        return dict(self._options)

    @property
    def num_players(self) -> int:
        """How many seats the table has."""
        return self._options["num_players"]

    @property
    def to_move(self) -> int:
        """The seat whose decision is next; once the game is over, the seat that moved last."""
        return self.states["to_move"].item()

    @property
    def is_over(self) -> bool:
        """Whether the whole game has ended."""
        return self.states["is_over"].item()

    @property
    def scores(self) -> list[int]:
        """Each seat's total over the finished rounds."""
        return self.states["scores"][0, : self.num_players].tolist()

    def legal_actions(self) -> list[int]:
        """Sorted action ids. Empty once the game is over, and in the view of a waiting seat."""
        return legal_actions(self.states)

    def _shown_seats(self) -> tuple[int, ...]:
        raise NotImplementedError

    def picture(self) -> Picture:
        """The table as this seat sees it."""
        return self.spec.picture(self.states[0], self._shown_seats())

    def _repr_html_(self) -> str:
        return self.picture().html()

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))

    def __str__(self) -> str:
        return self.spec.text(self.states[0], self._shown_seats())


def _content(structs: np.ndarray) -> bytes:
    """Their bytes without the padding between fields, which a copy need not keep."""
    by_struct = np.frombuffer(structs.tobytes(), np.uint8).reshape(-1, structs.itemsize)
    return by_struct.take(_field_bytes(structs.dtype), axis=1).tobytes()


@functools.cache
def _field_bytes(dtype: Any) -> np.ndarray:
    return np.concatenate([at + np.arange(kind.itemsize) for kind, at in dtype.fields.values()])


class BaseView(OpenFacts, Generic[GameType, EventType]):
    """All that one seat may know. The hidden cards and the seed are erased, not merely private."""

    _seat: int

    @property
    def seat(self) -> int:
        """The seat whose view this is."""
        return self._seat

    @property
    def observation(self) -> np.ndarray:
        """The float32 vector that the environments give this seat. See `OBSERVATION_SLICES`."""
        return observe(self.spec, self.states, self._seat)[0]

    @property
    def action_mask(self) -> np.ndarray:
        """An int8 for each action: 1 if it is legal. All are 0 unless this seat is to move."""
        return observe(self.spec, self.states, self._seat)[1]

    @property
    def history(self) -> tuple[EventType, ...]:
        """Every decision of the game so far, oldest first, as this seat saw it."""
        return self.spec.read_events(self.log.of(0))

    @property
    def key(self) -> bytes:
        """16 bytes, which two views share only if one seat has the same history and table."""
        seen = b"".join([bytes([self._seat]), _content(self.states), _content(self.log.of(0))])
        return hashlib.blake2b(seen, digest_size=16, person=self.spec.name.encode()).digest()

    def history_array(self, length: int) -> np.ndarray:
        """The last events as numbers. See `HISTORY_SLICES`.

        Args:
            length: How many events.

        Returns:
            float32 `[length, 40]`, or 43 wide for Hunt. The newest is last, and rows before the
            first event are zero.
        """
        return self.log.observe(self.spec, self.states, FIRST, FIRST + self._seat, length)[0]

    def sample_game(self, seed: int | None = None) -> GameType:
        """Guess the hidden cards, uniformly among the deals that fit what this seat has seen.

        Args:
            seed: It fixes the guess and the later deals. By default one is drawn from `random`,
                which the arena seeds, so that rollouts repeat.

        Returns:
            A game that this seat could not tell from the real one, with this seat's history.
        """
        seed = random.getrandbits(64) if seed is None else check_seed(seed)
        states = copy_array(self.states)
        loops.sample_games(states, np.array([seed], np.uint64))
        return make_game(self.spec, states, self._options, self.log.copy_of(0))

    def _shown_seats(self) -> tuple[int, ...]:
        return (self._seat,)


class Views(OwnsMemory):
    """The views of the seats to move in n games, for a policy's `act_batch`.

    An index gives one view, and a slice, list or mask gives `Views`.

    Attributes:
        seeds: uint64 `[n]`, random bits for each decision. A policy that draws on nothing else
            plays the same however the games are batched.
    """

    _encoded: tuple[np.ndarray, np.ndarray] | None = None

    def __init__(
        self,
        spec: GameSpec,
        states: np.ndarray,
        options: dict[str, Any],
        seeds: np.ndarray,
        log: EventLog = NO_LOG,
    ) -> None:
        self.spec = spec
        self.states = states
        self.seeds = seeds
        self.log = log
        self._options = options

    @classmethod
    def repeating(cls, view: BaseView, seeds: np.ndarray) -> Views:
        """One mover's view, once for each seed."""
        rows = np.zeros(len(seeds), np.int64)
        states = repeated(view.states, len(seeds))
        log = view.log if len(seeds) == 1 else view.log.take(rows)
        return cls(view.spec, states, view.options, seeds, log)

    @property
    def options(self) -> dict[str, Any]:
        """Every rule option, defaults included."""
        return dict(self._options)

    def __len__(self) -> int:
        return len(self.states)

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice | list[int] | np.ndarray) -> Views: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) or np.ndim(index):
            rows = np.arange(len(self))[index]
            states = as_bytes(self.states)[rows].view(self.states.dtype)
            return Views(self.spec, states, self._options, self.seeds[rows], self.log.take(rows))
        return self.at(range(len(self))[index])

    def at(self, row: int) -> Any:
        """One view. It shares no memory with other games."""
        states = self.states
        log = self.log
        if len(states) > 1:
            states = copy_array(states[row : row + 1])
            log = log.copy_of(row)
        return make_view(self.spec, states, self._options, states["to_move"].item(), log)

    def __iter__(self) -> Iterator[Any]:
        return map(self.at, range(len(self)))

    def _encode(self) -> tuple[np.ndarray, np.ndarray]:
        self._encoded = self._encoded or observe_movers(self.spec, self.states)
        return self._encoded

    @property
    def observation(self) -> np.ndarray:
        """The views' observations: float32 `[n, 200]`, or 317 wide for Hunt."""
        return self._encode()[0]

    @property
    def action_mask(self) -> np.ndarray:
        """The views' masks: int8 `[n, 176]`, or 2 wide for Hunt."""
        return self._encode()[1]

    def history_array(self, length: int) -> np.ndarray:
        """The last events of each view as numbers.

        Args:
            length: How many events.

        Returns:
            float32 `[n, length, 40]`, each as from `View.history_array`.
        """
        rows = np.arange(len(self))
        return self.log.observe(self.spec, self.states, rows, movers(self.states), length)
