"""Learning curves: the mean score of a group's runs, at their checkpoints."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import SAMPLED
from jailbreak_agents.entrants.provenance import Training
from jailbreak_agents.networks.checkpoint import checkpoints_of
from jailbreak_env.one_am.game import SPEC
from jailbreak_experiments.intervals import score_of
from jailbreak_experiments.reports.table import Row
from jailbreak_experiments.tournament.groups import Groups, run_folder
from jailbreak_experiments.tournament.schedule import Conditions

CURVE_POINTS = 8

Curve = dict[float, Entrant]  # a run's checkpoints in order, by their steps or their CPU seconds


def learning_curves(
    groups: Groups,
    by: str,
    shared: Conditions,
    score: Callable[[list[Entrant]], np.ndarray],
    warn: Callable[[str], None],
) -> list[Row]:
    """The points of every group's curve. `score` gives checkpoints' scores at `[policy, deal]`.

    If any run has checkpoints, each group is drawn, or is named in a warning.
    """
    if not any(run_folder(run) for runs in groups.values() for run in runs):
        return []
    curves = {}
    for group, runs in groups.items():
        if not all(map(run_folder, runs)):
            warn(f"{group} has no learning curve: not all its runs are folders of checkpoints.")
            continue
        found = [_checkpoints(run, by, shared, warn) for run in runs]
        if not all(found):
            warn(f"{group} has no learning curve: not all its runs stored their {by}.")
        elif not _shared_moments(found):
            warn(f"{group} has no learning curve: its runs share no span of {by}.")
        else:
            curves[group] = found
    points = [entrant for runs in curves.values() for run in runs for entrant in run.values()]
    scores = dict(zip(points, score(points), strict=True)) if points else {}
    return [{"name": name, **at} for name in curves for at in _mean_curve(curves[name], scores, by)]


def _checkpoints(run: Entrant, by: str, shared: Conditions, warn: Callable[[str], None]) -> Curve:
    """Evenly spaced, up to the one that is scored."""
    last = Path(run.checkpoint or "")
    kept = [path for path in checkpoints_of(last.parent.parent) if int(path.name) <= int(last.name)]
    sampled = SAMPLED if SAMPLED in run.name else ""
    curve: Curve = {}
    for place in np.unique(np.linspace(len(kept) - 1, 0, CURVE_POINTS).round().astype(int)):
        try:
            entrant = shared.resolve(Path(f"{kept[place]}{sampled}"), SPEC)
        except ValueError as error:
            warn(f"The learning curve of {run.name} leaves out a point: {error}")
            continue
        training = entrant.training or Training()
        steps = int(kept[place].name) if training.steps is None else training.steps
        at = steps if by == "steps" else training.cpu_seconds
        if at is not None:
            curve[at] = entrant
    return {at: curve[at] for at in sorted(curve)}


def _shared_moments(runs: Sequence[Curve]) -> list[float]:
    """The ends of the span that all the runs cover, and the first run's checkpoints within it."""
    first = max(min(run) for run in runs)
    last = min(max(run) for run in runs)
    return [at for at in sorted({first, last, *runs[0]}) if first <= at <= last]


def _mean_curve(
    runs: Sequence[Curve], scores: Mapping[Entrant, np.ndarray], by: str
) -> Iterator[Row]:
    """Runs need not have saved at the same moments, so each is interpolated, deal by deal."""
    by_deal = [np.array([scores[entrant] for entrant in run.values()]).T for run in runs]
    for at in _shared_moments(runs):
        values = [
            [np.interp(at, list(run), deal) for deal in deals]
            for run, deals in zip(runs, by_deal, strict=True)
        ]
        yield {by: at, **score_of(np.array(values)).under("score")}
