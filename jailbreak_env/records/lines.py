"""A record as one line of JSON."""

import dataclasses
import json
from typing import Any

import msgspec

from jailbreak_env.engine.spec import GAMES, MAIN_GAME, find_spec
from jailbreak_env.records.record import (
    ENDS,
    FORFEITED,
    UNFINISHED,
    Record,
    check_players,
    end_of,
    play_back,
)
from jailbreak_env.support.errors import as_integer, brief, check_choice, check_names, check_seed
from jailbreak_env.support.files import parse_json, typed_number

VERSION = 1
KEYS = ("version", "game", "options", "players", "seed", "position", "deals", "moves", "result")
_KINDS: dict[type, str] = {dict: "an object", list: "a list"}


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
    spec = find_spec(check_choice("game", _word(fields.get("game", MAIN_GAME)), GAMES))
    options = {name: _option(value) for name, value in _field(fields, "options", dict).items()}
    position = fields.get("position")
    if position is None:
        options = spec.check_options(options)
    else:
        options = spec.read_position(position, options)[1]
    record = Record(
        game=spec.name,
        options=options,
        players=check_players(fields.get("players", []), options["num_players"]),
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
    reached = end_of(game)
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
        raise ValueError(f"{key} must be {_KINDS[kind]}, not {brief(value)}")
    return value


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _option(value: Any) -> Any:
    if _word(value) in ("true", "false"):
        return _word(value) == "true"
    return typed_number(value)
