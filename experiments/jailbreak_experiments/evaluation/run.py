"""The score: its protocols, playing one, and from its games to figures."""

import dataclasses
import functools
import hashlib
import itertools
import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.mixture import Mixture
from jailbreak_agents.entrants.names import BUILT_IN, SAMPLED
from jailbreak_agents.entrants.provenance import Training
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.ladder.names import SHIPPED
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.support.errors import check_choice, check_integer, check_names, check_seed
from jailbreak_env.support.files import user_path
from jailbreak_experiments.evaluation.curves import learning_curves
from jailbreak_experiments.evaluation.result import CURVE_AXES, CURVE_DEALS, Evaluation
from jailbreak_experiments.intervals import Estimate, score_of, share_of_runs, together
from jailbreak_experiments.reports.table import Row
from jailbreak_experiments.tournament.groups import (
    Groups,
    group_flags,
    group_warnings,
    resolve_groups,
)
from jailbreak_experiments.tournament.journal import stored_settings
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.referee import PolicyError
from jailbreak_experiments.tournament.run import run_schedule
from jailbreak_experiments.tournament.schedule import (
    CONDITIONS,
    Conditions,
    Match,
    Schedule,
    table_sizes,
)

TABLE_SIZES = (2, 3, 4, 5)
PANELS = SHIPPED / "panel-v2"
DRAWN_BITS, CHECK_BITS = 36, 12  # a seed then has 15 digits, which a spreadsheet keeps


