"""One game as data: made again by the rules, and as one line of JSON."""

from __future__ import annotations

import dataclasses
import functools
import html
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.log import EventLog
from jailbreak_env.engine.moves import move_names
from jailbreak_env.engine.observations import FIRST
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec, find_spec
from jailbreak_env.engine.view import make_game
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.kernels.legal import is_legal
from jailbreak_env.support.copies import copy_array, repeated
from jailbreak_env.support.errors import (
    IllegalActionError,
    as_integer,
    brief,
    check_choice,
    check_names,
    check_seed,
)
from jailbreak_env.support.files import parse_json, typed_number

VERSION = 1
KEYS = ("version", "game", "options", "players", "seed", "position", "deals", "moves", "result")
ENDS = ("finished", "unfinished", "forfeited", "truncated")
FINISHED, UNFINISHED, FORFEITED, TRUNCATED = ENDS
UNREAD = -1  # in place of an action: a move that only the game's own parser can read


@dataclasses.dataclass(frozen=True, repr=False)
class Record:
    """One game as data. `records.read` and `Record.from_moves` make them.

    Attributes:
        game: "one_am" or "hunt".
        options: Every rule option.
        players: A name for each seat; empty if they are unknown.
        seed: Where the deals came from, if known. The deals alone decide the cards.
        position: The table at the start, or None if the game starts from its first deal.
        deals: What each shuffle decided.
        moves: The moves' names.
        scores: Each seat's total after the last move.
        end: "finished", "unfinished", "forfeited" or "truncated".
    """

    game: str
    options: dict[str, Any]
    players: list[str]
    seed: int | None
    position: dict[str, Any] | None
    deals: list[dict[str, Any]]
    moves: list[str]
    scores: list[int]
    end: str

    @classmethod
    def from_moves(
        cls, start: BaseGame, moves: Iterable[int | str], players: Sequence[str] = ()
    ) -> Record:
        """Record some moves.

        Args:
            start: The game before the first move. It is not changed.
            moves: Action ids or names.
            players: A name for each seat, or none.

        Returns:
            The record. An illegal move raises `IllegalActionError`.
        """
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

    def _repr_html_(self) -> str:
        """The final table, with no hand shown: the game may be one that is still being played."""
        picture = find_spec(self.game).picture(play_back(self).states[-1], (), self.players)
        return f"<p>{html.escape(repr(self))}</p>{picture.html()}"


def logged_moves(spec: GameSpec, events: np.ndarray) -> np.ndarray:
    """Each move's id and detail, as int64 [moves, 2]. The id alone would lose a placed leader."""
    return np.stack([events["action"], spec.event_details(events)], axis=1, dtype=np.int64)


def from_ids(
    spec: GameSpec,
    options: Mapping[str, Any],
    seed: int,
    logged: np.ndarray,
    players: Sequence[str],
    forfeited: bool = False,
) -> Record:
    """The record of a game that the engine dealt from `seed`, from its `logged_moves` or ids."""
    moves: Any = logged if logged.ndim == 1 else logged[:, 0]
    if logged.ndim > 1 and logged[:, 1].any():
        moves = [spec.name_move(*move) if move[1] else move[0] for move in logged.tolist()]
    record = _record(_dealt(spec, options, seed), moves, players, dealt=True)
    return dataclasses.replace(record, end=FORFEITED) if forfeited else record


