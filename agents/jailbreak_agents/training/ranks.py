"""The processes of one run under `torchrun`. Without it there is one, and nothing is sent."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


class Ranks:
    """One of them, the `keeper`, reads and writes the run's folder."""

    def __init__(self, distributed: bool = True) -> None:
        self.count = max(int(os.environ.get("WORLD_SIZE") or 1), 1) if distributed else 1
        self.rank = self.keeper = 0  # alone, whatever RANK a scheduler has left behind

    def __enter__(self) -> Self:
        if self.count > 1:
            dist.init_process_group("gloo")  # the gradients are small, so it serves for GPUs too
            self.rank = dist.get_rank()
        return self

    def __exit__(self, *_error: Any) -> None:
        if self.count > 1:
            dist.destroy_process_group()

    @property
    def is_keeper(self) -> bool:
        return self.rank == self.keeper

    def device(self, name: str) -> torch.device:
        """With several ranks, a bare "cuda" is each rank's own GPU."""
        if name == "cuda" and self.count > 1:
            name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        try:
            device = torch.device(name)
            torch.zeros(1, device=device).item()
        except (RuntimeError, AssertionError, ImportError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"device {name!r} is not available: {reason}") from None
        return device

    def gather(self, work: Callable[[], T]) -> list[T]:
        """Each rank's result of the work. If it fails on any, it fails on all."""
        if self.count == 1:
            return [work()]
        try:
            result = work()
        except (ValueError, OSError) as error:
            self._exchange((None, f"rank {self.rank} failed: {error}"))
            raise
        results, failures = zip(*self._exchange((result, "")), strict=True)
        if any(failures):
            raise ValueError(next(filter(None, failures)))
        return list(results)

    def from_keeper(self, work: Callable[[], T]) -> T:
        results: list[Any] = self.gather(lambda: work() if self.is_keeper else None)
        return results[self.keeper]

    def average_gradients(self, module: torch.nn.Module) -> None:
        if self.count == 1:
            return
        parameters = [each for each in module.parameters() if each.requires_grad]
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        flat = torch.cat([gradient.flatten() for gradient in gradients]) / self.count
        with _connected():
            dist.all_reduce(flat)
        for each, part in zip(parameters, flat.split([p.numel() for p in parameters]), strict=True):
            each.grad = part.view_as(each)

    def _exchange(self, message: Any) -> list[Any]:
        messages = [None] * self.count
        with _connected():
            dist.all_gather_object(messages, message)
        return messages


@contextlib.contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise ConnectionError(f"another rank was lost; --resume goes on ({reason})") from None
