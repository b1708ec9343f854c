"""Do hidden cards matter? One search among its champion, with three ways to guess at them.

python experiments/hidden_cards.py [--players 2] [--deals 600]

Each deal is one round, played from every seat. No policy may see the true hands, so the games are
played here and not in the arena.
"""

import argparse

import numpy as np
from scipy import stats

import jailbreak_agents
from jailbreak_agents.search.beliefs import shipped_beliefs
from jailbreak_agents.search.worlds import UniformBeliefs
from jailbreak_env import Game


class TrueHands:
    """Worlds with every hand as it is in `game`. The order of the deck stays unknown."""

    reads_history, settings = False, ()

    def __init__(self, game: Game) -> None:
        self.game = game

    def worlds(self, view, log, seeds: np.ndarray) -> np.ndarray:
        return UniformBeliefs().worlds(self.game.states, log, seeds)  # only the deck is unplaced


SAMPLERS = {
    "uniform deals": lambda game: UniformBeliefs(),
    "our beliefs": lambda game: shipped_beliefs(),
    "true hands": TrueHands,
}


def margin(sampler: str, players: int, deal: int, seat: int) -> float:
    """The points that the others are left with, on average, less those of the searcher."""
    game = Game(players, rounds=1, seed=deal)
    master = jailbreak_agents.load("master-v1", seed=deal)
    master.sampler = SAMPLERS[sampler](game)
    while not game.is_over:
        policy = master if game.to_move == seat else master.network
        game.step(policy.act(game.view(game.to_move)))
    return (sum(game.scores) - players * game.scores[seat]) / (players - 1)


def main(arguments: list[str] | None = None) -> dict[str, np.ndarray]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--players", type=int, default=2)
    parser.add_argument("--deals", type=int, default=600)
    args = parser.parse_args(arguments)

    margins: dict[str, np.ndarray] = {}
    for name in SAMPLERS:
        games = np.ndindex(args.deals, args.players)
        played = [margin(name, args.players, *game) for game in games]
        margins[name] = np.reshape(played, (args.deals, -1)).mean(axis=1)
        print(f"{name}: {describe(margins[name])} points a round", flush=True)
    for name in ("our beliefs", "true hands"):
        print(f"{name} over uniform deals: {describe(margins[name] - margins['uniform deals'])}")
    return margins


def describe(by_deal: np.ndarray) -> str:
    low, high = stats.ttest_1samp(by_deal, 0).confidence_interval(0.95)
    return f"{by_deal.mean():+.2f} [{low:+.2f}, {high:+.2f}]"


if __name__ == "__main__":
    main()
