"""The loop around any trainer, and the folder in which it saves and reports."""

import contextlib
import io
import itertools
import random
import shutil
import sys
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numba.core.event
import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter
from threadpoolctl import threadpool_limits
from torch.utils.tensorboard import SummaryWriter

from jailbreak_agents.algorithms.learner import DivergedError, check_finite
from jailbreak_agents.algorithms.ranks import Ranks
from jailbreak_agents.networks.checkpoint import OPTIMIZER, Checkpoint, checkpoints_of
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.training.api import Request, Run, Stopped
from jailbreak_agents.training.start import EVALUATION, OPPONENTS, Start, latest_steps
from jailbreak_agents.users_code import random_state_kept
from jailbreak_env.engine.play import deal
from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.engine.rewards import shares_of
from jailbreak_env.kernels.chance import derive_seed, derive_seeds
from jailbreak_env.support.errors import users_code
from jailbreak_env.support.files import locked, move, write_atomically
from jailbreak_env.support.progress import Progress
from jailbreak_env.support.signals import stop_requests


def run(kind: type["Trainer"], request: Request, ranks: Ranks) -> Run:
    """This rank's part of a run, from its start to its end."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(random_state_kept())
        stack.enter_context(users_code("training stopped: your code", among_ours=True))
        start = Start(request, ranks, kind.Settings)
        settings, stop = start.settings, stack.enter_context(stop_requests())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(settings.threads)
        stack.enter_context(threadpool_limits(settings.threads, "blas"))
        stack.enter_context(torch.enable_grad())
        seed = derive_seed(settings.seed, OPPONENTS, ranks.rank, start.ledger.steps) >> 32
        random.seed(seed)  # for users' policies and networks that draw on these
        np.random.seed(seed)

        trainer = kind(start)
        ranks.from_keeper(lambda: trainer.open_folder(stack))
        return trainer.train(stop)


class Trainer:
    """Every rank has one. Only the keeper's opens the folder, and saves and evaluates.

    A subclass builds its network from the start, and writes `learn`, `weights` and `state`.
    """

    Settings: Any = None  # unless the algorithm decides them

    def __init__(self, start: Start) -> None:
        self.start, self.settings, self.ledger = start, start.settings, start.ledger
        self.device = start.ranks.device(start.settings.device)
        self._budget: float = start.settings.seconds or start.settings.steps
        self._saved_at = None if start.state is None else start.ledger.steps

    def learn(self, progress: float) -> dict[str, float]:
        """Train on one rollout, and return metrics. `progress` goes from 0 to 1 over the run."""
        raise NotImplementedError

    def weights(self) -> Tensors:
        raise NotImplementedError

    def state(self) -> Tensors:
        """All else that a resumed run needs, which it finds in `start.state`."""
        raise NotImplementedError

    @property
    def _spent(self) -> float:
        """Of the budget, in its unit."""
        return (self.ledger.cpu_seconds or 0) if self.settings.seconds else self.ledger.steps

    def open_folder(self, stack: contextlib.ExitStack) -> None:
        """Hold it until the stack unwinds. It must be as the start found it."""
        start, folder, steps = self.start, self.start.folder, self.ledger.steps
        folder.mkdir(parents=True, exist_ok=True)
        busy = f"another process is training in {folder}"
        stack.enter_context(locked(folder / "run", busy))
        if latest_steps(folder) != start.latest:
            raise ValueError(busy)
        if start.latest > steps:  # it could not be read
            last = checkpoints_of(folder)[-1]
            names = (last.with_suffix(f".damaged{n or ''}") for n in itertools.count())
            move(last, next(name for name in names if not name.exists()))
        for draft in folder.glob("checkpoints/.*.partial"):  # of a run that was killed as it saved
            shutil.rmtree(draft, ignore_errors=True)
        board = SummaryWriter(str(folder / "tensorboard"), purge_step=steps + 1)
        self._board = stack.enter_context(board)
        unit = "CPU seconds" if self.settings.seconds else "decisions"
        bar = Progress(unit, self._budget, self._spent, start.request.progress)
        self._bar = stack.enter_context(bar)
        if self._saved_at is not None:
            self._bar.say(f"Resuming at {steps:,} decisions.")

    def train(self, stop: list[int]) -> Run:
        keeper = self.start.ranks.is_keeper
        try:
            finished = self._loop(stop)
        except BaseException as error:  # what was learned until then is worth keeping
            if keeper and not isinstance(error, DivergedError):
                with contextlib.suppress(Exception):
                    self.save(is_last=True)
            raise
        self.start.ranks.from_keeper(lambda: self.save(is_last=True))
        folder = self.start.folder if keeper else None
        if not finished:
            raise Stopped(folder)
        policy = self.checkpoint().policy(self.settings.seed, network=self.start.network)
        return Run(folder, self.ledger.steps, policy, self.ledger.evaluations if keeper else [])

    def _loop(self, stop: list[int]) -> bool:
        """Returns False on a stop, with no evaluation: a launcher soon follows with SIGKILL."""
        ranks, every, due = self.start.ranks, self.settings.eval_every, True
        while not any(ranks.gather(lambda: bool(stop))):
            if due or self._spent >= self._budget:
                ranks.from_keeper(self._save_and_evaluate)
            if self._spent >= self._budget:
                return True
            before = self.ledger.steps // every
            self._learn_and_count()
            due = self.ledger.steps // every > before
        return False

    def _learn_and_count(self) -> None:
        ranks, ledger = self.start.ranks, self.ledger
        began, clock = time.perf_counter(), _CpuClock()
        with _subnormals_flushed(), numba.core.event.install_listener("numba:compiler_lock", clock):
            metrics = self.learn(self._spent / self._budget)
        check_finite("the loss", metrics.get("train/loss", 0.0))
        steps = self.settings.games * self.settings.rollout * ranks.count
        seconds = sum(ranks.gather(clock.seconds))
        ledger.steps += steps
        if ledger.cpu_seconds is not None:
            metrics["time/cpu_seconds"] = ledger.cpu_seconds = ledger.cpu_seconds + seconds
        metrics["time/decisions_per_second"] = steps / (time.perf_counter() - began)
        if ranks.is_keeper:
            self._log(metrics)
            self._bar.move_to(self._spent)

    def checkpoint(self) -> Checkpoint:
        settings, weights = self.settings, self.weights()
        if any(np.isnan(tensor).any() for tensor in weights.values()):
            raise DivergedError("a weight")
        training = {
            "trainer": self.start.request.trainer,
            "seed": settings.seed,
            "finished": self._spent >= self._budget,
            "options": [settings.spec.check_options(settings.table(n)) for n in settings.players],
            "settings": settings.as_json(),
            **msgspec.to_builtins(self.ledger),
        }
        return Checkpoint(settings.spec, self.start.design, weights, training)

    def save(self, is_last: bool = False) -> None:
        """Write a checkpoint, unless these steps have one. A subclass may add files of its own."""
        folder, steps = self.start.folder, self.ledger.steps
        if steps != self._saved_at:
            self.checkpoint().save(folder / "checkpoints" / f"{steps:012d}", self.state())
            self._saved_at = steps
            # Only the latest is resumed from; the one before is kept in case it gets damaged.
            for earlier in checkpoints_of(folder)[:-2]:
                with contextlib.suppress(OSError):
                    (earlier / OPTIMIZER).unlink()

    def _save_and_evaluate(self) -> None:
        """The weights are safe before the evaluation, which may be slow or fail, begins."""
        self.save()
        ledger, sizes = self.ledger, self.settings.players
        done = {row["opponent"] for row in ledger.evaluations if row["steps"] == ledger.steps}
        if rivals := [rival for rival in self.start.rivals if rival.name not in done]:
            policy = self.checkpoint().policy(network=self.start.network)
            with random_state_kept():  # so that evaluating more or less often changes no weight
                ledger.evaluations += [self._evaluate(policy, r, n) for r in rivals for n in sizes]
        if rivals or self._spent >= self._budget:  # a smaller budget may have finished it just now
            self.checkpoint().describe(checkpoints_of(self.start.folder)[-1])
        if rivals:
            self._report()

    def _evaluate(self, policy: Any, rival: Player, players: int) -> dict[str, Any]:
        """Play each deal from every seat among the rival. A run never trains on these deals."""
        settings, spec = self.settings, self.settings.spec
        rows = np.arange(settings.eval_deals * players)
        deals, own = np.divmod(rows, players)
        seeds = derive_seeds(derive_seed(settings.seed, EVALUATION), deals)
        seating = np.arange(players) != own[:, None]
        seats = deal([as_player(policy, spec), rival], settings.table(players), seeds, seating)
        seats.play()
        return {
            "steps": self.ledger.steps,
            "cpu_seconds": self.ledger.cpu_seconds,
            "players": players,
            "opponent": rival.name,
            "win_share": float(shares_of(spec, seats.games.states)[rows, own].mean()),
            "mean_points": float(seats.games.states["scores"][rows, own].mean()),
        }

    def _report(self) -> None:
        """Log the latest evaluations and put them in words, and redraw the curve."""
        steps, evaluations = self.ledger.steps, self.ledger.evaluations
        latest = [row for row in evaluations if row["steps"] == steps]
        for rival in dict.fromkeys(row["opponent"] for row in latest):
            rows = [row for row in latest if row["opponent"] == rival]
            group = "eval" if rival == self.settings.spec.yardstick else f"eval against {rival}"
            for name in ("win_share", "mean_points"):
                self._log({f"{group}/{name}_{row['players']}p": row[name] for row in rows})
            shares = ", ".join(f"{row['win_share']:.1%} at {row['players']}" for row in rows)
            self._bar.say(f"{steps:>12,} decisions: wins {shares} players against {rival}")
        try:
            write_atomically(self.start.folder / "curve.png", draw_curve(evaluations))
        except Exception as error:  # a viewer may hold the file, and the checkpoint has the figures
            warnings.warn(f"curve.png could not be redrawn: {error}", stacklevel=1)

    def _log(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._board.add_scalar(name, value, self.ledger.steps)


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


class _CpuClock(numba.core.event.Listener):
    """Stands still while Numba compiles or loads a kernel, which is no cost of the method."""

    def __init__(self) -> None:
        self._began, self._depth = time.process_time(), 0

    def seconds(self) -> float:
        return time.process_time() - self._began

    def on_start(self, _event: Any) -> None:
        self._depth += 1
        self._began -= time.process_time() if self._depth == 1 else 0

    def on_end(self, _event: Any) -> None:
        self._depth -= 1
        self._began += time.process_time() if self._depth == 0 else 0


@contextlib.contextmanager
def _subnormals_flushed() -> Iterator[None]:
    """The momentum of an idle unit decays into subnormal floats, on which a CPU is very slow."""
    before = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)
