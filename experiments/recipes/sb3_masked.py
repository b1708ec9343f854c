"""Stable-Baselines3: MaskablePPO and our MovePolicy, in worker processes, with evaluation."""

import argparse
import functools

import gymnasium
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

from jailbreak_agents.sb3 import MovePolicy
from jailbreak_experiments import ArenaResult, arena

# The part before the colon makes each new process import jailbreak_env, which registers the id.
ENV_ID = "jailbreak_env:jailbreak_env/Jailbreak-v0"
make_env = functools.partial(
    gymnasium.make, ENV_ID, num_players=2, opponents="greedy", on_illegal="raise"
)
WORKERS, ROLLOUT = 2, 512


def train(steps: int, seed: int, start_method: str) -> MaskablePPO:
    seed *= WORKERS + 1  # SB3 seeds its environments seed, seed + 1, ...: keep runs' games apart
    envs = make_vec_env(
        make_env,
        n_envs=WORKERS,
        seed=seed,
        vec_env_cls=SubprocVecEnv,
        vec_env_kwargs={"start_method": start_method},
    )
    model = MaskablePPO(
        MovePolicy,
        envs,
        n_steps=ROLLOUT,
        batch_size=256,
        n_epochs=4,
        learning_rate=2e-3,
        seed=seed,
    )
    # The stock EvalCallback passes no masks.
    evaluation = MaskableEvalCallback(
        make_vec_env(make_env, seed=seed + WORKERS),
        eval_freq=max(steps // WORKERS // 4, 1),
        n_eval_episodes=20,
    )
    try:
        return model.learn(steps, callback=evaluation)
    finally:
        envs.close()


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="decisions to train on")
    parser.add_argument("--deals", type=int, default=100, help="deals in the arena")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start-method", choices=["spawn", "forkserver"], default="spawn")
    args = parser.parse_args(arguments)
    model = train(args.steps, args.seed, args.start_method)
    return arena(model, "greedy", names=["MaskablePPO", "greedy"], players=2, deals=args.deals)


if __name__ == "__main__":
    print(main())
