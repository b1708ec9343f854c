"""How `train` learns: sb3-contrib's MaskablePPO, one rollout at a time."""

import collections
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import ConstantSchedule
from torch import nn

from jailbreak_agents.algorithms.learner import DivergedError
from jailbreak_agents.mixture import Mixture
from jailbreak_agents.networks.checkpoint import checkpoints_of, load_checkpoint
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.networks.modules import set_weights, weights_of
from jailbreak_agents.networks.optimizer import set_adam_state, torch_state
from jailbreak_agents.sb3.api import POOL, TrainSettings
from jailbreak_agents.sb3.policy import MovePolicy
from jailbreak_agents.sb3.vec_env import JailbreakVecEnv
from jailbreak_agents.training.opponents import TRAINING
from jailbreak_agents.training.start import Start
from jailbreak_env.engine.rewards import MASK_ADVICE
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import IllegalActionError
from jailbreak_env.support.files import atomic_file


class MaskablePPOTrainer:
    """A `run.Trainer`. Its checkpoints are those of our own networks, and so need no torch."""

    Settings = TrainSettings

    def __init__(self, start: Start, device: torch.device) -> None:
        self._folder, self._settings = start.folder, (settings := start.settings)
        self._steps, self._scores_moves = settings.games * settings.rollout, start.design.features
        options = {"game": settings.game, "reward": settings.reward, "opponents": start.opponent}
        self._env = JailbreakVecEnv(settings.games, **options, **settings.table(*settings.players))
        self._pool: collections.deque[Any] = collections.deque(maxlen=settings.pool_size)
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
            device=device,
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
            stored = checkpoints_of(start.folder)  # any after the start is damaged
            self._add_to_pool([each for each in stored if int(each.name) <= start.ledger.steps])
        seed = derive_seed(settings.seed, TRAINING, start.ledger.steps)
        model.set_random_seed(seed % 2**32)
        self._env.seed(seed)
        model.num_timesteps = start.ledger.steps

    def learn(self, progress: float) -> dict[str, float]:
        """One rollout and its gradient steps. Returns SB3's metrics."""
        model, settings = self._model, self._settings
        rates = settings.learning_rate, settings.final_learning_rate
        model.lr_schedule = ConstantSchedule(float(np.interp(progress, (0, 1), rates)))
        with _unchecked_distributions(), _divergence_named():
            model.learn(self._steps, reset_num_timesteps=False, log_interval=None)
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

    def saved(self, checkpoint: Path) -> None:
        self._add_to_pool([checkpoint])
        with contextlib.suppress(OSError):  # the last call reports a failure that lasts
            self.finish()

    def finish(self) -> None:
        try:
            with atomic_file(self._folder / "model.zip") as file:
                self._model.save(file)
        except OSError as error:
            raise OSError(f"the checkpoint is saved, but model.zip is not: {error}") from None

    def _add_to_pool(self, checkpoints: list[Path]) -> None:
        if self._settings.opponents == POOL:
            latest = checkpoints[-self._settings.pool_size :]
            self._pool.extend(load_checkpoint(each).policy(deterministic=False) for each in latest)
            self._env.set_opponents(Mixture(list(self._pool)))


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


@contextlib.contextmanager
def _divergence_named() -> Iterator[None]:
    """MaskablePPO masks with -1e8, which logits that have run away defeat."""
    try:
        yield
    except (IllegalActionError, RuntimeError) as error:
        if MASK_ADVICE in str(error) or "probability tensor" in str(error):
            raise DivergedError("the network's output") from None
        raise


@contextlib.contextmanager
def _unchecked_distributions() -> Iterator[None]:
    """Torch's check that probabilities sum to 1 is slow, and rounding can fail it in long runs."""
    distribution = torch.distributions.Distribution
    before = distribution._validate_args  # torch has no public way to read it
    distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        distribution.set_default_validate_args(before)
