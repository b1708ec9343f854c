"""Arena runs whose figures, as releases gave them, are in data/arena-runs-*.json."""

import random

import numpy as np

import jailbreak_agents
from jailbreak_experiments import arena


class Moody:
    """Plays by every kind of state that a policy can carry from one game to the next."""

    def __init__(self):
        self.count, self.dice, self.old_dice = 0, random.Random(), np.random.RandomState()
        self.new_dice = np.random.default_rng()
        self.adviser = jailbreak_agents.load("random")

    def act(self, view):
        self.count += 1
        luck = self.count + self.dice.randrange(9) + self.old_dice.randint(9)
        luck += random.randrange(9) + np.random.randint(9) + self.adviser.act(view)
        luck += self.new_dice.integers(9)
        return view.legal_actions()[luck % len(view.legal_actions())]


class Seeded:
    """Its moves depend on the bits that it is dealt, and on the batches that it is asked in."""

    def act(self, view):
        raise NotImplementedError

    def act_batch(self, views):
        picks = views.seeds % np.uint64(1009) + np.uint64(len(views))
        legal = map(np.flatnonzero, views.action_mask)
        return [moves[int(pick) % len(moves)] for moves, pick in zip(legal, picks, strict=True)]


def gambler(dice):
    return lambda observation, mask: dice.choice(np.flatnonzero(mask))


def runs():
    short, dice = {"deals": 6, "rounds": 1}, np.random.default_rng()
    yield "duel", ["champion"], {"against": "heuristic", "players": [2, 5], "deals": 4, "seed": 3}
    yield "pairings", [Moody(), Seeded(), gambler(dice)], {"players": [2, 3], **short}
    yield "field", [Moody(), "champion"], {"against": Moody(), "players": 4, **short}
    yield "mixed", [Seeded(), "random", Moody(), "greedy", gambler(dice)], {"mixed": True, **short}
    yield "hunt", ["odds", Moody(), Seeded()], {"game": "hunt", "mixed": True, "deals": 6}
    yield "cut short", ["odds", "random"], {"game": "hunt", "deals": 20, "max_hunts": 6}


def figures_of(entrants, settings):
    result = arena(*entrants, **settings)
    keys = ("policy", "win_share", "mean_points", "margin", "truncated_games")
    return {
        "results": [[row[key] for key in keys] for row in result.results],
        "ratings": [row["rating"] for row in result.ratings],
    }
