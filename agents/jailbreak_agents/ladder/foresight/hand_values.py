"""The value of a hand at the end of a turn.

The network does not see the mover's hand. It puts out the coefficients of a small function of the
hand, which is linear in the hand's row of the solitaire, plus one hidden layer. So one forward pass
serves every hand that the draws could make, and each of those costs a few lookups.
"""

import numpy as np

from jailbreak_agents.ladder.foresight.solitaire import (
    DRAW_GAINS,
    OUTCOMES,
    ROW,
    SIZES,
    held,
    row_of,
    rows_skipped,
    trimmed,
    values_held,
)
from jailbreak_agents.networks.lanes import least, load, most, repeat, store, total
from jailbreak_env.kernels.compile import Struct, inline, light_helper
from jailbreak_env.kernels.vectors import Layout
from jailbreak_env.one_am.state import CARDS, LEADER, VALUES

UNITS = 16  # of the hidden layer
BYTE = 1 / 64  # scales the solitaire's bytes to inputs
_ALL_OUTCOMES = SIZES * OUTCOMES

# The output of the large network. "Size" is that of the tunnel which the mover will face next.
COEFFICIENTS = Layout(
    size_logits=(SIZES, 1),  # against a logit of 0 for having no further turn
    shot_chances=((VALUES, SIZES), 1),  # that a tunnel of that size takes the value as a shot
    outcome_weights=((SIZES, OUTCOMES), 1),
    size_biases=(SIZES, 1),
    gain_weights=(VALUES, 1),  # of the solitaire's gain from each draw
    card_weights=(VALUES, 1),  # of the first two cards of each value
    hidden_biases=(UNITS, 1),
    hidden_weights=(UNITS, 1),  # from the hidden layer to the value
    bias=(1, 1),  # the value with no further turn
    cell_bonuses=(CARDS, 1),  # added for a card that is drawn from the cell
    padding=(6, 1),  # to whole blocks of 64
)
# The output of the scout. The chances of the sizes are already part of its weights.
SCOUT_COEFFICIENTS = Layout(
    outcome_weights=((SIZES, OUTCOMES), 1),
    shot_weights=(VALUES, 1),  # added for each value that the tunnel left behind takes as a shot
    bias=(1, 1),
    leader_weight=(1, 1),
    padding=(6, 1),
)
# Added to the outcomes after a shot, this rules out a shot at an empty tunnel.
_NO_SHOT_IF_EMPTY = np.array([256] * OUTCOMES + [0] * (_ALL_OUTCOMES - OUTCOMES), np.float32)


@light_helper
def fold_in_chances(net: Struct) -> None:
    """Multiply the COEFFICIENTS of each size by its chance, in place, as `hand_value` expects."""
    # exp(x) as (1 + x / 1024) ** 1024, which every processor rounds alike.
    odds = least(most(load(net.size_logits, 0, SIZES), -30), 30) * (1 / 1024) + 1
    for _ in range(10):
        odds = odds * odds
    no_turn = np.float32(1) / (total(odds) + np.float32(1))
    any_turn = np.float32(1) - no_turn
    chances = odds * no_turn
    net.bias[0] = net.bias[0] * no_turn + total(chances * load(net.size_biases, 0, SIZES))
    outcome_weights = load(net.outcome_weights, 0, _ALL_OUTCOMES)
    store(net.outcome_weights, 0, outcome_weights * repeat(chances * BYTE, OUTCOMES))
    store(net.gain_weights, 0, load(net.gain_weights, 0, VALUES) * (any_turn * BYTE))
    store(net.card_weights, 0, load(net.card_weights, 0, VALUES) * (any_turn / 4))
    store(net.hidden_weights, 0, load(net.hidden_weights, 0, UNITS) * any_turn)


@light_helper
def hand_value(hand: int, net: Struct, solitaire: np.ndarray, embeddings: np.ndarray) -> np.float32:
    """By the large network's COEFFICIENTS. `embeddings` feed the hidden layer, `[rows, UNITS]`."""
    fitted = trimmed(hand)
    row = row_of(fitted)
    # A shot makes the tunnel one card longer, so its outcomes are read one size further on.
    certain = load(solitaire, row * ROW, _ALL_OUTCOMES)
    row_after_shot = row - rows_skipped(fitted, LEADER)
    if held(fitted, LEADER):  # a leader can be shot at any group
        after_shot = load(solitaire, row_after_shot * ROW + OUTCOMES, _ALL_OUTCOMES)
        certain = least(certain, after_shot + load(_NO_SHOT_IF_EMPTY, 0, _ALL_OUTCOMES))
    expected = certain
    value = net.bias[0]
    for card in range(VALUES - 1, -1, -1):
        row_after_shot -= rows_skipped(fitted, card)
        if held(fitted, card):
            after_shot = load(solitaire, row_after_shot * ROW + OUTCOMES, _ALL_OUTCOMES)
            chances = repeat(load(net.shot_chances, card * SIZES, SIZES), OUTCOMES)
            expected = expected - most(certain - after_shot, 0) * chances
            value += net.card_weights[card] * np.float32(min(held(hand, card), 2))
    hidden = load(net.hidden_biases, 0, UNITS)
    for place in _embedding_rows(hand):
        hidden = hidden + load(embeddings, place * UNITS, UNITS)
    value += total(most(hidden, 0) * load(net.hidden_weights, 0, UNITS))
    gains = load(solitaire, row * ROW + DRAW_GAINS, VALUES)
    value += total(gains * load(net.gain_weights, 0, VALUES))
    return value + total(expected * load(net.outcome_weights, 0, _ALL_OUTCOMES))


@inline
def _embedding_rows(hand: int) -> tuple[int, int, int]:
    """For the set of values held at least once, with 0 to 2 leaders; twice; and three times."""
    once = min(held(hand, LEADER), 2) << VALUES | values_held(hand, 1)
    return once, 3 << VALUES | values_held(hand, 2), 4 << VALUES | values_held(hand, 3)


@light_helper
def rough_hand_value(hand: int, net: Struct, solitaire: np.ndarray) -> np.float32:
    """By the SCOUT_COEFFICIENTS."""
    outcomes = load(solitaire, row_of(trimmed(hand)) * ROW, _ALL_OUTCOMES)
    value = total(outcomes * load(net.outcome_weights, 0, _ALL_OUTCOMES)) * np.float32(BYTE)
    return value + net.bias[0] + net.leader_weight[0] * np.float32(held(hand, LEADER))
