"""A run's folder: its lock, checkpoints, curve and logs."""

import contextlib
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch.utils.tensorboard import SummaryWriter

from jailbreak_agents.networks.checkpoint import OPTIMIZER, Checkpoint, checkpoints_of
from jailbreak_agents.networks.policy import Tensors
from jailbreak_agents.training.curve import draw_curve
from jailbreak_env.support.files import write_atomically

LOCK = ".lock"
_CLUTTER = (
    ".DS_Store",
    "._*",
    ".ipynb_checkpoints",
    ".gitkeep",
    ".gitignore",
    "[Tt]humbs.db",
    "[Dd]esktop.ini",
)


def refuse_to_overwrite(folder: Path, resume: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder for a run")
    # A run that was killed before its first checkpoint has nothing to lose.
    harmless = (
        *_CLUTTER,
        *(() if checkpoints_of(folder) else (LOCK, "checkpoints", "tensorboard")),
    )
    if any(not any(map(path.match, harmless)) for path in folder.glob("*")):
        advice = "it holds no run to resume" if resume else "pass --resume, or choose another --out"
        raise ValueError(f"{folder} already exists and is not empty: {advice}")


class Folder:
    """Made by `open_folder`."""

    def __init__(self, path: Path, board: SummaryWriter, bar: Progress, total: int) -> None:
        self.path, self._board, self._bar, self._total = path, board, bar, total
        self._task = bar.add_task("Training", total=total)

    def say(self, message: str) -> None:
        shown = message if message.isprintable() else repr(message)[1:-1]
        with contextlib.suppress(OSError):  # a terminal that has hung up must not cost the run
            self._bar.console.print(shown, soft_wrap=True)

    def log(self, steps: int, metrics: Mapping[str, float]) -> None:
        self._bar.update(self._task, completed=min(steps, self._total))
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

    def report(self, steps: int, evaluations: list[dict[str, Any]], yardstick: str) -> None:
        """Show the evaluations made at `steps`, and redraw the curve of them all."""
        latest = [row for row in evaluations if row["steps"] == steps]
        for opponent in dict.fromkeys(row["opponent"] for row in latest):
            rows = [row for row in latest if row["opponent"] == opponent]
            group = "eval" if opponent == yardstick else f"eval against {opponent}"
            for name in ("win_share", "mean_points"):
                self.log(steps, {f"{group}/{name}_{row['players']}p": row[name] for row in rows})
            shares = ", ".join(f"{row['win_share']:.1%} at {row['players']}" for row in rows)
            self.say(f"{steps:>12,} decisions: wins {shares} players against {opponent}")
        try:
            write_atomically(self.path / "curve.png", draw_curve(evaluations))
        except Exception as error:  # a viewer may hold the file, and the checkpoint has the figures
            warnings.warn(f"curve.png could not be redrawn: {error}", stacklevel=1)


@contextlib.contextmanager
def open_folder(path: Path, steps: int | None, total: int, progress: bool) -> Iterator[Folder]:
    """Hold the folder, whose latest checkpoint must still be that of `steps`."""
    with contextlib.ExitStack() as stack:
        path.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(filelock.FileLock(path / LOCK, timeout=0))
            if max((int(each.name) for each in checkpoints_of(path)), default=None) != steps:
                raise filelock.Timeout(LOCK)
        except filelock.Timeout:
            raise ValueError(f"another process is training in {path}") from None
        board = SummaryWriter(str(path / "tensorboard"), purge_step=(steps or 0) + 1)
        stack.callback(board.close)
        # Asking the stream itself keeps FORCE_COLOR from putting a bar into a pipe.
        shown = {"quiet": not progress, "force_terminal": sys.stderr.isatty()}
        console = Console(stderr=True, markup=False, highlight=False, emoji=False, **shown)  # type: ignore[arg-type]
        bar = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=console,
            redirect_stdout=False,
            disable=not (progress and (console.is_terminal or console.is_jupyter)),
        )
        yield Folder(path, board, stack.enter_context(bar), total)
