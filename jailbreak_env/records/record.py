"""One game as data, and its replay through the rules."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.support.errors import IllegalActionError, brief

ENDS = FINISHED, UNFINISHED, FORFEITED, TRUNCATED = (
    "finished",
    "unfinished",
    "forfeited",
    "truncated",
)


@dataclasses.dataclass(frozen=True, repr=False)
class Record:
    """A game from its first deal, or from `position`. `deals` has one entry for each shuffle.

    The deals decide the cards. `seed` only says where they came from.
    """

    game: str
    options: dict[str, Any]
    players: list[str]  # by seat; empty if unknown
    seed: int | None
    position: dict[str, Any] | None
    deals: list[dict[str, Any]]
    moves: list[str]
    scores: list[int]
    end: str  # one of ENDS

    @classmethod
    def from_moves(
        cls, start: BaseGame, moves: Iterable[int | str], players: Sequence[str] = ()
    ) -> Record:
        """The record of these moves, by id or by name, made from a copy of `start`."""
        if not isinstance(start, BaseGame):
            raise ValueError(f"a record starts from a Game, not {brief(start)}")
        spec, game = start.spec, start.copy()
        players = check_players(players, game.num_players)
        seed, position = game.states["seed"].item(), game.position()
        fresh = position == spec.game_type(seed=seed, **game.options).position()
        deals = [spec.write_deal(None, game.states)] if fresh else []
        names: list[str] = []
        for move in moves:
            try:
                action, detail = game._read_action(move)
                before = _step(game, action, detail)
            except IllegalActionError as error:
                raise IllegalActionError(f"move {len(names) + 1}: {error}") from None
            named = spec.name_move(action, detail) if detail else spec.action_names[action]
            names.append(named)
            if before is not None:
                deals.append(spec.write_deal(before, game.states))
        return cls(
            game=spec.name,
            options=game.options,
            players=players,
            seed=seed if fresh else None,
            position=None if fresh else position,
            deals=deals,
            moves=names,
            scores=game.scores,
            end=end_of(game),
        )

    def games(self) -> Iterator[Any]:
        """The game before each move, and after the last: one more than there are moves."""
        return (game.copy() for game, _ in self._walk())

    def _walk(self) -> Iterator[tuple[BaseGame, int | None]]:
        """One game, changed in place: before each move, with its action, and last with None."""
        game_type, deals = find_spec(self.game).game_type, enumerate(self.deals, 1)
        if self.position is None:
            game = game_type(seed=self.seed or 0, **self.options)
            _deal(game, None, next(deals, None), "the first deal is missing")
        else:
            game = game_type.from_position(self.position, seed=self.seed, **self.options)
        for number, move in enumerate(self.moves, 1):
            try:
                action, detail = game._read_action(move)
                yield game, action
                before = _step(game, action, detail)
            except IllegalActionError as error:
                raise IllegalActionError(f"move {number} ({brief(move)}): {error}") from None
            if before is not None:
                if_missing = f"move {number} shuffles, but no deal is left"
                _deal(game, before, next(deals, None), if_missing)
        if unused := next(deals, None):
            raise ValueError(f"the moves end before deal {unused[0]} is reached")
        yield game, None

    def __repr__(self) -> str:
        title = find_spec(self.game).title
        return f"<Record of {title}: {len(self.moves)} moves, {self.end}, scores {self.scores}>"


def check_players(players: Any, seats: int) -> list[str]:
    if not isinstance(players, list | tuple) or not all(isinstance(name, str) for name in players):
        raise ValueError(f"players must be a list of names, not {brief(players)}")
    if len(players) not in (0, seats):
        raise ValueError(f"players must name each of the {seats} seats, not {len(players)}")
    return list(players)


def end_of(game: BaseGame) -> str:
    """How the rules alone say that a game stands."""
    if game.states["truncated"].item():
        return TRUNCATED
    return FINISHED if game.is_over else UNFINISHED


def _step(game: BaseGame, action: int, detail: int) -> np.ndarray | None:
    """Make a move. If it shuffled cards, return the state from before it."""
    shuffles, before = game.states["shuffles"].item(), game.states.tobytes()
    game._apply(action, detail)
    if game.states["shuffles"].item() == shuffles:
        return None
    return np.frombuffer(before, game.states.dtype)


def _deal(
    game: BaseGame, before: np.ndarray | None, entry: tuple[int, Any] | None, if_missing: str
) -> None:
    """Replace the cards that the game has just shuffled with the recorded ones."""
    if entry is None:
        raise ValueError(if_missing)
    (number, deal), spec = entry, game.spec
    try:
        if not isinstance(deal, Mapping):
            raise ValueError(f"it must be an object, not {brief(deal)}")
        if deal != spec.write_deal(before, game.states):
            game.states = spec.read_deal(before, game.states, deal, game.options)
    except ValueError as error:
        raise ValueError(f"deal {number}: {error}") from None
