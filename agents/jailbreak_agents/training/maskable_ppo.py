"""How `train` learns: sb3-contrib's MaskablePPO, one rollout at a time."""

import collections
import warnings
from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule
from torch import nn
from torch.distributions import Distribution

from jailbreak_agents.algorithms.learner import DivergedError, check_finite
from jailbreak_agents.algorithms.settings import OWN_PAST
from jailbreak_agents.entrants.mixture import Mixture
from jailbreak_agents.networks.checkpoint import (
    Checkpoint,
    DamagedError,
    checkpoints_of,
    load_checkpoint,
)
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.networks.modules import set_weights, weights_of
from jailbreak_agents.networks.optimizer import set_adam_state, torch_state
from jailbreak_agents.networks.user_module import UserPolicy
from jailbreak_agents.sb3 import JailbreakVecEnv, MovePolicy
from jailbreak_agents.training.kinds import TrainSettings
from jailbreak_agents.training.start import TRAINING, Start
from jailbreak_agents.training.torch_trainer import TorchTrainer
from jailbreak_env.engine.policy import Policy
from jailbreak_env.engine.rewards import MASK_ADVICE
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import IllegalActionError
from jailbreak_env.support.files import atomic_file


class MaskablePPOTrainer(TorchTrainer):
    """Its checkpoints are those of our own networks, and so play without torch."""

    def __init__(self, start: Start) -> None:
        super().__init__(start)
        settings = start.plan.settings
        assert isinstance(settings, TrainSettings)
        _check_networks_are_opponents(start)
        self._settings = settings
        self._env = JailbreakVecEnv(
            settings.games,
            game=settings.game,
            reward=start.reward,
            opponents=start.opponent.player(settings.spec) if start.opponent else None,
            **settings.table(*settings.players),
        )
        self._model: Any = self._new_model()
        policy = self._model.policy
        self._layers = policy.network if isinstance(policy, MovePolicy) else _as_layers(policy)
        if start.state is not None:
            set_weights(self._layers, start.weights)
            self._set_state(start.state)
        seed = derive_seed(settings.seed, TRAINING, start.ledger.steps)
        self._model.set_random_seed(seed % 2**32)
        self._env.seed(seed)
        self._model.num_timesteps = start.ledger.steps
        self._pool: collections.deque[Policy] = collections.deque(maxlen=settings.pool_size)
        if settings.opponents == OWN_PAST:
            self._pool.extend(_earlier_policies(start, settings.pool_size - 1))
            self._add_snapshot()

    def _new_model(self) -> MaskablePPO:
        settings = self._settings
        shape: dict[str, Any] = {"net_arch": list(settings.layers)}
        if settings.policy == "MlpPolicy":
            shape["activation_fn"] = nn.ReLU
        model = MaskablePPO(
            MovePolicy if settings.policy == "MovePolicy" else "MlpPolicy",
            self._env,
            n_steps=settings.rollout,
            batch_size=min(settings.batch_size, self.decisions),
            n_epochs=settings.epochs,
            learning_rate=settings.learning_rate,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip,
            ent_coef=settings.entropy,
            policy_kwargs=shape,
            seed=settings.seed % 2**32,
            device=self.device,
        )
        model.set_logger(Logger(None, []))  # the run does the logging
        return model

    def _learn(self, progress: float) -> dict[str, float]:
        model = self._model
        rates = [self._settings.learning_rate, self._settings.final_learning_rate]
        model.lr_schedule = ConstantSchedule(float(np.interp(progress, [0, 1], rates)))
        # Torch's check that probabilities sum to 1 is slow, and rounding can fail it in long runs.
        validating = Distribution._validate_args  # torch has no public way to read it
        Distribution.set_default_validate_args(False)
        try:
            model.learn(self.decisions, reset_num_timesteps=False, log_interval=None)
        except (IllegalActionError, RuntimeError) as error:
            # MaskablePPO masks with -1e8, which logits that have run away defeat.
            if MASK_ADVICE in str(error) or "probability tensor" in str(error):
                raise DivergedError("the network's output") from None
            raise
        finally:
            Distribution.set_default_validate_args(validating)
        has_passed_mark = model.num_timesteps % self._settings.snapshot_every < self.decisions
        if self._settings.opponents == OWN_PAST and has_passed_mark:
            self._add_snapshot()
        metrics = dict(model.logger.name_to_value)
        if model.ep_info_buffer:
            metrics["rollout/ep_rew_mean"] = np.mean([game["r"] for game in model.ep_info_buffer])
        return metrics

    def weights(self) -> Tensors:
        return weights_of(self._layers)

    def state(self) -> Tensors:
        optimizer = self._model.policy.optimizer
        if self._settings.policy == "MovePolicy":
            return optimizer.moments()
        return torch_state(optimizer)

    def _set_state(self, state: Tensors) -> None:
        optimizer = self._model.policy.optimizer
        if self._settings.policy == "MovePolicy":
            optimizer.set_moments(state)
        else:
            set_adam_state(optimizer, state)

    def after_save(self, is_last: bool) -> None:
        folder = self.start.request.folder
        try:
            with atomic_file(folder / "model.zip") as file:
                self._model.save(file)
        except OSError as error:
            if is_last:  # before that, the failure may yet pass
                raise OSError(f"the checkpoint is saved, but model.zip is not: {error}") from None

    def _add_snapshot(self) -> None:
        """Let the present network join the opponents of new games, in place of the oldest."""
        weights = self.weights()
        check_finite("a weight", *weights.values())
        snapshot = Checkpoint(self._settings.spec, self.start.plan.design, weights, {})
        self._pool.append(snapshot.policy(deterministic=False))
        self._env.set_opponents(Mixture(list(self._pool)))


def _earlier_policies(start: Start, count: int) -> list[Policy]:
    """A resumed run refills its pool from the checkpoints before the one that it goes on from."""
    checkpoints = checkpoints_of(start.request.folder)
    earlier = [path for path in checkpoints if int(path.name) < start.ledger.steps]
    latest = earlier[max(len(earlier) - count, 0) :]
    policies: list[Policy] = []
    for path in latest:
        try:
            policies.append(load_checkpoint(path).policy(deterministic=False))
        except DamagedError as error:
            warnings.warn(f"{error}. The run goes on without that opponent", stacklevel=1)
    return policies


def _check_networks_are_opponents(start: Start) -> None:
    seated = [each.policy for each in (start.opponent, *start.eval_opponents) if each]
    if start.request.networks and not any(isinstance(policy, UserPolicy) for policy in seated):
        raise ValueError(
            "train uses Stable-Baselines3's network. To train your own against fixed "
            "opponents, give network and opponents to selfplay"
        )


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
