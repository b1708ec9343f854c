"""A run's folder, and all that the trainers do beside learning: logs, checkpoints and stopping."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import filelock
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch.utils.tensorboard import SummaryWriter

from jailbreak_agents.networks.checkpoint import (
    OPTIMIZER,
    Checkpoint,
    Tensors,
    checkpoints_of,
    load_checkpoint,
    read_tensors,
)
from jailbreak_agents.networks.policy import Design
from jailbreak_agents.training.curve import plot_curve
from jailbreak_agents.training.evaluation import evaluate
from jailbreak_agents.training.settings import Settings
from jailbreak_env.support.errors import check_integer

S = TypeVar("S", bound=Settings)

LOCK = ".lock"
MAY_CHANGE = ("steps", "eval_every", "device", "threads")


def settle(kind: type[S], given: Mapping[str, Any], folder: Path, resume: bool) -> S:
    """The settings of a new run, or those of the run to resume. Touches nothing on disk."""
    if not resume or not checkpoints_of(folder):
        _refuse_to_overwrite(folder, resume)
        return kind.of(given)
    training = load_checkpoint(folder).training
    if training.get("trainer") != kind.trainer or not isinstance(training.get("settings"), dict):
        raise ValueError(f"the run in {folder} was not made by `jailbreak {kind.trainer}`")
    before, after = kind.of(training["settings"]), kind.of({**training["settings"], **given})
    for name in given:
        if name not in MAY_CHANGE and getattr(before, name) != getattr(after, name):
            raise ValueError(
                f"the run in {folder} has {name} = {getattr(before, name)}; "
                f"a resumed run can change only {', '.join(MAY_CHANGE)}"
            )
    return after


def _refuse_to_overwrite(folder: Path, resume: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder for a run")
    # A run that was killed before its first checkpoint has nothing to lose.
    leftovers = (LOCK, "checkpoints", "tensorboard") if not checkpoints_of(folder) else ()
    if folder.exists() and any(path.name not in leftovers for path in folder.iterdir()):
        advice = "it holds no run to resume" if resume else "pass --resume, or choose another --out"
        raise ValueError(f"{folder} already exists and is not empty: {advice}")


class Run:
    """A context manager that holds the folder, and resumes the run in it if there is one."""

    def __init__(self, folder: Path, settings: Settings, quiet: bool = False) -> None:
        self.folder, self.settings = folder, settings
        self.steps = 0
        self.resumed: tuple[Checkpoint, Tensors] | None = None
        self._evaluations: list[dict[str, Any]] = []
        self._saved_at = -1
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)

    def __enter__(self) -> "Run":
        with contextlib.ExitStack() as stack:
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(self.folder / LOCK, timeout=0))
            except filelock.Timeout:
                raise ValueError(f"another process is training in {self.folder}") from None
            if earlier := checkpoints_of(self.folder):
                self._resume(earlier[-1])
            self._board = SummaryWriter(str(self.folder / "tensorboard"), purge_step=self.steps + 1)
            stack.callback(self._board.close)
            columns = (*Progress.get_default_columns(), MofNCompleteColumn())
            self._bar = stack.enter_context(Progress(*columns, console=self._console))
            self._task = self._bar.add_task("Training", total=self.settings.steps)
            self._bar.update(self._task, completed=self.steps)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _resume(self, latest: Path) -> None:
        checkpoint = load_checkpoint(latest)
        self.resumed = checkpoint, read_tensors(latest / OPTIMIZER)
        self.steps = self._saved_at = check_integer("steps", checkpoint.training.get("steps"), 0)
        self._evaluations = list(checkpoint.training.get("evaluations", []))
        self.say(f"Resuming at {self.steps:,} decisions.")

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def advance(self, steps: int, metrics: Mapping[str, float]) -> None:
        self.steps += steps
        self._bar.update(self._task, completed=min(self.steps, self.settings.steps))
        for name, value in metrics.items():
            self._board.add_scalar(name, value, self.steps)

    @property
    def checkpoint_due(self) -> bool:
        every = self.settings.eval_every
        return self.steps // every > self._saved_at // every

    def save(self, design: Design, weights: Tensors, optimizer: Tensors) -> None:
        """Evaluate, write a checkpoint, and redraw the curve."""
        if self.steps == self._saved_at:
            return
        settings, spec = self.settings, self.settings.spec
        checkpoint = Checkpoint(spec, design, weights, {})
        policy = checkpoint.policy()
        results = [{"steps": self.steps, **evaluate(policy, settings, n)} for n in settings.players]
        self._evaluations += results
        checkpoint.training = {
            "trainer": settings.trainer,
            "seed": settings.seed,
            "steps": self.steps,
            "options": [spec.check_options(settings.table(n)) for n in settings.players],
            "settings": settings.as_json(),
            "evaluations": self._evaluations,
        }
        checkpoint.save(self.folder / "checkpoints" / f"{self.steps:012d}", optimizer)
        self._saved_at = self.steps
        # Only the latest is resumed from; the one before is kept in case it gets damaged.
        for earlier in checkpoints_of(self.folder)[:-2]:
            (earlier / OPTIMIZER).unlink(missing_ok=True)

        plot_curve(self._evaluations, spec.yardstick, self.folder / "curve.png")
        for row in results:
            for name in ("win_share", "mean_points"):
                self._board.add_scalar(f"eval/{name}_{row['players']}p", row[name], self.steps)
        shares = ", ".join(f"{row['win_share']:.1%} at {row['players']}" for row in results)
        self.say(f"{self.steps:>12,} decisions: wins {shares} players against {spec.yardstick}")


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into an event, so that the trainer can save and stop."""
    requested = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request(number: int, _frame: Any) -> None:
        requested.set()
        signal.signal(number, previous[number])

    numbers: tuple[int, ...] = (signal.SIGINT, signal.SIGTERM)
    previous = {number: signal.signal(number, request) for number in numbers}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
