"""The learner of `selfplay` and `exploit`: a network, its optimizer, and PPO on a schedule."""

from pathlib import Path

import numpy as np
import torch

from jailbreak_agents.networks import own
from jailbreak_agents.networks.modules import Network, set_weights, weights_of
from jailbreak_agents.networks.policy import Tensors
from jailbreak_agents.training import ppo
from jailbreak_agents.training.evaluation import TRAINING
from jailbreak_agents.training.experience import TrainingGames
from jailbreak_agents.training.optimizer import Optimizer
from jailbreak_agents.training.plan import Plan
from jailbreak_agents.training.ranks import Ranks
from jailbreak_agents.training.rollout import Rollout
from jailbreak_agents.training.settings import SelfPlaySettings
from jailbreak_env.kernels.chance import derive_seed

FINAL_MUON_SHARE = 0.02  # of its rate at the start


class SelfPlay:
    """A `run.Learner`. Checkpoints hold all its state, so it has no files of its own."""

    def __init__(self, plan: Plan, ranks: Ranks) -> None:
        start, self._ranks = plan.start, ranks
        settings: SelfPlaySettings = start.settings
        self._settings, spec, design = settings, settings.spec, start.design
        device = ranks.device(settings.device)
        seed = derive_seed(settings.seed, TRAINING, ranks.rank, start.steps)
        self._games = TrainingGames(settings, design, plan.opponent, seed, device)
        self._rollout = Rollout(settings.rollout, settings.games, max(settings.players), device)
        self._rng = np.random.default_rng(seed)

        torch.manual_seed(settings.seed)
        self._network: Network | own.OwnNetwork
        if design.module:
            self._stored = own.build(plan.network)
            self._network = own.OwnNetwork(self._stored, spec, design)
        else:
            shape = settings.layers, settings.move_layers, settings.critic_sees_hands
            self._stored = self._network = Network(spec, design, *shape)
        # One pass checks the outputs before anything is written, and gives lazy layers their size.
        outputs = self._network.to(device).eval()(self._games.observe()[0])
        if not any(output.requires_grad for output in outputs):
            raise ValueError(f"the outputs of {design.module} depend on no trainable parameter")
        set_weights(self._stored, ranks.from_keeper(lambda: start.weights or self.weights()))
        torch.manual_seed(seed)

        matrices = self._network.hidden_matrices() if settings.muon_rate else []
        self._optimizer = Optimizer(self._network, matrices)
        if start.optimizer is not None:
            self._optimizer.set_state(start.optimizer)

    def learn(self, progress: float) -> dict[str, float]:
        """One rollout and its gradient steps, `progress` of the way through the run."""
        settings, rollout = self._settings, self._rollout

        def scheduled(first: float, last: float) -> float:
            return first + (last - first) * progress

        self._optimizer.set_rates(
            adam=scheduled(settings.learning_rate, settings.final_learning_rate),
            muon=scheduled(1, FINAL_MUON_SHARE) * settings.muon_rate,
        )
        ent_coef = scheduled(settings.entropy, settings.final_entropy)

        ppo.collect(self._network, self._games, rollout, self._rng)
        outcomes = rollout.rewards, rollout.terminated, rollout.truncated
        advantages, usable = ppo.compute_gae(
            rollout.seats, rollout.values, *outcomes, settings.gae_lambda
        )
        if settings.skip_forced:
            usable &= rollout.move_counts > 1
        # Every rank takes the same number of gradient steps, whatever it could use.
        count = max(usable.size // settings.batch_size, 1)
        groups = [
            group
            for _ in range(settings.epochs)
            for group in np.array_split(self._rng.permutation(np.flatnonzero(usable)), count)
        ]
        minibatches = rollout.minibatches(advantages, groups)
        terms = ppo.update(
            self._network, self._optimizer, minibatches, settings.clip, ent_coef, self._ranks
        )
        return {f"train/{name}": term.item() for name, term in terms.items()}

    def weights(self) -> Tensors:
        return weights_of(self._stored)

    def optimizer_state(self) -> Tensors:
        return self._optimizer.state()

    def saved(self, checkpoint: Path) -> None:
        pass

    def export(self, folder: Path) -> None:
        pass
