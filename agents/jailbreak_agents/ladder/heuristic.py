"""`heuristic`: weigh the hand that each move leaves, and the tunnel that it leaves behind."""

from typing import NamedTuple

import numpy as np

from jailbreak_agents.features.hands import fewest_groups, largest_group, remove
from jailbreak_agents.one_am_policy import OneAmPolicy
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.choosers import Chooser
from jailbreak_env.kernels.compile import EntryPoints, Struct, inline, kernel
from jailbreak_env.kernels.legal import count_legal, nth_legal
from jailbreak_env.one_am.actions import (
    DRAW_CELL,
    DRAW_DECK,
    GROUP_HIGH,
    GROUP_LOW,
    GROUP_SIZE,
    PASS,
    RUN,
    SHOOT,
    STOP,
)
from jailbreak_env.one_am.rules import window
from jailbreak_env.one_am.state import CARDS, LEADER, OPTIONAL_DRAW, next_player


class Weights(NamedTuple):
    """Prices in cards, fitted by play against greedy and against itself."""

    group: float = 1.1  # each play that it would take to shed the hand
    leader: float = 1.9  # a leader kept
    reach: float = 1.2  # each card of the largest group kept
    last_group: float = 0.8  # a hand that one play would shed
    passing: float = 1.5
    shot: float = 2.7  # a shot costs no turn, so it beats a play of the same worth
    stuck: float = 4.3  # a shot that makes the tunnel too long to answer
    pressure: float = 1.1  # each card left in the tunnel for the next player
    opening: float = 1.6  # a tunnel that could take the next player's whole hand
    deck: float = 0.4  # an unseen card
    second_draw: float = 0.8
    last_turn: float = 0.6  # what plans are still worth once daybreak is near


WEIGHTS = Weights()


class Heuristic(OneAmPolicy):
    reads_history = False
    stateless = True
    digest = OneAmPolicy.digest  # one that is only inherited does not count

    def _settings(self) -> tuple[object, ...]:
        return "heuristic-v0", *WEIGHTS

    def compiled_chooser(self) -> Chooser:
        return _CHOOSER

    def _choose(self, views: Views) -> np.ndarray:
        actions = np.empty(len(views.states), np.int64)
        _DIRECT[None](views.states, views.seeds, actions)
        return actions


@kernel
def _choose_each(states: np.ndarray, _seeds: np.ndarray, actions: np.ndarray) -> None:
    hand = np.empty(CARDS, np.int64)
    for i in range(len(states)):
        actions[i] = choose(states[i], hand, WEIGHTS)


_CHOOSER = Chooser(_choose_each)
_DIRECT = EntryPoints(_choose_each)


@inline
def choose(state: Struct, hand: np.ndarray, weights: Weights) -> int:
    """The mover's cheapest action. Reads no hidden card; `hand` is scratch space."""
    best = -1
    lowest = np.inf
    for index in range(count_legal(state)):
        action = nth_legal(state, index)
        for card in range(CARDS):
            hand[card] = state.hands[state.to_move, card]
        cost = make_move(state, action, hand, weights) + burden(state, hand, weights)
        if cost < lowest:
            best = action
            lowest = cost
    return best


@inline
def make_move(state: Struct, action: int, hand: np.ndarray, weights: Weights) -> float:
    """Change `hand` as the action would, and return what else the action costs."""
    if action < PASS:
        size = GROUP_SIZE[action]
        for card in range(GROUP_LOW[action], GROUP_HIGH[action] + 1):
            remove(hand, card, size if action < RUN else 1)
        fewest, most = window(size)
        theirs = state.hand_sizes[next_player(state, state.to_move)]
        return weights.opening * (fewest <= theirs <= most + 1) - weights.pressure * size
    if action == PASS:
        return weights.passing
    if action < DRAW_DECK:
        could_answer = largest_group(hand) >= state.tunnel_size - 1
        remove(hand, action - SHOOT, 1)
        stuck = could_answer and largest_group(hand) < state.tunnel_size
        return weights.stuck * stuck - weights.shot - state.tunnel_size
    if action == STOP:
        return 0.0
    cost = weights.second_draw * (state.phase == OPTIONAL_DRAW)
    if action == DRAW_DECK:
        return cost + 1 + weights.deck
    hand[action - DRAW_CELL] += 1
    return cost


@inline
def burden(state: Struct, hand: np.ndarray, weights: Weights) -> float:
    """A hand's cards, and how badly they fall into groups."""
    size = 0
    for card in range(CARDS):
        size += hand[card]
    if size == 0:
        return -100.0
    largest = largest_group(hand)
    plans = (
        weights.group * fewest_groups(hand)
        - weights.leader * hand[LEADER]
        - weights.reach * largest
        - weights.last_group * (largest >= size)
    )
    return size + plans * (weights.last_turn if state.deck_size <= state.num_players else 1)
