"""The processes of one run under `torchrun`. Without it there is one, and all this is a no-op."""

import os
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from jailbreak_agents.training.tensors import find_device


class Ranks:
    def __init__(self) -> None:
        self.count = int(os.environ.get("WORLD_SIZE", 1))
        self.rank = int(os.environ.get("RANK", 0))

    def device(self, name: str) -> torch.device:
        """With several ranks, a bare "cuda" is each rank's own GPU."""
        if name == "cuda" and self.count > 1:
            name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        return find_device(name)

    def __enter__(self) -> "Ranks":
        if self.count > 1:
            # The gradients are under a megabyte, so gloo serves for GPUs too.
            dist.init_process_group("gloo")
        return self

    def __exit__(self, *_error: Any) -> None:
        if self.count > 1:
            dist.destroy_process_group()

    def from_first(self, work: Callable[[], Any]) -> Any:
        """Do the work on rank 0, which alone sees the run's folder, and give all its result."""
        if self.count == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.rank == 0:
            try:
                outcome[0] = work()
            except (ValueError, OSError) as error:
                outcome[1] = error
        dist.broadcast_object_list(outcome)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]

    def any(self, flag: bool) -> bool:
        if self.count == 1:
            return flag
        total = torch.tensor([int(flag)])
        dist.all_reduce(total)
        return bool(total.item())

    def average_gradients(self, module: torch.nn.Module) -> None:
        if self.count == 1:
            return
        gradients = [p.grad for p in module.parameters() if p.grad is not None]
        flat = torch.cat([gradient.flatten() for gradient in gradients])
        dist.all_reduce(flat)
        for gradient, part in zip(
            gradients, flat.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(part.view_as(gradient) / self.count)
