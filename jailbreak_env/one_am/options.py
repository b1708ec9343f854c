"""The rule options, with their defaults and limits."""

from collections.abc import Mapping
from typing import Any

from jailbreak_env.engine.options import ByPlayers, RuleOption, fill_options
from jailbreak_env.one_am.state import (
    LARGEST_SET,
    OPENERS,
    SEATS,
    VALUES,
    dealt_deck_size,
    pack_size,
)

RULE_OPTIONS = {
    "num_players": RuleOption("Seats at the table", 4, low=2, high=SEATS),
    "rounds": RuleOption("Rounds in a game", 3, low=1, high=100),
    "hand_size": RuleOption("Cards dealt to each player", 12, low=1, high=40),
    "cell_size": RuleOption("Face-up cards to draw from", 5, low=1, high=16),
    "copies": RuleOption(
        "Cards of each value",
        ByPlayers("2 * num_players + 1", lambda players: 2 * players + 1),
        low=1,
        high=LARGEST_SET,
    ),
    "leaders": RuleOption(
        "Wild cards in the pack",
        ByPlayers("num_players", lambda players: players),
        low=0,
        high=LARGEST_SET - 1,
    ),
    "highest_value": RuleOption(
        "The highest value that a card has, or a leader stands for", VALUES, low=1, high=VALUES
    ),
    "escapes_to_end": RuleOption(
        "Escapes that end a round",
        ByPlayers("1, or 2 from four players", lambda players: 1 if players <= 3 else 2),
        low=1,
        high=ByPlayers("num_players - 1", lambda players: players - 1),
    ),
    "pass_on_empty_tunnel": RuleOption("Whether a player may pass on an empty tunnel", False),
    "opener": RuleOption("Who opens each round after the first", "rotate", choices=OPENERS),
}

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
    """Every option, with defaults filled in. Raises ValueError unless they make a game."""
    options = fill_options(RULE_OPTIONS, given)
    if options["copies"] + options["leaders"] > LARGEST_SET:
        raise ValueError(
            f"copies ({options['copies']}) plus leaders ({options['leaders']}) must be at most "
            f"{LARGEST_SET}, the largest set that an action can play"
        )
    left = dealt_deck_size(options)
    if left < 1:
        pack = pack_size(options)
        raise ValueError(
            f"no deck is left after the deal: copies, highest_value and leaders make {pack} "
            f"cards, and num_players, hand_size and cell_size deal {pack - left}"
        )
    return options
