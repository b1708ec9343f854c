"""Where torch runs, and its state as plain arrays, so that a run resumes with no unpickling."""

import contextlib
from collections.abc import Iterator

import torch
from threadpoolctl import threadpool_limits

from jailbreak_agents.networks.checkpoint import Tensors


def find_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"device {name!r} is not available: {reason}") from None
    return device


@contextlib.contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpool_limits(count, "blas"):
            yield
    finally:
        torch.set_num_threads(before)


def weights_of(module: torch.nn.Module) -> Tensors:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def set_weights(module: torch.nn.Module, weights: Tensors) -> None:
    try:
        module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    except RuntimeError as error:
        raise ValueError(f"the weights do not fit the network: {error}") from None


def moments_of(optimizer: torch.optim.Optimizer) -> Tensors:
    return {
        f"{index}.{name}": value.cpu().numpy()
        for index, moments in optimizer.state_dict()["state"].items()
        for name, value in moments.items()
    }


def set_moments(optimizer: torch.optim.Optimizer, moments: Tensors) -> None:
    state = optimizer.state_dict()
    shapes = [parameter.shape for parameter in optimizer.param_groups[0]["params"]]
    expected = {
        f"{index}.{name}": () if name == "step" else tuple(shape)
        for index, shape in enumerate(shapes)
        for name in ("step", "exp_avg", "exp_avg_sq")
    }
    # Fused Adam checks no shapes. Before the first update there are no moments at all.
    if moments and {key: value.shape for key, value in moments.items()} != expected:
        raise ValueError("the checkpoint's optimizer state does not fit its network")
    for key, value in moments.items():
        index, name = key.split(".")
        state["state"].setdefault(int(index), {})[name] = torch.tensor(value)
    optimizer.load_state_dict(state)
