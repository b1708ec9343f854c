"""Tianshou: masked PPO against greedy, on the single-agent view."""

import argparse
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams
from tianshou.utils.net.common import MLP

from jailbreak_env.wrappers import MaskInObservation
from jailbreak_experiments import ArenaResult, arena

GAMES, ROLLOUT = 16, 1024


class Critic(MLP):
    def forward(self, seen: Batch) -> torch.Tensor:
        return super().forward(seen.obs)


class Actor(MLP):
    """Tianshou's DQN applies `mask` itself, but its PPO leaves that to the network."""

    def forward(self, seen: Batch, state: Any = None, info: Any = None) -> tuple[Any, Any]:
        return super().forward(seen.obs).masked_fill(~torch.as_tensor(seen.mask), -1e9), state


def make_env() -> gymnasium.Env:
    env = gymnasium.make(
        "jailbreak_env/Jailbreak-v0", num_players=2, opponents="greedy", on_illegal="raise"
    )
    return MaskInObservation(env)


def train(steps: int, seed: int) -> Callable[[np.ndarray, np.ndarray], int]:
    np.random.seed(seed)
    torch.manual_seed(seed)
    env = make_env()
    inputs, actions = env.observation_space["obs"].shape[0], int(env.action_space.n)
    actor = Actor(input_dim=inputs, output_dim=actions, hidden_sizes=[64, 64])
    ppo = PPO(
        policy=DiscreteActorPolicy(actor=actor, action_space=env.action_space),
        critic=Critic(input_dim=inputs, output_dim=1, hidden_sizes=[64, 64]),
        optim=AdamOptimizerFactory(lr=2e-3),
        ent_coef=0.0,
        max_grad_norm=0.5,
    )
    envs = DummyVectorEnv([make_env] * GAMES)
    envs.seed(seed * GAMES)  # Tianshou adds each game's index, so nearby seeds would share games
    ppo.run_training(
        OnPolicyTrainerParams(
            training_collector=Collector(ppo, envs, VectorReplayBuffer(ROLLOUT, GAMES)),
            max_epochs=1,
            epoch_num_steps=steps,
            collection_step_num_env_steps=ROLLOUT,
            batch_size=256,
            update_step_num_repetitions=4,
            show_progress=False,
        )
    )

    @torch.no_grad()
    def policy(observation: np.ndarray, mask: np.ndarray) -> int:
        logits, _ = actor(Batch(obs=observation[None], mask=mask[None].astype(bool)))
        return int(logits.argmax())

    return policy


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30_000, help="decisions to train on")
    parser.add_argument("--deals", type=int, default=100, help="deals in the arena")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    policy = train(args.steps, args.seed)
    return arena(policy, "greedy", names=["Tianshou", "greedy"], players=2, deals=args.deals)


if __name__ == "__main__":
    print(main())
