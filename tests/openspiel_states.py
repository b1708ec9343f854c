"""Ways to reach states of the OpenSpiel game."""

import numpy as np

from jailbreak_env import PRESETS, action_id
from jailbreak_env.openspiel import as_policy, load_game

CARDS = [*range(1, 9), "L"]


def walk(game, seed, policy="random"):
    """Every state of one game. Greedy's games have the escapes and the leaders."""
    rng, policy = np.random.default_rng(seed), as_policy(game, policy)
    state = game.new_initial_state()
    yield state
    while not state.is_terminal():
        if state.is_chance_node():
            odds = dict(state.chance_outcomes())
        else:
            odds = policy.action_probabilities(state)
        state = state.child(rng.choice(list(odds), p=list(odds.values())))
        yield state


def reach(game, *steps):
    """Cards are for chance, and names for the players."""
    state = game.new_initial_state()
    for step in steps:
        state.apply_action(CARDS.index(step) if step in CARDS else action_id(step))
    return state


def tiny(*steps):
    return reach(load_game(**PRESETS["tiny"]), *steps)
