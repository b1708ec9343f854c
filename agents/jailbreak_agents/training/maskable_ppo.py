"""How `train` learns: sb3-contrib's MaskablePPO, one rollout at a time."""

from pathlib import Path
from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule
from torch import nn
from torch.distributions import Distribution

from jailbreak_agents.algorithms.learner import DivergedError
from jailbreak_agents.entrants.mixture import Mixture
from jailbreak_agents.networks.checkpoint import checkpoints_of, load_checkpoint
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.networks.modules import set_weights, weights_of
from jailbreak_agents.networks.optimizer import set_adam_state, torch_state
from jailbreak_agents.networks.user_module import UserPolicy
from jailbreak_agents.sb3 import JailbreakVecEnv, MovePolicy
from jailbreak_agents.training.api import POOL, TrainSettings
from jailbreak_agents.training.run import Trainer
from jailbreak_agents.training.start import TRAINING, Start
from jailbreak_env.engine.rewards import MASK_ADVICE
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import IllegalActionError
from jailbreak_env.support.files import atomic_file


class MaskablePPOTrainer(Trainer):
    """Its checkpoints are those of our own networks, and so need no torch."""

    Settings = TrainSettings

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        settings, seated = start.settings, filter(None, (start.opponent, *start.rivals))
        if start.request.networks and not any(isinstance(e.policy, UserPolicy) for e in seated):
            raise ValueError(
                "train uses Stable-Baselines3's network. To train your own against fixed "
                "opponents, give network and opponents to selfplay"
            )
        self._steps, self._scores_moves = settings.games * settings.rollout, start.design.features
        options = {"game": settings.game, "reward": settings.reward, "opponents": start.opponent}
        self._env = JailbreakVecEnv(settings.games, **options, **settings.table(*settings.players))
        self._pool: dict[Path, Any] = {}
        shape: dict[str, Any] = {} if self._scores_moves else {"activation_fn": nn.ReLU}
        self._model: Any = MaskablePPO(
            MovePolicy if self._scores_moves else "MlpPolicy",
            self._env,
            n_steps=settings.rollout,
            batch_size=min(settings.batch_size, self._steps),
            n_epochs=settings.epochs,
            learning_rate=settings.learning_rate,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip,
            ent_coef=settings.entropy,
            policy_kwargs={"net_arch": list(settings.layers), **shape},
            seed=settings.seed % 2**32,
            device=self.device,
        )
        model, policy = self._model, self._model.policy
        model.set_logger(Logger(None, []))  # the run does the logging
        layers: Any = policy.network if self._scores_moves else _as_layers(policy)
        self._layers: nn.Module = layers
        if start.state is not None:
            set_weights(self._layers, start.weights)
            if self._scores_moves:
                policy.optimizer.load_state_dict(start.state)
            else:
                set_adam_state(policy.optimizer, start.state)
        seed = derive_seed(settings.seed, TRAINING, start.ledger.steps)
        model.set_random_seed(seed % 2**32)
        self._env.seed(seed)
        model.num_timesteps = start.ledger.steps

    def learn(self, progress: float) -> dict[str, float]:
        """One rollout and its gradient steps. Returns SB3's metrics."""
        model, settings = self._model, self.settings
        rates = settings.learning_rate, settings.final_learning_rate
        model.lr_schedule = ConstantSchedule(float(np.interp(progress, (0, 1), rates)))
        # Torch's check that probabilities sum to 1 is slow, and rounding can fail it in long runs.
        validating = Distribution._validate_args  # torch has no public way to read it
        Distribution.set_default_validate_args(False)
        try:
            model.learn(self._steps, reset_num_timesteps=False, log_interval=None)
        except (IllegalActionError, RuntimeError) as error:
            # MaskablePPO masks with -1e8, which logits that have run away defeat.
            if MASK_ADVICE in str(error) or "probability tensor" in str(error):
                raise DivergedError("the network's output") from None
            raise
        finally:
            Distribution.set_default_validate_args(validating)
        metrics = dict(model.logger.name_to_value)
        if model.ep_info_buffer:
            metrics["rollout/ep_rew_mean"] = np.mean([game["r"] for game in model.ep_info_buffer])
        return metrics

    def weights(self) -> Tensors:
        return weights_of(self._layers)

    def state(self) -> Tensors:
        optimizer = self._model.policy.optimizer
        if self._scores_moves:
            return {name: each.numpy() for name, each in optimizer.state_dict().items()}
        return torch_state(optimizer)

    def save(self, is_last: bool = False) -> None:
        super().save()
        if self.settings.opponents == POOL:
            self._seat_pool()
        try:
            with atomic_file(self.start.folder / "model.zip") as file:
                self._model.save(file)
        except OSError as error:
            if is_last:  # before that, the failure may yet pass
                raise OSError(f"the checkpoint is saved, but model.zip is not: {error}") from None

    def _seat_pool(self) -> None:
        self._pool = {
            path: self._pool.get(path) or load_checkpoint(path).policy(deterministic=False)
            for path in checkpoints_of(self.start.folder)[-self.settings.pool_size :]
        }
        self._env.set_opponents(Mixture(list(self._pool.values())))


def _as_layers(policy: Any) -> nn.Module:
    """The same parameters as an MlpPolicy, under the names that checkpoints use."""

    def linear(hidden: nn.Sequential, last: nn.Linear) -> nn.ModuleList:
        return nn.ModuleList([*(layer for layer in hidden if isinstance(layer, nn.Linear)), last])

    return nn.ModuleDict(
        {
            "policy": linear(policy.mlp_extractor.policy_net, policy.action_net),
            "value": linear(policy.mlp_extractor.value_net, policy.value_net),
        }
    )
