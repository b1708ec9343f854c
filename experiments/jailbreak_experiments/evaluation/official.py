"""When a score is official: a whole protocol, on deals and opponents that the policy never saw."""

import functools
import hashlib
import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import SAMPLED
from jailbreak_agents.entrants.provenance import Training
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env.support.errors import check_seed
from jailbreak_experiments import legacy
from jailbreak_experiments.evaluation.protocols import DEFAULT, PANELS, TABLE_SIZES, Protocol
from jailbreak_experiments.tournament.schedule import Schedule

# A fresh seed is a 1, random bits, and a checksum. It has 15 digits, which a spreadsheet keeps.
RANDOM_BITS = 36
CHECK_BITS = 12


class Seed(NamedTuple):
    value: int
    is_unseen: bool  # it was drawn after these policies were made, so none can know its deals
    is_repeat: bool  # the user gave it, and it was drawn for policies with these digests


def settle_seed(
    given: int | None, protocol: Protocol, entrants: Sequence[Entrant], stored: Mapping[str, Any]
) -> Seed:
    """The seed that was given, or else that of the resume folder, or else a fresh one.

    `stored` is what the resume folder says of its run, if there is one. The folder itself refuses
    another seed, and an entrant that is missing or may have changed.
    """
    digests = [entrant.digest or "" for entrant in entrants]
    is_repeat = False
    if given is not None:
        given = check_seed(given)
        # A policy with no digest may have changed since the seed was drawn.
        is_repeat = all(digests) and _was_drawn_for(given, digests)
    if stored:
        value = check_seed(stored.get("seed")) if given is None else given
        drawn_for = stored.get("seed_drawn_for")
        if drawn_for is None:
            identities = legacy.scored_identities(stored, protocol.opponents)
            drawn_for = len(identities) if _was_drawn_for(value, identities) else 0
        return Seed(value, is_unseen=drawn_for == len(entrants), is_repeat=is_repeat)
    if given is not None:
        return Seed(given, is_unseen=is_repeat, is_repeat=is_repeat)
    if protocol.fixed_seed:
        return Seed(protocol.fixed_seed, is_unseen=False, is_repeat=False)
    drawn = 1 << RANDOM_BITS | secrets.randbits(RANDOM_BITS)
    value = drawn << CHECK_BITS | _checksum(drawn, digests)
    return Seed(value, is_unseen=True, is_repeat=False)


def _was_drawn_for(seed: int, identities: Sequence[str]) -> bool:
    drawn, checksum = divmod(seed, 1 << CHECK_BITS)
    return drawn >> RANDOM_BITS == 1 and checksum == _checksum(drawn, identities)


def _checksum(drawn: int, identities: Sequence[str]) -> int:
    text = json.dumps([drawn, *sorted(identities)])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()) % (1 << CHECK_BITS)


def objections(protocol: Protocol, schedule: Schedule, seed: Seed) -> Iterator[str]:
    """Why none of the scores may be quoted as the protocol's."""
    if protocol.fixed_seed:
        yield f"{protocol.name} is superseded by {DEFAULT}, since a policy can learn its deals"
    elif not seed.is_unseen:
        unknown = ", ".join(entrant.name for entrant in schedule.measured if not entrant.digest)
        if unknown:
            yield f"no digest ties this seed to {unknown}, which could have known its deals"
        else:
            yield "the seed was not drawn for just these policies, which could have known its deals"
    if schedule.deals < protocol.deals:
        yield f"it is only the first {schedule.deals:,} of the {protocol.deals:,} deals"
    if tuple(schedule.table_sizes) != TABLE_SIZES:
        yield f"it covers only some table sizes: {','.join(map(str, schedule.table_sizes))}"


def has_met_a_panel(entrant: Entrant) -> bool:
    """Whether it is a panel's network, began as one, or trained against one."""
    if any(map(has_met_a_panel, entrant.members)):
        return True
    training = entrant.training or Training()
    if _panel_digests() & {entrant.digest, *training.opponents.values()}:
        return True
    # A checkpoint holds only the path of its warm start, and older ones only those of opponents.
    paths = (training.warm_start, *training.opponents)
    return any(PANELS.name in Path(path).parts for path in paths)


@functools.cache
def _panel_digests() -> set[str | None]:
    """The digest of each network of the panels, sampled or not."""
    folders = [path.parent for path in PANELS.glob("*/*/checkpoint.json")]
    return {resolve(f"{folder}{suffix}").digest for folder in folders for suffix in ("", SAMPLED)}
