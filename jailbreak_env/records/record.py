"""One game as data."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.observations import FIRST
from jailbreak_env.engine.spec import GameSpec, find_spec
from jailbreak_env.kernels import loops
from jailbreak_env.records.playback import Playback
from jailbreak_env.support.errors import brief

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
        seed = start.states["seed"].item()
        dealt = start.position() == _dealt(start.spec, start.options, seed).position()
        return _record(start, list(moves), players, dealt)

    def games(self) -> Iterator[Any]:
        """The game before each move, and after the last: one more than there are moves."""
        return map(play_back(self).game, range(len(self.moves) + 1))

    def __repr__(self) -> str:
        title = find_spec(self.game).title
        return f"<Record of {title}: {len(self.moves)} moves, {self.end}, scores {self.scores}>"


def from_ids(
    spec: GameSpec,
    options: Mapping[str, Any],
    seed: int,
    actions: np.ndarray,
    players: Sequence[str],
    forfeited: bool = False,
) -> Record:
    """The record of a game that the engine dealt from `seed`, from the action ids in its log."""
    record = _record(_dealt(spec, options, seed), actions, players, dealt=True)
    return dataclasses.replace(record, end=FORFEITED) if forfeited else record


def _record(start: BaseGame, moves: Any, players: Sequence[str], dealt: bool) -> Record:
    playback = Playback(start, moves, dealt)
    last = playback.game(len(moves))
    return Record(
        game=start.spec.name,
        options=start.options,
        players=check_players(players, start.num_players),
        seed=start.states["seed"].item() if dealt else None,
        position=None if dealt else start.position(),
        deals=playback.deals,
        moves=playback.names(),
        scores=last.scores,
        end=end_of(last),
    )


def _dealt(spec: GameSpec, options: Mapping[str, Any], seed: int) -> BaseGame:
    """A new game, without the time that it takes to check the same options for each record."""
    game = _any_game(spec, **options).copy()
    loops.start_games(game.states, FIRST, np.array([seed], np.uint64))
    return game


@functools.lru_cache(maxsize=16)
def _any_game(spec: GameSpec, **options: Any) -> BaseGame:
    return spec.game_type(seed=0, **options)


def play_back(record: Record) -> Playback:
    """The record's game, checked by the rules."""
    game_type = find_spec(record.game).game_type
    if record.position is None:
        start = game_type(seed=record.seed or 0, **record.options)
    else:
        start = game_type.from_position(record.position, seed=record.seed, **record.options)
    return Playback(start, record.moves, record.position is None, record.deals)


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
