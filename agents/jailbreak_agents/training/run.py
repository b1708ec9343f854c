"""The loop around any trainer: learn, and from time to time save and evaluate."""

import contextlib
import functools
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numba.core.event
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from jailbreak_agents.algorithms.learner import DivergedError, check_finite
from jailbreak_agents.algorithms.ranks import Ranks, as_launched, launched_count
from jailbreak_agents.networks.checkpoint import Checkpoint, checkpoints_of, listed
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.training.api import Run, Stopped
from jailbreak_agents.training.folder import Folder, open_folder
from jailbreak_agents.training.opponents import OPPONENTS, curve_point
from jailbreak_agents.training.processes import with_helpers
from jailbreak_agents.training.selfplay import SelfPlay
from jailbreak_agents.training.start import Request, Start, find_start
from jailbreak_agents.users_code import random_state_kept
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import users_code
from jailbreak_env.support.progress import Progress
from jailbreak_env.support.signals import stop_requests


class Trainer(Protocol):
    """Any but self-play's is built as `kind(start, device)`, and has its `Settings` class."""

    def learn(self, progress: float) -> dict[str, float]:
        """Train on one rollout, and return metrics. `progress` goes from 0 to 1 over the run."""

    def weights(self) -> Tensors: ...

    def state(self) -> Tensors:
        """All else that a resumed run needs, which it finds in `start.state`."""

    def saved(self, checkpoint: Path) -> None:
        """Called after each new checkpoint."""

    def finish(self) -> None:
        """Called last, to write any files of its own."""


def run_training(request: Request, processes: int) -> Run:
    launched = request.learner is None and launched_count() > 1
    if launched and processes > 1:
        raise ValueError("under torchrun, leave out processes: torchrun starts them")
    joined: Any = as_launched() if launched else contextlib.nullcontext(Ranks())
    if processes > 1:
        given = [
            each for value in (request.network, *request.given.values()) for each in listed(value)
        ]
        joined = with_helpers(processes, functools.partial(_run_rank, request), given)
    with joined as ranks:
        return _run_rank(request, ranks)


def _run_rank(request: Request, ranks: Ranks) -> Run:
    with contextlib.ExitStack() as stack:
        stack.enter_context(random_state_kept())
        stack.enter_context(users_code("training stopped: your code", among_ours=True))
        start = find_start(request, ranks)
        settings = start.settings
        stop = stack.enter_context(stop_requests())
        stack.enter_context(_cpu_threads(settings.threads))
        stack.enter_context(torch.enable_grad())
        seed = derive_seed(settings.seed, OPPONENTS, ranks.rank, start.ledger.steps) >> 32
        random.seed(seed)  # for users' policies and networks that draw on these
        np.random.seed(seed)

        device = ranks.device(settings.device)
        trainer = (
            request.learner(start, device) if request.learner else SelfPlay(start, ranks, device)
        )
        training = Training(request.trainer, start, trainer, ranks)
        ranks.from_keeper(lambda: training.open(stack, request.progress))
        return training.run(stop)


