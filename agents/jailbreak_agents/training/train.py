"""The learner of `train`: sb3-contrib's MaskablePPO on the single-agent view."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

from jailbreak_agents.algorithms.learner import DivergedError
from jailbreak_agents.networks.checkpoint import checkpoints_of, load_checkpoint
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.networks.modules import set_weights, weights_of
from jailbreak_agents.networks.optimizer import set_adam_state, torch_state
from jailbreak_agents.sb3 import JailbreakVecEnv
from jailbreak_agents.sb3.policy import as_layers
from jailbreak_agents.sb3.pool import PoolVecEnv
from jailbreak_agents.training.opponents import TRAINING
from jailbreak_agents.training.settings import POOL, TrainSettings
from jailbreak_agents.training.start import Start
from jailbreak_env.engine.rewards import MASK_ADVICE
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import IllegalActionError
from jailbreak_env.support.files import atomic_file


class Masked:
    """A `run.Trainer`."""

    Settings = TrainSettings

    def __init__(self, start: Start, device: torch.device) -> None:
        self._folder = start.folder
        settings: TrainSettings = start.settings
        self._steps = settings.games * settings.rollout
        options: dict[str, Any] = {"game": settings.game, "reward": settings.reward}
        options |= settings.table(settings.players[0])
        self._env: JailbreakVecEnv
        if settings.opponents == POOL:
            self._env = PoolVecEnv(settings.games, settings.pool_size, **options)
        else:
            self._env = JailbreakVecEnv(settings.games, opponents=start.opponent, **options)
        self._model = model = MaskablePPO(
            "MlpPolicy",
            self._env,
            n_steps=settings.rollout,
            batch_size=min(settings.batch_size, self._steps),
            n_epochs=settings.epochs,
            learning_rate=settings.learning_rate,
            gamma=settings.gamma,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip,
            ent_coef=settings.entropy,
            policy_kwargs={"net_arch": list(settings.layers), "activation_fn": torch.nn.ReLU},
            seed=settings.seed % 2**32,
            device=device,
        )
        model.set_logger(Logger(None, []))  # the run does the logging
        self._layers = as_layers(model.policy)
        if start.state is not None:
            set_weights(self._layers, start.weights)
            set_adam_state(model.policy.optimizer, start.state)
            for earlier in checkpoints_of(start.folder)[-settings.pool_size :]:
                self._offer_snapshot(earlier)
        seed = derive_seed(settings.seed, TRAINING, start.ledger.steps)
        model.set_random_seed(seed % 2**32)
        self._env.seed(seed)
        model.num_timesteps = start.ledger.steps

    def learn(self, progress: float) -> dict[str, float]:
        """One rollout and its gradient steps. Returns SB3's metrics."""
        model = self._model
        with _unchecked_distributions(), _divergence_named():
            model.learn(self._steps, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
        metrics = dict(model.logger.name_to_value)
        if model.ep_info_buffer:
            metrics["rollout/ep_rew_mean"] = np.mean([game["r"] for game in model.ep_info_buffer])
        return metrics

    def weights(self) -> Tensors:
        return weights_of(self._layers)

    def state(self) -> Tensors:
        return torch_state(self._model.policy.optimizer)

    def saved(self, checkpoint: Path) -> None:
        self._offer_snapshot(checkpoint)
        with contextlib.suppress(OSError):  # the last export reports a failure that lasts
            self.finish()

    def finish(self) -> None:
        try:
            with atomic_file(self._folder / "model.zip") as file:
                self._model.save(file)  # type: ignore[arg-type]
        except OSError as error:
            raise OSError(f"the checkpoint is saved, but model.zip is not: {error}") from None

    def _offer_snapshot(self, checkpoint: Path) -> None:
        if isinstance(self._env, PoolVecEnv):
            self._env.add_snapshot(load_checkpoint(checkpoint).policy(deterministic=False))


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
