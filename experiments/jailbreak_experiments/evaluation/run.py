"""Playing a protocol, and from its games to scores."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_agents.registry import Entrant, check_name
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.support.errors import brief, check_choice, check_integer, check_names, check_seed
from jailbreak_env.support.files import user_path
from jailbreak_experiments.evaluation.groups import (
    CURVE_DEALS,
    Curve,
    Groups,
    check_groups,
    find_curves,
    find_runs,
    group_warnings,
    mean_curve,
)
from jailbreak_experiments.evaluation.protocol import (
    DEFAULT,
    PROTOCOLS,
    TABLE_SIZES,
    Protocol,
    draw_seed,
    has_met_a_panel,
    was_drawn_for,
)
from jailbreak_experiments.evaluation.result import CURVE_AXES, Evaluation
from jailbreak_experiments.intervals import Estimate, score_of, share_of, together
from jailbreak_experiments.tournament.journal import stored_settings
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.referee import PolicyError
from jailbreak_experiments.tournament.run import run_schedule
from jailbreak_experiments.tournament.schedule import (
    MOST_ENTRANTS,
    Conditions,
    Schedule,
    table_sizes,
)

Row = dict[str, Any]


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
    check_names("argument", conditions, [field.name for field in dataclasses.fields(Conditions)])
    shared = Conditions(**conditions)
    stored = stored_settings(shared.resume)
    if protocol is None:
        protocol = stored["design"] if stored.get("design") in [*PROTOCOLS] else DEFAULT
    chosen = PROTOCOLS[check_choice("protocol", protocol, PROTOCOLS)]
    deals = chosen.deals if deals is None else check_integer("deals", deals, 1, chosen.deals)
    sizes = sorted(table_sizes(TABLE_SIZES if players is None else players))
    check_choice("curves_by", curves_by, [*CURVE_AXES, None])
    lone, members = _resolve(policies, groups, shared)
    entrants = [*lone, *itertools.chain(*members.values())]

    is_repeat = seed is not None and was_drawn_for(check_seed(seed), entrants)
    if seed is None:
        seed = stored.get("seed", chosen.fixed_seed or draw_seed(entrants))
    schedule = chosen.schedule(entrants, sizes, deals, check_seed(seed), shared)
    objections = list(_objections(chosen, schedule))
    warnings = [f"Not official: {'; '.join(objections)}."] if objections else []
    warnings += _warnings(schedule, lone, members, is_repeat)
    curves = find_curves(members, curves_by, shared, warnings.append) if curves_by else {}

    with _naming_the_table(schedule):
        figures = _Figures(chosen, run_schedule(schedule), members, not objections)
    try:
        points = _play_curves(chosen, schedule, curves, curves_by or "")
    except (ValueError, OSError) as error:  # the scores are worth keeping without them
        points = []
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
            "results": figures.results(),
            "comparisons": figures.comparisons(),
            "curves": points,
            "warnings": warnings,
        }
    )


def _resolve(
    policies: Sequence[Any], groups: Any, shared: Conditions
) -> tuple[list[Entrant], Groups]:
    if not isinstance(groups, Mapping | None):
        raise ValueError(f"groups maps each name to its runs, and cannot be {brief(groups)}")
    runs = {check_name(name): find_runs(name, given) for name, given in (groups or {}).items()}
    if not 1 <= (count := len(policies) + sum(map(len, runs.values()))) <= MOST_ENTRANTS:
        raise ValueError(f"evaluate takes 1 to {MOST_ENTRANTS} policies or runs, not {count}")
    members = {name: [shared.resolve(run, SPEC) for run in runs[name]] for name in runs}
    check_groups(members)
    return [shared.resolve(policy, SPEC) for policy in policies], members


@contextlib.contextmanager
def _naming_the_table(schedule: Schedule) -> Iterator[None]:
    try:
        yield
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
    elif not was_drawn_for(schedule.seed, schedule.entrants[: schedule.listed]):
        yield "the seed was not drawn for just these policies, so they could have known its deals"
    if schedule.deals < protocol.deals:
        yield f"it is only the first {schedule.deals:,} of the {protocol.deals:,} deals"
    if tuple(schedule.table_sizes) != TABLE_SIZES:
        yield f"it covers only some table sizes: {','.join(map(str, schedule.table_sizes))}"


def _warnings(
    schedule: Schedule, lone: list[Entrant], members: Groups, is_repeat: bool
) -> Iterator[str]:
    for entrant in filter(has_met_a_panel, schedule.entrants[: schedule.listed]):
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


class _Figures:
    """The rows of the lone policies, which come first among the entrants, and of the groups."""

    def __init__(
        self, protocol: Protocol, outcomes: Outcomes, members: Groups, official: bool
    ) -> None:
        self.protocol, self.outcomes, self.official = protocol, outcomes, official
        self.schedule, self.shares = outcomes.schedule, protocol.win_shares(outcomes)
        self.scores = protocol.by_deal(self.shares)
        lone = self.schedule.listed - sum(map(len, members.values()))
        places = itertools.count(lone)
        # Each name with its entrant, or a group's with a list of them, to index the arrays by.
        self.subjects: list[tuple[str, Any]] = [
            *((self.schedule.entrants[index].name, index) for index in range(lone)),
            *((name, [next(places) for _ in runs]) for name, runs in members.items()),
        ]

    def results(self) -> list[Row]:
        return [
            (self._group(name, who) if isinstance(who, list) else self._policy(who))
            | {"parts": list(self._parts(who))}
            for name, who in self.subjects
        ]

    def comparisons(self) -> list[Row]:
        pairs = list(itertools.combinations(self.subjects, 2))
        scores = [(self.scores[one], self.scores[other]) for (_, one), (_, other) in pairs]
        gains = together([functools.partial(score_of, *pair) for pair in scores])
        return [
            {"name": name, "other_name": other, **gain.under("score_gain"), "verdict": gain.verdict}
            for ((name, _), (other, _)), gain in zip(pairs, gains, strict=True)
        ]

    def _policy(self, index: int) -> Row:
        entrant = self.schedule.entrants[index]
        return {
            **entrant.describe(),
            **self._score(index).under("score"),
            "official": self.official and not has_met_a_panel(entrant),
            **self.outcomes.faults_of(index, range(len(self.schedule.matches))),
        }

    def _group(self, name: str, indices: list[int]) -> Row:
        runs = [self._policy(index) for index in indices]
        official = all(run["official"] for run in runs)
        score = self._score(indices).under("score")
        return {"name": name, **score, "official": official, "runs": runs}

    def _score(self, who: Any) -> Estimate:
        return _estimate(self.scores[who], is_coarse=bool(self.protocol.ration))

    def _parts(self, who: Any) -> Iterator[Row]:
        for row, opponent in enumerate(self.protocol.opponents):
            for column, size in enumerate(self.schedule.table_sizes):
                share = _estimate(self.shares[who, row, column], is_coarse=True)
                yield {"opponent": opponent, "players": size, **share.under("win_share")}


def _estimate(shares: np.ndarray, is_coarse: bool) -> Estimate:
    """From shares at `[deal]` or `[run, deal]`. Those of one table are coarse: often 0 or 1."""
    runs = np.atleast_2d(shares)
    if len(runs) > 1:
        return score_of(runs)
    return share_of(runs[0]) if is_coarse else score_of(runs[0])


def _play_curves(
    protocol: Protocol, scored: Schedule, curves: dict[str, list[Curve]], by: str
) -> list[Row]:
    checkpoints = [entrant for runs in curves.values() for run in runs for entrant in run.values()]
    if not checkpoints:
        return []
    resume = scored.conditions.resume and user_path(scored.conditions.resume) / "curves"
    shared = dataclasses.replace(scored.conditions, resume=resume)
    deals = min(scored.deals, CURVE_DEALS)
    schedule = protocol.schedule(checkpoints, scored.table_sizes, deals, scored.seed, shared)
    by_deal = protocol.by_deal(protocol.win_shares(run_schedule(schedule)))
    scores = dict(zip(checkpoints, by_deal, strict=True))
    return [{"name": name, **at} for name in curves for at in mean_curve(curves[name], scores, by)]


def _command(
    protocol: Protocol, schedule: Schedule, lone: list[Entrant], members: Groups, by: str | None
) -> str | None:
    if any("=" in name for name in members):  # which the flag could not name
        return None
    words = [f"--group={name}={run.source}" for name in members for run in members[name]]
    words += ["--curves-by", by or "none"] if members and by != "steps" else []
    return schedule.command("evaluate", lone, [*words, "--protocol", protocol.name])
