"""PettingZoo's own tools: its checks, and a small learner on the parallel conversion."""

import argparse
from collections.abc import Callable

import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test, state_test
from pettingzoo.utils.conversions import turn_based_aec_to_parallel

import jailbreak_env
from jailbreak_experiments import ArenaResult, arena

LEARNING_RATE = 0.1


def make_parallel() -> ParallelEnv:
    return turn_based_aec_to_parallel(jailbreak_env.env(num_players=2))


def check() -> None:
    parallel_api_test(make_parallel())
    # state_test ignores masks, so an illegal action has to end the game rather than raise.
    state_test(jailbreak_env.env(num_players=2, on_illegal="forfeit"), make_parallel())


def train(steps: int, seed: int) -> Callable[[np.ndarray, np.ndarray], int]:
    """REINFORCE in self-play, with one preference for each action and no look at the cards."""
    check()
    env, rng = make_parallel(), np.random.default_rng(seed)
    preferences = np.zeros(env.action_space("player_0").n)
    env.reset(seed=seed)
    while steps > 0:
        observations, _ = env.reset()
        gradients = {agent: np.zeros_like(preferences) for agent in env.agents}
        returns = dict.fromkeys(env.agents, 0.0)
        while env.agents:
            # Every agent observes, but only the one to move has a legal action.
            [mover] = [agent for agent in env.agents if observations[agent]["action_mask"].any()]
            odds = observations[mover]["action_mask"] * np.exp(preferences)
            odds /= odds.sum()
            action = rng.choice(len(odds), p=odds)
            gradients[mover] -= odds
            gradients[mover][action] += 1
            observations, rewards, *_ = env.step({mover: action})
            returns = {agent: returns[agent] + rewards[agent] for agent in returns}
            steps -= 1
        preferences += LEARNING_RATE * sum(returns[agent] * gradients[agent] for agent in returns)

    def policy(observation: np.ndarray, mask: np.ndarray) -> int:
        return int(np.where(mask, preferences, -np.inf).argmax())

    return policy


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000, help="decisions to train on")
    parser.add_argument("--deals", type=int, default=100, help="deals in the arena")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    policy = train(args.steps, args.seed)
    return arena(policy, "greedy", names=["REINFORCE", "greedy"], players=2, deals=args.deals)


if __name__ == "__main__":
    print(main())
