"""The processes of one run, and what they tell each other: JSON and arrays, never a pickle."""

import datetime
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import safetensors.numpy

from jailbreak_agents.networks.checkpoint import serialised
from jailbreak_agents.networks.inputs import Tensors

if TYPE_CHECKING:
    from torch import nn

Result = TypeVar("Result")

# How long to wait for another rank. The writer sends nothing for as long as it evaluates.
TIMEOUT = datetime.timedelta(minutes=30)
WRITER_TIMEOUT = datetime.timedelta(days=7)


class LostRankError(ConnectionError):
    """Another process of the run has ended, or cannot be reached."""


class Ranks:
    """This process's place among those of a run. One of them, the writer, has the run's folder.

    This class is a process that trains alone. A subclass for several overrides `exchange`.

    Args:
        rank: The number of this process, from 0.
        count: How many processes there are.
        local_rank: Its number among the processes of its own machine.
    """

    def __init__(self, rank: int = 0, count: int = 1, local_rank: int = 0) -> None:
        self.rank = rank
        self.count = count
        self.local_rank = local_rank
        self.writer = 0

    def exchange(self, message: bytes, timeout: datetime.timedelta) -> list[bytes]:
        """Send a message to all ranks, and return the message of each, in their order.

        Raises LostRankError if one has ended, or has sent nothing within the timeout.
        """
        return [message]

    def average_gradients(self, module: "nn.Module") -> None:
        """Replace a torch module's gradients by their mean over the ranks. Alone, they stay."""

    @property
    def is_writer(self) -> bool:
        return self.rank == self.writer

    def gather(
        self, work: Callable[[], Result], timeout: datetime.timedelta = TIMEOUT
    ) -> list[Result]:
        """Each rank's result of the work, sent as JSON. If it fails on any, it fails on all."""
        if self.count == 1:
            return [work()]
        try:
            result = work()
        except (ValueError, OSError) as error:
            failure = {"failure": f"rank {self.rank} failed: {error}"}
            self.exchange(json.dumps(failure).encode(), TIMEOUT)
            raise
        messages = self.exchange(json.dumps({"result": result}).encode(), timeout)
        answers = [json.loads(message) for message in messages]
        for answer in answers:
            if "failure" in answer:
                raise ValueError(answer["failure"])
        return [answer["result"] for answer in answers]

    def from_writer(self, work: Callable[[], Result]) -> Result:
        """Have the writer alone do the work, and return its result on every rank."""
        results = self.gather(lambda: [work()] if self.is_writer else [], WRITER_TIMEOUT)
        return results[self.writer][0]

    def tensors_from_writer(self, tensors: Tensors) -> Tensors:
        """The writer's `tensors`, on every rank."""
        if self.count == 1:
            return tensors
        messages = self.exchange(serialised(tensors) if self.is_writer else b"", TIMEOUT)
        return safetensors.numpy.load(messages[self.writer])
