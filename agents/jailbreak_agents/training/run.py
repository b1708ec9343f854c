"""The loop around any learner: learn, and from time to time save and evaluate."""

import contextlib
import random
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from jailbreak_agents.networks.checkpoint import Checkpoint, checkpoints_of
from jailbreak_agents.networks.policy import Tensors
from jailbreak_agents.training.api import Run
from jailbreak_agents.training.evaluation import OPPONENTS, evaluate
from jailbreak_agents.training.folder import Folder, open_folder
from jailbreak_agents.training.optimizer import DivergedError, check_finite
from jailbreak_agents.training.plan import Plan, make_plan
from jailbreak_agents.training.ranks import Ranks
from jailbreak_agents.training.selfplay import PPO, TD
from jailbreak_agents.training.settings import Settings, TrainSettings
from jailbreak_agents.training.stopping import Stopped, stop_requests
from jailbreak_agents.users_code import random_state_kept
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import describe_exception, place_in_user_code


class Learner(Protocol):
    def learn(self, progress: float) -> dict[str, float]:
        """Train on one rollout, and return metrics. `progress` goes from 0 to 1 over the run."""

    def weights(self) -> Tensors: ...

    def optimizer_state(self) -> Tensors: ...

    def saved(self, checkpoint: Path) -> None:
        """Called after each new checkpoint."""

    def export(self, folder: Path) -> None:
        """Called last, to write any files of its own."""


def run_training(
    kind: type[Settings], path: Path, given: dict[str, Any], resume: bool, progress: bool
) -> Run:
    with contextlib.ExitStack() as stack:
        stack.enter_context(random_state_kept())
        ranks = stack.enter_context(Ranks(distributed=kind is not TrainSettings))
        plan = make_plan(kind, path, given, resume, ranks)
        settings = plan.start.settings
        stop = stack.enter_context(stop_requests())
        stack.enter_context(_cpu_threads(settings.threads))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(_users_code_blamed())
        seed = derive_seed(settings.seed, OPPONENTS, ranks.rank, plan.start.steps) >> 32
        random.seed(seed)  # for users' policies and networks that draw on these
        np.random.seed(seed)

        if kind is TrainSettings:
            from jailbreak_agents.training.train import Masked  # SB3 takes a second to import

            training = Training(plan, Masked(plan, ranks), ranks)
        else:
            learner = TD if plan.start.design.afterstates else PPO
            training = Training(plan, learner(plan, ranks), ranks)
        ranks.from_keeper(lambda: training.open(stack, progress))
        return training.run(stop)


class Training:
    """Every rank runs one. Only the keeper's has the folder, and saves and evaluates."""

    def __init__(self, plan: Plan, learner: Learner, ranks: Ranks) -> None:
        self._plan, self._learner, self._ranks = plan, learner, ranks
        self._settings: Settings = plan.start.settings
        self._steps, self._evaluations = plan.start.steps, list(plan.start.evaluations)
        self._saved_at = None if plan.start.optimizer is None else self._steps
        self._folder: Folder

    def open(self, stack: contextlib.ExitStack, progress: bool) -> None:
        """The keeper takes the folder, until the stack unwinds."""
        opened = open_folder(self._plan.folder, self._saved_at, self._settings.steps, progress)
        self._folder = stack.enter_context(opened)
        if self._saved_at is not None:
            self._folder.say(f"Resuming at {self._steps:,} decisions.")

    def run(self, stop: threading.Event) -> Run:
        keeper, folder = self._ranks.is_keeper, self._plan.folder
        try:
            finished = self._train(stop)
        except DivergedError:
            raise
        except BaseException:
            if keeper:  # whatever went wrong, what was learned until then is worth keeping
                with contextlib.suppress(ValueError, OSError):
                    self._finish()
            raise
        self._ranks.from_keeper(self._finish)
        if not finished:
            raise Stopped(f"Stopped and saved in {folder}. --resume goes on." if keeper else "")
        policy = self._checkpoint().policy(self._settings.seed, network=self._plan.network)
        return Run(folder if keeper else None, self._steps, policy, self._evaluations * keeper)

    def _train(self, stop: threading.Event) -> bool:
        """Returns False on a stop, with no evaluation: a launcher soon follows with SIGKILL."""
        settings, due = self._settings, True
        while not any(self._ranks.gather(stop.is_set)):
            if due or self._steps >= settings.steps:
                self._ranks.from_keeper(self._save_and_evaluate)
            if self._steps >= settings.steps:
                return True
            before = self._steps // settings.eval_every
            self._learn()
            due = self._steps // settings.eval_every > before
        return False

    def _learn(self) -> None:
        settings, began = self._settings, time.perf_counter()
        with _subnormals_flushed():
            metrics = self._learner.learn(self._steps / settings.steps)
        check_finite("the loss", metrics.get("train/loss", 0.0))
        steps = settings.games * settings.rollout * self._ranks.count
        self._steps += steps
        metrics["time/decisions_per_second"] = steps / (time.perf_counter() - began)
        if self._ranks.is_keeper:
            self._folder.log(self._steps, metrics)

    def _finish(self) -> None:
        self._save()
        self._learner.export(self._plan.folder)

    def _save(self) -> None:
        if self._steps != self._saved_at:
            path = self._folder.save(self._checkpoint(), self._learner.optimizer_state())
            self._saved_at = self._steps
            self._learner.saved(path)

    def _save_and_evaluate(self) -> None:
        """The weights are safe before the evaluation, which may be slow or fail, begins."""
        settings, steps, checkpoint = self._settings, self._steps, self._checkpoint()
        self._save()
        done = {row["opponent"] for row in self._evaluations if row["steps"] == steps}
        if rivals := [rival for rival in self._plan.rivals if rival.name not in done]:
            policy = checkpoint.policy(network=self._plan.network)
            with random_state_kept():  # so that evaluating more or less often changes no weight
                self._evaluations += [
                    {"steps": steps, **evaluate(policy, rival, settings, players)}
                    for rival in rivals
                    for players in settings.players
                ]
            checkpoint.describe(checkpoints_of(self._plan.folder)[-1])
            self._folder.report(steps, self._evaluations, settings.spec.yardstick)

    def _checkpoint(self) -> Checkpoint:
        settings, weights = self._settings, self._learner.weights()
        training = {
            "trainer": settings.trainer,
            "seed": settings.seed,
            "steps": self._steps,
            "options": [settings.spec.check_options(settings.table(n)) for n in settings.players],
            "settings": settings.as_json(),
            "digests": self._plan.digests,
            "evaluations": self._evaluations,
        }
        if any(np.isnan(tensor).any() for tensor in weights.values()):
            raise DivergedError("a weight")
        return Checkpoint(settings.spec, self._plan.start.design, weights, training)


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


@contextlib.contextmanager
def _users_code_blamed() -> Iterator[None]:
    """An opponent or a network that raises or exits ends the run with an error that says where."""
    try:
        yield
    except (ValueError, OSError):
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, SystemExit) or place_in_user_code(error):
            raise ValueError(
                f"training stopped: a policy or network {describe_exception(error)}"
            ) from error
        raise
