"""`one_am/rules.py` once more, without branches. Tests hold the two together.

Under `vmap` both sides of a branch run, so every move passes through every step below, and a step
that does not concern it adds nothing. For the same reason, rounds are dealt before they are needed.

A table may have more seats than players, so that one batch can hold several table sizes. The seats
that are left over have no cards and score nothing.
"""

import inspect
from typing import Any

import jax.numpy as jnp
import numpy as np

import jax
from jailbreak_env.jax.state import Deal, Event, Options, Pile, TableArrays, look_up, select
from jailbreak_env.one_am import actions
from jailbreak_env.one_am.actions import (
    DRAW_CELL,
    DRAW_DECK,
    GROUPS,
    PASS,
    RUN,
    RUNS_OF_LENGTH,
    SHOOT,
    STOP,
    runs_within_reach,
)
from jailbreak_env.one_am.rules import shots_at, window
from jailbreak_env.one_am.state import (
    AFTER_SHOT,
    CARDS,
    DRAW,
    FEWEST_POINTS,
    LAST_PASS_DRAW,
    LEADER,
    MOST_POINTS,
    NUM_ACTIONS,
    OPTIONAL_DRAW,
    PASS_DRAW,
    POINT_VALUE,
    TURN,
    VALUES,
)
from jax import Array

WORD = 16  # actions whose legality is worked out together, one bit each
EMPTY = PASS  # so that a pass, like a play, leaves its own action in the tunnel
TUNNELS = (*GROUPS, ())
MORE_THAN_ANY_SCORE = 1 << 30
_TUNNEL_OF = {group: tunnel for tunnel, group in enumerate(TUNNELS)}

# The compiled rules' own functions, as plain Python.
_window, _shots_at = inspect.unwrap(window), inspect.unwrap(shots_at)
_runs_within_reach = inspect.unwrap(runs_within_reach)


def _shots(group: tuple[int, ...]) -> int:
    return _shots_at(len(group), group[0] - 1, group[-1] - 1) if group else 0


def _extended(group: tuple[int, ...]) -> list[int]:
    groups = (tuple(sorted((*group, card + 1))) for card in range(VALUES))
    return [_TUNNEL_OF.get(longer, EMPTY) for longer in groups]


# For each action, and so for each tunnel: the values that it declares.
LAID = Pile.of(actions.LAID)

# For each tunnel: the values that extend it (one bit each), and what each of them makes of it;
# the fewest and the most cards that may be played on it, and the runs of such a length.
SHOTS = np.array([_shots(group) for group in TUNNELS], np.int32)
EXTENDED = np.array([_extended(group) for group in TUNNELS], np.int32)
FEWEST, MOST = np.array([_window(len(group)) for group in TUNNELS], np.int32).T
FITTING_RUNS = np.bitwise_or.reduce(RUNS_OF_LENGTH[[FEWEST, FEWEST + 1, MOST]], dtype=np.int32)

# For each number of leaders and each choice of values (one bit each): the runs that they can make.
RUNS_WITHIN_REACH = np.array(
    [_runs_within_reach(np.arange(1 << VALUES), leaders) for leaders in range(VALUES + 1)]
)

# Setting up


def shuffle(options: Options, random_bits: Array, seats: int) -> Deal:
    """Deal one round. `random_bits` has a uint32 for each card of the pack, and may have more."""
    places = np.arange(len(random_bits), dtype=np.int32)
    cards = (places[:, None] >= options.pack.cumsum()).sum(-1, np.uint32)
    # Each card rides in the low bits of its own random sort key, so one plain sort will do.
    keys = jnp.where(cards < CARDS, random_bits << 4 | cards, np.uint32(2**32 - 1))
    deck = jnp.int32(jax.lax.sort(keys, is_stable=False) & 15)

    # The deck comes first in that order, then the cell, and then each hand.
    in_hands = seats * options.hand_size
    padded = jnp.pad(deck, (0, in_hands))  # for the empty seats, whose hands lie past the end
    dealt = jax.lax.dynamic_slice_in_dim(padded, options.deck_size, options.cell_size + in_hands)
    cell = Pile.one(dealt[: options.cell_size]).merged()
    hands = Pile.one(dealt[options.cell_size :].reshape(seats, -1)).merged()
    return Deal(hands * options.seated(seats), cell, jnp.int8(deck))


