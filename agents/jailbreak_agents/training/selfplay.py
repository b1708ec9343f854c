"""The learners of `selfplay` and `exploit`: a network, its optimizer, and a schedule."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from jailbreak_agents.networks import own
from jailbreak_agents.networks.modules import (
    AfterstateNetwork,
    Network,
    make_inputs,
    set_weights,
    weights_of,
)
from jailbreak_agents.networks.policy import NetworkPolicy, Tensors
from jailbreak_agents.training import ppo, td
from jailbreak_agents.training.evaluation import TRAINING
from jailbreak_agents.training.experience import TrainingGames
from jailbreak_agents.training.optimizer import Optimizer, check_finite
from jailbreak_agents.training.plan import Plan
from jailbreak_agents.training.ranks import Ranks
from jailbreak_agents.training.rollout import Rollout
from jailbreak_agents.training.settings import SelfPlaySettings
from jailbreak_env.kernels.chance import derive_seed

FINAL_MUON_SHARE = 0.02  # of its rate at the start


class SelfPlay:
    """A `run.Learner`. Checkpoints hold all its state, so it has no files of its own."""

    weight_decay = 0.0

    def __init__(self, plan: Plan, ranks: Ranks) -> None:
        start, self._ranks, self._design = plan.start, ranks, plan.start.design
        settings: SelfPlaySettings = start.settings
        self._settings, spec, design = settings, settings.spec, start.design
        self._device = device = ranks.device(settings.device)
        seed = derive_seed(settings.seed, TRAINING, ranks.rank, start.steps)
        self._games = TrainingGames(settings, design, plan.opponent, seed, device)
        self._rng = np.random.default_rng(seed)

        torch.manual_seed(settings.seed)
        shape = spec, design, settings.layers, settings.move_layers
        self._network: Network | AfterstateNetwork | own.OwnNetwork
        if design.module:
            self._stored = own.build(plan.network)
            self._network = own.OwnNetwork(self._stored, spec, design)
        elif design.afterstates:
            self._stored = self._network = AfterstateNetwork(*shape)
        else:
            self._stored = self._network = Network(*shape, settings.critic_sees_hands)
        # One pass checks the outputs before anything is written, and gives lazy layers their size.
        outputs = self._network.to(device).eval()(self._games.observe()[0])
        if not any(output.requires_grad for output in outputs):
            raise ValueError(f"the outputs of {design.module} depend on no trainable parameter")
        set_weights(self._stored, ranks.from_keeper(lambda: start.weights or self.weights()))
        torch.manual_seed(seed)

        matrices = self._network.hidden_matrices() if settings.muon_rate else []
        self._optimizer = Optimizer(self._network, matrices, self.weight_decay)
        if start.optimizer is not None:
            self._optimizer.set_state(start.optimizer)

    def learn(self, progress: float) -> dict[str, float]:
        """One rollout and its gradient steps, `progress` of the way through the run."""
        settings = self._settings
        self._optimizer.set_rates(
            adam=between(settings.learning_rate, settings.final_learning_rate, progress),
            muon=between(1, FINAL_MUON_SHARE, progress) * settings.muon_rate,
        )
        return {f"train/{name}": term.item() for name, term in self._learn(progress).items()}

    def weights(self) -> Tensors:
        return weights_of(self._stored)

    def optimizer_state(self) -> Tensors:
        return self._optimizer.state()

    def saved(self, checkpoint: Path) -> None:
        pass

    def export(self, folder: Path) -> None:
        pass

    def _learn(self, progress: float) -> dict[str, Tensor]:
        raise NotImplementedError

    def _groups(self, usable: np.ndarray) -> list[np.ndarray]:
        """The decisions of each gradient step. Every rank takes as many, whatever it could use."""
        count = max(usable.size // self._settings.batch_size, 1)
        return [
            group
            for _ in range(self._settings.epochs)
            for group in np.array_split(self._rng.permutation(np.flatnonzero(usable)), count)
        ]


class PPO(SelfPlay):
    def __init__(self, plan: Plan, ranks: Ranks) -> None:
        super().__init__(plan, ranks)
        shape = self._settings.rollout, self._settings.games, max(self._settings.players)
        self._rollout = Rollout(*shape, self._device)

    def _learn(self, progress: float) -> dict[str, Tensor]:
        settings, rollout = self._settings, self._rollout
        ppo.collect(self._network, self._games, rollout, self._rng)
        outcomes = rollout.rewards, rollout.terminated, rollout.truncated
        advantages, usable = ppo.compute_gae(
            rollout.seats, rollout.values, rollout.values, *outcomes, settings.gae_lambda
        )
        if settings.skip_forced:
            usable &= rollout.move_counts > 1
        minibatches = rollout.minibatches(advantages, self._groups(usable))
        ent_coef = between(settings.entropy, settings.final_entropy, progress)
        return ppo.update(
            self._network, self._optimizer, minibatches, settings.clip, ent_coef, self._ranks
        )


class TD(SelfPlay):
    weight_decay = 0.03

    def _learn(self, progress: float) -> dict[str, Tensor]:
        settings, spec, weights = self._settings, self._settings.spec, self.weights()
        check_finite("a weight", *weights.values())
        policy = NetworkPolicy(spec, self._design, weights)
        points = between(settings.temperature, settings.final_temperature, progress)
        temperature = points * abs(spec.point_value)
        seen = td.collect(policy, self._games, settings.rollout, temperature, self._rng)

        # Bootstrapping from the best move keeps the cost of exploring out of the returns.
        outcomes = seen.rewards, seen.terminated, seen.truncated
        errors, usable = ppo.compute_gae(
            seen.seats, seen.values, seen.best_values, *outcomes, settings.gae_lambda
        )
        made = np.eye(spec.num_actions, dtype=np.int8)[seen.actions.ravel()]
        observations, histories = map(np.concatenate, (seen.observations, seen.histories))
        inputs, _ = make_inputs(self._design, observations, made, histories)
        read = inputs.keys() & {"hand_features", "history", "move_features"}
        inputs = {name: inputs[name].to(self._device) for name in read}
        returns = torch.from_numpy((seen.values + errors).ravel()).to(self._device)
        groups = self._groups(usable)
        return td.update(self._network, self._optimizer, inputs, returns, groups, self._ranks)


def between(first: float, last: float, progress: float) -> float:
    return first + (last - first) * progress
