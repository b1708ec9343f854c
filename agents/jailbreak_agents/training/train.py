"""sb3-contrib's MaskablePPO on the single-agent view."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.logger import Logger

from jailbreak_agents.networks.checkpoint import checkpoints_of, load_checkpoint
from jailbreak_agents.networks.policy import Design
from jailbreak_agents.sb3 import JailbreakVecEnv
from jailbreak_agents.sb3.policy import as_layers
from jailbreak_agents.sb3.pool import PoolVecEnv
from jailbreak_agents.training.evaluation import TRAINING
from jailbreak_agents.training.run import Run, settle, stop_requests
from jailbreak_agents.training.settings import TrainSettings
from jailbreak_agents.training.tensors import (
    cpu_threads,
    find_device,
    moments_of,
    set_moments,
    set_weights,
    weights_of,
)
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.files import atomic_file

DESIGN = Design("relu")


def train(folder: Path, given: Mapping[str, Any], resume: bool, quiet: bool = False) -> bool:
    """Train into `folder`. Returns False if a signal stopped the run early."""
    settings = settle(TrainSettings, given, folder, resume)
    env = make_env(settings)
    with cpu_threads(settings.threads), _unchecked_distributions(), stop_requests() as stop:
        model = make_model(settings, env)
        layers, optimizer = as_layers(model.policy), model.policy.optimizer
        with Run(folder, settings, quiet) as run:
            if run.resumed:
                set_weights(layers, run.resumed[0].weights)
                set_moments(optimizer, run.resumed[1])
                for earlier in checkpoints_of(folder)[-settings.pool_size :]:
                    _offer_snapshot(env, earlier)
            seed = derive_seed(settings.seed, TRAINING, run.steps)
            model.set_random_seed(seed % 2**32)
            env.seed(seed)
            model.num_timesteps = run.steps

            while True:
                stopping = stop.is_set() or run.steps >= settings.steps
                if stopping or run.checkpoint_due:
                    run.save(DESIGN, weights_of(layers), moments_of(optimizer))
                    _offer_snapshot(env, folder)
                    with atomic_file(folder / "model.zip") as file:
                        model.save(file)  # type: ignore[arg-type]
                if stopping:
                    return run.steps >= settings.steps
                run.advance(settings.games * settings.rollout, _update(model, settings))


def make_env(settings: TrainSettings) -> JailbreakVecEnv:
    options: dict[str, Any] = {"game": settings.game, "reward": settings.reward}
    options |= settings.table(settings.players[0])
    if settings.opponents != "self":
        return JailbreakVecEnv(settings.games, opponents=settings.opponents or None, **options)
    env = PoolVecEnv(settings.games, **options)
    env.open_pool(settings.pool_size)
    return env


def make_model(settings: TrainSettings, env: JailbreakVecEnv) -> MaskablePPO:
    model = MaskablePPO(
        "MlpPolicy",
        env,
        n_steps=settings.rollout,
        batch_size=min(settings.batch_size, settings.games * settings.rollout),
        n_epochs=settings.epochs,
        learning_rate=settings.learning_rate,
        gamma=settings.gamma,
        gae_lambda=settings.gae_lambda,
        clip_range=settings.clip,
        ent_coef=settings.entropy,
        policy_kwargs={"net_arch": list(settings.layers), "activation_fn": torch.nn.ReLU},
        seed=settings.seed % 2**32,
        device=find_device(settings.device),
    )
    model.set_logger(Logger(None, []))  # the run does the logging
    return model


def _update(model: MaskablePPO, settings: TrainSettings) -> dict[str, float]:
    """One rollout and its gradient steps. Returns SB3's metrics."""
    steps, began = settings.games * settings.rollout, time.perf_counter()
    model.learn(steps, reset_num_timesteps=False, log_interval=None)  # type: ignore[arg-type]
    metrics = dict(model.logger.name_to_value)
    metrics["time/decisions_per_second"] = steps / (time.perf_counter() - began)
    if model.ep_info_buffer:
        metrics["rollout/ep_rew_mean"] = np.mean([game["r"] for game in model.ep_info_buffer])
    return metrics


def _offer_snapshot(env: JailbreakVecEnv, checkpoint: Path) -> None:
    if isinstance(env, PoolVecEnv):
        env.add_snapshot(load_checkpoint(checkpoint).policy(deterministic=False))


@contextlib.contextmanager
def _unchecked_distributions() -> Iterator[None]:
    """Torch's check that probabilities sum to 1 is slow, and rounding can fail it in long runs."""
    distribution = torch.distributions.Distribution
    before = distribution._validate_args
    distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        distribution.set_default_validate_args(before)
