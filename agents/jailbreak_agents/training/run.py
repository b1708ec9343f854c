"""The loop around any trainer: learn, save, evaluate, and stop on a signal."""

import contextlib
import dataclasses
import random
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jailbreak_agents.algorithms.learner import DivergedError, check_finite
from jailbreak_agents.algorithms.ranks import Ranks
from jailbreak_agents.networks.checkpoint import Checkpoint, checkpoints_of
from jailbreak_agents.networks.trained import TrainedPolicy
from jailbreak_agents.training.curve import draw_curve, measure
from jailbreak_agents.training.folder import TensorBoardLog, add_checkpoint, locked_for_training
from jailbreak_agents.training.kinds import Kind
from jailbreak_agents.training.request import Request
from jailbreak_agents.training.start import OPPONENTS, settle_start
from jailbreak_agents.training.trainer import Trainer
from jailbreak_agents.users_code import random_state_kept
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.files import write_atomically
from jailbreak_env.support.progress import Progress
from jailbreak_env.support.signals import stop_requests

CURVE_INTERVALS = 10  # in a run that gives no `eval_every`
SAVE_SECONDS = 600  # at most this much training is lost if the process is killed
REDRAW_SECONDS = 10  # a plot costs more than an update

_training = threading.Lock()


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A finished run. It can stand for its folder's path, and in a notebook shows its curve.

    Attributes:
        folder: Where it is saved. Under torchrun, None on the ranks that do not write it.
        steps: The decisions that it has trained on.
        policy: The trained network, ready to play.
        evaluations: The points of its curve. Each is a dict with `steps`, `cpu_seconds`,
            `players`, `opponent`, `win_share` and `mean_points`. Under JAX, the time is
            `wall_seconds`.
    """

    folder: Path | None
    steps: int
    policy: TrainedPolicy = dataclasses.field(repr=False)
    evaluations: list[dict[str, Any]] = dataclasses.field(repr=False)

    def __fspath__(self) -> str:
        if self.folder is None:
            raise ValueError("another rank keeps this run's folder")
        return str(self.folder)

    def __str__(self) -> str:
        return str(self.folder)

    def _repr_png_(self) -> bytes | None:
        return draw_curve(self.evaluations) if self.evaluations else None


class Stopped(KeyboardInterrupt):
    """A run was asked to stop, and has saved its work in `folder` unless another rank has."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__(f"Stopped and saved in {folder}. With resume=True it goes on from there.")
        self.folder = folder

    def _render_traceback_(self) -> list[str]:
        return [str(self)]  # all that a notebook shows of it


def run(kind: Kind, trainer_type: type[Trainer], request: Request, ranks: Ranks) -> Run:
    """This rank's part of a run, from its start to its end."""
    with _alone_in_process(), random_state_kept():
        start = settle_start(kind, request, ranks)
        settings = start.plan.settings
        with stop_requests() as stop, trainer_type.process_settings(settings):
            # Users' policies and networks may draw on the global generators. NumPy's takes 32 bits.
            seed = derive_seed(settings.seed, OPPONENTS, ranks.rank, start.ledger.steps) >> 32
            random.seed(seed)
            np.random.seed(seed)
            return _Loop(trainer_type(start)).train(stop)


@contextlib.contextmanager
def _alone_in_process() -> Iterator[None]:
    if not _training.acquire(blocking=False):
        raise ValueError(
            "this process is already training, and runs on its threads would share one CPU clock "
            "and one random generator: train one after another, or each in a process of its own"
        )
    try:
        yield
    finally:
        _training.release()


