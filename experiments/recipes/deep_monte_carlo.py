"""Deep Monte Carlo, as in DouZero: play ε-greedily, and fit each move's value to what it earned.

From this folder: `jailbreak selfplay --algorithm deep_monte_carlo:DeepMonteCarlo`.
"""

import argparse

import numpy as np
import torch

import jailbreak_agents
from jailbreak_agents.algorithms import TD, Choices
from jailbreak_experiments import ArenaResult, arena


class DeepMonteCarlo(TD):
    """TD's network and squared error, with other moves and other targets."""

    class Settings(TD.Settings):
        epsilon: float = 0.01  # the share of moves that are made at random
        games: int = 128
        rollout: int = 128  # long, since a round that it cuts short teaches nothing

    def act(self, inputs) -> Choices:
        values, _ = self.network(inputs)
        at_random = (torch.rand_like(values) + inputs["action_mask"]).argmax(1)  # a legal one
        explores = torch.rand_like(values[:, 0]) < self.settings.epsilon
        actions = torch.where(explores, at_random, values.argmax(1))
        return Choices(actions, values.gather(1, actions[:, None])[:, 0])

    def estimate(self, rollout) -> tuple[np.ndarray, np.ndarray]:
        """With λ = 1 a return is all that the seat is paid, if the round ends in this rollout."""
        errors, usable = rollout.advantages(gae_lambda=1)
        will_end = np.logical_or.accumulate(rollout.terminated[::-1])[::-1]
        return errors, usable & will_end


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time to train for")
    parser.add_argument("--deals", type=int, default=500, help="deals in the arena")
    parser.add_argument("--out", default="runs/monte-carlo", help="a run there is resumed")
    args = parser.parse_args(arguments)
    run = jailbreak_agents.selfplay(
        args.out,
        algorithm=DeepMonteCarlo,
        players=2,
        options={"rounds": 1},
        seconds=args.seconds,
        eval_deals=args.deals,
        resume=True,
    )
    return arena(run, "champion", players=2, deals=args.deals)


if __name__ == "__main__":
    print(main())
