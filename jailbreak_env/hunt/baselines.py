"""`random`, `always-hunt` and `odds`. All are frozen, and read no face-down card."""

from typing import Any

import numpy as np

from jailbreak_env.hunt.encoding import find_odds
from jailbreak_env.hunt.rules import best_in_pot
from jailbreak_env.hunt.state import (
    CARDS,
    HUNT,
    IS_RED_ACE,
    IS_RED_JACK,
    NONE,
    PASS,
    POINTS,
    QUOTA,
    STRENGTH,
    STRENGTHS,
)
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.hooks import seat_after, steps_to
from jailbreak_env.kernels.legal import random_action

BASELINES = ("random", "always-hunt", "odds")


@inline
def baseline(state: Struct, which: int, dice: Any) -> int:
    if which == 0:
        return random_action(state, dice)
    return HUNT if which == 1 or worth_of_hunting(state) >= 0 else PASS


@inline
def worth_of_hunting(state: Struct) -> float:
    """What hunting adds, within this hunt, to the mover's expected lead over the others' mean.

    It supposes that the seats still to move all hunt, with cards that have the mover's own odds.
    """
    seat = state.to_move
    odds = np.zeros(CARDS)
    at_strength = np.zeros(STRENGTHS)
    mean_points = 0.0
    find_odds(state, seat, odds)
    for card in range(CARDS):
        if not IS_RED_JACK[card]:
            at_strength[STRENGTH[card]] += odds[card]
            mean_points += odds[card] * POINTS[card]

    waiting = state.num_players - 1 - steps_to(state, state.opener, seat)
    stake = pot_points(state) + waiting * mean_points
    rival = 1 / (state.num_players - 1)  # what a point of another seat takes from the lead
    best, tied = best_in_pot(state)
    worth = 0.0
    for card in range(CARDS):
        if odds[card] == 0:
            continue
        if IS_RED_JACK[card]:
            worth += odds[card] * (POINTS[card] - state.scores[seat])
            continue
        strength = STRENGTH[card]
        chance = 0.0
        if strength >= best:
            beaten = at_strength[strength] / 2
            for higher in range(strength + 1, STRENGTHS):
                beaten += at_strength[higher]
            chance = (1 - beaten) ** waiting / (1 + tied * (strength == best))
        # Whatever the mover does not take, a rival does.
        taken = chance * (stake + POINTS[card])
        if IS_RED_ACE[card]:
            taken += red_ace_points(state, seat)
        worth += odds[card] * (taken * (1 + rival) - POINTS[card] * rival)
    return worth


@inline
def pot_points(state: Struct) -> int:
    points = 0
    for seat in range(state.num_players):
        if state.pot[seat] != NONE:
            points += POINTS[state.pot[seat]]
    return points


@inline
def red_ace_points(state: Struct, seat: int) -> float:
    """About how many points a red ace would move into the seat's prison, or out if negative."""
    held = state.convicts[seat]
    if held > QUOTA:
        return -(held // 2) * state.scores[seat] / held
    convicts = points = 0
    for steps in range(1, state.num_players):
        convicts += state.convicts[seat_after(state, seat, steps)]
        points += state.scores[seat_after(state, seat, steps)]
    return min(QUOTA - held, convicts) * points / max(convicts, 1)
