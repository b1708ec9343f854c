"""Until `evaluation` and `exports` have moved to `schedule`."""

from typing import Any

from jailbreak_experiments.tournament.schedule import (
    MOST_ENTRANTS,
    Conditions,
    Match,
    Schedule,
    deal_seeds,
    table_sizes,
)

__all__ = ["MOST_ENTRANTS", "Match", "Plan", "deal_seeds", "table_sizes"]


def Plan(*parts: Any, growing: bool, **rules: Any) -> Schedule:
    return Schedule(*parts[:-1], Conditions(**rules), growing=growing)
