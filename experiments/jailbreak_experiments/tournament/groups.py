"""Groups of runs, each of one method: finding them, and checking that they are a fair sample."""

import glob
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import LANGUAGE_MODEL, PROGRAM, SAMPLED, check_name
from jailbreak_agents.entrants.provenance import Training
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import user_path
from jailbreak_experiments.tournament.schedule import MOST_ENTRANTS, Conditions

Groups = Mapping[str, Sequence[Entrant]]


def resolve_groups(groups: object, spec: GameSpec, conditions: Conditions, others: int) -> Groups:
    """Each name with its runs, loaded. So many `others` play beside them."""
    if not isinstance(groups, Mapping | None):
        raise ValueError(f"groups maps each name to its runs, and cannot be {brief(groups)}")
    runs = {check_name(name): _find_runs(name, given) for name, given in (groups or {}).items()}
    count = others + sum(map(len, runs.values()))
    if not 1 <= count <= MOST_ENTRANTS:
        raise ValueError(f"this takes 1 to {MOST_ENTRANTS} policies or runs, not {count}")
    members = {name: [conditions.resolve(run, spec) for run in runs[name]] for name in runs}
    _check_groups(members)
    return members


def _find_runs(group: str, given: object) -> list[object]:
    """A group is a policy or a list of them, in which a pattern stands for the runs it matches."""
    runs: list[object] = []
    for each in given if isinstance(given, list | tuple) else [given]:
        text = os.fspath(each) if isinstance(each, str | os.PathLike) else ""
        is_pattern = glob.escape(text) != text and not text.startswith((PROGRAM, LANGUAGE_MODEL))
        if not is_pattern or user_path(text).exists():
            runs.append(each)
            continue
        pattern = text.removesuffix(SAMPLED)
        paths = map(Path, sorted(glob.glob(str(user_path(pattern)))))  # noqa: PTH207 (absolute)
        # A log or a result that lies beside the runs is not one of them.
        found = [p for p in paths if p.is_dir() or p.suffix.lower() in (".zip", ".onnx")]
        if not found:
            raise ValueError(f"group {group}: no run matches {text}")
        runs += [Path(f"{path}{text.removeprefix(pattern)}") for path in found]
    if not runs:
        raise ValueError(f"group {group} has no runs")
    return runs


def _check_groups(groups: Groups) -> None:
    """Refuse runs that are unfinished, counted twice or not independent: they bias a mean."""
    members = [(group, run) for group, runs in groups.items() for run in runs]
    for group, run in members:
        training = _training(run)
        if run.is_latest_of_run and not training.finished:
            planned = f" of {training.planned_steps:,}" if training.planned_steps else ""
            raise ValueError(
                f"group {group}: {run.name} is unfinished, at {training.steps or 0:,}{planned} "
                f"steps. Resume it, leave it out, or name its checkpoint, {run.checkpoint}"
            )
    for (group, one), (other_group, other) in itertools.combinations(members, 2):
        if group != other_group and _are_the_same(one, other):
            raise ValueError(
                f"groups {group} and {other_group} both have {one.name}, or a copy of it. "
                "Narrow their patterns, or list their runs"
            )
    for group, runs in groups.items():
        for one, other in itertools.permutations(runs, 2):
            kinship = _kinship(one, other)
            if kinship:
                raise ValueError(
                    f"group {group}: {one.name} and {other.name} {kinship}. A group lists each of "
                    "its runs once, and each is trained apart, with a seed of its own"
                )


def _training(run: Entrant) -> Training:
    return run.training or Training()


def _are_the_same(one: Entrant, other: Entrant) -> bool:
    if one.digest or other.digest:
        return one.digest == other.digest
    code = [getattr(run.policy, "function", run.policy) for run in (one, other)]
    return code[0] is code[1] or (one.source is not None and one.source == other.source)


def _kinship(one: Entrant, other: Entrant) -> str | None:
    """Why two policies cannot count as independent runs, if they cannot."""
    ours = _training(one)
    theirs = _training(other)
    folder = run_folder(one)
    if _are_the_same(one, other):
        return "are the same policy"
    if folder and folder == run_folder(other):
        return "are checkpoints of one run"
    if ours.seed is not None and (ours.seed, ours.warm_start) == (theirs.seed, theirs.warm_start):
        return f"were both trained with seed {ours.seed}"
    if ours.seed is None and theirs.seed is None and _lengths_differ(ours, theirs):
        return (
            "may be snapshots of one run, since they stored no seed and were trained for different "
            "lengths. If they are not, save each again with a `seed` of its own"
        )
    start = user_path(theirs.warm_start).resolve() if theirs.warm_start else None
    if folder and start and start.is_relative_to(folder):
        return "are not independent, since the second began as the first"
    return None


def _lengths_differ(one: Training, other: Training) -> bool:
    """Two networks that were trained equally long cannot be snapshots of one run."""
    lengths = [(one.steps, other.steps), (one.updates, other.updates)]
    return any(None not in pair and pair[0] != pair[1] for pair in lengths)


def run_folder(run: Entrant) -> Path | None:
    """That of the training run, if the policy is one of its numbered checkpoints."""
    checkpoint = run.checkpoint and run.checkpoint.resolve()
    if checkpoint and checkpoint.parent.name == "checkpoints" and checkpoint.name.isdecimal():
        return checkpoint.parent.parent
    return None


def group_warnings(groups: Groups) -> Iterator[str]:
    """Which groups' intervals cannot cover the luck of the training seed."""
    for group, runs in groups.items():
        starts = {_training(run).warm_start for run in runs}
        if len(runs) == 1:
            yield (
                f"{group} has a single run, which cannot show how much the training seed "
                "matters. Its interval covers the deals only, and it gets no verdict."
            )
        elif len(starts) == 1 and all(starts):
            (start,) = starts
            yield f"The runs of {group} all began as {start}, whose seed its interval cannot cover."


def group_flags(groups: Groups) -> list[str] | None:
    """The words that give these groups to a command. None if a flag cannot spell a name."""
    if any("=" in name for name in groups):
        return None
    return [f"--group={name}={run.argument}" for name, runs in groups.items() for run in runs]
