"""The kernels that start and step games of any kind. None checks its arguments' shapes.

`events` and `lengths` are an event log's arrays. Both are None where no log is kept, and Numba then
compiles a kernel without it. A kernel that finds a log full says so, and Python makes room.

`round_log` is None too, unless the user has a reward function. Then kernels pay nothing. They note
each round that ends, for Python to call the function with. That log must have room for them all.
"""

from typing import Any, NamedTuple

import numpy as np

from jailbreak_env.kernels import hooks
from jailbreak_env.kernels.chance import MEMBER, NEXT_GAME, POLICIES, SEAT, derive
from jailbreak_env.kernels.choosers import call
from jailbreak_env.kernels.compile import Struct, inline, light_inline, light_kernel
from jailbreak_env.kernels.legal import is_legal
from jailbreak_env.kernels.payoff import pay
from jailbreak_env.kernels.seeing import clear, conceal_rows, mark_legal

REFUSED, MOVED, SCORED, LOG_FULL = range(4)
CALLER = -1  # in place of a player: a seat that no policy plays
ASKED, ASKED_LAST, NEVER_ASKED = -1, -2, -3  # kinds of player, beside the baselines from 0 up
BLOCK = 64  # games that are played out together, few enough to stay in the fastest cache


class GameArrays(NamedTuple):
    """The parts of a `Games` that a move reads and changes. Python passes a plain tuple."""

    states: np.ndarray
    rewards: np.ndarray
    policy_seeds: np.ndarray
    events: Any
    lengths: Any
    round_log: Any
    point_value: float
    for_win: bool


@inline
def begin(state: Struct, seed: Any) -> None:
    state.seed = seed
    state.shuffles = 0
    state.last_action = -1
    state.last_seat = 0
    state.is_over = state.truncated = state.forfeited = False
    for seat in range(len(state.scores)):
        state.scores[seat] = 0
        state.points[seat] = 0
    hooks.start(state, seed)


@light_inline
def move(
    state: Struct, action: int, detail: int, events: Any, lengths: Any, round_log: Any, row: int
) -> bool:
    """Make and log a legal move, and return whether points were scored."""
    state.last_action = action
    state.last_seat = state.to_move
    if events is None:
        scored = hooks.make_move(state, action, detail)
    else:
        event = events[row, lengths[row]]
        lengths[row] += 1
        event.seat = state.to_move
        event.action = action
        scored = hooks.make_logged_move(state, action, detail, event)
    if round_log is not None and scored:
        note_hands(state, round_log)
    hooks.finish_move(state, scored)
    if round_log is not None and scored:
        note_totals(state, round_log, row)
    return scored


@inline
def note_hands(state: Struct, round_log: Any) -> None:
    """Begin a round's entry, before the next deal replaces the cards that were left."""
    entries, filled = round_log
    hands = entries[filled[0]].hands
    for seat in range(hands.shape[0]):
        for card in range(hands.shape[1]):
            hands[seat, card] = state.hands[seat, card]


@inline
def note_totals(state: Struct, round_log: Any, row: int) -> None:
    """Complete that entry, once the round is scored."""
    entries, filled = round_log
    entry = entries[filled[0]]
    filled[0] += 1
    entry.row = row
    entry.game_over = state.is_over
    for seat in range(state.num_players):
        entry.totals[seat] = state.scores[seat]


@inline
def is_full(events: Any, lengths: Any, row: int) -> bool:
    if events is None:
        return False
    return lengths[row] >= events.shape[1]


@light_kernel
def start_games(states: np.ndarray, rows: np.ndarray, seeds: np.ndarray) -> None:
    for i in range(len(rows)):
        begin(states[rows[i]], seeds[i])


@light_kernel
def sample_games(states: np.ndarray, seeds: np.ndarray) -> None:
    """Turn concealed states into playable ones."""
    for i in range(len(states)):
        states[i].seed = derive(seeds[i], NEXT_GAME)
        hooks.sample(states[i], seeds[i])