class Training:
    """Every rank runs one. Only the keeper's has the folder, and saves and evaluates."""

    def __init__(self, label: str, start: Start, trainer: Trainer, ranks: Ranks) -> None:
        self._label, self._start, self._trainer, self._ranks = label, start, trainer, ranks
        self._settings, self._ledger = start.settings, start.ledger
        self._budget: float = start.settings.seconds or start.settings.steps
        self._saved_at = None if start.state is None else start.ledger.steps
        self._folder: Folder
        self._bar: Progress

    @property
    def _spent(self) -> float:
        """Of the budget, in its unit."""
        return (self._ledger.cpu_seconds or 0) if self._settings.seconds else self._ledger.steps

    def open(self, stack: contextlib.ExitStack, progress: bool) -> None:
        """The keeper takes the folder, until the stack unwinds."""
        start, unit = self._start, "CPU seconds" if self._settings.seconds else "decisions"
        if start.design.module:
            self._checkpoint().policy(network=start.network)  # it must be possible to load it
        self._folder = stack.enter_context(
            open_folder(start.folder, start.latest, self._ledger.steps)
        )
        self._bar = stack.enter_context(Progress(unit, self._budget, self._spent, progress))
        if self._saved_at is not None:
            self._bar.say(f"Resuming at {self._ledger.steps:,} decisions.")

    def run(self, stop: list[int]) -> Run:
        keeper = self._ranks.is_keeper
        try:
            finished = self._train(stop)
        except DivergedError:
            raise
        except BaseException:
            if keeper:  # whatever went wrong, what was learned until then is worth keeping
                with contextlib.suppress(Exception):
                    self._finish()
            raise
        self._ranks.from_keeper(self._finish)
        folder = self._start.folder if keeper else None
        if not finished:
            raise Stopped(folder)
        policy = self._checkpoint().policy(self._settings.seed, network=self._start.network)
        return Run(folder, self._ledger.steps, policy, self._ledger.evaluations if keeper else [])

    def _train(self, stop: list[int]) -> bool:
        """Returns False on a stop, with no evaluation: a launcher soon follows with SIGKILL."""
        every, due = self._settings.eval_every, True
        while not any(self._ranks.gather(lambda: bool(stop))):
            if due or self._spent >= self._budget:
                self._ranks.from_keeper(self._save_and_evaluate)
            if self._spent >= self._budget:
                return True
            before = self._ledger.steps // every
            self._learn()
            due = self._ledger.steps // every > before
        return False

    def _learn(self) -> None:
        settings, ledger, began = self._settings, self._ledger, time.perf_counter()
        with _subnormals_flushed(), _cpu_clock() as clock:
            metrics = self._trainer.learn(self._spent / self._budget)
        check_finite("the loss", metrics.get("train/loss", 0.0))
        steps = settings.games * settings.rollout * self._ranks.count
        seconds = sum(self._ranks.gather(lambda: clock.seconds))
        ledger.steps += steps
        if ledger.cpu_seconds is not None:
            metrics["time/cpu_seconds"] = ledger.cpu_seconds = ledger.cpu_seconds + seconds
        metrics["time/decisions_per_second"] = steps / (time.perf_counter() - began)
        if self._ranks.is_keeper:
            self._folder.log(ledger.steps, metrics)
            self._bar.move_to(self._spent)

    def _finish(self) -> None:
        self._save()
        self._trainer.finish()

    def _save(self) -> None:
        if self._ledger.steps != self._saved_at:
            path = self._folder.save(self._checkpoint(), self._trainer.state())
            self._saved_at = self._ledger.steps
            self._trainer.saved(path)

    def _save_and_evaluate(self) -> None:
        """The weights are safe before the evaluation, which may be slow or fail, begins."""
        settings, ledger = self._settings, self._ledger
        self._save()
        done = {row["opponent"] for row in ledger.evaluations if row["steps"] == ledger.steps}
        if rivals := [rival for rival in self._start.rivals if rival.name not in done]:
            policy = self._checkpoint().policy(network=self._start.network)
            when = {"steps": ledger.steps, "cpu_seconds": ledger.cpu_seconds}
            with random_state_kept():  # so that evaluating more or less often changes no weight
                ledger.evaluations += [
                    when | curve_point(policy, rival, settings, players)
                    for rival in rivals
                    for players in settings.players
                ]
            self._checkpoint().describe(checkpoints_of(self._start.folder)[-1])
            yardstick = settings.spec.yardstick
            for line in self._folder.report(ledger.steps, ledger.evaluations, yardstick):
                self._bar.say(line)
        elif self._spent >= self._budget:  # a smaller budget may have finished it just now
            self._checkpoint().describe(checkpoints_of(self._start.folder)[-1])

    def _checkpoint(self) -> Checkpoint:
        settings, design, weights = self._settings, self._start.design, self._trainer.weights()
        if any(np.isnan(tensor).any() for tensor in weights.values()):
            raise DivergedError("a weight")
        tables = [settings.spec.check_options(settings.table(n)) for n in settings.players]
        training = {
            "trainer": self._label,
            "seed": settings.seed,
            "finished": self._spent >= self._budget,
            "options": tables,
            "settings": settings.as_json(),
            **msgspec.to_builtins(self._ledger),
        }
        if design.module:
            training["answers"] = self._trainer.network.answers(settings.spec, tables)  # type: ignore[attr-defined]
        return Checkpoint(settings.spec, design, weights, training)


class _CpuClock(numba.core.event.Listener):
    """Stands still while Numba compiles or loads a kernel, which is no cost of the method."""

    def __init__(self) -> None:
        self.seconds, self._depth = 0.0, 0

    def on_start(self, _event: Any) -> None:
        self._depth += 1
        self.seconds += time.process_time() if self._depth == 1 else 0

    def on_end(self, _event: Any) -> None:
        self._depth -= 1
        self.seconds -= time.process_time() if self._depth == 0 else 0


@contextlib.contextmanager
def _cpu_clock() -> Iterator[_CpuClock]:
    """Its `seconds` are those of the block, once that has ended."""
    clock, began = _CpuClock(), time.process_time()
    with numba.core.event.install_listener("numba:compiler_lock", clock):
        yield clock
    clock.seconds += time.process_time() - began


@contextlib.contextmanager
def _cpu_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def _subnormals_flushed() -> Iterator[None]:
    """The momentum of an idle unit decays into subnormal floats, on which a CPU is very slow."""
    before = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(before)
