"""Groups of runs: finding them, and the checkpoints along their learning curves."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jailbreak_agents.networks.checkpoint import checkpoints_of
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import user_path
from jailbreak_experiments.intervals import score_of
from jailbreak_experiments.tournament.entrants import Entrant

CURVE_POINTS, CURVE_DEALS = 8, 50


def find_runs(group: str, given: Any) -> list[Any]:
    """A group is a policy or a list of them, in which a pattern stands for the runs it matches."""
    runs: list[Any] = []
    for each in given if isinstance(given, list | tuple) else [given]:
        text = os.fspath(each) if isinstance(each, str | os.PathLike) else ""
        if text.startswith("exec:") or glob.escape(text) == text or user_path(text).exists():
            runs.append(each)
            continue
        # A log or a result that lies beside the runs is not one of them.
        paths = map(Path, sorted(glob.glob(str(user_path(text)))))  # noqa: PTH207 (may be absolute)
        found = [path for path in paths if path.is_dir() or path.suffix.lower() == ".zip"]
        if not found:
            raise ValueError(f"group {group}: no run matches {text}")
        runs += found
    places = [user_path(run).resolve() for run in runs if isinstance(run, str | os.PathLike)]
    if not runs or len(set(places)) < len(places):
        raise ValueError(f"group {group} must list each of its runs once, not {brief(given)}")
    return runs


def along_the_curve(run: Entrant) -> list[Path]:
    """Evenly spaced checkpoints, up to the one that is scored. Each is named after its steps."""
    latest = run.checkpoint
    kept = checkpoints_of(latest.parent.parent) if latest else []
    if latest not in kept:
        return []
    places = np.linspace(kept.index(latest), 0, CURVE_POINTS).round().astype(int)
    return [kept[place] for place in np.unique(places)]


def mean_curve(runs: Sequence[tuple[list[int], np.ndarray]]) -> list[dict[str, Any]]:
    """From each run's steps, and its scores at `[checkpoint, deal]`; over the span that all share.

    Runs need not have saved at the same steps, so each is interpolated at those of the first.
    """
    first, last = max(steps[0] for steps, _ in runs), min(steps[-1] for steps, _ in runs)
    points = sorted({first, last, *runs[0][0]})
    return [
        {"steps": at, **score_of(np.array([_at(at, *run) for run in runs])).under("score")}
        for at in points
        if first <= at <= last
    ]


def _at(step: int, steps: list[int], scores: np.ndarray) -> list[float]:
    return [np.interp(step, steps, deal) for deal in scores.T]
