"""`one_am/`'s rules and observation once more, without branches. Tests hold the two together.

Under `vmap` both sides of a branch run, so every move passes through every step below, and a step
that does not concern it adds nothing. For the same reason, all rounds are shuffled at the start.
"""

import inspect
from typing import Any

import jax.numpy as jnp
import numpy as np

import jax
from jailbreak_env.jax.state import Deals, Options, Pile, TableArrays, look_up, select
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
from jailbreak_env.one_am.encoding import LEVELS, OBSERVATION, STEPS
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
    PHASES,
    TURN,
    VALUES,
)
from jax import Array

WORD = 16  # actions whose legality is worked out together, one bit each
EMPTY = PASS  # so that a pass, like a play, leaves its own action in the tunnel
TUNNELS = (*GROUPS, ())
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


def shuffle(options: Options, key: Array, first_player: int | None) -> Deals:
    cards = np.repeat(np.arange(CARDS, dtype=np.uint32), options.pack)
    # Each card rides in the low bits of its own random sort key, so one plain sort will do.
    keys = jax.random.bits(key, (options.rounds, len(cards)), jnp.uint32) << 4 | cards
    decks = jnp.int32(jax.lax.sort(keys, is_stable=False) & 15)
    left = len(cards) - options.num_players * options.hand_size
    cell, hands = decks[:, left - options.cell_size : left], decks[:, left:]
    # `bits` has used up the key's small numbers.
    drawn = jax.random.randint(jax.random.fold_in(key, 2**31 - 1), (), 0, options.num_players)
    return Deals(
        hands=Pile.one(hands.reshape(options.rounds, options.num_players, -1)).merged(),
        cell=Pile.one(cell).merged(),
        deck=jnp.int8(decks),
        first_player=jnp.int32(drawn if first_player is None else first_player),
        options=jnp.array(options, jnp.int8),
    )


def deal_round(options: Options, deals: Deals, number: Array, scores: Array) -> TableArrays:
    hands, cell = look_up((deals.hands, deals.cell), number - 1)
    dealt = options.num_players * options.hand_size + options.cell_size
    first = opener(options, (deals.first_player + number - 1) % len(scores), scores)
    return TableArrays(
        hands=hands,
        known=hands * 0,
        hand_sizes=jnp.full_like(scores, options.hand_size),
        scores=scores,
        cell=cell,
        played=cell * 0,
        tunnel_leaders=cell * 0,
        tunnel=jnp.int32(EMPTY),
        cell_gaps=jnp.int32(0),
        deck_size=jnp.int32(options.pack.sum() - dealt),
        round=number,
        opener=first,
        to_move=first,
        phase=jnp.int32(TURN),
        is_over=jnp.bool_(False),
    )


def opener(options: Options, in_rotation: Array, scores: Array) -> Array:
    claims = scores * (options.opener == MOST_POINTS) - scores * (options.opener == FEWEST_POINTS)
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
    leaders, playing = hand.count(LEADER), table.phase <= AFTER_SHOT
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


def apply(
    options: Options, deals: Deals, table: TableArrays, action: Array
) -> tuple[TableArrays, Array]:
    """Make a legal move. Return the new table, and the points that each seat scored by it."""
    ends_turn = (table.phase == OPTIONAL_DRAW) | (table.phase == LAST_PASS_DRAW)
    end = (table.round - 1) * deals.deck.shape[1] + table.deck_size
    top, second = (Pile.one(look_up(deals.deck.ravel(), end - depth)) for depth in (1, 2))

    table = draw(lay(table, action), action, top)
    table = refill_cell(table, ends_turn, select(action == DRAW_DECK, second, top), second)

    daybreak = ends_turn & (table.deck_size == 0)
    round_over = ((table.hand_sizes == 0) | daybreak).sum() >= options.escapes_to_end
    ends_turn |= look_up(table.hand_sizes, table.to_move) == 0
    next_player = first_from(table.to_move + 1, table.hand_sizes > 0)
    points = table.hand_sizes * round_over
    table = table._replace(
        phase=jnp.where(ends_turn, TURN, next_phase(table.phase, action)),
        to_move=jnp.where(ends_turn & ~round_over, next_player, table.to_move),
        scores=table.scores + points,
        is_over=round_over & (table.round == options.rounds),
    )
    dealt = deal_round(options, deals, table.round + 1, table.scores)
    return select(round_over & ~table.is_over, dealt, table), points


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
    clears, shoots = action <= PASS, (action >= SHOOT) & (action < DRAW_DECK)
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
    from_deck, from_cell = action == DRAW_DECK, (action >= DRAW_CELL) & (action < STOP)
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


# The observation, field by field

# The fields are joined as int16, which is half the memory to move, and then scaled all at once.
_DIVISORS = {
    2: ("cell", "tunnel", "known", "escapes_left", "round"),
    4: ("hand", "played", "unseen"),
    8: ("hand_sizes",),
    16: ("deck_size", "scores"),
}
_SCALES = np.ones(OBSERVATION.size, np.float32)
for _divisor, _names in _DIVISORS.items():
    for _name in _names:
        _SCALES[OBSERVATION.slices[_name]] = 1 / _divisor


def observe(options: Options, table: TableArrays, seat: Array) -> Array:
    players = len(table.scores)
    seats = _range(players)
    steps = jnp.where(seats < seat, seats + players, seats) - seat  # from the observer to each

    def from_observer(by_seat: Array, first: int = 0) -> Array:
        return (by_seat * (steps == seats[first:, None])).sum(-1, np.int32)

    def steps_to(other: Array) -> Array:
        return _one_hot(jnp.where(other < seat, other + players, other) - seat, players)

    hand, tunnel = look_up(table.hands, seat), look_up(LAID, table.tunnel)
    known = Pile(from_observer(table.known.low, 1), from_observer(table.known.high, 1))
    sizes = from_observer(table.hand_sizes)
    fields = {
        "hand": hand.counts(),
        "hand_at_least": hand.counts()[:, None] > _range(LEVELS),
        "cell": table.cell.counts(),
        "tunnel": tunnel.counts()[:VALUES],
        "tunnel_size": _one_hot(jnp.minimum(tunnel.size(), STEPS - 1), STEPS),
        "tunnel_shots": tunnel_shots(options, table) >> _range(VALUES) & 1,
        "played": table.played.counts(),
        "unseen": options.pack - (hand + table.cell + table.played + known.merged()).counts(),
        "known": known.counts(),
        "phase": _one_hot(table.phase, len(PHASES)) & ~table.is_over,
        "to_move": steps_to(table.to_move) & ~table.is_over,
        "seated": np.ones(players),
        "escaped": sizes == 0,
        "hand_sizes": sizes,
        "small_hands": _one_hot(sizes - 1, LEVELS),
        "deck_size": table.deck_size,
        "small_deck": _one_hot(table.deck_size, STEPS),
        "escapes_left": options.escapes_to_end - (sizes == 0).sum(),
        "opener": steps_to(table.opener),
        "round": jnp.stack([table.round - 1, options.rounds - table.round]),
        "scores": from_observer(table.scores),
    }
    parts: list[Any] = []
    for name, place in OBSERVATION.slices.items():
        values = jnp.ravel(fields[name]).astype(jnp.int16)
        parts += values, np.zeros(place.stop - place.start - len(values), np.int16)  # absent seats
    return jax.lax.concatenate(parts, 0) * _SCALES


def _range(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.int32)


def _one_hot(index: Array, count: int) -> Array:
    return index[..., None] == _range(count)
