"""A run's folder: its lock, checkpoints, curve and logs."""

import contextlib
import io
import itertools
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter
from torch.utils.tensorboard import SummaryWriter

from jailbreak_agents.networks.checkpoint import OPTIMIZER, Checkpoint, checkpoints_of
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_env.support.files import locked, move, write_atomically

_CLUTTER = (
    *(".DS_Store", "._*", ".ipynb_checkpoints", ".gitkeep", ".gitignore"),
    *("[Tt]humbs.db", "[Dd]esktop.ini"),
)
_BEGINNINGS = ("*.lock", "checkpoints", "tensorboard")


def refuse_to_overwrite(folder: Path, resume: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder for a run")
    # A run that was killed before its first checkpoint has nothing to lose.
    harmless = _CLUTTER if checkpoints_of(folder) else (*_CLUTTER, *_BEGINNINGS)
    if any(not any(map(path.match, harmless)) for path in folder.glob("*")):
        advice = "pass --resume (resume=True in Python), or choose another folder"
        advice = "it holds no run to resume" if resume else advice
        raise ValueError(f"{folder} already exists and is not empty: {advice}")


class Folder:
    """Made by `open_folder`."""

    def __init__(self, path: Path, board: SummaryWriter) -> None:
        self.path, self._board = path, board

    def log(self, steps: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._board.add_scalar(name, value, steps)

    def save(self, checkpoint: Checkpoint, optimizer: Tensors) -> Path:
        path = self.path / "checkpoints" / f"{checkpoint.training['steps']:012d}"
        checkpoint.save(path, optimizer)
        # Only the latest is resumed from; the one before is kept in case it gets damaged.
        for earlier in checkpoints_of(self.path)[:-2]:
            with contextlib.suppress(OSError):
                (earlier / OPTIMIZER).unlink()
        return path

    def report(self, steps: int, evaluations: list[dict[str, Any]], yardstick: str) -> list[str]:
        """Log the evaluations made at `steps` and put them in words, and redraw the curve."""
        latest, lines = [row for row in evaluations if row["steps"] == steps], []
        for opponent in dict.fromkeys(row["opponent"] for row in latest):
            rows = [row for row in latest if row["opponent"] == opponent]
            group = "eval" if opponent == yardstick else f"eval against {opponent}"
            for name in ("win_share", "mean_points"):
                self.log(steps, {f"{group}/{name}_{row['players']}p": row[name] for row in rows})
            shares = ", ".join(f"{row['win_share']:.1%} at {row['players']}" for row in rows)
            lines.append(f"{steps:>12,} decisions: wins {shares} players against {opponent}")
        try:
            write_atomically(self.path / "curve.png", draw_curve(evaluations))
        except Exception as error:  # a viewer may hold the file, and the checkpoint has the figures
            warnings.warn(f"curve.png could not be redrawn: {error}", stacklevel=1)
        return lines


@contextlib.contextmanager
def open_folder(path: Path, latest: int | None, steps: int) -> Iterator[Folder]:
    """Hold the folder, to go on from `steps`. Its last checkpoint must still be `latest`."""
    path.mkdir(parents=True, exist_ok=True)
    busy = f"another process is training in {path}"
    with locked(path / "run", busy):
        checkpoints = checkpoints_of(path)
        if max((int(each.name) for each in checkpoints), default=None) != latest:
            raise ValueError(busy)
        if checkpoints and int(checkpoints[-1].name) > steps:  # it could not be read
            names = (checkpoints[-1].with_suffix(f".damaged{n or ''}") for n in itertools.count())
            move(checkpoints[-1], next(name for name in names if not name.exists()))
        for draft in path.glob("checkpoints/.*.partial"):  # of a run that was killed as it saved
            shutil.rmtree(draft, ignore_errors=True)
        with SummaryWriter(str(path / "tensorboard"), purge_step=steps + 1) as board:
            yield Folder(path, board)


def draw_curve(evaluations: Sequence[Mapping[str, Any]]) -> bytes:
    """A PNG with a line for each opponent and table size."""
    figure = Figure(figsize=(9, 3.6), dpi=110, layout="constrained")
    wins, points = figure.subplots(1, 2)
    for line in dict.fromkeys((row["players"], row["opponent"]) for row in evaluations):
        rows = [row for row in evaluations if (row["players"], row["opponent"]) == line]
        steps = [row["steps"] for row in rows]
        label = "{} players, against {}".format(*line).replace("$", r"\$")  # not mathematics
        wins.plot(steps, [row["win_share"] for row in rows], ".-", label=label)
        points.plot(steps, [row["mean_points"] for row in rows], ".-")
    wins.set(title="Win share", ylim=(-0.02, 1.02))
    wins.yaxis.set_major_formatter(PercentFormatter(1))
    points.set(title="Mean points a game", ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    for axes in (wins, points):
        axes.set_xlabel("decisions trained on")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()
