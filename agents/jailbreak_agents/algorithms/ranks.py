"""The processes of one run, and what they tell each other: JSON and arrays, never a pickle."""

import contextlib
import datetime
import json
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import safetensors.numpy
import torch
import torch.distributed as dist

from jailbreak_agents.networks.checkpoint import serialised
from jailbreak_agents.networks.inputs import Tensors

# Gloo takes a silent rank for lost. The keeper is silent for as long as it evaluates.
SILENCE, KEEPERS_SILENCE = datetime.timedelta(minutes=30), datetime.timedelta(days=7)


class LostRankError(ConnectionError):
    """Another process of the run has ended, or cannot be reached."""


class Ranks:
    """One of them, the `keeper`, reads and writes the run's folder. Alone, it sends nothing."""

    def __init__(self, group: Any = None, local_rank: int = 0) -> None:
        self._group, self._local_rank = group, local_rank
        self.rank: int = group.rank() if group else 0
        self.count: int = group.size() if group else 1
        self.keeper = 0

    @property
    def is_keeper(self) -> bool:
        return self.rank == self.keeper

    def device(self, name: str) -> torch.device:
        """With several ranks, a bare "cuda" is each rank's own GPU."""
        if name == "cuda" and self.count > 1:
            name = f"cuda:{self._local_rank}"
        try:
            device = torch.device(name)
            torch.zeros(1, device=device).item()
        except (RuntimeError, AssertionError, ImportError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"device {name!r} is not available: {reason}") from None
        return device

    def gather(self, work: Callable[[], Any], silence: datetime.timedelta = SILENCE) -> list[Any]:
        """Each rank's result of the work, through JSON. If it fails on any, it fails on all."""
        if self.count == 1:
            return [work()]
        try:
            message = [work(), ""]
        except (ValueError, OSError) as error:
            self._exchange(json.dumps([None, f"rank {self.rank} failed: {error}"]).encode())
            raise
        received = self._exchange(json.dumps(message).encode(), silence)
        results, failures = zip(*map(json.loads, received), strict=True)
        if any(failures):
            raise ValueError(next(filter(None, failures)))
        return list(results)

    def from_keeper(self, work: Callable[[], Any]) -> Any:
        return self.gather(lambda: work() if self.is_keeper else None, KEEPERS_SILENCE)[self.keeper]

    def keepers_tensors(self, tensors: Tensors) -> Tensors:
        if self.count == 1:
            return tensors
        received = self._exchange(serialised(tensors) if self.is_keeper else b"")
        return safetensors.numpy.load(received[self.keeper])

    def average_gradients(self, module: torch.nn.Module) -> None:
        if self.count == 1:
            return
        parameters = [each for each in module.parameters() if each.requires_grad]
        for each in parameters:
            each.grad = torch.zeros_like(each) if each.grad is None else each.grad
        gradients: list[Any] = [each.grad for each in parameters]
        flat = torch.cat([gradient.flatten().float() for gradient in gradients]) / self.count
        self._sum(flat)
        for gradient, part in zip(
            gradients, flat.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(part.view(gradient.shape))

    def _exchange(self, message: bytes, silence: datetime.timedelta = SILENCE) -> list[bytes]:
        """Each rank fills its own part of a row of zeros, so that their sum holds every part."""
        sizes = torch.zeros(self.count, dtype=torch.int64)
        sizes[self.rank] = len(message)
        self._sum(sizes, silence)
        row = torch.zeros(int(sizes.sum()), dtype=torch.uint8)
        parts = [part.numpy() for part in row.split(sizes.tolist())]
        parts[self.rank][:] = np.frombuffer(message, np.uint8)
        self._sum(row)
        return [part.tobytes() for part in parts]

    def _sum(self, tensor: torch.Tensor, silence: datetime.timedelta = SILENCE) -> None:
        options = dist.AllreduceOptions()
        options.timeout = silence
        try:
            self._group.allreduce([tensor], options).wait()
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise LostRankError(f"another rank was lost; --resume goes on ({reason})") from None


def on_this_machine(store: Any, rank: int, count: int) -> Ranks:
    """Join ranks that have met in a store. They listen on the loopback address alone."""
    gloo: Any = dist.ProcessGroupGloo
    options = gloo._Options()  # torch has no public way to choose an address
    options._devices = [gloo.create_device(hostname="127.0.0.1")]
    options._timeout = KEEPERS_SILENCE
    return Ranks(gloo(store, rank, count, options), rank)


def launched_count() -> int:
    """How many processes a launcher such as `torchrun` has started."""
    return max(int(os.environ.get("WORLD_SIZE") or 1), 1)


@contextlib.contextmanager
def as_launched() -> Iterator[Ranks]:
    """Join the ranks of that launcher. The gradients are small, so gloo serves for GPUs too."""
    dist.init_process_group("gloo", timeout=KEEPERS_SILENCE)
    try:
        yield Ranks(dist.group.WORLD, int(os.environ.get("LOCAL_RANK", 0)))
    finally:
        dist.destroy_process_group()
