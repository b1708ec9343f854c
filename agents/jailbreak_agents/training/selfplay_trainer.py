"""The trainer of `selfplay` on torch: it builds what a `Learner` is handed, and runs that."""

from typing import Any

import numpy as np
import torch

from jailbreak_agents.algorithms import Learner
from jailbreak_agents.algorithms.games import TrainingGames
from jailbreak_agents.algorithms.learner_settings import LearnerSettings
from jailbreak_agents.algorithms.rollout import Rollout
from jailbreak_agents.networks.inputs import Design, Tensors
from jailbreak_agents.networks.modules import (
    AfterstateNetwork,
    Network,
    PolicyNetwork,
    set_weights,
)
from jailbreak_agents.networks.optimizer import Optimizer
from jailbreak_agents.networks.user_module import NETWORK_DIGEST, UserNetwork, build
from jailbreak_agents.training.own_state import OWN, check_own_attributes, own_state, set_own_state
from jailbreak_agents.training.start import TRAINING, Start
from jailbreak_agents.training.torch_trainer import TorchTrainer
from jailbreak_env.kernels.chance import derive_seed


class SelfPlayTrainer(TorchTrainer):
    def __init__(self, start: Start) -> None:
        super().__init__(start)
        plan = start.plan
        settings = plan.settings
        algorithm = plan.algorithm
        assert algorithm is not None and isinstance(settings, Learner.Settings)
        ranks = start.ranks
        seed = derive_seed(settings.seed, TRAINING, ranks.rank, start.ledger.steps)
        opponent = start.opponent.player(settings.spec) if start.opponent else None
        games = TrainingGames(
            settings, plan.design, opponent, seed, self.device, reward=start.reward
        )
        rollout = Rollout(settings.rollout, settings.games, max(settings.players), self.device)

        torch.manual_seed(settings.seed)  # alike in all ranks, until the algorithm is set up
        network = _new_network(settings, plan.design, plan.network).to(self.device).eval()
        if isinstance(network, UserNetwork):
            network.try_out(games.observe().inputs)
        weights = start.weights or ranks.tensors_from_writer(network.weights())
        set_weights(network.stored, weights)
        matrices = network.hidden_matrices() if settings.muon_rate else []
        optimizer = Optimizer(network, matrices)

        rng = np.random.default_rng(seed)
        self.network = network
        self._learner = algorithm(settings, network, optimizer, games, rollout, ranks, rng)
        self._learner.setup()
        torch.manual_seed(seed)  # from here on, each rank has its own
        if start.state is not None:
            optimizer.set_state({k: v for k, v in start.state.items() if not k.startswith(OWN)})
            set_own_state(self._learner, start.state)
        check_own_attributes(self._learner)

    def _learn(self, progress: float) -> dict[str, float]:
        learner = self._learner
        learner.progress = progress
        learner.optimizer.decay = learner.weight_decay
        learner.optimizer.max_grad_norm = learner.max_grad_norm
        metrics = learner.learn()
        check_own_attributes(learner)
        return {f"train/{name}": value for name, value in metrics.items()}

    def weights(self) -> Tensors:
        return self.network.weights()

    def state(self) -> Tensors:
        return self._learner.optimizer.state() | own_state(self._learner)

    def notes(self) -> dict[str, Any]:
        if not isinstance(self.network, UserNetwork):
            return {}
        return {NETWORK_DIGEST: self.network.code_digest}


def _new_network(settings: LearnerSettings, design: Design, users_class: object) -> Network:
    if design.module:
        return UserNetwork(build(users_class), settings.spec, design)
    spec = settings.spec
    if design.scores_are_values:
        return AfterstateNetwork(spec, design, settings.layers, settings.move_layers)
    return PolicyNetwork(
        spec, design, settings.layers, settings.move_layers, settings.critic_sees_hands
    )
