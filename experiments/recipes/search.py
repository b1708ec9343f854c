"""A search over sampled worlds that beats the network it is built on.

python experiments/recipes/search.py [--network champion-v0] [--deals 400]
"""

import argparse

import numpy as np

import jailbreak_agents
from jailbreak_experiments import ArenaResult, arena

TRUST = 0.004  # the reward that a move must gain for each unit of log-probability that it lacks


class Search:
    """Tries the network's likeliest moves in the same worlds, and lets the network play on."""

    def __init__(self, network: str, worlds: int = 48, moves: int = 3, depth: int = 8) -> None:
        self.network = jailbreak_agents.load(network)
        self.worlds, self.moves, self.depth = worlds, moves, depth

    def act_batch(self, views):
        return [self.choose(view, seed) for view, seed in zip(views, views.seeds, strict=True)]

    def choose(self, view, seed) -> int:
        chances, _ = self.network.assess(view)
        moves = [move for move in np.argsort(-chances)[: self.moves] if chances[move] > 0.005]
        if len(moves) == 1:
            return moves[0]
        batch = jailbreak_agents.sample_worlds(view, self.worlds, seed=seed)
        worth = [self.try_move(batch, view.seat, move) for move in moves]
        return moves[np.argmax(worth + TRUST * np.log(chances[moves]))]

    def try_move(self, batch, seat: int, move: int) -> float:
        """The seat's mean reward until its first decision after `depth`, plus its value there."""
        batch.reset()  # returns to the sampled worlds
        actions, going = np.full(self.worlds, move), np.ones(self.worlds, bool)
        total, played = 0.0, 0
        while going.any():
            step, played = batch.step(actions), played + 1
            total += step.rewards[going, seat].sum()
            going &= ~step.terminated
            chances, values = self.network.assess_batch(batch.views())
            stop = going & (step.to_move == seat) & (played >= self.depth)
            total += values[stop].sum()
            actions, going = chances.argmax(axis=1), going & ~stop
        return total / self.worlds


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", default="champion-v0", help="one that learned the margin")
    parser.add_argument("--deals", type=int, default=400)
    args = parser.parse_args(arguments)
    return arena(Search(args.network), args.network, deals=args.deals, rounds=1)


if __name__ == "__main__":
    print(main())
