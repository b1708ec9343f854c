"""A league by policy-space response oracles (PSRO), with two players.

Each generation solves the game between the members so far, trains a response to that mixture, and
adds it. The arena keeps its games in a folder, so only the new member's pairs are played.

python experiments/recipes/league.py [--generations 4] [--steps 1000000] [--deals 500]
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.optimize import linprog

from jailbreak_agents import Mixture, selfplay
from jailbreak_experiments import ArenaResult, arena


def equilibrium(payoffs: np.ndarray) -> np.ndarray:
    """The weights of the rows whose worst column is best. Payoffs must not be negative."""
    count = len(payoffs)
    # The least weights that earn 1 against every column are those, divided by the game's value.
    weights = linprog(np.ones(count), A_ub=-payoffs.T, b_ub=-np.ones(count)).x
    return weights / weights.sum()


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generations", type=int, default=4)
    parser.add_argument("--steps", type=int, default=1_000_000, help="for each response")
    parser.add_argument("--deals", type=int, default=500, help="for each pair")
    parser.add_argument("--out", type=Path, default=Path("runs/league"))
    args = parser.parse_args(arguments)

    members = ["greedy", "heuristic"]
    for generation in range(args.generations + 1):
        result = arena(*members, players=2, deals=args.deals, resume=args.out / "games")
        weights = equilibrium(result.matrix("win_share", players=2))
        mixture = {
            name: weight for name, weight in zip(members, weights, strict=True) if weight > 0
        }
        print(", ".join(f"{weight:.0%} {name}" for name, weight in mixture.items()), flush=True)
        if generation < args.generations:
            out = args.out / f"response-{generation}"
            start = {"warm_start": members[-1]} if generation else {}
            rivals = Mixture(mixture)
            selfplay(out, opponents=rivals, players=2, steps=args.steps, seed=generation, **start)
            members.append(str(out))
    return result


if __name__ == "__main__":
    print(main())
