"""What the loop of a run asks of a trainer."""

import abc
import contextlib
import time
from typing import Any

from jailbreak_agents.algorithms.settings import Settings
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.training.start import Start


class Trainer(abc.ABC):
    """Builds a network from a `Start`, and improves it. Every rank has one.

    The constructor takes over `start.weights` and `start.state` where there are any, and refuses
    what it cannot train. Nothing has been written by then.
    """

    # The ledger's entry for the time that `clock` counts, and its unit on the progress bar.
    clock_name = "wall_seconds"
    clock_unit = "seconds"

    def __init__(self, start: Start) -> None:
        self.start = start

    @classmethod
    def process_settings(cls, settings: Settings) -> contextlib.AbstractContextManager[object]:
        """What is to hold in this process from before the trainer is built until the run ends."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def learn(self, progress: float) -> dict[str, float]:
        """Train on one rollout, and return metrics. `progress` goes from 0 to 1 over the run."""

    @abc.abstractmethod
    def weights(self) -> Tensors:
        """The network's weights, under the names that a checkpoint gives them."""

    @abc.abstractmethod
    def state(self) -> Tensors:
        """All else that a resumed run needs, which it finds in `start.state`."""

    @property
    def decisions(self) -> int:
        """How many one call of `learn` makes, on all ranks together."""
        settings = self.start.plan.settings
        return settings.games * settings.rollout * self.start.ranks.count

    def clock(self) -> float:
        """A reading in seconds, the same on every rank. The loop takes one around each `learn`."""
        return self.start.ranks.from_writer(time.perf_counter)

    def notes(self) -> dict[str, Any]:
        """More entries for a checkpoint's description."""
        return {}

    def after_save(self, is_last: bool) -> None:  # noqa: B027
        """Called on the writer, once the folder has a checkpoint of the present weights."""
