"""Muon for the hidden layers and Adam for the rest, with their state as plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents.networks.policy import Tensors

MOMENTUM = 0.95
# Applied in turn, these odd quintics take any number from 0.02 to 1 to within 0.13 of 1.
_QUINTICS = [(7.687, -21.45, 15.42), (3.285, -2.415, 0.4854), (2.300, -1.669, 0.4188)]


class DivergedError(ValueError):
    """Training has left the finite numbers, so the weights in memory must not be saved."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"training diverged: {what} is not finite (NaN or infinite). A lower learning rate "
            "may help. The last good checkpoint, if any, is kept"
        )


def check_finite(what: str, *arrays: Any) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise DivergedError(what)


class Optimizer:
    """Muon steps along a matrix's momentum with every singular value set to about 1.

    Rare directions are then learned as fast as common ones. (`torch.optim.Muon` computes in
    bfloat16, which is slow on most processors.)
    """

    def __init__(self, network: nn.Module, matrices: Sequence[Tensor], decay: float = 0) -> None:
        """A step shrinks the matrices by `decay` times Muon's rate."""
        self._momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}
        rest = [each for each in network.parameters() if each not in self._momenta]
        self.adam = torch.optim.Adam([{"params": rest}], eps=1e-6, fused=True)
        self._muon_rate, self._decay = 0.0, decay

    def set_rates(self, adam: float, muon: float) -> None:
        self.adam.param_groups[0]["lr"], self._muon_rate = adam, muon

    @torch.no_grad()
    def step(self) -> None:
        self.adam.step()
        for matrix, momentum in self._momenta.items():
            if matrix.grad is not None:
                momentum.lerp_(matrix.grad, 1 - MOMENTUM)
                direction = orthogonalised(matrix.grad.lerp(momentum, MOMENTUM))  # Nesterov's
                matrix.mul_(1 - self._decay * self._muon_rate)
                matrix.sub_(direction, alpha=self._muon_rate)

    def state(self) -> Tensors:
        momenta = {f"muon.{i}": m.cpu().numpy() for i, m in enumerate(self._momenta.values())}
        return adam_state(self.adam) | momenta

    def set_state(self, state: Tensors) -> None:
        state = dict(state)
        for index, momentum in enumerate(self._momenta.values()):
            stored = state.pop(f"muon.{index}", None)
            if stored is None or stored.shape != momentum.shape:
                raise ValueError(_MISFIT)
            momentum.copy_(torch.tensor(stored))
        set_adam_state(self.adam, state)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Roughly U Vᵀ of the matrix U S Vᵀ, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for step, (a, b, c) in enumerate(_QUINTICS):
        gram = x @ x.T
        if step == 0:  # a closer bound on the largest singular value lifts the small ones for free
            bound = gram.norm() + 1e-12
            x, gram = x / bound.sqrt(), gram / bound
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def adam_state(adam: torch.optim.Optimizer) -> Tensors:
    return {
        f"{index}.{name}": value.cpu().numpy()
        for index, moments in adam.state_dict()["state"].items()
        for name, value in moments.items()
    }


def set_adam_state(adam: torch.optim.Optimizer, moments: Tensors) -> None:
    state, known = adam.state_dict(), {key.partition(".")[0] for key in moments}
    expected = {
        f"{index}.{name}": () if name == "step" else tuple(parameter.shape)
        for index, parameter in enumerate(adam.param_groups[0]["params"])
        for name in ("step", "exp_avg", "exp_avg_sq")
        if str(index) in known  # a parameter that has had no gradient has no moments
    }
    if {key: value.shape for key, value in moments.items()} != expected:  # fused Adam checks none
        raise ValueError(_MISFIT)
    for key, value in moments.items():
        index, name = key.split(".")
        state["state"].setdefault(int(index), {})[name] = torch.tensor(value)
    adam.load_state_dict(state)


_MISFIT = "the checkpoint's optimizer state does not fit its network"