def _record(start: BaseGame, moves: Any, players: Sequence[str], dealt: bool) -> Record:
    playback = Playback(start, moves, dealt)
    last = playback.game(len(moves))
    return Record(
        game=start.spec.name,
        options=start.options,
        players=_check_players(players, start.num_players),
        seed=start.states["seed"].item() if dealt else None,
        position=None if dealt else start.position(),
        deals=playback.deals,
        moves=playback.names(),
        scores=last.scores,
        end=_end_of(last),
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


def _check_players(players: Any, seats: int) -> list[str]:
    if not isinstance(players, list | tuple) or not all(isinstance(name, str) for name in players):
        raise ValueError(f"players must be a list of names, not {brief(players)}")
    if len(players) not in (0, seats):
        raise ValueError(f"players must name each of the {seats} seats, not {len(players)}")
    return list(players)


def _end_of(game: BaseGame) -> str:
    """How the rules alone say that a game stands."""
    if game.states["truncated"].item():
        return TRUNCATED
    return FINISHED if game.is_over else UNFINISHED


class Playback:
    """Moves made again by the rules. `states` has the table before each, and after the last.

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
        self.spec = start.spec
        self.options = start.options
        self._recorded = recorded
        self.states = repeated(start.states, len(moves) + 1)
        self.log = EventLog.empty(self.spec)
        self.log.reserve(len(moves))
        self.deals: list[dict[str, Any]] = []

        actions = moves.astype(int) if isinstance(moves, np.ndarray) else _read(self.spec, moves)
        if dealt:
            self._deal(0)
        made = 0
        shuffles = self.states["shuffles"]
        while made < len(moves):
            _play_on(self.states, actions, self.log.events, self.log.lengths)
            if self.log.lengths[0] == made:
                self._play_one(made, moves[made])
            made = int(self.log.lengths[0])
            if shuffles[made] != shuffles[made - 1]:
                self._deal(made)
        if recorded is not None and len(recorded) > len(self.deals):
            raise ValueError(f"the moves end before deal {len(self.deals) + 1} is reached")

    def names(self) -> list[str]:
        """The moves in their standard spelling."""
        return move_names(self.spec, self.log.of(0))

    def game(self, made: int) -> Any:
        """The game once so many moves are made."""
        log = EventLog(self.log.events, np.array([made])).copy_of(0)
        return make_game(self.spec, copy_array(self.states[made : made + 1]), self.options, log)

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
        number = len(self.deals)
        if number > len(self._recorded):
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
    return np.array([ids.get(m, UNREAD) if type(m) in (int, str) else UNREAD for m in moves], int)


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
        loops.move(states[made + 1], actions[made], 0, events, lengths, None, 0)
        if states[made + 1].shuffles != states[made].shuffles:
            return


# A record as a line of JSON


def to_line(record: Record) -> bytes:
    if not isinstance(record, Record):
        raise ValueError(f"only a Record can be written, not {brief(record)}")
    result = {"scores": record.scores, "end": record.end}
    # msgspec is several times as fast, but `json` can escape a name that is no valid Unicode.
    players = msgspec.Raw(json.dumps(record.players, separators=(",", ":")))
    fields = {"version": VERSION, **vars(record), "players": players, "result": result}
    line = {key: fields[key] for key in KEYS if fields[key] is not None}
    return msgspec.json.encode(line) + b"\n"


def from_line(line: str) -> Record:
    """The record, once the rules have accepted its deals, its moves and its result."""
    fields = parse_json(line)
    if not isinstance(fields, dict):
        raise ValueError(f"a record is a JSON object on one line, not {brief(fields)}")
    fields = {key: value for key, value in fields.items() if value is not None}
    for key in ("version", "moves"):
        if key not in fields:
            raise ValueError(f"this is not a game record: it has no {key!r}")
    if as_integer(typed_number(fields["version"])) != VERSION:
        raise ValueError(
            f"the record has version {brief(fields['version'])}, "
            f"and this release of jailbreak-env reads version {VERSION}"
        )
    check_names("key", fields, KEYS)
    spec = find_spec(_word(fields.get("game", MAIN_GAME)))
    options = {name: _option(value) for name, value in _field(fields, "options", dict).items()}
    position = fields.get("position")
    if position is None:
        options = spec.check_options(options)
    else:
        options = spec.read_position(position, options)[1]
    record = Record(
        game=spec.name,
        options=options,
        players=_check_players(fields.get("players", []), options["num_players"]),
        seed=check_seed(typed_number(fields["seed"])) if "seed" in fields else None,
        position=position,
        deals=_field(fields, "deals", list),
        moves=_field(fields, "moves", list),
        scores=[],
        end=UNFINISHED,
    )
    return _replayed(record, _field(fields, "result", dict))


def _replayed(record: Record, result: dict[str, Any]) -> Record:
    """The record with its moves in their standard spelling, and the result that they lead to."""
    for number, move in enumerate(record.moves, 1):
        if not isinstance(move, str):
            raise ValueError(f"move {number} must be a name in quotes, not {brief(move)}")
    playback = play_back(record)
    game = playback.game(len(record.moves))

    check_names("result key", result, ("scores", "end"))
    reached = _end_of(game)
    end = check_choice("the result's end", _word(result.get("end", reached)), ENDS)
    if end != reached and (end, reached) != (FORFEITED, UNFINISHED):
        raise ValueError(f"the result says {end}, but the moves leave the game {reached}")
    scores = result.get("scores", game.scores)
    if not isinstance(scores, list) or [typed_number(each) for each in scores] != game.scores:
        raise ValueError(f"the result has scores {brief(scores)}, but the moves give {game.scores}")
    return dataclasses.replace(record, moves=playback.names(), scores=game.scores, end=end)


def _field(fields: dict[str, Any], key: str, kind: type) -> Any:
    value = fields.get(key, kind())
    if not isinstance(value, kind):
        wanted = "a list" if kind is list else "an object"
        raise ValueError(f"{key} must be {wanted}, not {brief(value)}")
    return value


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _option(value: Any) -> Any:
    if _word(value) in ("true", "false"):
        return _word(value) == "true"
    return typed_number(value)
