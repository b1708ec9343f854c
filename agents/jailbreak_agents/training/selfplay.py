"""Builds what a `Learner` is handed, and puts its state into checkpoints and back."""

import warnings
from typing import Any

import numpy as np
import torch

from jailbreak_agents.algorithms import Learner
from jailbreak_agents.algorithms.games import TrainingGames
from jailbreak_agents.algorithms.rollout import Rollout
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.networks.modules import (
    AfterstateNetwork,
    Network,
    PolicyNetwork,
    as_array,
    set_weights,
    weights_of,
)
from jailbreak_agents.networks.optimizer import Optimizer, set_torch_state, torch_state
from jailbreak_agents.networks.user_module import NETWORK_DIGEST, UserNetwork, build
from jailbreak_agents.training.kinds import Plan
from jailbreak_agents.training.start import TRAINING, Start
from jailbreak_agents.training.torch_trainer import TorchTrainer
from jailbreak_env.kernels.chance import derive_seed

OWN = "own/"  # in a checkpoint's state, begins "own/ATTRIBUTE/PART" for the algorithm's own
_HANDED = ("settings", "network", "optimizer", "games", "rollout", "ranks", "rng", "progress")


class SelfPlayTrainer(TorchTrainer):
    def __init__(self, start: Start) -> None:
        super().__init__(start)
        plan = start.plan
        settings: Any = plan.settings
        algorithm = plan.algorithm
        assert algorithm is not None
        ranks = start.ranks
        seed = derive_seed(settings.seed, TRAINING, ranks.rank, start.ledger.steps)
        opponent = start.opponent.player(settings.spec) if start.opponent else None
        games = TrainingGames(settings, plan.design, opponent, seed, self.device)
        rollout = Rollout(settings.rollout, settings.games, max(settings.players), self.device)

        torch.manual_seed(settings.seed)  # alike in all ranks, until the algorithm is set up
        network = _new_network(plan).to(self.device).eval()
        if isinstance(network, UserNetwork):
            network.try_out(games.observe()[0])
        set_weights(network.stored, start.weights or ranks.tensors_from_writer(network.weights()))
        matrices = network.hidden_matrices() if settings.muon_rate else []
        optimizer = Optimizer(network, matrices, algorithm.weight_decay, algorithm.max_grad_norm)

        rng = np.random.default_rng(seed)
        self.network = network
        self._learner = algorithm(settings, network, optimizer, games, rollout, ranks, rng)
        self._learner.setup()
        torch.manual_seed(seed)
        if start.state is not None:
            self._set_state(start.state)

    def update(self, progress: float) -> dict[str, float]:
        self._learner.progress = progress
        return {f"train/{name}": value for name, value in self._learner.learn().items()}

    def weights(self) -> Tensors:
        return self.network.weights()

    def state(self) -> Tensors:
        state = self._learner.optimizer.state()
        for name, value in vars(self._learner).items():
            if name not in _HANDED and not name.startswith("_"):
                parts = _as_arrays(f"{type(self._learner).__name__}.{name}", value)
                state |= {f"{OWN}{name}/{part}": array for part, array in parts.items()}
        return state

    def notes(self) -> dict[str, Any]:
        if not isinstance(self.network, UserNetwork):
            return {}
        return {NETWORK_DIGEST: self.network.code_digest}

    def _set_state(self, state: Tensors) -> None:
        learner = self._learner
        learner.optimizer.set_state({k: v for k, v in state.items() if not k.startswith(OWN)})
        attributes: dict[str, Tensors] = {}
        for key in filter(lambda key: key.startswith(OWN), state):
            name, _, part = key.removeprefix(OWN).partition("/")
            attributes.setdefault(name, {})[part] = state[key]
        for name, parts in attributes.items():
            _restore(learner, name, parts)


def _new_network(plan: Plan) -> Network:
    settings: Any = plan.settings
    design = plan.design
    if design.module:
        return UserNetwork(build(plan.network), settings.spec, design)
    shape = settings.spec, design, settings.layers, settings.move_layers
    if design.values_moves:
        return AfterstateNetwork(*shape)
    return PolicyNetwork(*shape, settings.critic_sees_hands)


def _as_arrays(name: str, value: Any) -> Tensors:
    if isinstance(value, torch.nn.Module):
        return weights_of(value)
    if isinstance(value, torch.optim.Optimizer):
        return torch_state(value)
    if isinstance(value, torch.Tensor):
        return {"#tensor": as_array(value)}
    if (
        isinstance(value, np.ndarray | np.number | int | float)
        and np.asarray(value).dtype != object
    ):
        return {"#array" if isinstance(value, np.ndarray) else "#number": np.array(value)}
    if not (value is None or callable(value) or isinstance(value, str)):
        warnings.warn(
            f"a checkpoint cannot hold {name}, a {type(value).__name__}, so a resumed run makes it "
            "anew. If that is meant, begin its name with an underscore",
            stacklevel=1,
        )
    return {}


def _restore(learner: Learner, name: str, parts: Tensors) -> None:
    """Tensors are filled in place where they can be, since an optimizer may hold them."""
    present = getattr(learner, name, None)
    if name in _HANDED or name.startswith("_"):
        raise ValueError(f"the checkpoint's state names {name[:80]!r}, which is not for it to set")
    if "#number" in parts:
        setattr(learner, name, parts["#number"].item())
    elif "#array" in parts:
        setattr(learner, name, parts["#array"].copy())
    elif "#tensor" in parts:
        tensor = torch.tensor(parts["#tensor"])
        if isinstance(present, torch.Tensor):
            present.data = tensor.to(present)
        else:
            setattr(learner, name, tensor.to(learner.rollout.device))
    elif isinstance(present, torch.nn.Module):
        set_weights(present, parts)
    elif isinstance(present, torch.optim.Optimizer):
        set_torch_state(present, parts)
    else:
        raise ValueError(
            f"the checkpoint holds the module or optimizer {name[:80]!r}, so "
            f"{type(learner).__name__}.setup must make it"
        )
