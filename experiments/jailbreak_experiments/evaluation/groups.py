"""Groups of runs: finding them, checking that they are a fair sample, and their learning curves."""

import glob
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import LANGUAGE_MODEL, PROGRAM, SAMPLED, check_name
from jailbreak_agents.entrants.provenance import Training
from jailbreak_agents.networks.checkpoint import checkpoints_of
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import user_path
from jailbreak_experiments.intervals import score_of
from jailbreak_experiments.tournament.schedule import MOST_ENTRANTS, Conditions

CURVE_POINTS = 8

Groups = Mapping[str, Sequence[Entrant]]
Curve = dict[float, Entrant]  # a run's checkpoints, by their steps or their CPU seconds


def resolve_groups(groups: Any, shared: Conditions, others: int) -> Groups:
    """Each name with its runs. So many `others` are scored beside them."""
    if not isinstance(groups, Mapping | None):
        raise ValueError(f"groups maps each name to its runs, and cannot be {brief(groups)}")
    runs = {check_name(name): _find_runs(name, given) for name, given in (groups or {}).items()}
    if not 1 <= (count := others + sum(map(len, runs.values()))) <= MOST_ENTRANTS:
        raise ValueError(f"evaluate takes 1 to {MOST_ENTRANTS} policies or runs, not {count}")
    members = {name: [shared.resolve(run, SPEC) for run in runs[name]] for name in runs}
    _check_groups(members)
    return members


def _find_runs(group: str, given: Any) -> list[Any]:
    """A group is a policy or a list of them, in which a pattern stands for the runs it matches."""
    runs: list[Any] = []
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
        if run.is_latest_of_run and not (training := _training(run)).finished:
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
    folder = _run_folder(one)
    if _are_the_same(one, other):
        return "are the same policy"
    if folder and folder == _run_folder(other):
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


def _run_folder(run: Entrant) -> Path | None:
    checkpoint = run.checkpoint and run.checkpoint.resolve()
    if checkpoint and checkpoint.parent.name == "checkpoints" and checkpoint.name.isdecimal():
        return checkpoint.parent.parent
    return None


def learning_curves(
    groups: Groups,
    by: str,
    shared: Conditions,
    score: Callable[[list[Entrant]], np.ndarray],
    warn: Callable[[str], None],
) -> list[dict[str, Any]]:
    """For the groups whose runs all have checkpoints. `score` gives those at `[policy, deal]`."""
    curves = {}
    for group, runs in groups.items():
        if all(map(_run_folder, runs)):
            found = [dict(_checkpoints(run, by, shared, warn)) for run in runs]
            if all(found):
                curves[group] = found
            else:
                warn(f"{group} has no learning curve: not all its runs stored their {by}.")
    points = [entrant for runs in curves.values() for run in runs for entrant in run.values()]
    scores = dict(zip(points, score(points), strict=True)) if points else {}
    return [{"name": name, **at} for name in curves for at in _mean_curve(curves[name], scores, by)]


def _checkpoints(
    run: Entrant, by: str, shared: Conditions, warn: Callable[[str], None]
) -> Iterator[tuple[float, Entrant]]:
    """Evenly spaced, up to the one that is scored. Each checkpoint is named after its steps."""
    last = Path(run.checkpoint or "")
    kept = [path for path in checkpoints_of(last.parent.parent) if int(path.name) <= int(last.name)]
    sampled = SAMPLED if run.name.endswith(SAMPLED) else ""
    for place in np.unique(np.linspace(len(kept) - 1, 0, CURVE_POINTS).round().astype(int)):
        try:
            entrant = shared.resolve(Path(f"{kept[place]}{sampled}"), SPEC)
        except ValueError as error:
            warn(f"The learning curve of {run.name} leaves out a point: {error}")
            continue
        at = int(kept[place].name) if by == "steps" else _training(entrant).cpu_seconds
        if at is not None:
            yield at, entrant


def _mean_curve(
    runs: Sequence[Curve], scores: Mapping[Entrant, np.ndarray], by: str
) -> Iterator[dict[str, Any]]:
    """From each checkpoint's scores by deal, over the span that all the runs share.

    Runs need not have saved at the same moments, so each is interpolated at those of the first.
    """
    first, last = max(min(run) for run in runs), min(max(run) for run in runs)
    by_deal = [np.array([scores[entrant] for entrant in run.values()]).T for run in runs]
    for at in sorted({first, last, *runs[0]}):
        if first <= at <= last:
            values = [
                [np.interp(at, list(run), deal) for deal in deals]
                for run, deals in zip(runs, by_deal, strict=True)
            ]
            yield {by: at, **score_of(np.array(values)).under("score")}
