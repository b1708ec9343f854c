"""Games of self-play, and a record of each turn to learn from."""

from typing import NamedTuple

import numba
import numpy as np

from jailbreak_agents.features.hands import largest_group
from jailbreak_agents.features.prospects import round_rewards
from jailbreak_agents.ladder.foresight import features
from jailbreak_agents.ladder.foresight.features import ENDING, TABLE_SIZE
from jailbreak_agents.ladder.foresight.outlook import BYTE, patterns_of
from jailbreak_agents.ladder.foresight.solitaire import (
    SIZES,
    as_hand,
    held,
    one,
    outcomes_on,
    row_of,
    trimmed,
    values_held,
)
from jailbreak_agents.ladder.foresight.turn import Mind, weigh_moves
from jailbreak_agents.networks.forward import choose_move, movers_moves, score
from jailbreak_agents.networks.inputs import REWARD_SCALE, TEMPERATURE, Moves
from jailbreak_agents.networks.lanes import store
from jailbreak_env.kernels.chance import POLICIES, SEAT, below, derive
from jailbreak_env.kernels.compile import Struct, inline
from jailbreak_env.kernels.loops import begin
from jailbreak_env.one_am.actions import DRAW_CELL, DRAW_DECK, STOP
from jailbreak_env.one_am.encoding import OBSERVATION, observe
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.one_am.rules import find_legal, finish_move, make_move, tunnel_shots
from jailbreak_env.one_am.state import (
    CARDS,
    DRAW,
    PASS_DRAW,
    SEATS,
    TURN,
    VALUES,
    next_player,
)

TRACE = 0.3  # λ
LONGEST_GAME = 3 * 30  # turns
RIVAL = 4 + CARDS + 6 + 1  # numbers on the next player's hand, which the network learns to guess
TURNS = np.dtype(
    [
        ("table", "f4", TABLE_SIZE),
        ("ending", "f4", ENDING.size),
        ("hand", "f4", CARDS),  # this and the next three: as the turn ends
        ("rows", "i8", CARDS + 1),  # of the solitaire: without each card (or -1), then whole
        ("patterns", "i8", 3),
        ("taken", "f4", CARDS),
        ("worth", "f4"),  # of that ending, as the search saw it
        ("taught", "f4"),  # and as the teacher does
        ("next", "i8"),  # the seat's next turn in the round, or 0 if it has none
        ("tunnel", "i8"),  # this and the next: what it faced then, or SIZES
        ("shots", "f4", VALUES),
        ("best", "f4"),  # the worth of this turn before any luck or exploring
        ("rival", "f4", RIVAL),
        ("seat", "i8"),
        ("totals", "i8", (2, SEATS)),  # before the round and after
        ("rounds_left", "i8"),
        ("target", "f4"),
    ],
    align=True,
)
_ENDING, _SEEN, _SEEN_SIZE = ENDING.dtype, OBSERVATION.dtype, OBSERVATION.size


class Style(NamedTuple):
    temperature: float
    teachers_seats: int  # a percentage
    teacher: tuple  # champion-v1's network, as `forward.choose` takes it


@numba.njit(nogil=True, error_model="numpy")
def play(table: np.ndarray, seed: int, mind: Mind, style: Style, turns: np.ndarray) -> int:
    """Play whole games, record their turns while there is room, and count them."""
    state, latest, count, games = table[0], np.empty(SEATS, np.int64), 0, 0
    kept = np.empty(4, table.dtype)  # as the round began, and three for `play_turn`
    while count + LONGEST_GAME < len(turns):
        begin(state, derive(seed, games))
        games, dice = games + 1, derive(state.seed, POLICIES)
        while not state.is_over:
            first, round_over, latest[:], kept[0] = count, False, -1, state
            while not round_over:
                seat, dice = state.to_move, derive(dice, 0)
                if latest[seat] >= 0:
                    note_sequel(turns[latest[seat]], state, count)
                round_over = play_turn(table, kept[1:], mind, style, dice, turns[count])
                latest[seat], count = count, count + 1
            for turn in turns[first:count]:
                turn.rounds_left = kept[0].rounds - kept[0].round
                for seat in range(SEATS):
                    turn.totals[0, seat] = kept[0].scores[seat]
                    turn.totals[1, seat] = state.scores[seat]
    return count


@inline
def ask_teacher(state: Struct, moves: Moves, teacher: tuple) -> np.ndarray:
    weights, layers, _, feature_set, mirror = teacher
    seen, no_history = np.zeros((1, _SEEN_SIZE), np.float32), np.empty((0, 0, 0), np.float32)
    observe(state, state.to_move, np.frombuffer(seen, _SEEN)[0])
    logits, _ = score(weights, layers, seen, no_history, moves, feature_set, mirror)
    return logits * np.float32(TEMPERATURE / REWARD_SCALE)


