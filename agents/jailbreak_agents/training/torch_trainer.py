"""What the two torch trainers share: their device, their threads, and a clock of CPU time."""

import contextlib
import sys
import time
from collections.abc import Iterator

import torch
from numba.core import event
from threadpoolctl import threadpool_limits

from jailbreak_agents.algorithms.ranks import Ranks
from jailbreak_agents.algorithms.settings import Settings
from jailbreak_agents.training.start import Start
from jailbreak_agents.training.trainer import Trainer


class TorchTrainer(Trainer):
    """A subclass writes `_learn`, which `learn` calls with subnormals off and compiling timed."""

    clock_name = "cpu_seconds"
    clock_unit = "CPU seconds"

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        self.device = _find_device(start.plan.settings.device, start.ranks)
        self._compiling = _CompileTimer()

    @classmethod
    @contextlib.contextmanager
    def process_settings(cls, settings: Settings) -> Iterator[None]:
        threads = torch.get_num_threads()
        torch.set_num_threads(settings.threads)
        try:
            with threadpool_limits(settings.threads, "blas"), torch.enable_grad():
                yield
        finally:
            torch.set_num_threads(threads)

    def learn(self, progress: float) -> dict[str, float]:
        with _subnormals_flushed(), event.install_listener("numba:compiler_lock", self._compiling):
            return self._learn(progress)

    def _learn(self, progress: float) -> dict[str, float]:
        """One rollout and its gradient steps. Returns their metrics."""
        raise NotImplementedError

    def clock(self) -> float:
        """The CPU time of all ranks. Compiling kernels is no cost of a method, and is left out."""
        return sum(self.start.ranks.gather(lambda: time.process_time() - self._compiling.seconds))


def _find_device(name: str, ranks: Ranks) -> torch.device:
    """With several ranks, a bare "cuda" is each rank's own GPU."""
    if name == "cuda" and ranks.count > 1:
        name = f"cuda:{ranks.local_rank}"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"device {name!r} is not available: {reason}") from None
    return device


class _CompileTimer(event.Listener):
    """Adds up the CPU time in which Numba compiles or loads kernels."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._began: list[float] = []  # one kernel's compiling may hold another's

    def on_start(self, _event: event.Event) -> None:
        self._began.append(time.process_time())

    def on_end(self, _event: event.Event) -> None:
        began = self._began.pop()
        if not self._began:
            self.seconds += time.process_time() - began


@contextlib.contextmanager
def _subnormals_flushed() -> Iterator[None]:
    """The momentum of an idle unit decays into subnormal floats, on which a CPU is very slow."""
    were_flushed = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(were_flushed)
