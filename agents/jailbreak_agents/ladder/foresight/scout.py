"""Pruning: a small network, the scout, gives every candidate a rough value.

It takes each draw to be the cell's best card, and never tries the deck.
"""

import numpy as np

from jailbreak_agents.ladder.foresight.hand_values import SCOUT_COEFFICIENTS, rough_hand_value
from jailbreak_agents.ladder.foresight.model import (
    DRAW_COUNTS,
    NO_VALUE,
    POINT,
    SCOUT,
    SCOUT_CONTEXT,
    Model,
    predict,
    run,
)
from jailbreak_agents.ladder.foresight.solitaire import (
    as_hand,
    held,
    one_card,
    prefetch_draws,
    size_of,
    values_held,
)
from jailbreak_env.kernels.compile import Struct, inline, light_helper
from jailbreak_env.kernels.legal import lowest_bit, without_lowest_bit
from jailbreak_env.one_am.rules import tunnel_shots
from jailbreak_env.one_am.state import LEADER, PASS_DRAW

SECOND_DRAW_GAIN = 1.2 * POINT  # the most that a second card is expected to add
LONGEST_SHORTLIST = 5
_PRUNED = -1  # in place of a row of coefficients
_COEFFICIENTS = SCOUT_COEFFICIENTS.dtype


@inline
def rough_values(
    afterstates: np.ndarray, seat: int, hidden: np.ndarray, model: Model
) -> np.ndarray:
    """A value for each candidate, by its number. `hidden` is the trunk's output."""
    count = len(afterstates)
    context = run(model, SCOUT_CONTEXT, hidden)[0]
    values = np.full(DRAW_COUNTS * count, NO_VALUE)
    # These two change as the cards are drawn.
    hands = np.empty(count, np.int64)
    cells = np.empty(count, np.int64)
    cell = as_hand(afterstates[0].cell)
    for i in range(count):
        hands[i] = as_hand(afterstates[i].hands[seat])
        cells[i] = cell
    rows = np.empty(count, np.int64)
    asked = np.empty(count, np.int64)
    solitaire = model.solitaire
    for draws in range(1, DRAW_COUNTS):
        distinct = _share_rows(afterstates, hands, cells, values, draws, solitaire, rows, asked)
        output = predict(model, SCOUT, context, afterstates, asked[:distinct], seat, np.int64(0))
        nets = np.frombuffer(output, _COEFFICIENTS)
        _draw_for_each(afterstates, hands, cells, values, draws, solitaire, rows, nets)
    return values


@light_helper
def _share_rows(
    afterstates: np.ndarray,
    hands: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    draws: int,
    solitaire: np.ndarray,
    rows: np.ndarray,
    asked: np.ndarray,
) -> int:
    """Choose the candidates that the scout is asked about, and count them.

    It reads only the sizes of the tunnel and the hand, so afterstates that agree in those share
    one row of its output. This fills `asked` with one candidate for each row, and `rows` with each
    afterstate's row. A second draw is pruned where it could not catch up with the best first one.
    """
    best = NO_VALUE
    for i in range(len(afterstates)):
        best = max(best, values[DRAW_COUNTS * i + 1])
    count = 0
    for i in range(len(afterstates)):
        can_draw = hands[i] != 0 and cells[i] != 0
        may_lead = can_draw and values[DRAW_COUNTS * i + 1] + SECOND_DRAW_GAIN >= best
        if not (draws == 1 or may_lead or afterstates[i].phase == PASS_DRAW):
            rows[i] = _PRUNED
            continue
        prefetch_draws(hands[i], cells[i], solitaire)
        sizes = (afterstates[i].tunnel_size, size_of(hands[i]))
        row = 0
        while row < count:
            other = asked[row] // DRAW_COUNTS
            if (afterstates[other].tunnel_size, size_of(hands[other])) == sizes:
                break
            row += 1
        rows[i] = row
        if row == count:
            asked[count] = DRAW_COUNTS * i + draws
            count += 1
    return count


@light_helper
def _draw_for_each(
    afterstates: np.ndarray,
    hands: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    draws: int,
    solitaire: np.ndarray,
    rows: np.ndarray,
    nets: np.ndarray,
) -> None:
    """Move each cell's best card to its hand, and note the value of stopping there."""
    for i in range(len(afterstates)):
        if rows[i] == _PRUNED:
            continue
        shots = tunnel_shots(afterstates[i])
        value, drawn = _best_draw(hands[i], cells[i], shots, nets[rows[i]], solitaire)
        hands[i] += drawn
        cells[i] -= drawn
        if draws == 2 or afterstates[i].phase != PASS_DRAW:  # a pass must draw two
            values[DRAW_COUNTS * i + draws] = value


@light_helper
def _best_draw(
    hand: int, cell: int, shots: int, net: Struct, solitaire: np.ndarray
) -> tuple[np.float32, int]:
    """The value with the cell's best card, and that card as a hand. An empty hand draws none."""
    best = NO_VALUE
    drawn = 0
    if hand and cell:
        offered = values_held(cell, 1) | (held(cell, LEADER) > 0) << LEADER
        while offered:
            card = one_card(lowest_bit(offered))
            offered = without_lowest_bit(offered)
            value = rough_hand_value(hand + card, net, solitaire)
            drawn = card if value > best else drawn
            best = max(value, best)
    else:
        best = rough_hand_value(hand, net, solitaire)
    while shots:
        best += net.shot_weights[lowest_bit(shots)]
        shots = without_lowest_bit(shots)
    return best, drawn


@inline
def shortlist(values: np.ndarray, margin: float) -> np.ndarray:
    """The best few candidates within `margin` of the best, in order."""
    best = NO_VALUE
    for candidate in range(len(values)):
        best = max(best, values[candidate])
    kept = np.empty(LONGEST_SHORTLIST + 1, np.int64)
    count = 0
    for candidate in range(len(values)):
        if values[candidate] >= best - margin:
            place = count
            while place and values[kept[place - 1]] < values[candidate]:
                kept[place] = kept[place - 1]
                place -= 1
            kept[place] = candidate
            count = min(count + 1, LONGEST_SHORTLIST)
    return kept[:count]