@light_kernel
def step_one(
    states: np.ndarray, action: int, detail: int, events: Any, lengths: Any, round_log: Any
) -> int:
    if not is_legal(states[0], action):
        return REFUSED
    if is_full(events, lengths, 0):
        return LOG_FULL
    return SCORED if move(states[0], action, detail, events, lengths, round_log, 0) else MOVED


@light_kernel
def flag_illegal(states: np.ndarray, rows: np.ndarray, actions: np.ndarray, out: np.ndarray) -> int:
    """Flag the illegal actions, and count them."""
    count = 0
    for i in range(len(rows)):
        out[i] = not is_legal(states[rows[i]], actions[i])
        count += out[i]
    return count


@light_inline
def move_and_pay(games: GameArrays, row: int, action: int, detail: int) -> None:
    state = games.states[row]
    games.policy_seeds[row] += np.uint64(1)
    scored = move(state, action, detail, games.events, games.lengths, games.round_log, row)
    if scored and games.round_log is None:
        pay(state, games.point_value, games.for_win, games.rewards, row)


@light_inline
def move_rows(games: GameArrays, rows: np.ndarray, actions: np.ndarray, details: np.ndarray) -> int:
    """Make each action in its row, or make none. `details` is empty if no move has one."""
    for i in range(len(actions)):
        if not is_legal(games.states[rows[i]], actions[i]):
            return REFUSED
        if is_full(games.events, games.lengths, rows[i]):
            return LOG_FULL
    for i in range(len(actions)):
        move_and_pay(games, rows[i], actions[i], details[i] if len(details) else 0)
    return MOVED


@light_kernel
def step_rows(parts: Any, rows: np.ndarray, actions: np.ndarray, details: np.ndarray) -> int:
    return move_rows(GameArrays(*parts), rows, actions, details)


@light_kernel
def baseline_actions(states: np.ndarray, which: int, seeds: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(states)):
        out[i] = hooks.baseline(states[i], which, seeds[i])


@light_kernel
def draw_members(
    rows: np.ndarray, policy_seeds: np.ndarray, bounds: np.ndarray, playing: np.ndarray
) -> None:
    """Move each seat of new games on from a mixture's first member to the one that it draws."""
    for row in rows:
        for seat in range(playing.shape[1]):
            seed = derive(derive(policy_seeds[row], SEAT), seat) >> np.uint64(1)
            drawn = (derive(seed, MEMBER) >> np.uint64(11)) * 2.0**-53
            while drawn >= bounds[playing[row, seat]]:
                playing[row, seat] += 1


@inline
def next_waiting(
    states: np.ndarray, playing: np.ndarray, kinds: np.ndarray, kind: int, after: int
) -> int:
    """The first player of this kind after another for whom some game waits; CALLER if none."""
    first = len(kinds)
    for row in range(len(states)):
        player = playing[row, states[row].to_move]
        if after < player < first and kinds[player] == kind and not states[row].is_over:
            first = player
    return first if first < len(kinds) else CALLER


@light_inline
def play_baselines(
    games: GameArrays, playing: np.ndarray, kinds: np.ndarray, scratch: np.ndarray
) -> tuple[int, bool]:
    """Play each game until it ends or reaches a seat that no baseline plays.

    Returns the number of decisions, and whether a game stopped short because its log is full.
    """
    decisions = 0
    full = False
    states = games.states
    rows = scratch[0]
    actions = scratch[1]
    for first in range(0, len(states), BLOCK):
        waiting = min(BLOCK, len(states) - first)
        for i in range(waiting):
            rows[i] = first + i
        while waiting:
            # All choose, then all move: the processor overlaps work on independent games.
            moving = 0
            for i in range(waiting):
                row = rows[i]
                state = states[row]
                which = kinds[playing[row, state.to_move]]
                if state.is_over or which < 0:
                    continue
                if is_full(games.events, games.lengths, row):
                    full = True
                    continue
                rows[moving] = row
                actions[moving] = hooks.baseline(state, which, derive(games.policy_seeds[row], 0))
                moving += 1
            for i in range(moving):
                move_and_pay(games, rows[i], actions[i], 0)
            decisions += moving
            waiting = moving
    return decisions, full


