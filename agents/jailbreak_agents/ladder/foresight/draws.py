"""Expectimax over the draws that end a turn: the best card of the cell, or the mean of the deck.

`by_draw` holds a value for each first draw: each card from the cell, no card, and each card that
the deck may turn up. The cell, the deck and the unseen cards are integers, as hands are.
"""

import numpy as np

from jailbreak_agents.ladder.foresight.hand_values import fold_in_chances, hand_value
from jailbreak_agents.ladder.foresight.model import NO_VALUE, Model
from jailbreak_agents.ladder.foresight.solitaire import (
    as_hand,
    held,
    one_card,
    prefetch_draws,
    size_of,
)
from jailbreak_env.kernels.compile import Struct, inline, light_helper
from jailbreak_env.one_am.state import CARDS, PASS_DRAW

# Places in `by_draw`. The first ones are in the order of their actions, from DRAW_CELL to STOP.
_NO_CARD = CARDS
_FROM_DECK = CARDS + 1
FIRST_DRAWS = _FROM_DECK + CARDS


@light_helper
def try_draws(
    state: Struct,
    seat: int,
    unseen: int,
    count: int,
    net: Struct,
    model: Model,
    by_pair: np.ndarray,
    by_draw: np.ndarray,
) -> None:
    """Raise each place of `by_draw` to the value of drawing `count` cards, that one first.

    Two cards are tried only from the cell, except after a pass. `net` holds the large network's
    coefficients for this candidate, and `by_pair` is scratch memory, `[CARDS, CARDS]`.
    """
    fold_in_chances(net)
    solitaire = model.solitaire
    embeddings = model.embeddings
    hand = as_hand(state.hands[seat])
    if not (hand and count):
        by_draw[_NO_CARD] = hand_value(hand, net, solitaire, embeddings)
        return
    cell = as_hand(state.cell)
    deck = unseen if state.deck_size else 0
    offered = cell + deck * (count == 1 or state.phase == PASS_DRAW)
    if count == 1:
        for card in range(CARDS):  # `hand_value` also reads the hand after each shot
            if held(hand, card):
                prefetch_draws(hand - one_card(card), offered, solitaire)
    prefetch_draws(hand, offered, solitaire)
    for first in range(CARDS):
        with_first = hand + one_card(first)
        for second in range(first, CARDS if count == 2 else 0):
            value = NO_VALUE
            if held(offered, first) and held(offered - one_card(first), second):
                value = hand_value(with_first + one_card(second), net, solitaire, embeddings)
            by_pair[first, second] = by_pair[second, first] = value
        if not held(offered, first):
            continue
        if count == 1:
            from_cell = from_deck = hand_value(with_first, net, solitaire, embeddings)
        else:
            rest_of_deck = _without(deck, first) if state.deck_size > 1 else 0
            from_cell = _second_draw(by_pair, first, _without(cell, first), deck, net)
            from_deck = _second_draw(by_pair, first, cell, rest_of_deck, net)
        if held(cell, first):
            by_draw[first] = max(by_draw[first], from_cell + net.cell_bonuses[first])
        by_draw[_FROM_DECK + first] = max(by_draw[_FROM_DECK + first], from_deck)


@inline
def _without(cards: int, card: int) -> int:
    return cards - one_card(card) if held(cards, card) else cards


@inline
def _second_draw(by_pair: np.ndarray, first: int, cell: int, deck: int, net: Struct) -> np.float32:
    """The value of the better second draw: the cell's best card, or the deck."""
    best = NO_VALUE
    summed = np.float32(0)
    for card in range(CARDS):
        from_cell = by_pair[first, card] + net.cell_bonuses[card] if held(cell, card) else NO_VALUE
        best = max(best, from_cell)
        summed += by_pair[first, card] * np.float32(held(deck, card))
    return max(best, summed / np.float32(size_of(deck))) if deck else best


@inline
def deck_value(state: Struct, unseen: int, by_draw: np.ndarray) -> np.float32:
    """That of drawing first from the deck, whose card is as likely to be any of the unseen."""
    summed = np.float32(0)
    for card in range(CARDS):
        summed += by_draw[_FROM_DECK + card] * np.float32(held(unseen, card))
    return summed / np.float32(size_of(unseen)) if state.deck_size else NO_VALUE


@inline
def best_draw_value(state: Struct, unseen: int, by_draw: np.ndarray) -> np.float32:
    """That of the best first draw."""
    best = deck_value(state, unseen, by_draw)
    for place in range(_FROM_DECK):
        best = max(best, by_draw[place])
    return best
