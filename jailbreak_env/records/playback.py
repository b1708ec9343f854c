"""A game's moves made again by the rules, keeping the table before each of them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.moves import read_move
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
        moves: Sequence[Any],
        dealt: bool,
        recorded: Sequence[Any] | None = None,
    ) -> None:
        self.spec, self.options, self._recorded = start.spec, start.options, recorded
        self.states = np.frombuffer(
            bytearray(start.states.tobytes()) * (len(moves) + 1), start.states.dtype
        )
        ids = _ids(self.spec)
        self.actions = np.array(
            [ids.get(move, UNREAD) if type(move) in (int, str) else UNREAD for move in moves], int
        )
        self.deals: list[dict[str, Any]] = []
        self._spelt: dict[int, str] = {}

        if dealt:
            self._deal(0)
        made, shuffles = 0, self.states["shuffles"]
        while made < len(moves):
            reached = _play_on(self.states, self.actions, made)
            if reached == made:
                self._play_one(made, moves[made])
            made = max(reached, made + 1)
            if shuffles[made] != shuffles[made - 1]:
                self._deal(made)
        if recorded is not None and len(recorded) > len(self.deals):
            raise ValueError(f"the moves end before deal {len(self.deals) + 1} is reached")

    def game(self, made: int) -> Any:
        """The game once so many moves are made."""
        states = copy_array(self.states[made : made + 1])
        return make_game(self.spec, states, self.options)

    def names(self) -> list[str]:
        """The moves in their standard spelling."""
        names = [self.spec.action_names[action] for action in self.actions.tolist()]
        for index, name in self._spelt.items():
            names[index] = name
        return names

    def _play_one(self, index: int, move: Any) -> None:
        """A move that is illegal, is spelt another way, or places a leader."""
        game = self.game(index)
        try:
            action, detail = read_move(self.spec, game.states, move)
            game.step(move)
        except IllegalActionError as error:
            raise IllegalActionError(f"move {index + 1} ({brief(move)}): {error}") from None
        self.states[index + 1], self.actions[index] = game.states[0], action
        if detail:
            self._spelt[index] = self.spec.name_move(action, detail)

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
                after[:] = self.spec.read_deal(before, after, deal, self.options)
        except ValueError as error:
            raise ValueError(f"deal {number}: {error}") from None


@functools.cache
def _ids(spec: GameSpec) -> dict[int | str, int]:
    return {key: action for action, name in enumerate(spec.action_names) for key in (action, name)}


@kernel
def _play_on(states: np.ndarray, actions: np.ndarray, made: int) -> int:
    """Make moves until one has shuffled or the next cannot be made. Count all that are made."""
    while made < len(actions) and is_legal(states[made], actions[made]):
        states[made + 1] = states[made]
        loops.move(states[made + 1], actions[made], 0, None, None, 0)
        made += 1
        if states[made].shuffles != states[made - 1].shuffles:
            break
    return made
