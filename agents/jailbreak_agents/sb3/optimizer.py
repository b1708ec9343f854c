"""`MovePolicy`'s default optimizer."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from jailbreak_agents import legacy
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.networks.modules import Network
from jailbreak_agents.networks.optimizer import Optimizer

MUON_RATE = 10  # as a multiple of the model's learning rate
MUON_BATCH = 512  # with fewer decisions in a minibatch, such as SB3's default of 64, Adam is better


class MuonAndAdam(torch.optim.Optimizer):
    """Muon for the hidden layers and Adam for the rest, or in small minibatches Adam alone.

    The policy sets `batch_size` before each step.
    """

    def __init__(self, network: Network, lr: float) -> None:
        super().__init__(network.parameters(), {"lr": lr})
        self._network = network
        self.batch_size = 0

    def __getstate__(self) -> dict[str, Any]:
        """Torch's own leaves a subclass's attributes out of a copy."""
        own = ("_network", "batch_size", "_optimizers")
        return super().__getstate__() | {name: getattr(self, name) for name in own}

    @functools.cached_property
    def _optimizers(self) -> dict[str, Optimizer]:
        """By minibatch size. Made late, since SB3 moves a policy to its device once it is built."""
        return {
            "small": Optimizer(self._network, []),
            "large": Optimizer(self._network, self._network.hidden_matrices()),
        }

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = closure() if closure else None
        rate = self.param_groups[0]["lr"]
        optimizer = self._optimizers["small" if self.batch_size < MUON_BATCH else "large"]
        optimizer.set_rates(adam=rate, muon=MUON_RATE * rate)
        optimizer.step()
        return loss

    def moments(self) -> Tensors:
        """The state as plain arrays, which is how a checkpoint holds it."""
        return {
            f"{size}/{name}": array
            for size, optimizer in self._optimizers.items()
            for name, array in optimizer.state().items()
        }

    def set_moments(self, moments: Mapping[str, Any]) -> None:
        """Restore what `moments` gave, from arrays or tensors."""
        for size, optimizer in self._optimizers.items():
            prefix = f"{size}/"
            optimizer.set_state(
                {
                    name.removeprefix(prefix): torch.as_tensor(array).cpu().numpy()
                    for name, array in moments.items()
                    if name.startswith(prefix)
                }
            )

    def state_dict(self) -> dict[str, Any]:
        state = {name: torch.from_numpy(array) for name, array in self.moments().items()}
        return super().state_dict() | {"state": state}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        state_dict = legacy.sb3_optimizer_state(state_dict, super().state_dict()["param_groups"])
        self.set_moments(state_dict["state"])
        super().load_state_dict(state_dict | {"state": {}})
