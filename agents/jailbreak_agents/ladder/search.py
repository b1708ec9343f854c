"""`search`: information-set Monte Carlo search, with `heuristic` playing out each round.

Every candidate move is tried in the same sampled worlds, so the luck of a sample cancels between
them. After each stage the worse half is dropped (sequential halving).
"""

import numpy as np

from jailbreak_agents.ladder.heuristic import WEIGHTS, choose
from jailbreak_agents.one_am_policy import OneAmPolicy
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.chance import derive
from jailbreak_env.kernels.compile import Struct, inline, kernel
from jailbreak_env.kernels.legal import count_legal, nth_legal
from jailbreak_env.one_am.encoding import sample
from jailbreak_env.one_am.rules import apply
from jailbreak_env.one_am.state import CARDS

SIMULATIONS = 2400
ROUND_SPREAD = 2.5  # points: the logistic scale of one round's luck between two seats


class Search(OneAmPolicy):
    """Spends at most `simulations` playouts on a decision."""

    reads_history = False
    stateless = True
    digest = OneAmPolicy.digest  # one that is only inherited does not count
    simulations = SIMULATIONS

    def _settings(self) -> tuple[object, ...]:
        return "search-v0", *WEIGHTS, self.simulations

    def _choose(self, views: Views) -> np.ndarray:
        # One call a decision, so that Ctrl-C is heard in a long batch.
        states = views.states
        seeds = views.seeds
        return np.array([_search(states, i, seeds, self.simulations) for i in range(len(views))])


@kernel
def _search(views: np.ndarray, row: int, seeds: np.ndarray, simulations: int) -> int:
    view = views[row]
    alive = count_legal(view)
    actions = np.empty(alive, np.int64)
    for index in range(alive):
        actions[index] = nth_legal(view, index)
    totals = np.zeros(alive)
    scratch = np.empty(2, views.dtype)
    hand = np.empty(CARDS, np.int64)
    stages = int(np.ceil(np.log2(alive)))
    world = 0
    for _ in range(stages):
        for _ in range(max(simulations // (stages * alive), 1)):
            world += 1
            scratch[0] = view
            sample(scratch[0], derive(seeds[row], world))
            for index in range(alive):
                scratch[1] = scratch[0]
                totals[index] += play_out(scratch[1], actions[index], hand)
        alive = (alive + 1) // 2
        keep_best(actions, totals, alive)
    return actions[0]


@inline
def keep_best(actions: np.ndarray, totals: np.ndarray, count: int) -> None:
    """Move the `count` best to the front, and put the others out of the running."""
    for place in range(count):
        best = place + np.argmax(totals[place:])
        actions[place], actions[best] = actions[best], actions[place]
        totals[place], totals[best] = totals[best], totals[place]
    totals[count:] = -np.inf


@inline
def play_out(state: Struct, action: int, hand: np.ndarray) -> float:
    seat = state.to_move
    rounds_left = state.rounds - state.round
    while not apply(state, action, 0):
        action = choose(state, hand, WEIGHTS)
    return prospects(state, seat, rounds_left)


@inline
def prospects(state: Struct, seat: int, rounds_left: int) -> float:
    """Roughly the seat's chance to win the game, with a little for points to break ties."""
    spread = ROUND_SPREAD * np.sqrt(rounds_left + 0.1)
    odds = 0.0
    lead = 0
    for other in range(state.num_players):
        odds += np.exp((state.scores[seat] - state.scores[other]) / spread)
        lead += state.scores[other] - state.scores[seat]
    return 1 / odds + 0.01 * lead / (state.num_players - 1)
