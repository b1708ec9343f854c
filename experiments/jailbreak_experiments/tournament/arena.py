"""The arena: from its arguments to a schedule, and from the games to a result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import BUILT_IN, input_files
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env.engine.rewards import Reward
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec, find_spec
from jailbreak_env.support.errors import brief, check_flag, check_integer, check_seed
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import check_outputs, save_each
from jailbreak_experiments.reports.table import Row
from jailbreak_experiments.tournament.groups import (
    Groups,
    group_flags,
    group_warnings,
    resolve_groups,
)
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.recording import Recording
from jailbreak_experiments.tournament.result import ArenaResult
from jailbreak_experiments.tournament.reward import resolve_reward
from jailbreak_experiments.tournament.run import run_schedule
from jailbreak_experiments.tournament.schedule import (
    CONDITIONS,
    MOST_DEALS,
    MOST_ENTRANTS,
    Conditions,
    Match,
    Schedule,
    Subject,
    find_anchor,
    lineups,
    table_sizes,
)
from jailbreak_experiments.tournament.summary import summarise


class RecordsNotSavedError(OSError):
    """The games were played, and `result` has their figures."""

    result: ArenaResult


def arena(
    *entrants: object,
    players: int | Sequence[int] | None = None,
    deals: int = 1000,
    seed: int | None = 0,
    game: str = MAIN_GAME,
    against: object = None,
    groups: Mapping[str, object] | None = None,
    mixed: bool = False,
    reward: Reward | None = None,
    names: Sequence[str] | None = None,
    record: PathLike | None = None,
    stop_early: bool = False,
    **options: Any,
) -> ArenaResult:
    """Play policies against each other, every deal from every seat, and say which is better.

    One seat of each entrant plays among copies of each other one. Three or more are also rated.

    Args:
        entrants: the policies. Each is anything that `jailbreak_agents.load` takes, an object with
            `act(view)`, a function of observation and mask, or a torch module.
        players: a table size, or a list of them; 2 unless the table is mixed. The rule option
            `num_players` means the same.
        deals: how many. Each is played once for each rotation of the seats.
        seed: decides the cards and the policies' random choices. None draws a fresh one.
        game: "one_am" or "hunt".
        against: the one opponent among whose copies each entrant and group plays. They are then
            compared with each other, by how they do against it.
        groups: for each method's name, its training runs: a list, or a pattern such as
            "runs/wide-*". It needs `against`. A group gets one row, with its `runs` inside, and its
            intervals and verdicts cover the training seeds as well as the deals.
        mixed: seat the entrants at one table, in the order given.
        reward: a reward as an environment takes it, or the "module:attr" of a reward function.
            Rows then have `reward`, its sum over a game, and verdicts go by it and not by wins.
        names: what to call the entrants, and then `against`.
        record: a file for every game's moves, which `jailbreak_env.records` reads.
        stop_early: end once every comparison is decided; `deals` is then the most to play.
        options: rule options, such as `rounds=1`, which `help(jailbreak_env.env)` lists, and any of
            the following.

    Keyword Args:
        network: your torch class, its "module:attr" or a list of them, for runs that trained one.
        allow_pickle: accept Stable-Baselines3 zips, which can run any code.
        time_limit: seconds for each decision.
        on_fault: "forfeit" makes a fault lose that game, where "raise" stops the run.
        workers: how many processes play. The results do not depend on it.
        cluster: the address of a Dask scheduler whose workers play.
        resume: a folder that keeps finished games. The same call, with or without more entrants,
            goes on from them. Your own policy or reward function then needs a `digest`.
        progress: show a bar, if in a terminal or a notebook; it does unless this is False.

    Returns:
        An `ArenaResult`, which prints its answer. `results[0]` has the first entrant's figures, and
        `comparisons` the verdicts.

    Raises:
        PolicyError: a policy raised, chose an illegal move, or ran out of time.
        ConnectionError: a policy could not reach its server. This never forfeits a game.
        OSError: `record` could not be written. The error's `result` has the figures.
    """
    spec = find_spec(game)
    conditions = Conditions(**{name: options.pop(name) for name in CONDITIONS if name in options})
    deals = check_integer("deals", deals, 1, MOST_DEALS)
    mixed = check_flag("mixed", mixed)
    stop_early = check_flag("stop_early", stop_early)
    given = [*entrants] if against is None else [*entrants, against]
    _check_combination(
        spec,
        policies=len(given),
        has_field=against is not None,
        has_groups=bool(groups),
        has_reward=reward is not None,
        mixed=mixed,
        stop_early=stop_early,
    )
    sizes = _table_sizes(players, options.pop("num_players", None), len(given) if mixed else None)
    tables = [spec.check_options({**options, "num_players": size}) for size in sizes]

    # The entrants are in this order: single policies, the runs of each group, and `against`.
    members = resolve_groups(groups, spec, conditions, others=len(given))
    measured = _resolve(given, names, spec, conditions)
    field = [] if against is None else [measured.pop()]
    subjects = []
    for name, runs in members.items():
        places = range(len(measured), len(measured) + len(runs))
        subjects.append(Subject(name, places, is_group=True))
        measured += runs
    measured += field

    if mixed:
        design = "mixed"
    elif against is None:
        design = "duel" if len(measured) == 2 else "pairings"
    elif len(measured) == 2 and sizes == [2] and not members:
        design = "duel"  # with two seats, A among copies of B is also B among copies of A
    else:
        design = "field"
    seated = list(measured)
    if design == "pairings" and find_anchor(spec, measured) is None:  # ratings count from it
        seated.append(resolve(BUILT_IN + spec.yardstick))
    matches = [
        Match(lineup, table)
        for table in tables
        for lineup in lineups(design, len(seated), table["num_players"])
    ]
    schedule = Schedule(
        spec=spec,
        design=design,
        entrants=tuple(seated),
        num_measured=len(measured),
        matches=tuple(matches),
        deals=deals,
        seed=check_seed(seed),
        conditions=conditions,
        stop_early=stop_early,
        growing=stop_early,
        keep_moves=record is not None,
        reward=None if reward is None else resolve_reward(reward, spec),
        groups=tuple(subjects),
    )
    # Described before any game, since asking a language model's server for its digest may fail.
    described = {
        "format": ArenaResult.FORMAT,
        "version": ArenaResult.VERSION,
        "command": _command(schedule, members, options),
        **schedule.describe(),
        "entrants": _describe_subjects(schedule),
        "most_deals": deals,
        "warnings": [*schedule.warnings(), *group_warnings(members)],
    }
    if record is None:
        return _result(schedule, described, run_schedule(schedule))
    return _play_and_record(schedule, described, record)


def _check_combination(
    spec: GameSpec,
    *,
    policies: int,
    has_field: bool,
    has_groups: bool,
    has_reward: bool,
    mixed: bool,
    stop_early: bool,
) -> None:
    """Refuse arguments that do not go together. The field is the policy given as `against`."""
    if mixed and has_field:
        raise ValueError("a mixed table names every seat, so it cannot be played against a field")
    if has_groups and not has_field:
        raise ValueError(
            "groups are compared by how they do against one opponent: "
            f"name it with `against`, such as {spec.yardstick}"
        )
    if stop_early and has_groups:
        raise ValueError("groups cannot stop early, since more deals do not settle training seeds")
    if stop_early and has_reward:
        raise ValueError("a run with a reward cannot stop early, which needs a figure with bounds")
    if not (has_groups or 2 <= policies <= MOST_ENTRANTS):
        raise ValueError(
            f"the arena takes 2 to {MOST_ENTRANTS} policies, not {policies}; "
            f"a good second one is {spec.yardstick}"
        )


def _table_sizes(players: object, num_players: object, seats_named: int | None) -> list[int]:
    """From `players` or the rule option `num_players`. A mixed table has `seats_named`."""
    if players is None and num_players is None:
        return [seats_named or 2]
    sizes = table_sizes(num_players if players is None else players)
    if num_players is not None and table_sizes(num_players) != sizes:
        raise ValueError(
            f"players is {brief(players)}, but the options set num_players={brief(num_players)}"
        )
    if seats_named is not None and sizes != [seats_named]:
        raise ValueError(
            f"a mixed table has a seat for each of its {seats_named} policies, "
            f"but players is {brief(players or num_players)}"
        )
    return sizes


def _resolve(
    given: list[object], names: Sequence[str] | None, spec: GameSpec, conditions: Conditions
) -> list[Entrant]:
    if names is None:
        return [conditions.resolve(each, spec) for each in given]
    if not isinstance(names, list | tuple) or len(names) != len(given):
        raise ValueError(f"give one name for each of the {len(given)} policies, not {brief(names)}")
    return [conditions.resolve(each, spec, name) for each, name in zip(given, names, strict=True)]


def _describe_subjects(schedule: Schedule) -> list[Row]:
    described = []
    for subject in schedule.subjects():
        runs = [schedule.entrants[index].describe() for index in subject.entrants]
        described.append({"name": subject.name, "runs": runs} if subject.is_group else runs[0])
    return described


def _command(schedule: Schedule, members: Groups, options: Iterable[str]) -> str | None:
    """The line that repeats the run, if text can name all of it. `options` were the user's."""
    words = group_flags(members)
    if words is None:
        return None
    grouped = [run for runs in members.values() for run in runs]
    entrants = [entrant for entrant in schedule.measured if entrant not in grouped]
    if schedule.design == "field":
        words += ["--against", str(entrants.pop().argument)]
    if schedule.design == "mixed":
        words.append("--mixed")
    if schedule.reward:
        if schedule.reward.source is None:
            return None
        words += ["--reward", schedule.reward.source]
    if schedule.spec.name != MAIN_GAME:
        words += ["--game", schedule.spec.name]
    for name in options:
        words += ["--option", f"{name}={schedule.matches[0].options[name]}".lower()]
    return schedule.command("arena", entrants, words)


def _play_and_record(schedule: Schedule, described: Row, path: PathLike) -> ArenaResult:
    sources = [entrant.source for entrant in schedule.entrants]
    sources.append(schedule.reward.source if schedule.reward else None)
    check_outputs(path, inputs=input_files(*sources))
    with Recording(schedule, path) as recording:
        result = _result(schedule, described, run_schedule(schedule, recording.add))
        try:
            save_each((path, recording.save))
        except OSError as error:
            unsaved = RecordsNotSavedError(str(error))
            unsaved.result = result
            raise unsaved from None
    return result


def _result(schedule: Schedule, described: Row, outcomes: Outcomes) -> ArenaResult:
    played = {"deals": outcomes.schedule.deals, "tallies": outcomes.tallies}  # it may stop early
    figures = summarise(outcomes, looks=len(schedule.stages()))
    return ArenaResult(described | played | figures, outcomes)
