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

    Args:
        network: Adam trains those of its parameters that are not among `matrices`.
        matrices: The parameters that Muon trains.

    Attributes:
        decay: A step shrinks the matrices by this share of Muon's rate.
        max_grad_norm: The norm to which the whole gradient is clipped, or None.
    """

    def __init__(self, network: nn.Module, matrices: Sequence[Tensor]) -> None:
        self._parameters = list(network.parameters())
        for parameter in self._parameters:  # fused Adam walks memory, whatever the strides say
            parameter.data = parameter.data.contiguous()
        self._momenta = {each: torch.zeros_like(each, dtype=torch.float32) for each in matrices}
        rest = [parameter for parameter in self._parameters if parameter not in self._momenta]
        self.adam = torch.optim.Adam([{"params": rest}], eps=1e-6, fused=True)
        self._muon_rate = 0.0
        self.decay = 0.0
        self.max_grad_norm: float | None = None

    def set_rates(self, adam: float, muon: float) -> None:
        """Set the two learning rates, for the steps that follow."""
        self.adam.param_groups[0]["lr"] = adam
        self._muon_rate = muon

    @torch.no_grad()
    def step(self) -> None:
        """Move every parameter that has a gradient."""
        if self.max_grad_norm is not None:
            nn.utils.clip_grad_norm_(self._parameters, self.max_grad_norm)
        self.adam.step()
        for matrix, momentum in self._momenta.items():
            if matrix.grad is None:
                continue
            gradient = matrix.grad.float()
            momentum.lerp_(gradient, 1 - MOMENTUM)
            nesterov = gradient.lerp(momentum, MOMENTUM)
            matrix.mul_(1 - self.decay * self._muon_rate)
            matrix.sub_(orthogonalised(nesterov), alpha=self._muon_rate)

    def state(self) -> Tensors:
        """A copy of Adam's moments and Muon's momenta, for a checkpoint."""
        state = torch_state(self.adam)
        for index, momentum in enumerate(self._momenta.values()):
            state[f"muon.{index}"] = as_array(momentum)
        return state

    def set_state(self, state: Tensors) -> None:
        """Go on from what `state` gave, or raise ValueError if that does not fit the network."""
        state = dict(state)
        for index, momentum in enumerate(self._momenta.values()):
            stored = state.pop(f"muon.{index}", None)
            if stored is None or stored.shape != momentum.shape:
                raise ValueError(_MISFIT)
            momentum.copy_(torch.tensor(stored))
        set_adam_state(self.adam, state)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Roughly U Vᵀ of the matrix U S Vᵀ, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:  # the Gram matrix of the shorter side is cheaper
        return orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for step, (a, b, c) in enumerate(_QUINTICS):
        gram = x @ x.T
        if step == 0:  # a closer bound on the largest singular value lifts the small ones for free
            bound = gram.norm() + 1e-12
            x = x / bound.sqrt()
            gram = gram / bound
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)  # b G + c G²
        x = torch.addmm(x, polynomial, x, beta=a)  # a singular value s becomes a s + b s³ + c s⁵
    return x


def torch_state(optimizer: torch.optim.Optimizer) -> Tensors:
    """The state of one of torch's optimizers, under keys such as "3.exp_avg" for parameter 3."""
    return {
        f"{index}.{name}": as_array(torch.as_tensor(value))
        for index, moments in optimizer.state_dict()["state"].items()
        for name, value in moments.items()
        if value is not None
    }


def set_torch_state(optimizer: torch.optim.Optimizer, moments: Tensors) -> None:
    """Load what `torch_state` gave into one of torch's optimizers."""
    state = optimizer.state_dict()
    for key, value in moments.items():
        index, name = key.split(".")
        state["state"].setdefault(int(index), {})[name] = torch.tensor(value)
    optimizer.load_state_dict(state)


def set_adam_state(adam: torch.optim.Optimizer, moments: Tensors) -> None:
    """`set_torch_state`, after a check of the shapes: fused Adam makes none."""
    trained = {key.partition(".")[0] for key in moments}  # the others have had no gradient yet
    expected: dict[str, tuple[int, ...]] = {}
    for index, parameter in enumerate(adam.param_groups[0]["params"]):
        if str(index) in trained:
            expected[f"{index}.step"] = ()
            expected[f"{index}.exp_avg"] = tuple(parameter.shape)
            expected[f"{index}.exp_avg_sq"] = tuple(parameter.shape)
    if {key: value.shape for key, value in moments.items()} != expected:
        raise ValueError(_MISFIT)
    set_torch_state(adam, moments)
