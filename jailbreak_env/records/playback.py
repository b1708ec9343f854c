"""A game's moves made again by the rules, keeping the table before each of them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.log import EventLog
from jailbreak_env.engine.moves import move_names
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import make_game
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.kernels.legal import is_legal
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import IllegalActionError, brief

UNREAD = -1  # in place of an action: a move that only the game's own parser can read


class Playback:
    """`states[i]` is the table before move `i`, and the last of them the table at the end.

    `deals` gets what each shuffle decided, the first one too if `dealt`. With `recorded` deals,
    those decide the cards instead.
    """

    def __init__(
        self,
        start: BaseGame,
        moves: Sequence[Any] | np.ndarray,
        dealt: bool,
        recorded: Sequence[Any] | None = None,
    ) -> None:
        self.spec, self.options, self._recorded = start.spec, start.options, recorded
        self.states = np.frombuffer(
            bytearray(start.states.tobytes()) * (len(moves) + 1), start.states.dtype
        )
        self.log = EventLog.empty(self.spec)
        self.log.reserve(len(moves))
        self.deals: list[dict[str, Any]] = []

        actions = moves.astype(int) if isinstance(moves, np.ndarray) else _read(self.spec, moves)
        if dealt:
            self._deal(0)
        made, shuffles = 0, self.states["shuffles"]
        while made < len(moves):
            _play_on(self.states, actions, self.log.events, self.log.lengths)
            if self.log.lengths[0] == made:
                self._play_one(made, moves[made])
            made = int(self.log.lengths[0])
            if shuffles[made] != shuffles[made - 1]:
                self._deal(made)
        if recorded is not None and len(recorded) > len(self.deals):
            raise ValueError(f"the moves end before deal {len(self.deals) + 1} is reached")

    @property
    def actions(self) -> np.ndarray:
        return self.log.of(0)["action"].astype(np.int64)

    def names(self) -> list[str]:
        """The moves in their standard spelling."""
        return move_names(self.spec, self.log.of(0))

    def game(self, made: int) -> Any:
        """The game once so many moves are made."""
        log = EventLog(self.log.events, np.array([made])).copy_of(0)
        return make_game(self.spec, copy_array(self.states[made : made + 1]), self.options, log)

    def history(self, made: np.ndarray, seats: np.ndarray, window: int) -> np.ndarray:
        """The history array of each of these seats, once so many moves are made."""
        lengths = np.minimum(made, window)
        recent = self.log.of(0)[(made - lengths)[:, None] + np.arange(lengths.max())]
        rows = np.arange(len(made))
        return EventLog(recent, lengths).observe(self.spec, self.states[made], rows, seats, window)

    def _play_one(self, made: int, move: Any) -> None:
        """A move that is illegal, is spelt another way, or places a leader."""
        self.states[made + 1] = self.states[made]
        game = make_game(self.spec, self.states[made + 1 : made + 2], self.options, self.log)
        try:
            game.step(move)
        except IllegalActionError as error:
            raise IllegalActionError(f"move {made + 1} ({brief(move)}): {error}") from None

    def _deal(self, made: int) -> None:
        before, after = self.states[made - 1 : made] if made else None, self.states[made : made + 1]
        self.deals.append(self.spec.write_deal(before, after))
        if self._recorded is None:
            return
        if (number := len(self.deals)) > len(self._recorded):
            missing = f"move {made} shuffles, but no deal is left"
            raise ValueError(missing if made else "the first deal is missing")
        deal = self._recorded[number - 1]
        try:
            if not isinstance(deal, Mapping):
                raise ValueError(f"it must be an object, not {brief(deal)}")
            if deal != self.deals[-1]:
                event = self.log.of(0)[-1:]
                after[:] = self.spec.read_deal(before, after, event, deal, self.options)
        except ValueError as error:
            raise ValueError(f"deal {number}: {error}") from None


def _read(spec: GameSpec, moves: Sequence[Any]) -> np.ndarray:
    ids = _ids(spec)
    return np.array(
        [ids.get(move, UNREAD) if type(move) in (int, str) else UNREAD for move in moves], int
    )


@functools.cache
def _ids(spec: GameSpec) -> dict[int | str, int]:
    return {key: action for action, name in enumerate(spec.action_names) for key in (action, name)}


@kernel
def _play_on(
    states: np.ndarray, actions: np.ndarray, events: np.ndarray, lengths: np.ndarray
) -> None:
    """Make the moves that are not yet logged, until one has shuffled or the next cannot be made."""
    for made in range(lengths[0], len(actions)):
        if not is_legal(states[made], actions[made]):
            return
        states[made + 1] = states[made]
        loops.move(states[made + 1], actions[made], 0, events, lengths, 0)
        if states[made + 1].shuffles != states[made].shuffles:
            return
