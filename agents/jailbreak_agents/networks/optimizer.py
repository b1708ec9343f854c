"""Muon for the hidden layers and Adam for the rest, with their state as plain arrays."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.networks.modules import as_array

MOMENTUM = 0.95
# Applied in turn, these odd quintics take any number from 0.02 to 1 to within 0.13 of 1.
_QUINTICS = [(7.687, -21.45, 15.42), (3.285, -2.415, 0.4854), (2.300, -1.669, 0.4188)]
_MISFIT = "the checkpoint's optimizer state does not fit its network"


class Optimizer:
    """Muon steps along a matrix's momentum with every singular value set to about 1.

    Rare directions are then learned as fast as common ones. (`torch.optim.Muon` computes in
    bfloat16, which is slow on most processors.)
    """

    def __init__(
        self,
        network: nn.Module,
        matrices: Sequence[Tensor],
        decay: float = 0,
        max_grad_norm: float | None = None,
    ) -> None:
        """A step shrinks the matrices by `decay` times Muon's rate."""
        self._parameters = list(network.parameters())
        for each in self._parameters:  # fused Adam walks memory, whatever the strides say
            each.data = each.data.contiguous()
        self._momenta = {each: torch.zeros_like(each, dtype=torch.float32) for each in matrices}
        rest = [each for each in self._parameters if each not in self._momenta]
        self.adam = torch.optim.Adam([{"params": rest}], eps=1e-6, fused=True)
        self._muon_rate, self._decay, self._max_grad_norm = 0.0, decay, max_grad_norm

    def set_rates(self, adam: float, muon: float) -> None:
        self.adam.param_groups[0]["lr"], self._muon_rate = adam, muon

    @torch.no_grad()
    def step(self) -> None:
        if self._max_grad_norm is not None:
            nn.utils.clip_grad_norm_(self._parameters, self._max_grad_norm)
        self.adam.step()
        for matrix, momentum in self._momenta.items():
            if matrix.grad is not None:
                gradient = matrix.grad.float()
                momentum.lerp_(gradient, 1 - MOMENTUM)
                direction = orthogonalised(gradient.lerp(momentum, MOMENTUM))  # Nesterov's
                matrix.mul_(1 - self._decay * self._muon_rate)
                matrix.sub_(direction, alpha=self._muon_rate)

    def state(self) -> Tensors:
        momenta = {f"muon.{i}": as_array(each) for i, each in enumerate(self._momenta.values())}
        return torch_state(self.adam) | momenta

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


def torch_state(optimizer: torch.optim.Optimizer) -> Tensors:
    """The state of one of torch's optimizers, by the number of each parameter."""
    return {
        f"{index}.{name}": as_array(torch.as_tensor(value))
        for index, moments in optimizer.state_dict()["state"].items()
        for name, value in moments.items()
        if value is not None
    }


def set_torch_state(optimizer: torch.optim.Optimizer, moments: Tensors) -> None:
    state = optimizer.state_dict()
    for key, value in moments.items():
        index, name = key.split(".")
        state["state"].setdefault(int(index), {})[name] = torch.tensor(value)
    optimizer.load_state_dict(state)


def set_adam_state(adam: torch.optim.Optimizer, moments: Tensors) -> None:
    """`set_torch_state`, after a check of the shapes: fused Adam makes none."""
    known = {key.partition(".")[0] for key in moments}
    expected = {
        f"{index}.{name}": () if name == "step" else tuple(parameter.shape)
        for index, parameter in enumerate(adam.param_groups[0]["params"])
        for name in ("step", "exp_avg", "exp_avg_sq")
        if str(index) in known  # a parameter that has had no gradient has no moments
    }
    if {key: value.shape for key, value in moments.items()} != expected:
        raise ValueError(_MISFIT)
    set_torch_state(adam, moments)
