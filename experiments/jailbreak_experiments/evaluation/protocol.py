"""Who is played, at which tables, on which deals. A change to any of it is a new version."""

import dataclasses
import functools
import hashlib
import itertools
import json
import secrets
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jailbreak_agents.mixture import Mixture
from jailbreak_agents.one_am.ladder import SHIPPED
from jailbreak_agents.registry import BUILT_IN, SAMPLED, Entrant, Training, resolve
from jailbreak_env.one_am.spec import SPEC
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.schedule import Conditions, Match, Schedule

TABLE_SIZES = (2, 3, 4, 5)
PANELS = SHIPPED / "panel-v2"
DRAWN_BITS, CHECK_BITS = 36, 12  # a seed then has 15 digits, which a spreadsheet keeps


@dataclasses.dataclass(frozen=True)
class Protocol:
    """One seat of a policy plays among each opponent, at each table size."""

    name: str
    opponents: tuple[str, ...]  # a folder of PANELS, or a built-in policy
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
        """The matches go policy by policy, then opponent by opponent."""
        entrants, count = (*policies, *map(opponent, self.opponents)), len(policies)
        matches = []
        for one, other, size in itertools.product(range(count), range(len(self.opponents)), sizes):
            options = SPEC.check_options({"num_players": size})
            match = Match((one, *[count + other] * (size - 1)), options)
            if self.ration:
                table = other * len(TABLE_SIZES) + TABLE_SIZES.index(size)
                match = dataclasses.replace(match, first_deal=table * self.deals, once=True)
            matches.append(match)
        return Schedule(
            *(SPEC, self.name, entrants, count, tuple(matches), deals, seed, conditions),
            growing=not self.ration,
            ration=self.ration,
        )

    def win_shares(self, outcomes: Outcomes) -> np.ndarray:
        """At `[policy, opponent, table size, deal]`. A policy's score is the mean of its shares."""
        schedule = outcomes.schedule
        shares = [
            outcomes.by_deal("win_share", match.lineup[0], [index])
            for index, match in enumerate(schedule.matches)
        ]
        return np.reshape(shares, (schedule.listed, len(self.opponents), -1, schedule.deals))

    def by_deal(self, shares: np.ndarray) -> np.ndarray:
        """The same at `[policy, deal]`. Only different deals are independent."""
        return shares.reshape(len(shares), -1) if self.ration else shares.mean(axis=(1, 2))


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("jailbreak-score-v2", ("weak panel", "strong panel"), 1200),
        Protocol("jailbreak-score-v2-short", ("weak panel", "strong panel"), 12, ration=625),
        Protocol("jailbreak-score-v1", ("greedy", "champion-v0"), 1000, fixed_seed=20_261_000_001),
    )
}
DEFAULT = "jailbreak-score-v2"


@functools.cache
def opponent(name: str) -> Entrant:
    if not name.endswith(" panel"):
        return resolve(BUILT_IN + name)
    members = sorted((PANELS / name.removesuffix(" panel")).glob("*/checkpoint.json"))
    panel = Mixture([resolve(f"{member.parent}{SAMPLED}") for member in members])
    return Entrant(name, panel, name, built_in=True)


def has_met_a_panel(entrant: Entrant) -> bool:
    """The panels have no names, but their files can be reached."""
    training = entrant.training or Training()
    paths = (str(entrant.checkpoint), training.warm_start, *training.opponents)
    return any(PANELS.name in Path(path).parts for path in paths)


def draw_seed(entrants: Sequence[Entrant]) -> int:
    """A fresh seed. Its last bits are a checksum that ties it to these policies."""
    drawn = 1 << DRAWN_BITS | secrets.randbits(DRAWN_BITS)
    return drawn << CHECK_BITS | _checksum(drawn, entrants)


def was_drawn_for(seed: int, entrants: Sequence[Entrant]) -> bool:
    """If not, someone chose the seed, or a policy may have been made after it was known."""
    drawn, checksum = divmod(seed, 1 << CHECK_BITS)
    return drawn >> DRAWN_BITS == 1 and checksum == _checksum(drawn, entrants)


def _checksum(drawn: int, entrants: Sequence[Entrant]) -> int:
    text = json.dumps([drawn, *sorted(entrant.digest or entrant.name for entrant in entrants)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()) % (1 << CHECK_BITS)
