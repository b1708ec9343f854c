"""The rule options, their defaults and their ranges."""

from collections.abc import Mapping
from typing import Any

from jailbreak_env.hunt.state import SEATS
from jailbreak_env.support.errors import check_integer, check_names

TABLE_SIZES = range(2, SEATS + 1)
MOST_HUNTS = 10_000  # two red jacks a hunt must not overflow the 16-bit count of shuffles

_RANGES = {  # default, lowest, highest
    "num_players": (4, 2, SEATS),
    "max_hunts": (MOST_HUNTS, 1, MOST_HUNTS),
}


def check_options(given: Mapping[str, Any]) -> dict[str, Any]:
    check_names("option", given, _RANGES)
    return {
        name: check_integer(name, given.get(name, default), low, high)
        for name, (default, low, high) in _RANGES.items()
    }
