"""The attributes that a user's algorithm adds: saved, restored, and compared between processes."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents.algorithms import Learner
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.networks.modules import as_array, set_weights, weights_of
from jailbreak_agents.networks.optimizer import set_torch_state, torch_state

OWN = "own/"  # among a checkpoint's state, their arrays are called "own/ATTRIBUTE/PART"
COMPARED = 256  # values of a module that are compared between processes

_OURS = ("settings", "network", "optimizer", "games", "rollout", "ranks", "rng", "progress")
_STORABLE = nn.Module | torch.optim.Optimizer | Tensor | np.ndarray | np.generic | int | float | str


def own_state(learner: Learner) -> Tensors:
    return {
        f"{OWN}{name}/{part}": array
        for name, value in _own_attributes(learner).items()
        for part, array in _as_arrays(value).items()
    }


def set_own_state(learner: Learner, state: Tensors) -> None:
    attributes: dict[str, Tensors] = defaultdict(dict)
    for key, array in state.items():
        if key.startswith(OWN):
            name, _, part = key.removeprefix(OWN).partition("/")
            attributes[name][part] = array
    for name, parts in attributes.items():
        if not _is_own(name):
            raise ValueError(f"the checkpoint's state names {name[:80]!r}, which it may not set")
        _restore(learner, name, parts)


def check_own_attributes(learner: Learner) -> None:
    """Refuse an attribute that cannot be saved, or a module whose weights differ between ranks."""
    attributes = _own_attributes(learner)
    if learner.ranks.count == 1:
        return
    samples = {name: _sample_of_weights(value) for name, value in attributes.items()}
    first, *others = learner.ranks.gather(lambda: samples)
    for name, sample in first.items():
        for other in others:
            # Different processors round differently.
            if sample and not np.allclose(sample, other.get(name, np.nan), rtol=1e-3, atol=1e-4):
                raise ValueError(
                    f"each process is training its own {type(learner).__name__}.{name}. Make it a "
                    "part of your network, or call self.ranks.average_gradients on it before its "
                    "optimizer's step, in after_update"
                )


def _own_attributes(learner: Learner) -> dict[str, object]:
    """Those that a checkpoint must hold. Raises ValueError for one that it cannot."""
    attributes = {name: value for name, value in vars(learner).items() if _is_own(name)}
    for name, value in attributes.items():
        is_numeric = not isinstance(value, np.ndarray) or value.dtype.kind in "biuf"
        if not (value is None or (isinstance(value, _STORABLE) and is_numeric)):
            raise ValueError(
                f"a checkpoint cannot hold {type(learner).__name__}.{name}, a "
                f"{type(value).__name__}, so a resumed run would lose it. Keep its state in "
                "modules, optimizers, tensors, arrays, numbers or text. If it may begin anew, "
                f"call it _{name}"
            )
    return attributes


def _is_own(name: str) -> bool:
    return name not in _OURS and not name.startswith("_")


def _sample_of_weights(value: object) -> list[float]:
    parameters = list(value.parameters()) if isinstance(value, nn.Module) else [value]
    parts = [each.detach().flatten() for each in parameters if isinstance(each, nn.Parameter)]
    if not parts:
        return []
    weights = torch.cat(parts)
    return weights[:: len(weights) // COMPARED + 1].float().nan_to_num().tolist()


def _as_arrays(value: object) -> Tensors:
    if isinstance(value, nn.Module):
        return weights_of(value)
    if isinstance(value, torch.optim.Optimizer):
        rates = [float(group.get("lr", 0)) for group in value.param_groups]
        return torch_state(value) | {"#rates": np.array(rates)}
    if isinstance(value, Tensor):
        return {"#tensor": as_array(value)}
    if isinstance(value, np.ndarray):
        return {"#array": value.copy()}
    if isinstance(value, str):
        return {"#text": np.frombuffer(value.encode(), np.uint8)}
    if value is None:
        return {"#none": np.zeros(0)}
    return {"#number": np.array(value)}


def _restore(learner: Learner, name: str, parts: Tensors) -> None:
    present = getattr(learner, name, None)
    if "#number" in parts:
        setattr(learner, name, parts["#number"].item())
    elif "#text" in parts:
        setattr(learner, name, parts["#text"].tobytes().decode())
    elif "#none" in parts:
        setattr(learner, name, None)
    elif "#array" in parts:
        setattr(learner, name, parts["#array"].copy())
    elif "#tensor" in parts and isinstance(present, Tensor):
        stored = torch.tensor(parts["#tensor"], device=present.device)
        if present.is_floating_point() and stored.is_floating_point():
            stored = stored.to(present.dtype)  # a checkpoint cannot hold every width of float
        present.data = stored  # an optimizer may hold it
    elif "#tensor" in parts:
        setattr(learner, name, torch.tensor(parts["#tensor"], device=learner.rollout.device))
    elif isinstance(present, nn.Module):
        set_weights(present, parts)
    elif isinstance(present, torch.optim.Optimizer):
        rates = parts.pop("#rates", ())
        set_torch_state(present, parts)
        for group, rate in zip(present.param_groups, rates, strict=False):
            group["lr"] = float(rate)
    else:
        raise ValueError(
            f"the checkpoint holds the module or optimizer {name[:80]!r}, so "
            f"{type(learner).__name__}.setup must make it"
        )