@light_kernel
def relay(
    parts: Any,
    playing: np.ndarray,
    kinds: np.ndarray,
    choosers: np.ndarray,
    player: int,
    rows: np.ndarray,
    actions: np.ndarray,
    waiting: np.ndarray,
    scratch: np.ndarray,
    views: np.ndarray,
) -> tuple[int, int, int, int]:
    """All that happens between two questions to Python, in one call: a call costs many moves.

    Makes a player's moves, and lists in `waiting` the games of the next to ask. Stored results
    depend on the order: the baselines as far as they can go, then each other player once.
    `playing[game, seat]` indexes `kinds`, whose last entry is CALLER's, and `choosers`, which has
    a `Chooser`'s addresses or 0. `scratch` has three rows of a block, and `views` is one.

    Returns the outcome, that next player, how many games wait for it, and the decisions made here.
    REFUSED made no move; LOG_FULL made the player's, and stopped the baselines short.
    """
    games = GameArrays(*parts)
    states = games.states
    decisions = 0
    count = 0
    while move_rows(games, rows, actions, rows[:0]) == MOVED:
        decisions += count
        if player != CALLER:
            player = next_waiting(states, playing, kinds, ASKED, player)
        if player == CALLER:
            made, full = play_baselines(games, playing, kinds, scratch)
            decisions += made
            if full:
                return LOG_FULL, CALLER, 0, decisions
            player = next_waiting(states, playing, kinds, ASKED, CALLER)
        if player == CALLER:
            player = next_waiting(states, playing, kinds, ASKED_LAST, CALLER)
        if player == CALLER:
            return MOVED, CALLER, 0, decisions
        count = 0
        for row in range(len(states)):
            if playing[row, states[row].to_move] == player and not states[row].is_over:
                waiting[count] = row
                count += 1
        # A large batch loses little by going through Python, where Ctrl-C can stop it.
        if not choosers[player, 0] or count > BLOCK:
            return MOVED, player, count, decisions
        rows = waiting[:count]
        actions = scratch[1][:count]
        seeds = scratch[2][:count].view(np.uint64)
        conceal_rows(states, rows, games.policy_seeds, views, seeds)
        call(choosers[player, 0], (choosers[player, 1], (views[:count], seeds, actions)))
    # If the moves were a chooser's, Python asks it again, and deals with the cause.
    return MOVED if count else REFUSED, player, count, decisions


@light_kernel
def step_batch(
    states: np.ndarray,
    actions: np.ndarray,
    point_value: float,
    for_win: bool,
    policy_seeds: np.ndarray,
    events: Any,
    lengths: Any,
    round_log: Any,
    structs: np.ndarray,
    observations: np.ndarray,
    masks: np.ndarray,
    to_move: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    scores: np.ndarray,
    forfeited: np.ndarray,
) -> int:
    """Move every game, restart those that end, and overwrite the outputs. The log must have room.

    `structs` is the memory of `observations`, cast once for all games. A game that is over on
    arrival was forfeited, and has its rewards already. Returns -1, or the first game with an
    illegal action, and then nothing has changed.
    """
    for i in range(len(states)):
        if not states[i].is_over and not is_legal(states[i], actions[i]):
            return i
    for i in range(len(states)):
        state = states[i]
        forfeited[i] = state.is_over
        if not state.is_over:
            clear(rewards[i])
            policy_seeds[i] += np.uint64(1)
            scored = move(state, actions[i], 0, events, lengths, round_log, i)
            if scored and round_log is None:
                pay(state, point_value, for_win, rewards, i)
        for seat in range(state.num_players):
            scores[i, seat] = state.scores[seat]
        terminated[i] = state.is_over and not state.truncated
        truncated[i] = state.truncated
        if state.is_over:
            begin(state, derive(state.seed, NEXT_GAME))
            policy_seeds[i] = derive(state.seed, POLICIES)
            if lengths is not None:
                lengths[i] = 0
        to_move[i] = state.to_move
        clear(observations[i])
        clear(masks[i])
        hooks.observe(state, to_move[i], structs[i])
        mark_legal(state, masks[i])
    return -1
