"""The checks that every game makes on a position that a user gives."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_env.support.errors import brief, check_choice, check_integer, check_names
from jailbreak_env.support.files import read_json, typed_number

MOST_ENTRIES = 128  # no game has a larger pack


def open_position(position: Any) -> Any:
    """What a JSON file's path holds, or else the position as given."""
    named = isinstance(position, str) and position.lower().endswith(".json")
    return read_json(position) if named or isinstance(position, os.PathLike) else position


def read_keys(position: Any, required: Sequence[str], optional: Sequence[str]) -> dict[str, Any]:
    """The position, less the optional keys that are null."""
    if not isinstance(position, Mapping):
        keys = f"{', '.join(required[:-1])} and {required[-1]}"
        raise ValueError(f"a position is a mapping with {keys}, not {brief(position)}")
    check_names("position key", position, [*required, *optional])
    for key in required:
        if key not in position:
            raise ValueError(f"the position has no {key!r}")
    return {key: value for key, value in position.items() if value is not None or key in required}


def read_options(
    hands: Any,
    given: Mapping[str, Any],
    table_sizes: range,
    check_options: Callable[[Mapping[str, Any]], dict[str, Any]],
) -> dict[str, Any]:
    """All the rule options, with the table's size taken from the position's hands."""
    players = len(read_list("hands", hands))
    if players not in table_sizes:
        raise ValueError(
            f"hands must list {table_sizes[0]} to {table_sizes[-1]} hands, not {players}"
        )
    options = check_options({"num_players": players, **given})
    if options["num_players"] != players:
        raise ValueError(f"num_players is {options['num_players']}, but there are {players} hands")
    return options


def read_seed(position: Mapping[str, Any]) -> int:
    return read_integer("seed", position.get("seed", 0), 0, 2**64 - 1)


def read_phase(position: Mapping[str, Any], phases: Sequence[str]) -> str:
    """One of `phases`; the first if the position names none."""
    phase = position.get("phase", phases[0])
    if isinstance(phase, str):
        phase = re.sub(r"[\s-]+", "_", phase.strip().lower())
    return check_choice("phase", phase, phases)


def read_integer(name: str, value: Any, low: int, high: int) -> int:
    return check_integer(name, typed_number(value), low, high)


def split_words(value: Any) -> Any:
    """The entries of text such as "0 4" or "QH, 10D"; any other value as it is."""
    return re.findall(r"[^\s,;]+", value) if isinstance(value, str) else value


def read_list(name: str, value: Any, seats: int | None = None) -> list[Any]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list | tuple):
        raise ValueError(f"{name} must be a list, not {brief(value)}")
    if len(value) > MOST_ENTRIES:
        raise ValueError(f"{name} has {len(value)} entries; the limit is {MOST_ENTRIES}")
    if seats is not None and len(value) != seats:
        raise ValueError(f"{name} must have one entry for each of {seats} seats, not {len(value)}")
    return list(value)
