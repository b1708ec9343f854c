"""Games and positions for the tests of Hunt."""

import numpy as np

from hunt_oracle import PACK
from jailbreak_env import hunt

# Plain cards: no bonus and no power, so each convict is one point.
PLAIN = [card for card in PACK if card[-1] != "D" and card[:-1] not in ("2", "J", "A")]


def played(moves="", *, seed=0, max_hunts=10_000, **position):
    """A game after `moves` ("h" and "p") from a position. Piles may be given as "3C 4C"."""
    for key in ("hands", "reserve"):
        if isinstance(position[key], str):
            position[key] = position[key].split()
    game = hunt.Game.from_position(position, seed=seed, max_hunts=max_hunts)
    for move in moves:
        game.step({"h": "hunt", "p": "pass"}[move])
    return game


def moments(players, seed, hunt_chance=0.7):
    """One game, changed in place, at every moment from the deal to the end."""
    game, chance = hunt.Game(players, seed=seed), np.random.default_rng(seed)
    yield game
    while not game.is_over:
        game.step(int(chance.random() < hunt_chance))
        yield game


def cards_of(position):
    piles = [position[key] for key in ("hands", "reserve", "pot", "out")] + position["prisons"]
    return sorted(card for pile in piles for card in pile if card)