class _Loop:
    """Every rank learns. Only the writer opens the folder, saves, evaluates and reports."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._start = trainer.start
        self._ranks = trainer.start.ranks
        self._ledger = trainer.start.ledger
        self._settings = trainer.start.plan.settings
        self._folder = trainer.start.request.folder
        self._budget: float = self._settings.seconds or self._settings.steps
        self._next_save = time.monotonic() + SAVE_SECONDS
        self._next_redraw = time.monotonic() + REDRAW_SECONDS
        self._saved_at: int | None = None  # the steps of the last checkpoint
        if self._start.state is None:  # a new run
            setattr(self._ledger, trainer.clock_name, 0.0)
        else:
            self._saved_at = self._ledger.steps
        if self._settings.seconds and self._seconds is None:
            raise ValueError(
                f"the run in {self._folder} has no record of its CPU time: give it steps"
            )

    @property
    def _seconds(self) -> float | None:
        """The time trained so far, on the trainer's clock. None if the run has no record of it."""
        return getattr(self._ledger, self._trainer.clock_name)

    @property
    def _spent(self) -> float:
        """How much of the budget is spent, in seconds or in decisions."""
        return (self._seconds or 0) if self._settings.seconds else self._ledger.steps

    @property
    def _is_finished(self) -> bool:
        return self._spent >= self._budget

    def train(self, stop: list[int]) -> Run:
        """Spend the budget, unless a signal arrives in `stop`."""
        ranks = self._ranks
        self._policy()  # a network that its checkpoint would not bring back is refused now
        with contextlib.ExitStack() as stack:
            ranks.from_writer(lambda: self._open_folder(stack))
            try:
                self._learn_until(stop)
            except BaseException as error:  # what was learned until then is worth keeping
                if ranks.is_writer and not isinstance(error, DivergedError):
                    with contextlib.suppress(Exception):
                        self._save(is_last=True)
                raise
            ranks.from_writer(lambda: self._save(is_last=True))
        folder = self._folder if ranks.is_writer else None
        if self._is_asked_to_stop(stop):  # also after the last update: more runs may follow
            raise Stopped(folder)
        evaluations = self._ledger.evaluations if ranks.is_writer else []
        return Run(folder, self._ledger.steps, self._policy(), evaluations)

    def _open_folder(self, stack: contextlib.ExitStack) -> None:
        steps = self._ledger.steps
        stack.enter_context(locked_for_training(self._folder, self._start.latest_steps, steps))
        self._log = stack.enter_context(contextlib.closing(TensorBoardLog(self._folder, steps)))
        unit = self._trainer.clock_unit if self._settings.seconds else "decisions"
        bar = Progress(unit, self._budget, self._spent, self._start.request.show_progress)
        self._bar = stack.enter_context(bar)
        if self._saved_at is not None:
            self._bar.say(f"Resuming at {steps:,} decisions.")

    def _is_asked_to_stop(self, stop: list[int]) -> bool:
        return any(self._ranks.gather(lambda: bool(stop)))

    def _learn_until(self, stop: list[int]) -> None:
        """A stop skips the evaluation, as SIGKILL may follow."""
        evaluation_is_due = True
        while not self._is_asked_to_stop(stop):
            if evaluation_is_due or self._is_finished:
                self._ranks.from_writer(self._save_and_evaluate)
            elif self._ranks.is_writer and time.monotonic() > self._next_save:
                self._save()
            if self._is_finished:
                return
            before = self._intervals_done()
            self._learn_once()
            evaluation_is_due = self._intervals_done() > before

    def _intervals_done(self) -> int:
        """How many whole intervals between two evaluations the run has trained for."""
        if self._settings.eval_every:
            return self._ledger.steps // self._settings.eval_every
        return int(CURVE_INTERVALS * self._spent / self._budget)

    def _learn_once(self) -> None:
        trainer = self._trainer
        began = time.perf_counter()
        clock = trainer.clock()
        metrics = trainer.learn(self._spent / self._budget)
        check_finite("the loss", metrics.get("train/loss", 0.0))
        elapsed = trainer.clock() - clock

        self._ledger.steps += trainer.decisions
        if self._seconds is not None:
            setattr(self._ledger, trainer.clock_name, self._seconds + elapsed)
            metrics[f"time/{trainer.clock_name}"] = self._seconds
        metrics["time/decisions_per_second"] = trainer.decisions / (time.perf_counter() - began)
        if self._ranks.is_writer:
            self._log.add(self._ledger.steps, metrics)
            self._bar.move_to(self._spent)

    def _checkpoint(self) -> Checkpoint:
        settings = self._settings
        weights = self._trainer.weights()
        if any(np.isnan(tensor).any() for tensor in weights.values()):
            raise DivergedError("a weight")
        training = {
            "trainer": self._start.kind.name,
            "seed": settings.seed,
            "finished": self._is_finished,
            "options": settings.tables(),
            "settings": settings.as_json(),
            **msgspec.to_builtins(self._ledger),
            **self._trainer.notes(),
        }
        return Checkpoint(settings.spec, self._start.plan.design, weights, training)

    def _policy(self) -> TrainedPolicy:
        with random_state_kept():
            return self._checkpoint().policy(self._settings.seed, network=self._start.plan.network)

    def _save(self, is_last: bool = False) -> None:
        steps = self._ledger.steps
        if steps != self._saved_at:
            add_checkpoint(self._folder, steps, self._checkpoint(), self._trainer.state())
            self._saved_at = steps
        self._next_save = time.monotonic() + SAVE_SECONDS
        if self._ledger.evaluations and is_last:
            self._redraw()
        self._trainer.after_save(is_last)

    def _save_and_evaluate(self) -> None:
        self._save()  # first, because an evaluation may be slow or fail
        rows = self._evaluate()
        self._ledger.evaluations += rows
        # The checkpoint gets the new rows. Or a resume with a smaller budget has just finished it.
        if rows or self._is_finished:
            self._checkpoint().write_description(checkpoints_of(self._folder)[-1])
        if rows:
            self._report(rows)

    def _evaluate(self) -> list[dict[str, Any]]:
        """The points that the curve still lacks at the present steps."""
        steps = self._ledger.steps
        done = {row["opponent"] for row in self._ledger.evaluations if row["steps"] == steps}
        opponents = [each for each in self._start.eval_opponents if each.name not in done]
        if not opponents:
            return []
        when = {"steps": steps, "cpu_seconds": None, self._trainer.clock_name: self._seconds}
        policy = self._policy()
        with random_state_kept():  # so that evaluating more or less often changes no weight
            return [
                when | measure(policy, opponent, players, self._settings)
                for opponent in opponents
                for players in self._settings.players
            ]

    def _report(self, new_rows: list[dict[str, Any]]) -> None:
        """Log these evaluations, put them in words, and redraw the curve."""
        steps = self._ledger.steps
        for opponent in dict.fromkeys(row["opponent"] for row in new_rows):
            rows = [row for row in new_rows if row["opponent"] == opponent]
            is_yardstick = opponent == self._settings.spec.yardstick
            group = "eval" if is_yardstick else f"eval against {opponent}"
            for row in rows:
                for name in ("win_share", "mean_points"):
                    self._log.add(steps, {f"{group}/{name}_{row['players']}p": row[name]})
            shares = ", ".join(f"{row['win_share']:.1%} at {row['players']}" for row in rows)
            self._bar.say(f"{steps:>12,} decisions: wins {shares} players against {opponent}")
        if time.monotonic() > self._next_redraw:
            self._redraw()

    def _redraw(self) -> None:
        self._next_redraw = time.monotonic() + REDRAW_SECONDS
        try:
            write_atomically(self._folder / "curve.png", draw_curve(self._ledger.evaluations))
        except Exception as error:  # a viewer may hold the file, and the checkpoint has the figures
            warnings.warn(f"curve.png could not be redrawn: {error}", stacklevel=1)
