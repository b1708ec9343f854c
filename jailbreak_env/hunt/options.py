"""The rule options, with their defaults and limits."""

from collections.abc import Mapping
from typing import Any

from jailbreak_env.engine.options import RuleOption, fill_options
from jailbreak_env.hunt.state import SEATS

MOST_HUNTS = 10_000  # two red jacks a hunt must not overflow the 16-bit count of shuffles

RULE_OPTIONS = {
    "num_players": RuleOption("Seats at the table", 4, low=2, high=SEATS),
    "max_hunts": RuleOption(
        "Hunts after which a game is truncated", MOST_HUNTS, low=1, high=MOST_HUNTS
    ),
}


def check_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option, checked, with defaults filled in."""
    return fill_options(RULE_OPTIONS, given)
