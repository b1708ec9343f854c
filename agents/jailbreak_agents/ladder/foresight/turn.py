"""The worth of each legal move, by a search to the end of the mover's turn.

An ending is a way to shoot and play, and a number of draws. A small network, the scout, glances at
them all and shortlists a few. The large one gives an outlook on each of those, in which every card
that might be drawn is weighed. Worth is in units of `REWARD_SCALE`. No hidden card is read.

Endings are numbered: three times the place of their play, plus their draws.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jailbreak_agents.ladder.foresight.features import (
    ENDING,
    SIZES_WIDTH,
    describe_cards,
    describe_sizes,
    describe_table,
    unseen_cards,
)
from jailbreak_agents.ladder.foresight.outlook import (
    GLANCE,
    OUTLOOK,
    fold_in_chances,
    rough_worth,
    worth,
)
from jailbreak_agents.ladder.foresight.solitaire import (
    as_hand,
    held,
    look_up_soon,
    one,
    size_of,
    solitaire,
    values_held,
)
from jailbreak_agents.networks.forward import lay_out, movers_moves, run_stack
from jailbreak_agents.networks.inputs import REWARD_SCALE, Moves, Tensors
from jailbreak_env.kernels.compile import Struct, inline, kernel, light_kernel
from jailbreak_env.kernels.legal import count_legal, lowest_bit, nth_legal, without_lowest_bit
from jailbreak_env.one_am.actions import DRAW_CELL, DRAW_DECK, SHOOT
from jailbreak_env.one_am.rules import find_legal, make_move, tunnel_shots
from jailbreak_env.one_am.state import (
    AFTER_SHOT,
    CARDS,
    DRAW,
    LEADER,
    OPTIONAL_DRAW,
    PASS_DRAW,
    POINT_VALUE,
    VALUES,
)

STACKS = ("trunk", "context", "outlook", "scout_context", "scout")
TRUNK, CONTEXT, LARGE, SCOUT_CONTEXT, SCOUT = np.arange(len(STACKS))
POINT = abs(POINT_VALUE) / REWARD_SCALE  # as a worth
SECOND_DRAW = 1.2 * POINT  # the most that the scout expects a second card to add to a play
MOST_LISTED = 5
MOST_PLAYS = 4 * (3 * VALUES + 19)  # three shots or none; then three sizes of set or run, or a pass
# Places in a row of draws: each card from the cell, no card, and each card from the deck.
_STOP, _DECK, _DRAWS = CARDS, CARDS + 1, 2 * CARDS + 1
_NEVER = np.float32(-1e9)
_ENDING, _WIDTH, _OUTLOOK, _GLANCE = ENDING.dtype, ENDING.size, OUTLOOK.dtype, GLANCE.dtype


class Mind(NamedTuple):
    """All that a search needs."""

    weights: np.ndarray  # this and the next: as `forward.run_stack` takes them
    layers: np.ndarray
    patterns: np.ndarray
    solitaire: np.ndarray
    leeways: tuple[float, ...]  # by table size: how far the shortlist may trail the scout's best


def make_mind(weights: Tensors, leeways: Sequence[float]) -> Mind:
    """`leeways` are in points."""
    packed = lay_out(weights, {name: stack for stack, name in enumerate(STACKS)})
    patterns = weights["patterns"].astype(np.float32)
    return Mind(*packed, patterns, solitaire(), tuple(each * POINT for each in leeways))


@kernel
def weigh_moves(table: np.ndarray, mind: Mind, only_to_choose: Any) -> tuple[Moves, np.ndarray]:
    """The legal moves of the one state in `table`, and their worth.

    With `only_to_choose`, the scout's figures stand if all its shortlist begins with the same move.
    """
    moves, unseen = movers_moves(table[0]), unseen_cards(table[0])
    hidden = _run(mind, TRUNK, describe_table(table[0]), mind.weights[:0])
    values = np.full(len(moves.actions), _NEVER)
    if table[0].phase > AFTER_SHOT:
        _weigh_draws(table, moves.actions, unseen, hidden, mind, values)
        return moves, values

    seat, (plays, firsts) = table[0].to_move, _plays(table, moves.actions)
    scores = _scout(plays, seat, hidden, mind)
    listed, agreed = _shortlist(scores, mind.leeways[table[0].num_players - 2]), only_to_choose
    for ending in listed:
        agreed &= firsts[ending // 3] == firsts[listed[0] // 3]
    if not agreed:
        context = _run(mind, CONTEXT, hidden, mind.weights[:0])[0]
        rows = _foresee(mind, LARGE, context, plays, listed, seat, unseen)
        outlooks = np.frombuffer(rows, _OUTLOOK)
        draws, pairs = np.empty(_DRAWS, np.float32), np.empty((CARDS, CARDS), np.float32)
        for i, ending in enumerate(listed):
            play, draws[:] = plays[ending // 3], _NEVER
            _try_draws(play, seat, unseen, ending % 3, outlooks[i], mind, pairs, draws)
            best = max(draws[:_DECK].max(), _from_deck(play, unseen, draws))
            if i == 0:  # the endings that were left out stay as far behind this one
                shift = best - scores[ending]
                for other in range(len(scores)):
                    scores[other] += shift
            scores[ending] = best
    for ending in range(len(scores)):
        values[firsts[ending // 3]] = max(values[firsts[ending // 3]], scores[ending])
    return moves, values


@inline
def _weigh_draws(
    table: np.ndarray, actions: Any, unseen: int, hidden: Any, mind: Mind, values: np.ndarray
) -> None:
    state, seat, phase = table[0], table[0].to_move, table[0].phase
    most = 1 + (phase in (DRAW, PASS_DRAW))
    endings = np.arange(most - (phase in (DRAW, OPTIONAL_DRAW)), most + 1)
    context = _run(mind, CONTEXT, hidden, mind.weights[:0])[0]
    outlooks = np.frombuffer(_foresee(mind, LARGE, context, table, endings, seat, unseen), _OUTLOOK)
    draws, pairs = np.full(_DRAWS, _NEVER), np.empty((CARDS, CARDS), np.float32)
    for i, count in enumerate(endings):
        _try_draws(state, seat, unseen, count, outlooks[i], mind, pairs, draws)
    for move, action in enumerate(actions):
        from_deck = action == DRAW_DECK
        values[move] = _from_deck(state, unseen, draws) if from_deck else draws[action - DRAW_CELL]


@inline
def _run(mind: Mind, stack: Any, rows: np.ndarray, context: np.ndarray) -> np.ndarray:
    return run_stack(mind.weights, mind.layers, stack, rows, context, np.False_)


@kernel
def _foresee(
    mind: Mind, stack: Any, context: Any, plays: Any, endings: Any, seat: int, unseen: Any
) -> np.ndarray:
    """A network's output for each ending."""
    rows = np.zeros((len(endings), _WIDTH), np.float32)
    described = np.frombuffer(rows, _ENDING)
    for row, ending in enumerate(endings):
        describe_sizes(plays[ending // 3], seat, ending % 3, described[row])
        if stack == LARGE and row and ending // 3 == endings[row - 1] // 3:
            for column in range(SIZES_WIDTH, _WIDTH):
                rows[row, column] = rows[row - 1, column]
        elif stack == LARGE:
            describe_cards(plays[ending // 3], seat, unseen, mind.solitaire, described[row])
    return _run(mind, stack, rows, context)


# Plays


@inline
def _plays(table: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The state after each way to shoot and play, and which of `actions` it begins with."""
    plays, firsts, count = np.empty(MOST_PLAYS, table.dtype), np.empty(MOST_PLAYS, np.int64), 0
    for first, action in enumerate(actions):
        start, plays[count], firsts[count] = count, table[0], first
        _lay(plays[start], action)
        count += 1
        if action >= SHOOT and plays[start].hand_sizes[table[0].to_move]:
            find_legal(plays[start])
            for second in range(1, count_legal(plays[start])):
                plays[count], firsts[count] = plays[start], first
                _lay(plays[count], nth_legal(plays[start], second))
                count += 1
            _lay(plays[start], nth_legal(plays[start], 0))
    return plays[:count], firsts


@light_kernel
def _lay(state: Struct, action: int) -> None:
    make_move(state, action, 0)


@inline
def _scout(plays: np.ndarray, seat: int, hidden: np.ndarray, mind: Mind) -> np.ndarray:
    """A rough worth for each ending: with the cell's best card, then with the best of the rest."""
    context = _run(mind, SCOUT_CONTEXT, hidden, mind.weights[:0])[0]
    scores, hands = np.full(3 * len(plays), _NEVER), np.empty((len(plays), 2), np.int64)
    kind_of, kinds = np.empty(len(plays), np.int64), np.empty(len(plays), np.int64)
    cell, table = as_hand(plays[0].cell), mind.solitaire
    for i in range(len(plays)):  # the hand and the cell, as the cards are drawn
        hands[i, 0], hands[i, 1] = as_hand(plays[i].hands[seat]), cell
    for draws in range(1, 3):
        count = _find_kinds(plays, hands, scores, draws, table, kind_of, kinds)
        rows = _foresee(mind, SCOUT, context, plays, kinds[:count], seat, np.int64(0))
        _draw_roughly(plays, hands, scores, draws, table, kind_of, np.frombuffer(rows, _GLANCE))
    return scores


@light_kernel
def _find_kinds(
    plays: Any, hands: Any, scores: Any, draws: int, table: Any, kind_of: Any, kinds: Any
) -> int:
    """Plays that leave the same sizes share a glance. One that is not worth a draw has no kind."""
    count, top = 0, _NEVER
    for i in range(len(plays)):
        top = max(top, scores[3 * i + 1])
    for i in range(len(plays)):
        hand, cell, kind_of[i] = hands[i, 0], hands[i, 1], -1
        hopeful = hand != 0 and cell != 0 and scores[3 * i + 1] + SECOND_DRAW >= top
        if draws == 1 or hopeful or plays[i].phase == PASS_DRAW:
            look_up_soon(hand, cell, table)
            kind, sizes = 0, (plays[i].tunnel_size, size_of(hand))
            while kind < count:
                other = kinds[kind] // 3
                if (plays[other].tunnel_size, size_of(hands[other, 0])) == sizes:
                    break
                kind += 1
            kind_of[i] = kind
            if kind == count:
                kinds[count], count = 3 * i + draws, count + 1
    return count


@light_kernel
def _draw_roughly(
    plays: Any, hands: Any, scores: Any, draws: int, table: Any, kind_of: Any, glances: Any
) -> None:
    for i in range(len(plays)):
        if kind_of[i] >= 0:
            glance, shots = glances[kind_of[i]], tunnel_shots(plays[i])
            value, card = _rough_draw(hands[i, 0], hands[i, 1], shots, glance, table)
            hands[i, 0], hands[i, 1] = hands[i, 0] + card, hands[i, 1] - card
            if draws == 2 or plays[i].phase != PASS_DRAW:
                scores[3 * i + draws] = value


@light_kernel
def _rough_draw(hand: int, cell: int, shots: int, glance: Struct, table: Any) -> tuple[Any, int]:
    """The worth with the cell's best card, and that card as a hand. An empty hand draws none."""
    best, drawn, offered = _NEVER, 0, values_held(cell, 1) | (held(cell, LEADER) > 0) << LEADER
    if not (hand and cell):
        best, offered = rough_worth(hand, glance, table), 0
    while offered:
        card, offered = one(lowest_bit(offered)), without_lowest_bit(offered)
        value = rough_worth(hand + card, glance, table)
        best, drawn = max(value, best), card if value > best else drawn
    while shots:
        best, shots = best + glance.shots[lowest_bit(shots)], without_lowest_bit(shots)
    return best, drawn


@inline
def _shortlist(scores: np.ndarray, leeway: float) -> np.ndarray:
    """The best endings, in order."""
    listed, count, least = np.empty(MOST_LISTED + 1, np.int64), 0, scores.max() - leeway
    for ending in range(len(scores)):
        score = scores[ending]
        if score >= least:
            place = count
            while place and scores[listed[place - 1]] < score:
                listed[place], place = listed[place - 1], place - 1
            listed[place], count = ending, min(count + 1, MOST_LISTED)
    return listed[:count]


# Draws


@light_kernel
def _try_draws(
    state: Struct,
    seat: int,
    unseen: int,
    count: Any,
    outlook: Struct,
    mind: Mind,
    pairs: np.ndarray,
    draws: np.ndarray,
) -> None:
    """Raise each place of `draws` to the worth of drawing `count` cards, that one first.

    Two are drawn only if the cell holds both, except after a pass. `pairs` is scratch memory.
    """
    fold_in_chances(outlook)
    hand, cell = as_hand(state.hands[seat]), as_hand(state.cell)
    deck, tables = unseen if state.deck_size else 0, (mind.solitaire, mind.patterns)
    if not (hand and count):
        draws[_STOP] = worth(hand, outlook, *tables)
        return
    pool = cell + deck * (count == 1 or state.phase == PASS_DRAW)
    for card in range(CARDS if count == 1 else 0):  # `worth` also reads the hand after each shot
        if held(hand, card):
            look_up_soon(hand - one(card), pool, mind.solitaire)
    look_up_soon(hand, pool, mind.solitaire)
    for first in range(CARDS):
        for second in range(first, CARDS if count == 2 else 0):
            pairs[first, second] = _NEVER
            if held(pool, first) and held(pool - one(first), second):
                pairs[first, second] = worth(hand + one(first) + one(second), outlook, *tables)
            pairs[second, first] = pairs[first, second]
        if not held(pool, first):
            continue
        if count == 1:
            open_card = blind_card = worth(hand + one(first), outlook, *tables)
        else:
            rest = _without(deck, first) if state.deck_size > 1 else 0
            open_card = _second_draw(pairs, first, _without(cell, first), deck, outlook)
            blind_card = _second_draw(pairs, first, cell, rest, outlook)
        if held(cell, first):
            draws[first] = max(draws[first], open_card + outlook.taken[first])
        draws[_DECK + first] = max(draws[_DECK + first], blind_card)


@inline
def _without(cards: int, card: int) -> int:
    return cards - one(card) if held(cards, card) else cards


@inline
def _second_draw(pairs: np.ndarray, first: int, cell: int, deck: int, outlook: Struct) -> Any:
    best, summed = _NEVER, np.float32(0)
    for card in range(CARDS):
        best = max(best, pairs[first, card] + outlook.taken[card] if held(cell, card) else _NEVER)
        summed += pairs[first, card] * np.float32(held(deck, card))
    return max(best, summed / np.float32(size_of(deck))) if deck else best


@inline
def _from_deck(state: Struct, unseen: int, draws: np.ndarray) -> Any:
    """The worth of a card from the deck, which is as likely to be any of the unseen."""
    summed = np.float32(0)
    for card in range(CARDS):
        summed += draws[_DECK + card] * np.float32(held(unseen, card))
    return summed / np.float32(size_of(unseen)) if state.deck_size else _NEVER
