"""The value of each legal move, by a search to the end of the mover's turn.

1. List the afterstates: every way to shoot and then play. With a number of draws, an afterstate
   is a candidate (`model.py`).
2. A small network values all candidates roughly, and keeps a shortlist (`scout.py`).
3. The large network values those, with every card that might be drawn (`draws.py`).
4. A move is worth as much as the best candidate that begins with it.

Values are in units of `REWARD_SCALE`. No hidden card is read.
"""

import numpy as np

from jailbreak_agents.ladder.foresight.draws import (
    FIRST_DRAWS,
    best_draw_value,
    deck_value,
    try_draws,
)
from jailbreak_agents.ladder.foresight.features import describe_position, unseen_cards
from jailbreak_agents.ladder.foresight.hand_values import COEFFICIENTS
from jailbreak_agents.ladder.foresight.model import (
    DRAW_COUNTS,
    LARGE,
    LARGE_CONTEXT,
    NO_VALUE,
    TRUNK,
    Model,
    predict,
    run,
)
from jailbreak_agents.ladder.foresight.scout import rough_values, shortlist
from jailbreak_agents.networks.forward import movers_moves
from jailbreak_env.kernels.compile import Struct, helper, inline, light_helper
from jailbreak_env.kernels.legal import count_legal, nth_legal
from jailbreak_env.one_am.actions import DRAW_CELL, DRAW_DECK, SHOOT
from jailbreak_env.one_am.rules import find_legal, make_move
from jailbreak_env.one_am.state import AFTER_SHOT, CARDS, DRAW, OPTIONAL_DRAW, PASS_DRAW, VALUES

# One of three shots or none; then a set or a run of one of three sizes, or a pass.
MOST_AFTERSTATES = 4 * (3 * VALUES + 19)
_COEFFICIENTS = COEFFICIENTS.dtype


@helper
def value_moves(
    root: np.ndarray, model: Model, best_only: bool | np.bool_
) -> tuple[np.ndarray, np.ndarray]:
    """The legal actions of the one state in `root`, and their values.

    With `best_only`, the large network is not asked if the whole shortlist begins with one move.
    """
    state = root[0]
    actions = movers_moves(state).actions
    hidden = run(model, TRUNK, describe_position(state))
    values = np.full(len(actions), NO_VALUE)
    if state.phase > AFTER_SHOT:
        _value_draws(root, actions, hidden, model, values)
        return actions, values

    afterstates, first_moves = _list_afterstates(root, actions)
    by_candidate = rough_values(afterstates, state.to_move, hidden, model)
    kept = shortlist(by_candidate, model.margins[state.num_players - 2])
    is_settled = best_only
    for i in range(len(kept)):
        is_settled &= first_moves[kept[i] // DRAW_COUNTS] == first_moves[kept[0] // DRAW_COUNTS]
    if not is_settled:
        _refine(state, afterstates, kept, hidden, model, by_candidate)
    for candidate in range(len(by_candidate)):
        move = first_moves[candidate // DRAW_COUNTS]
        values[move] = max(values[move], by_candidate[candidate])
    return actions, values


@inline
def _refine(
    state: Struct,
    afterstates: np.ndarray,
    kept: np.ndarray,
    hidden: np.ndarray,
    model: Model,
    by_candidate: np.ndarray,
) -> None:
    """Replace the scout's values of the shortlist by those of the large network."""
    seat = state.to_move
    unseen = unseen_cards(state)
    context = run(model, LARGE_CONTEXT, hidden)[0]
    output = predict(model, LARGE, context, afterstates, kept, seat, unseen)
    nets = np.frombuffer(output, _COEFFICIENTS)
    by_draw = np.empty(FIRST_DRAWS, np.float32)
    by_pair = np.empty((CARDS, CARDS), np.float32)
    for i in range(len(kept)):
        candidate = kept[i]
        afterstate = afterstates[candidate // DRAW_COUNTS]
        draws = candidate % DRAW_COUNTS
        by_draw[:] = NO_VALUE
        try_draws(afterstate, seat, unseen, draws, nets[i], model, by_pair, by_draw)
        value = best_draw_value(afterstate, unseen, by_draw)
        if i == 0:  # the pruned candidates stay as far behind this one as the scout had them
            shift = value - by_candidate[candidate]
            for other in range(len(by_candidate)):
                by_candidate[other] += shift
        by_candidate[candidate] = value


@inline
def _value_draws(
    root: np.ndarray, actions: np.ndarray, hidden: np.ndarray, model: Model, values: np.ndarray
) -> None:
    """Fill `values` when only draws are left of the turn. The root is the one afterstate."""
    state = root[0]
    seat = state.to_move
    unseen = unseen_cards(state)
    most = 2 if state.phase == DRAW or state.phase == PASS_DRAW else 1
    fewest = most - 1 if state.phase == DRAW or state.phase == OPTIONAL_DRAW else most
    candidates = np.empty(most - fewest + 1, np.int64)
    candidates[0] = fewest
    candidates[-1] = most
    context = run(model, LARGE_CONTEXT, hidden)[0]
    output = predict(model, LARGE, context, root, candidates, seat, unseen)
    nets = np.frombuffer(output, _COEFFICIENTS)
    by_draw = np.empty(FIRST_DRAWS, np.float32)
    by_draw[:] = NO_VALUE
    by_pair = np.empty((CARDS, CARDS), np.float32)
    for i in range(len(candidates)):
        try_draws(state, seat, unseen, candidates[i], nets[i], model, by_pair, by_draw)
    for move in range(len(actions)):
        if actions[move] == DRAW_DECK:
            values[move] = deck_value(state, unseen, by_draw)
        else:
            values[move] = by_draw[actions[move] - DRAW_CELL]


@inline
def _list_afterstates(root: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The state after each way to shoot and play, and which of `actions` it begins with."""
    afterstates = np.empty(MOST_AFTERSTATES, root.dtype)
    first_moves = np.empty(MOST_AFTERSTATES, np.int64)
    count = 0
    for move in range(len(actions)):
        afterstates[count] = root[0]
        first_moves[count] = move
        after = afterstates[count]
        count += 1
        _make_move(after, actions[move])
        if actions[move] < SHOOT or after.hand_sizes[root[0].to_move] == 0:
            continue
        # A play must follow the shot. The first is made in place, once the others have a copy.
        find_legal(after)
        for play in range(1, count_legal(after)):
            afterstates[count] = after
            first_moves[count] = move
            _make_move(afterstates[count], nth_legal(after, play))
            count += 1
        _make_move(after, nth_legal(after, 0))
    return afterstates[:count], first_moves


@light_helper
def _make_move(state: Struct, action: int) -> None:
    """A function of its own, so that the rules are compiled once and not into each call."""
    make_move(state, action, 0)
