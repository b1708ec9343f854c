"""RLlib: one masked module in every seat, trained by PPO in this process, without starting Ray."""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import Columns
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner
from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import nn

import jailbreak_env
from jailbreak_experiments import ArenaResult, arena

GAMES, ROLLOUT = 8, 1024


class Jailbreak(PettingZooEnv):
    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(jailbreak_env.env(**options))


class MaskedModule(TorchRLModule, ValueFunctionAPI):
    """Reads PettingZoo's keys. RLlib's own masking example wants "observations" instead."""

    def setup(self) -> None:
        inputs = self.observation_space["observation"].shape[0]
        self.actor, self.critic = (
            nn.Sequential(
                nn.Linear(inputs, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, size)
            )
            for size in (int(self.action_space.n), 1)
        )

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        seen = batch[Columns.OBS]
        # Not -inf: a finished game has no legal action, and its row would turn into NaNs.
        logits = self.actor(seen["observation"]).masked_fill(seen["action_mask"] == 0, -1e9)
        return {Columns.ACTION_DIST_INPUTS: logits}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        return self.critic(batch[Columns.OBS]["observation"]).squeeze(-1)


def make_config(seed: int) -> PPOConfig:
    return (
        PPOConfig()
        # RLlib's check of the environment ignores masks.
        .environment(Jailbreak, env_config={"num_players": 2}, disable_env_checking=True)
        .multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
        .rl_module(rl_module_spec=RLModuleSpec(module_class=MaskedModule))
        .env_runners(
            num_env_runners=0, num_envs_per_env_runner=GAMES, batch_mode="complete_episodes"
        )
        .training(
            train_batch_size_per_learner=ROLLOUT,
            minibatch_size=256,
            num_epochs=4,
            lr=2e-3,
            lambda_=0.9,
            clip_param=0.2,
            use_kl_loss=False,
        )
        # RLlib adds each game's index to the seed, so nearby seeds would share games.
        .debugging(seed=seed * GAMES)
    )


def train(steps: int, seed: int) -> Callable[[np.ndarray, np.ndarray], int]:
    """What `Algorithm.train()` does with a cluster: sample, update, and copy the weights back."""
    config = make_config(seed)
    runner = MultiAgentEnvRunner(config)
    learner = config.build_learner(spaces=runner.get_spaces(), env=runner.env.unwrapped)
    sampled = 0
    while sampled < steps:
        runner.module.set_state(learner.module.get_state())
        episodes = runner.sample(num_episodes=12)
        runner.get_metrics()  # lets go of the finished episodes
        sampled += sum(map(len, episodes))
        learner.update(
            episodes=episodes,
            timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: sampled},
            num_epochs=config.num_epochs,
            minibatch_size=config.minibatch_size,
            shuffle_batch_per_epoch=True,
        )
    runner.stop()

    def policy(observation: np.ndarray, mask: np.ndarray) -> int:
        seen = {"observation": torch.tensor(observation), "action_mask": torch.tensor(mask)}
        outputs = learner.module["shared"].forward_inference({Columns.OBS: seen})
        return int(outputs[Columns.ACTION_DIST_INPUTS].argmax())

    return policy


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="decisions to train on")
    parser.add_argument("--deals", type=int, default=100, help="deals in the arena")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    policy = train(args.steps, args.seed)
    return arena(policy, "greedy", names=["RLlib", "greedy"], players=2, deals=args.deals)


if __name__ == "__main__":
    print(main())