def begin_round(
    options: Options, deal: Deal, number: Array, first_player: Array, scores: Array
) -> TableArrays:
    """The table before round `number`, in a game whose first round `first_player` opened."""
    first = opener(options, (first_player + number - 1) % options.num_players, scores)
    return TableArrays(
        hands=deal.hands,
        known=deal.hands * 0,
        hand_sizes=jnp.int32(options.hand_size * options.seated(len(scores))),
        scores=scores,
        cell=deal.cell,
        played=deal.cell * 0,
        tunnel_leaders=deal.cell * 0,
        tunnel=jnp.int32(EMPTY),
        cell_gaps=jnp.int32(0),
        deck_size=jnp.int32(options.deck_size),
        round=number,
        opener=first,
        to_move=first,
        phase=jnp.int32(TURN),
        is_over=jnp.bool_(False),
    )


def opener(options: Options, in_rotation: Array, scores: Array) -> Array:
    claims = scores * (options.opener == MOST_POINTS) - scores * (options.opener == FEWEST_POINTS)
    claims = jnp.where(options.seated(len(scores)), claims, -MORE_THAN_ANY_SCORE)
    return first_from(in_rotation, claims == claims.max())


def first_from(seat: Array, wanted: Array) -> Array:
    """The first wanted seat, counting round the table from `seat` itself."""
    players = len(wanted)
    seats = jnp.arange(players, dtype=jnp.int32)
    in_order = jnp.where(seats < seat, seats + players, seats)
    return jnp.where(wanted, in_order, 2 * players).min() % players


# Legal actions


