"""`evaluate`: from its arguments to the games of a protocol, and from those to a result."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.support.errors import check_choice, check_integer, check_names
from jailbreak_env.support.files import user_path
from jailbreak_experiments.evaluation.curves import learning_curves
from jailbreak_experiments.evaluation.figures import figures_of
from jailbreak_experiments.evaluation.official import has_met_a_panel, objections, settle_seed
from jailbreak_experiments.evaluation.protocols import DEFAULT, PROTOCOLS, TABLE_SIZES, Protocol
from jailbreak_experiments.evaluation.result import CURVE_AXES, CURVE_DEALS, Evaluation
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
from jailbreak_experiments.tournament.schedule import CONDITIONS, Conditions, Schedule, table_sizes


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

    The score is always played under the default rules. To measure under others, use `arena`.

    Args:
        policies: each is anything that `jailbreak_agents.load` takes, an object with `act(view)`,
            or a function of observation and mask.
        groups: for each method's name, its runs: a list, or a pattern such as "runs/wide-*".
            A group's interval and verdicts cover the training seeds as well as the deals.
        protocol: "jailbreak-score-v2", or "jailbreak-score-v2-short" for a slow policy.
        seed: that of an earlier evaluation, to play its games again. By default it is fresh.
        players: only these table sizes, which makes the score unofficial. `num_players` is
            another name for it.
        deals: only the first so many, which makes the score unofficial.
        curves_by: "steps" or "cpu_seconds" for the groups' learning curves, or None for none.
        conditions: `network`, `allow_pickle`, `time_limit`, `on_fault`, `workers`, `cluster`,
            `resume` and `progress`, as `arena` describes them. A resumed evaluation keeps its own
            protocol and seed.

    Returns:
        An `Evaluation`. Print it, or read each score in its `results`.

    Raises:
        PolicyError: a policy raised, chose an illegal move, or ran out of time.
        ConnectionError: a policy could not reach its server.
    """
    sizes = _table_sizes(players, conditions.pop("num_players", None))
    shared = _conditions(conditions)
    stored = stored_settings(shared.resume)
    if protocol is None:
        protocol = stored["design"] if stored.get("design") in list(PROTOCOLS) else DEFAULT
    chosen = PROTOCOLS[check_choice("protocol", protocol, PROTOCOLS)]
    deals = chosen.deals if deals is None else check_integer("deals", deals, 1, chosen.deals)
    check_choice("curves_by", curves_by, [*CURVE_AXES, None])

    members = resolve_groups(groups, SPEC, shared, len(policies))
    lone = [shared.resolve(policy, SPEC) for policy in policies]
    entrants = [*lone, *itertools.chain(*members.values())]
    settled = settle_seed(seed, chosen, entrants, stored)
    schedule = chosen.schedule(entrants, sizes, deals, settled.value, shared)
    if settled.is_unseen:
        schedule = dataclasses.replace(schedule, seed_drawn_for=len(entrants))
    reasons = list(objections(chosen, schedule, settled))
    warnings = [f"Not official: {'; '.join(reasons)}."] if reasons else []
    warnings += _warnings(schedule, lone, members, settled.is_repeat)

    figures = figures_of(chosen, _play(schedule), members, is_official=not reasons)
    curves = []
    if curves_by:
        score = functools.partial(_score_checkpoints, chosen, schedule)
        try:
            curves = learning_curves(members, curves_by, shared, score, warnings.append)
        except (ValueError, OSError) as error:  # the scores are worth keeping without them
            warnings.append(f"There are no learning curves: {error}")
    described = schedule.describe()
    return Evaluation(
        {
            "format": Evaluation.FORMAT,
            "version": Evaluation.VERSION,
            "command": _command(schedule, lone, members, curves_by),
            "protocol": chosen.name,
            "complete": deals == chosen.deals and tuple(sizes) == TABLE_SIZES,
            "repeat": settled.is_repeat,
            **{key: described[key] for key in ("release", "environment", "deals", "seed")},
            **{key: described[key] for key in ("time_limit", "on_fault")},
            "players": sizes,
            "opponents": described["entrants"][len(entrants) :],
            **figures,
            "curves": curves,
            "warnings": warnings,
        }
    )


def _table_sizes(players: int | Sequence[int] | None, num_players: int | None) -> list[int]:
    if players is not None and num_players is not None:
        raise ValueError("players and num_players both set the table size: give only one")
    given = num_players if players is None else players
    return sorted(table_sizes(TABLE_SIZES if given is None else given))


def _conditions(keywords: Mapping[str, Any]) -> Conditions:
    rules = {"game", "reward", *SPEC.rule_options}
    for name in keywords:
        if name in rules:
            raise ValueError(
                f"evaluate takes no {name}: every score is of {SPEC.title} under the default "
                f"rules, so that scores can be compared. Use arena(..., {name}=...) instead"
            )
    check_names("argument", keywords, CONDITIONS)
    return Conditions(**keywords)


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


def _score_checkpoints(
    protocol: Protocol, schedule: Schedule, checkpoints: list[Entrant]
) -> np.ndarray:
    """Their scores at `[checkpoint, deal]`, on the first deals of `schedule`."""
    conditions = schedule.conditions
    if conditions.resume:
        conditions = dataclasses.replace(conditions, resume=user_path(conditions.resume) / "curves")
    deals = min(schedule.deals, CURVE_DEALS)
    short = protocol.schedule(checkpoints, schedule.table_sizes, deals, schedule.seed, conditions)
    # These are many small matches of networks, which chunks of two deals would slow threefold.
    matches = tuple(dataclasses.replace(match, joined=CURVE_DEALS) for match in short.matches)
    return protocol.scores(run_schedule(dataclasses.replace(short, matches=matches)))


def _warnings(
    schedule: Schedule, lone: list[Entrant], members: Groups, is_repeat: bool
) -> Iterator[str]:
    for entrant in filter(has_met_a_panel, schedule.measured):
        yield f"Not official: {entrant.name} comes from a panel, or was trained against one."
    if is_repeat:
        yield "This is a repeat of an earlier evaluation's games. Leave out the seed for new ones."
    yield from schedule.warnings()
    yield from group_warnings(members)
    has_single_run = any(entrant.training and not entrant.built_in for entrant in lone)
    if has_single_run and len(lone) + len(members) > 1:
        yield (
            "A verdict on a single run is about that network, not about its method: another "
            "training seed may reverse it. Compare methods with --group."
        )


def _command(
    schedule: Schedule, lone: list[Entrant], members: Groups, curves_by: str | None
) -> str | None:
    """The line that repeats this evaluation, if the command line can name all that it needs."""
    words = group_flags(members)
    if words is None:
        return None
    if members and curves_by != "steps":
        words += ["--curves-by", curves_by or "none"]
    return schedule.command("evaluate", lone, [*words, "--protocol", schedule.design])
