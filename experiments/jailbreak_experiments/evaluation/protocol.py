"""Who is played, at which tables, on which deals. A change to any of it is a new version."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jailbreak_env.one_am.spec import SPEC
from jailbreak_experiments.tournament.entrants import Entrant, enter
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.plan import Match, Plan

PROTOCOL = "jailbreak-score-v1"
# The first tells beginners apart, and the second leaves room above the best.
OPPONENTS = ("greedy", "champion-v0")
TABLE_SIZES = (2, 3, 4, 5)
DEALS = 1000
# Of the arena's deals, which come from a stream that no trainer draws on.
SEED = 20_261_000_001


def plan_for(policies: Sequence[Entrant], sizes: Sequence[int], deals: int, **rules: Any) -> Plan:
    """One of each policy among copies of each opponent. The matches go policy by policy."""
    entrants = (*policies, *(enter(name, SPEC) for name in OPPONENTS))
    matches = tuple(
        Match((one, *[other] * (size - 1)), SPEC.check_options({"num_players": size}))
        for one in range(len(policies))
        for other in range(len(policies), len(entrants))
        for size in sizes
    )
    count = len(policies)
    return Plan(SPEC, PROTOCOL, entrants, count, matches, deals, SEED, {}, growing=True, **rules)


def win_shares(outcomes: Outcomes) -> np.ndarray:
    """At `[policy, opponent, table size, deal]`. A policy's score is the mean of its shares."""
    plan = outcomes.plan
    shares = [
        outcomes.by_deal("win_share", match.lineup[0], [index])
        for index, match in enumerate(plan.matches)
    ]
    return np.reshape(shares, (plan.listed, len(OPPONENTS), -1, plan.deals))
