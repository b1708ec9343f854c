"""Playing the protocol, and from its games to scores."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_agents.networks.checkpoint import load_checkpoint
from jailbreak_env import __version__
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.support.errors import brief, check_integer
from jailbreak_env.support.files import user_path
from jailbreak_experiments.evaluation import protocol
from jailbreak_experiments.evaluation.groups import (
    CURVE_DEALS,
    along_the_curve,
    find_runs,
    mean_curve,
)
from jailbreak_experiments.evaluation.result import FORMAT, VERSION, Evaluation
from jailbreak_experiments.intervals import Estimate, score_of, share_of
from jailbreak_experiments.outputs import Output
from jailbreak_experiments.tournament.entrants import Entrant, check_name, enter
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.plan import MOST_ENTRANTS, table_sizes
from jailbreak_experiments.tournament.referee import PolicyError
from jailbreak_experiments.tournament.run import run_plan
from jailbreak_experiments.tournament.workers import Workers

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class _Subject:
    """What gets a score: a policy, or a group of runs."""

    name: str
    entrants: range
    is_group: bool

    def of(self, values: np.ndarray) -> np.ndarray:
        """Its part of values at `[entrant, deal]`, in the shape that `score_of` takes."""
        return values[self.entrants if self.is_group else self.entrants[0]]


def evaluate(
    *policies: Any,
    groups: Mapping[str, Any] | None = None,
    players: int | Sequence[int] | None = None,
    deals: int | None = None,
    network: Any = None,
    allow_pickle: bool = False,
    time_limit: float | None = None,
    on_fault: str = "raise",
    workers: int = 1,
    cluster: str | None = None,
    resume: Output = None,
    progress: bool = True,
) -> Evaluation:
    """Score policies on the fixed benchmark: their mean win share against frozen opponents.

    A policy is anything that `arena` takes, and the arguments not listed here are as in `arena`.

    Args:
        groups: for each method's name, its runs: a list, or a pattern such as "runs/wide-*".
            A group's interval and verdicts cover the training seeds as well as the deals.
        players: only these table sizes. The result then says so, as it does for `deals`.
        deals: only the first so many, for a slow policy.
    """
    deals = protocol.DEALS if deals is None else check_integer("deals", deals, 1, protocol.DEALS)
    sizes = sorted(table_sizes(protocol.TABLE_SIZES if players is None else players))
    if not isinstance(groups, Mapping | None):
        raise ValueError(f"groups maps each name to its runs, and cannot be {brief(groups)}")
    runs = {check_name(name): find_runs(name, given) for name, given in (groups or {}).items()}
    given = [*policies, *itertools.chain(*runs.values())]
    if not 1 <= len(given) <= MOST_ENTRANTS:
        raise ValueError(f"evaluate takes 1 to {MOST_ENTRANTS} policies or runs, not {len(given)}")
    crew, rules = Workers(workers, cluster), {"time_limit": time_limit, "on_fault": on_fault}
    load = functools.partial(enter, spec=SPEC, allow_pickle=allow_pickle, network=network)
    entrants = [load(each) for each in given]
    subjects = [_Subject(entrants[i].name, range(i, i + 1), False) for i in range(len(policies))]
    for name, members in runs.items():
        start = subjects[-1].entrants.stop if subjects else 0
        subjects.append(_Subject(name, range(start, start + len(members)), True))

    try:
        outcomes = run_plan(
            protocol.plan_for(entrants, sizes, deals, **rules), crew, resume, progress
        )
    except PolicyError as fault:
        if len(sizes) == 1:
            raise
        name, problem, *place = fault.args
        advice = "If it plays only some table sizes, name them with --players."
        problem += f"\nThe table had {fault.options['num_players']} players. {advice}"
        raise PolicyError(name, problem, *place) from fault.__cause__

    def score_checkpoints(paths: list[Any]) -> np.ndarray:
        plan = protocol.plan_for([*map(load, paths)], sizes, min(deals, CURVE_DEALS), **rules)
        folder = resume and user_path(resume) / "curves"
        return protocol.win_shares(run_plan(plan, crew, folder, progress)).mean(axis=(1, 2))

    shares, described = protocol.win_shares(outcomes), outcomes.plan.describe()
    scores = shares.mean(axis=(1, 2))
    return Evaluation(
        {
            "format": FORMAT,
            "version": VERSION,
            "protocol": protocol.PROTOCOL,
            "complete": deals == protocol.DEALS and tuple(sizes) == protocol.TABLE_SIZES,
            "release": __version__,
            **{key: described[key] for key in ("environment", "deals", "seed", *rules)},
            "players": sizes,
            "opponents": described["entrants"][len(entrants) :],
            "results": [_result(subject, shares, outcomes) for subject in subjects],
            "comparisons": [
                _compare(*pair, scores) for pair in itertools.combinations(subjects, 2)
            ],
            "curves": _curves(subjects, entrants, score_checkpoints),
            "warnings": list(_warnings(subjects, entrants, sizes)),
        }
    )


def _result(subject: _Subject, shares: np.ndarray, outcomes: Outcomes) -> Row:
    plan, scores = outcomes.plan, shares.mean(axis=(1, 2))
    runs = [
        plan.entrants[index].describe()
        | score_of(scores[index]).under("score")
        | outcomes.faults_of(index, range(len(plan.matches)))
        for index in subject.entrants
    ]

    def estimate(values: np.ndarray, over_deals: Callable[[np.ndarray], Estimate]) -> Estimate:
        """A group of one run has only the deals to go by, and a warning says so."""
        ours = values[subject.entrants]
        return score_of(ours) if len(ours) > 1 else over_deals(ours[0])

    parts = [
        {"opponent": opponent, "players": size}
        | estimate(shares[:, row, column], share_of).under("win_share")
        for row, opponent in enumerate(protocol.OPPONENTS)
        for column, size in enumerate(plan.table_sizes)
    ]
    if not subject.is_group:
        return runs[0] | {"parts": parts}
    return {
        "name": subject.name,
        **estimate(scores, score_of).under("score"),
        "parts": parts,
        "runs": runs,
    }


def _compare(one: _Subject, other: _Subject, scores: np.ndarray) -> Row:
    gain = score_of(one.of(scores), other.of(scores))
    names = {"name": one.name, "other_name": other.name}
    return {**names, **gain.under("score_gain"), "verdict": gain.verdict}


def _curves(
    subjects: list[_Subject], entrants: list[Entrant], score: Callable[[list[Any]], np.ndarray]
) -> list[Row]:
    """For the groups whose runs all kept their checkpoints."""
    groups = {
        subject.name: [along_the_curve(entrants[index]) for index in subject.entrants]
        for subject in subjects
        if subject.is_group
    }
    groups = {name: runs for name, runs in groups.items() if all(runs)}
    paths = [path for runs in groups.values() for run in runs for path in run]
    scores = dict(zip(paths, score(paths) if paths else (), strict=True))
    return [
        {"name": name, **point}
        for name, runs in groups.items()
        for point in mean_curve(
            [([int(p.name) for p in run], np.array([scores[p] for p in run])) for run in runs]
        )
    ]


def _warnings(subjects: list[_Subject], entrants: list[Entrant], sizes: list[int]) -> Iterator[str]:
    for group in (subject for subject in subjects if subject.is_group):
        digests = [entrants[index].digest or index for index in group.entrants]
        if len(digests) == 1:
            yield (
                f"{group.name} has a single run, which cannot show how much the training seed "
                "matters. Its interval covers the deals only, and it gets no verdict."
            )
        elif len(set(digests)) < len(digests):
            yield f"{group.name} has copies of one policy, which are not independent seeds."
    lone = [s.name for s in subjects if not s.is_group and entrants[s.entrants[0]].checkpoint]
    if lone and len(subjects) > 1:
        yield (
            "A verdict on a single run is about that network, not about its method: another "
            "training seed may reverse it. Compare methods with --group."
        )
    for entrant in entrants:
        trained = _trained_sizes(entrant)
        if trained and not set(sizes) <= set(trained):
            listed = ",".join(map(str, trained))
            yield (
                f"{entrant.name} was trained only with {listed} players, but its score covers "
                f"{','.join(map(str, sizes))}. --players {listed} scores that part alone."
            )


def _trained_sizes(entrant: Entrant) -> list[int]:
    """None are listed for what is not a checkpoint, or is one that does not say."""
    with contextlib.suppress(TypeError, KeyError, ValueError):
        if entrant.checkpoint:
            tables = load_checkpoint(entrant.checkpoint).training["options"]
            return sorted(int(table["num_players"]) for table in tables)
    return []