@inline
def play_turn(
    table: np.ndarray, kept: np.ndarray, mind: Mind, style: Style, dice: int, turn: Struct
) -> bool:
    """Play and record it, and return whether it ended the round."""
    state, action, kept[0] = table[0], -1, table[0]  # then come `played`, and the last decision
    turn.seat, turn.tunnel = state.to_move, SIZES
    by_teacher = below(derive(derive(state.seed, SEAT), turn.seat), 100) < style.teachers_seats
    while True:
        if by_teacher:
            moves = movers_moves(state)
            values = ask_teacher(state, moves, style.teacher)
        else:
            moves, values = weigh_moves(table, mind, np.False_)
        if action != DRAW_DECK:
            turn.best += values.max() - turn.worth
        dice = derive(dice, 1)
        action = choose_move(moves, values / np.float32(style.temperature), not by_teacher, dice)
        turn.worth = values[np.argmax(moves.actions == action)]
        # The search asks about an ending at each decision. One of those questions is recorded.
        recorded = below(derive(dice, 2), 4) == 0
        if recorded:
            kept[0] = state
        if recorded or state.phase in (DRAW, PASS_DRAW):
            kept[1], turn.taken[:] = state, 0
        if DRAW_CELL <= action < STOP:
            turn.taken[action - DRAW_CELL] += 1
        kept[2] = state
        round_over = make_move(state, action, 0)
        if not state.hand_sizes[turn.seat]:
            kept[1] = state
        if round_over or state.phase == TURN:
            turn.taught = turn.worth
            if action == DRAW_DECK:  # the teacher values that before the card is seen
                turn.taught = np.nan
            elif not by_teacher:
                last = Moves(np.zeros(1, np.int64), np.full(1, action), np.arange(2))
                turn.taught = ask_teacher(kept[2], last, style.teacher)[0]
            note_ending(turn, kept[0], kept[1], state, mind.solitaire)
            return finish_move(state, round_over)
        find_legal(state)


@inline
def note_sequel(turn: Struct, state: Struct, sequel: int) -> None:
    turn.next, turn.tunnel = sequel, min(state.tunnel_size, SIZES - 1)
    for card in range(VALUES):
        turn.shots[card] = tunnel_shots(state) >> card & 1


@inline
def note_ending(
    turn: Struct, asked: Struct, played: Struct, after: Struct, rows: np.ndarray
) -> None:
    """`asked` is the decision, `played` has draws to come, and `rows` are the solitaire's."""
    seat, table = turn.seat, features.describe_table(asked)
    for column in range(TABLE_SIZE):
        turn.table[column] = table[0, column]
    ending = np.frombuffer(turn.ending[:], _ENDING)[0]
    features.describe_sizes(played, seat, after.hand_sizes[seat] - played.hand_sizes[seat], ending)
    features.describe_cards(played, seat, features.unseen_cards(asked), rows, ending)
    rival = next_player(after, seat)
    cards, largest = as_hand(after.hands[rival]), largest_group(after.hands[rival])
    store(turn.rival, 0, outcomes_on(after, cards, rows) * BYTE)
    for card in range(CARDS):
        turn.rival[4 + card] = min(held(cards, card) - after.known[rival, card], 2)
    for size in range(6):
        turn.rival[4 + CARDS + size] = largest > size + 1
    turn.rival[-1] = tunnel_shots(after) & values_held(cards, 1) != 0
    hand = as_hand(after.hands[seat])
    turn.patterns[0], turn.patterns[1], turn.patterns[2] = patterns_of(hand)
    fitted = trimmed(hand)
    turn.rows[CARDS] = row_of(fitted)
    for card in range(CARDS):
        turn.hand[card] = held(hand, card)
        turn.rows[card] = row_of(fitted - one(card)) if held(fitted, card) else -1


def collect(players: int, seed: int, mind: Mind, style: Style, count: int) -> np.ndarray:
    """Turns of self-play, with their λ-returns."""
    turns = np.zeros(count + LONGEST_GAME, TURNS)
    table = SPEC.blank_state(SPEC.check_options({"num_players": players}))
    turns = turns[: play(table, np.uint64(seed), mind, style, turns)]
    before, after = turns["totals"][:, :, :players].transpose(1, 0, 2)
    rewards = round_rewards(before, after, turns["rounds_left"], for_win=True) / REWARD_SCALE
    rewards, sequel = rewards[np.arange(len(turns)), turns["seat"]], turns["next"]
    targets, best, worth = rewards, turns["best"][sequel], turns["worth"][sequel]
    for _ in range(8):  # each pass looks one turn further
        targets = np.where(sequel, best + TRACE * (targets[sequel] - worth), rewards)
    turns["target"] = targets
    return turns