def legal_actions(options: Options, table: TableArrays) -> Array:
    """The mask. As in Pgx, it is all True once the game is over, so that sampling still works."""
    hand = look_up(table.hands, table.to_move)
    leaders = hand.count(LEADER)
    playing = table.phase <= AFTER_SHOT
    fewest, most, runs = look_up((FEWEST, MOST, FITTING_RUNS), table.tunnel)
    in_play = values_in_play(options)
    words = [jnp.int32(0)] * (NUM_ACTIONS // WORD)

    def allow(first: int, bits: Array) -> None:
        """Allow action `first + i` for each set bit i. They may spill into the next word."""
        word, offset = divmod(first, WORD)
        words[word] |= bits << offset
        if word + 1 < len(words):
            words[word + 1] |= bits >> (WORD - offset)

    for size in (fewest, fewest + 1, most):  # a window holds two sizes or three
        sets = playing * (hand.at_least(size - leaders) & in_play)
        its_word, upper_half = (size - 1) >> 1, (size - 1) & 1  # a word has the sets of two sizes
        for word in range(RUN // WORD):
            words[word] |= jnp.where(its_word == word, sets << upper_half * VALUES, 0)
    held = jnp.minimum(leaders, VALUES) << VALUES | hand.at_least(1) & in_play
    runs &= look_up(RUNS_WITHIN_REACH.ravel(), held) & look_up(RUNS_WITHIN_REACH[0], in_play)
    allow(RUN, playing * runs)
    allow(PASS, jnp.int32(playing & ((table.tunnel != EMPTY) | options.pass_on_empty_tunnel)))
    allow(SHOOT, (table.phase == TURN) * tunnel_shots(options, table) & hand.at_least(1 - leaders))
    allow(DRAW_DECK, jnp.int32(~playing & (table.deck_size > 0)))
    allow(DRAW_CELL, ~playing * table.cell.at_least(1))
    allow(STOP, jnp.int32(table.phase == OPTIONAL_DRAW))
    bits = jnp.stack([jnp.where(table.is_over, -1, word) for word in words])
    return (bits[:, None] >> np.arange(WORD, dtype=np.int32) & 1).ravel() == 1


def values_in_play(options: Options) -> Any:
    return (1 << options.highest_value) - 1


def tunnel_shots(options: Options, table: TableArrays) -> Array:
    return look_up(SHOTS, table.tunnel) & values_in_play(options)


# Moves


def is_legal(mask: Array, action: Array) -> Array:
    return (action >= 0) & (action < NUM_ACTIONS) & look_up(mask, action)


def top_two(deck: Array, size: Array) -> tuple[Pile, Pile]:
    """The top card of the deck's first `size` cards, and the one below it."""
    return Pile.one(look_up(deck, size - 1)), Pile.one(look_up(deck, size - 2))


def move(
    options: Options, table: TableArrays, top_cards: tuple[Pile, Pile], action: Array
) -> tuple[TableArrays, Event]:
    """Make a legal move. If that ends the round, it is scored, and the caller begins the next."""
    mover = table.to_move
    hand = look_up(table.hands, mover)
    top, second = top_cards
    is_last_draw = (table.phase == OPTIONAL_DRAW) | (table.phase == LAST_PASS_DRAW)

    drawn = draw(lay(table, action), action, top)
    table = refill_cell(drawn, is_last_draw, select(action == DRAW_DECK, second, top), second)

    daybreak = is_last_draw & (table.deck_size == 0)
    finished = ((table.hand_sizes == 0) | daybreak) & options.seated(len(table.scores))
    round_over = finished.sum() >= options.escapes_to_end
    hand_size = look_up(table.hand_sizes, mover)
    turn_over = is_last_draw | (hand_size == 0)
    next_player = first_from(mover + 1, table.hand_sizes > 0)
    table = table._replace(
        phase=jnp.where(turn_over, TURN, next_phase(table.phase, action)),
        to_move=jnp.where(turn_over & ~round_over, next_player, mover),
        scores=table.scores + table.hand_sizes * round_over,
        is_over=round_over & (table.round == options.rounds),
    )

    laid = look_up(LAID, action)
    event = Event(
        seat=mover,
        kind=jnp.int32(look_up(actions.KIND, action)),
        cards=select(action < DRAW_DECK, laid, look_up(table.hands, mover) - hand),
        leaders=laid.without(hand),
        refill=table.cell - drawn.cell,
        hand_size=hand_size,
        ends_round=round_over,
    )
    return table, event


def next_phase(phase: Array, action: Array) -> Array:
    """Within a turn. Each first draw's phase is followed by its second's."""
    after_play = jnp.where(action == PASS, PASS_DRAW, jnp.where(action < PASS, DRAW, AFTER_SHOT))
    return jnp.where(action < DRAW_DECK, after_play, phase + 1)


def lay(table: TableArrays, action: Array) -> TableArrays:
    """Play, pass or shoot ahead. Numbered cards are spent first; leaders fill what is missing."""
    mover = np.arange(len(table.scores)) == table.to_move
    laid = look_up(LAID, action)
    missing = laid.without(look_up(table.hands, table.to_move))
    spent = laid - missing + Pile.one(LEADER) * missing.size()
    clears = action <= PASS
    shoots = (action >= SHOOT) & (action < DRAW_DECK)
    extended = look_up(EXTENDED.ravel(), table.tunnel * VALUES + action - SHOOT)
    return table._replace(
        hands=table.hands - spent * mover,
        known=table.known.without(spent * mover),
        hand_sizes=table.hand_sizes - laid.size() * mover,
        played=table.played + spent,
        tunnel=jnp.where(clears, action, jnp.where(shoots, extended, table.tunnel)),
        tunnel_leaders=table.tunnel_leaders * ~clears + missing,
    )


def draw(table: TableArrays, action: Array, top: Pile) -> TableArrays:
    mover = np.arange(len(table.scores)) == table.to_move
    from_deck = action == DRAW_DECK
    from_cell = (action >= DRAW_CELL) & (action < STOP)
    taken = Pile.one(action - DRAW_CELL) * from_cell
    return table._replace(
        hands=table.hands + (taken + top * from_deck) * mover,
        known=table.known + taken * mover,
        hand_sizes=table.hand_sizes + ((from_deck | from_cell) & mover),
        cell=table.cell - taken,
        cell_gaps=table.cell_gaps + from_cell,
        deck_size=table.deck_size - from_deck,
    )


def refill_cell(table: TableArrays, due: Array, first: Pile, second: Pile) -> TableArrays:
    """A turn has two draws, so it leaves two gaps at most."""
    count = due * jnp.minimum(table.cell_gaps, table.deck_size)
    return table._replace(
        cell=table.cell + first * (count > 0) + second * (count > 1),
        cell_gaps=table.cell_gaps - count,
        deck_size=table.deck_size - count,
    )


# Rewards


def pay(options: Options, for_win: Any, table: TableArrays, points: Array) -> Array:
    """The rewards of `engine/rewards.py`, for the points that have just been scored."""
    players = options.num_players
    seated = options.seated(len(points))
    margins = (points * players - points.sum()) * POINT_VALUE
    winners = seated & (table.scores == jnp.where(seated, table.scores, MORE_THAN_ANY_SCORE).min())
    wins = table.is_over * (winners * players / winners.sum() - 1)
    return jnp.float32(seated * jnp.where(for_win, wins, margins) / (players - 1))