@dataclasses.dataclass(frozen=True)
class Protocol:
    """One seat of a policy plays among each opponent. A change to any of it is a new version."""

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

    def scores(self, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
        """Win shares at `[policy, opponent, table size, deal]`, and the same at `[policy, deal]`.

        A policy's score is the mean of its shares. Only different deals are independent.
        """
        schedule = outcomes.schedule
        matches = enumerate(schedule.matches)
        each = [outcomes.by_deal("win_share", match.lineup[0], [k]) for k, match in matches]
        shares = np.reshape(each, (schedule.listed, len(self.opponents), -1, schedule.deals))
        return shares, shares.reshape(len(shares), -1) if self.ration else shares.mean(axis=(1, 2))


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
    """The panels have no names, but their files can be reached, or copied."""
    training = entrant.training or Training()
    paths = (str(entrant.checkpoint), training.warm_start, *training.opponents)
    digests = {entrant.digest, *training.opponents.values()}
    return any(PANELS.name in Path(path).parts for path in paths) or bool(digests & _held_out())


@functools.cache
def _held_out() -> set[str | None]:
    """The digest of each network of the panels, sampled or not."""
    folders = [path.parent for path in PANELS.glob("*/*/checkpoint.json")]
    return {resolve(f"{folder}{how}").digest for folder in folders for how in ("", SAMPLED)}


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


def evaluate(
    *policies: Any,
    groups: Mapping[str, Any] | None = None,
    protocol: str | None = None,
    seed: int | None = None,
    players: int | Sequence[int] | None = None,
    deals: int | None = None,
    curves_by: str | None = "steps",
    **conditions: Any,
) -> Evaluation:
    """Score policies: their mean win share against held-out opponents, on fresh deals.

    A policy is anything that `arena` takes. So are `network`, `allow_pickle`, `time_limit`,
    `on_fault`, `workers`, `cluster`, `resume` and `progress`. A resumed evaluation keeps its own
    protocol and seed.

    Args:
        groups: for each method's name, its runs: a list, or a pattern such as "runs/wide-*".
            A group's interval and verdicts cover the training seeds as well as the deals.
        protocol: "jailbreak-score-v2", or "jailbreak-score-v2-short" for a slow policy.
        seed: that of an earlier evaluation, to play its games again.
        players: only these table sizes. The score is then not official, nor with `deals`.
        deals: only the first so many.
        curves_by: "steps" or "cpu_seconds" for the groups' learning curves, or None for none.
    """
    check_names("argument", conditions, CONDITIONS)
    shared = Conditions(**conditions)
    stored = stored_settings(shared.resume)
    if protocol is None:
        protocol = stored["design"] if stored.get("design") in [*PROTOCOLS] else DEFAULT
    chosen = PROTOCOLS[check_choice("protocol", protocol, PROTOCOLS)]
    deals = chosen.deals if deals is None else check_integer("deals", deals, 1, chosen.deals)
    sizes = sorted(table_sizes(TABLE_SIZES if players is None else players))
    check_choice("curves_by", curves_by, [*CURVE_AXES, None])
    members = resolve_groups(groups, SPEC, shared, len(policies))
    lone = [shared.resolve(policy, SPEC) for policy in policies]
    entrants = [*lone, *itertools.chain(*members.values())]

    is_repeat = seed is not None and was_drawn_for(check_seed(seed), entrants)
    if seed is None:
        seed = stored.get("seed", chosen.fixed_seed or draw_seed(entrants))
    schedule = chosen.schedule(entrants, sizes, deals, check_seed(seed), shared)
    objections = list(_objections(chosen, schedule))
    warnings = [f"Not official: {'; '.join(objections)}."] if objections else []
    warnings += _warnings(schedule, lone, members, is_repeat)
    figures = _figures(chosen, _play(schedule), members, official=not objections)

    def score_checkpoints(checkpoints: list[Entrant]) -> np.ndarray:
        resume = shared.resume and user_path(shared.resume) / "curves"
        own = dataclasses.replace(shared, resume=resume)
        fewer = chosen.schedule(checkpoints, sizes, min(deals, CURVE_DEALS), schedule.seed, own)
        # These are many small matches of networks, which chunks of two deals would slow threefold.
        whole = tuple(dataclasses.replace(match, joined=CURVE_DEALS) for match in fewer.matches)
        return chosen.scores(run_schedule(dataclasses.replace(fewer, matches=whole)))[1]

    curves = []
    try:
        if curves_by:
            curves = learning_curves(members, curves_by, shared, score_checkpoints, warnings.append)
    except (ValueError, OSError) as error:  # the scores are worth keeping without them
        warnings.append(f"There are no learning curves: {error}")
    described = schedule.describe()
    return Evaluation(
        {
            "format": Evaluation.FORMAT,
            "version": Evaluation.VERSION,
            "command": _command(chosen, schedule, lone, members, curves_by),
            "protocol": chosen.name,
            "complete": deals == chosen.deals and tuple(sizes) == TABLE_SIZES,
            "repeat": is_repeat,
            **{key: described[key] for key in ("release", "environment", "deals", "seed")},
            **{key: described[key] for key in ("time_limit", "on_fault")},
            "players": sizes,
            "opponents": described["entrants"][len(entrants) :],
            **figures,
            "curves": curves,
            "warnings": warnings,
        }
    )


def _play(schedule: Schedule) -> Outcomes:
    """A policy's fault also says at which table it arose."""
    try:
        return run_schedule(schedule)
    except PolicyError as fault:
        if len(schedule.table_sizes) == 1:
            raise
        name, problem, *place = fault.args
        advice = "If it plays only some table sizes, name them with --players."
        problem += f"\nThe table had {fault.options['num_players']} players. {advice}"
        raise PolicyError(name, problem, *place) from fault.__cause__


def _objections(protocol: Protocol, schedule: Schedule) -> Iterator[str]:
    """Why none of the scores may be quoted as the protocol's."""
    if protocol.fixed_seed:
        yield f"{protocol.name} is superseded by {DEFAULT}, since a policy can learn its deals"
    elif not was_drawn_for(schedule.seed, schedule.measured):
        yield "the seed was not drawn for just these policies, so they could have known its deals"
    if schedule.deals < protocol.deals:
        yield f"it is only the first {schedule.deals:,} of the {protocol.deals:,} deals"
    if tuple(schedule.table_sizes) != TABLE_SIZES:
        yield f"it covers only some table sizes: {','.join(map(str, schedule.table_sizes))}"


def _warnings(
    schedule: Schedule, lone: list[Entrant], members: Groups, is_repeat: bool
) -> Iterator[str]:
    for entrant in filter(has_met_a_panel, schedule.measured):
        yield f"Not official: {entrant.name} comes from a panel, or was trained against one."
    if is_repeat:
        yield "This is a repeat of an earlier evaluation's games. Leave out the seed for new ones."
    yield from schedule.warnings()
    yield from group_warnings(members)
    if len(lone) + len(members) > 1 and any(e.training and not e.built_in for e in lone):
        yield (
            "A verdict on a single run is about that network, not about its method: another "
            "training seed may reverse it. Compare methods with --group."
        )


def _figures(protocol: Protocol, outcomes: Outcomes, members: Groups, official: bool) -> Row:
    """The rows of the lone policies, which come first among the entrants, and of the groups."""
    schedule, (shares, scores) = outcomes.schedule, protocol.scores(outcomes)
    tables = list(itertools.product(enumerate(protocol.opponents), enumerate(schedule.table_sizes)))

    def score(who: Any) -> Row:
        return _estimate(scores[who], is_coarse=bool(protocol.ration)).under("score")

    rows = [
        entrant.describe()
        | score(index)
        | {"official": official and not has_met_a_panel(entrant)}
        | outcomes.faults_of(index, range(len(schedule.matches)))
        for index, entrant in enumerate(schedule.measured)
    ]
    start = len(rows) - sum(map(len, members.values()))
    # Each row with its entrant, or a group's with a slice of them, to index the arrays by.
    subjects: list[tuple[Row, Any]] = [(rows[index], index) for index in range(start)]
    for name, runs in members.items():
        who, start = slice(start, start + len(runs)), start + len(runs)
        all_official = all(run["official"] for run in rows[who])
        group = {"name": name, **score(who), "official": all_official, "runs": rows[who]}
        subjects.append((group, who))
    for row, who in subjects:
        row["parts"] = [
            {"opponent": opponent, "players": size}
            | _estimate(shares[who, place, column], is_coarse=True).under("win_share")
            for (place, opponent), (column, size) in tables
        ]
    pairs = list(itertools.combinations(subjects, 2))
    sides = [(scores[one], scores[other]) for (_, one), (_, other) in pairs]
    gains = together([functools.partial(score_of, *pair) for pair in sides])
    comparisons = [
        {"name": one["name"], "other_name": other["name"], **gain.under("score_gain")}
        | {"verdict": gain.verdict}
        for ((one, _), (other, _)), gain in zip(pairs, gains, strict=True)
    ]
    return {"results": [row for row, _ in subjects], "comparisons": comparisons}


def _estimate(shares: np.ndarray, is_coarse: bool) -> Estimate:
    """From shares at `[deal]` or `[run, deal]`. Those of one table are coarse: often 0 or 1."""
    runs = np.atleast_2d(shares)
    return share_of_runs(runs) if is_coarse or len(runs) > 1 else score_of(runs[0])


def _command(
    protocol: Protocol, schedule: Schedule, lone: list[Entrant], members: Groups, by: str | None
) -> str | None:
    words = group_flags(members)
    if words is None:
        return None
    words += ["--curves-by", by or "none"] if members and by != "steps" else []
    return schedule.command("evaluate", lone, [*words, "--protocol", protocol.name])
