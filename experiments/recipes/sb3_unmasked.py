"""Stable-Baselines3 without masks: plain PPO, whose illegal choices become legal ones."""

import argparse
from collections.abc import Callable

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from jailbreak_env.wrappers import NearestLegalAction, nearest_legal
from jailbreak_experiments import ArenaResult, arena

GAMES = 8


def make_env() -> gymnasium.Env:
    env = gymnasium.make(
        "jailbreak_env/Jailbreak-v0", num_players=2, opponents="greedy", on_illegal="raise"
    )
    return NearestLegalAction(env)


def train(steps: int, seed: int) -> Callable[[np.ndarray, np.ndarray], int]:
    seed *= GAMES  # SB3 seeds its environments seed, seed + 1, ...: keep runs' games apart
    envs = make_vec_env(make_env, n_envs=GAMES, seed=seed)
    model = PPO(
        "MlpPolicy", envs, n_steps=128, batch_size=256, n_epochs=4, learning_rate=2e-3, seed=seed
    )
    model.learn(steps)

    def policy(observation: np.ndarray, mask: np.ndarray) -> int:
        # The network has learnt to rely on the wrapper, so it needs the same help in the arena.
        return nearest_legal(model.predict(observation, deterministic=True)[0], mask)

    return policy


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000, help="decisions to train on")
    parser.add_argument("--deals", type=int, default=100, help="deals in the arena")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    policy = train(args.steps, args.seed)
    return arena(policy, "greedy", names=["PPO", "greedy"], players=2, deals=args.deals)


if __name__ == "__main__":
    print(main())
