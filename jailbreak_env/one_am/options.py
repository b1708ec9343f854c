"""The rule options, their defaults and their ranges."""

from collections.abc import Mapping
from typing import Any

from jailbreak_env.one_am.state import LARGEST_SET, OPENERS, SEATS, VALUES
from jailbreak_env.support.errors import check_choice, check_flag, check_integer, check_names

TABLE_SIZES = range(2, SEATS + 1)

PRESETS = {
    # Twelve cards. A deck of three is the least in which a drawn card can still be played.
    "tiny": {
        "num_players": 2,
        "rounds": 1,
        "hand_size": 4,
        "cell_size": 1,
        "copies": 5,
        "leaders": 2,
        "highest_value": 2,
    },
}


def check_options(given: Mapping[str, Any]) -> dict[str, Any]:
    players = check_integer("num_players", given.get("num_players", 4), 2, SEATS)
    ranges = {  # default, lowest, highest
        "num_players": (players, 2, SEATS),
        "rounds": (3, 1, 100),
        "hand_size": (12, 1, 40),
        "cell_size": (5, 1, 16),
        "copies": (2 * players + 1, 1, LARGEST_SET),
        "leaders": (players, 0, LARGEST_SET - 1),
        "highest_value": (VALUES, 1, VALUES),
        "escapes_to_end": (1 if players <= 3 else 2, 1, players - 1),
    }
    check_names("option", given, [*ranges, "pass_on_empty_tunnel", "opener"])
    options: dict[str, Any] = {
        name: check_integer(name, given.get(name, default), low, high)
        for name, (default, low, high) in ranges.items()
    }
    options["pass_on_empty_tunnel"] = check_flag(
        "pass_on_empty_tunnel", given.get("pass_on_empty_tunnel", False)
    )
    options["opener"] = check_choice("opener", given.get("opener", OPENERS[0]), OPENERS)

    if options["copies"] + options["leaders"] > LARGEST_SET:
        raise ValueError(
            f"copies ({options['copies']}) plus leaders ({options['leaders']}) must be at most "
            f"{LARGEST_SET}, the largest set that an action can play"
        )
    pack = options["copies"] * options["highest_value"] + options["leaders"]
    dealt = players * options["hand_size"] + options["cell_size"]
    if dealt >= pack:
        raise ValueError(
            f"no deck is left after the deal: copies, highest_value and leaders make {pack} "
            f"cards, and num_players, hand_size and cell_size deal {dealt}"
        )
    return options
