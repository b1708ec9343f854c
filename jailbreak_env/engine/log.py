"""The event log: every decision of some games, kept beside their states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.observations import INT64, NONE
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels import seeing
from jailbreak_env.kernels.compile import EntryPoints
from jailbreak_env.support.copies import OwnsMemory, copy_array, zeroed
from jailbreak_env.support.errors import NoHistoryError, check_integer

LONGEST_WINDOW = 4096  # events in a history array
FIRST_ROOM, FIRST_ROOM_ALONE = 32, 256  # events; one game can afford room for all of its own

_conceal_events = EntryPoints(seeing.conceal_events)


def check_window(history: Any) -> int:
    """An environment's `history` argument as a number of events: 0 if it is off."""
    return 0 if history is None else check_integer("history", history, 0, LONGEST_WINDOW)


def as_bytes(structs: np.ndarray) -> np.ndarray:
    """The same memory without its fields, which NumPy would copy one by one."""
    return structs.view(f"V{structs.itemsize}")


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Flat arrays of structs, copied end to end."""
    return np.frombuffer(bytearray().join(array.tobytes() for array in arrays), arrays[0].dtype)


class EventLog(OwnsMemory):
    """Game `i` has the events `events[i, :lengths[i]]`. Both arrays are None if no log is kept."""

    def __init__(self, events: Any = None, lengths: Any = None) -> None:
        self.events = events
        self.lengths = lengths

    @classmethod
    def empty(cls, spec: GameSpec, games: int = 1) -> EventLog:
        return cls(zeroed((games, 0), spec.event), np.zeros(games, np.int64))

    @classmethod
    def joined(cls, logs: Sequence[EventLog]) -> EventLog:
        """The logs of single games, as one. It is kept only if they all are."""
        if not all(log.is_kept for log in logs):
            return NO_LOG
        lengths = np.concatenate([log.lengths for log in logs])
        events = zeroed((len(logs), lengths.max()), logs[0].events.dtype)
        filled = np.arange(lengths.max()) < lengths[:, None]
        as_bytes(events)[filled] = as_bytes(joined([log.of(0) for log in logs]))
        return cls(events, lengths)

    @property
    def is_kept(self) -> bool:
        return self.events is not None

    def check_kept(self) -> None:
        if not self.is_kept:
            raise NoHistoryError

    def of(self, row: int) -> np.ndarray:
        self.check_kept()
        return self.events[row, : self.lengths[row]]

    def copy_of(self, row: int) -> EventLog:
        if not self.is_kept:
            return self
        return EventLog(copy_array(self.of(row)[None]), self.lengths[row : row + 1].copy())

    def take(self, rows: np.ndarray | slice) -> EventLog:
        if not self.is_kept:
            return self
        return EventLog(as_bytes(self.events)[rows].view(self.events.dtype), self.lengths[rows])

    def clear(self, rows: np.ndarray) -> None:
        if self.is_kept:
            self.lengths[rows] = 0

    def put(self, rows: np.ndarray, source: EventLog) -> None:
        """Overwrite these games' events with a row of `source` each, or all with its only row."""
        if self.is_kept:
            source.check_kept()
            room = source.events.shape[1]
            self.reserve(room)
            as_bytes(self.events)[rows, :room] = as_bytes(source.events)
            self.lengths[rows] = source.lengths

    def make_room(self) -> None:
        """For one more event in every game."""
        if self.is_kept:
            self.reserve(int(self.lengths.max()) + 1)

    def reserve(self, length: int) -> None:
        games, room = self.events.shape
        if length > room:
            # Doubling keeps the copying in proportion to the moves made.
            least = FIRST_ROOM if games > 1 else FIRST_ROOM_ALONE
            wider = np.zeros((games, max(length, 2 * room, least)), self.events.dtype)
            as_bytes(wider)[:, :room] = as_bytes(self.events)
            self.events = wider

    def seen_by(self, states: np.ndarray, rows: np.ndarray, seats: np.ndarray = NONE) -> EventLog:
        """A copy of these games' events, with all erased that `seats`, or the movers, missed."""
        if not self.is_kept:
            return self
        rows = np.ascontiguousarray(rows, INT64)
        seats = np.ascontiguousarray(seats, INT64)
        lengths = self.lengths[rows]
        events = zeroed((len(rows), max([0, *lengths.tolist()])), self.events.dtype)
        _conceal_events[states.dtype](states, rows, seats, self.events, self.lengths, events)
        return EventLog(events, lengths)

    def observe(
        self,
        spec: GameSpec,
        states: np.ndarray,
        rows: np.ndarray,
        seats: np.ndarray,
        window: int,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """The last events of these games as a seat of each saw them: `[games, window, size]`."""
        self.check_kept()
        window = check_integer("history", window, 1, LONGEST_WINDOW)
        size = spec.history.size
        out = np.empty((len(rows), window, size), np.float32) if out is None else out
        structs = spec.history.structs(out).reshape(len(rows), window)
        vectors = out.reshape(len(rows), window * size)
        seeing.observe_events(states, rows, seats, self.events, self.lengths, structs, vectors)
        return out


NO_LOG = EventLog()
