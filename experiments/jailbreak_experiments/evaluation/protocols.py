"""The protocols of the score: against whom a policy plays, and on which deals."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.mixture import Mixture
from jailbreak_agents.entrants.names import BUILT_IN, SAMPLED
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.ladder.names import SHIPPED
from jailbreak_env.one_am.game import SPEC
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.schedule import Conditions, Match, Schedule

TABLE_SIZES = (2, 3, 4, 5)
PANELS = SHIPPED / "panel-v2"
DEFAULT = "jailbreak-score-v2"


@dataclasses.dataclass(frozen=True)
class Protocol:
    """One seat of a policy plays among each opponent. A change to any of it is a new version."""

    name: str
    opponents: tuple[str, ...]  # each a folder of PANELS, or a built-in policy
    deals: int  # at each table
    # The most decisions that a policy is asked for at a table. Such a protocol spends them on as
    # many deals as it can: each table has its own, and plays each from one seat only.
    ration: int | None = None
    fixed_seed: int | None = None  # its deals are public, so it is superseded

    def schedule(
        self,
        policies: Sequence[Entrant],
        sizes: Sequence[int],
        deals: int,
        seed: int,
        conditions: Conditions,
    ) -> Schedule:
        """The matches go policy by policy, then opponent by opponent, then by table size."""
        count = len(policies)
        matches = []
        for one, other, size in itertools.product(range(count), range(len(self.opponents)), sizes):
            lineup = (one, *[count + other] * (size - 1))
            match = Match(lineup, SPEC.check_options({"num_players": size}))
            if self.ration:
                table = other * len(TABLE_SIZES) + TABLE_SIZES.index(size)
                match = dataclasses.replace(match, first_deal=table * self.deals, one_rotation=True)
            matches.append(match)
        return Schedule(
            spec=SPEC,
            design=self.name,
            entrants=(*policies, *map(_opponent, self.opponents)),
            num_measured=count,
            matches=tuple(matches),
            deals=deals,
            seed=seed,
            conditions=conditions,
            growing=not self.ration,
            ration=self.ration,
        )

    def win_shares(self, outcomes: Outcomes) -> np.ndarray:
        """At `[policy, opponent, table size, deal]`."""
        schedule = outcomes.schedule
        by_match = [
            outcomes.by_deal("win_share", match.lineup[0], [number])
            for number, match in enumerate(schedule.matches)
        ]
        return np.reshape(
            by_match, (schedule.num_measured, len(self.opponents), -1, schedule.deals)
        )

    def scores(self, outcomes: Outcomes) -> np.ndarray:
        """At `[policy, deal]`. Tables that share a deal are averaged, as they are correlated."""
        shares = self.win_shares(outcomes)
        return shares.reshape(len(shares), -1) if self.ration else shares.mean(axis=(1, 2))


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("jailbreak-score-v2", ("weak panel", "strong panel"), 1200),
        Protocol("jailbreak-score-v2-short", ("weak panel", "strong panel"), 12, ration=625),
        Protocol("jailbreak-score-v1", ("greedy", "champion-v0"), 1000, fixed_seed=20_261_000_001),
    )
}


@functools.cache
def _opponent(name: str) -> Entrant:
    if not name.endswith(" panel"):
        return resolve(BUILT_IN + name)
    members = sorted((PANELS / name.removesuffix(" panel")).glob("*/checkpoint.json"))
    panel = Mixture([resolve(f"{member.parent}{SAMPLED}") for member in members])
    return Entrant(name, panel, name, built_in=True)
