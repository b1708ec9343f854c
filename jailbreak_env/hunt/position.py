"""Positions: the table as JSON-ready data, checked against the rules when it is read."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.engine.positions import (
    read_integer,
    read_keys,
    read_list,
    read_options,
    read_phase,
    read_seed,
    split_words,
)
from jailbreak_env.hunt.events import note
from jailbreak_env.hunt.notation import (
    FACES,
    faces,
    faces_by_seat,
    prisons,
    read_card,
    read_pile,
    reserve_faces,
    split_cards,
)
from jailbreak_env.hunt.options import MOST_HUNTS, check_options
from jailbreak_env.hunt.rules import end_turn, find_legal, forget_last_move, turn_up
from jailbreak_env.hunt.state import (
    CARDS,
    HUNT,
    IS_RED_JACK,
    NONE,
    POINTS,
    TABLE_SIZES,
    blank_state,
)
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import brief, check_names

REQUIRED = ("hands", "reserve")
OPTIONAL = (
    *("prisons", "pot", "out", "opener", "to_move", "hunts", "phase"),
    *("shuffles", "freed_at", "dealt_at", "out_at", "seed"),
)
PHASES = TURN, OVER, TRUNCATED = ("turn", "over", "truncated")


def write_position(state: Any) -> dict[str, Any]:
    since = state["unseen_since"].tolist()
    return {
        "hands": faces_by_seat(state, "hands"),
        "reserve": reserve_faces(state),
        "prisons": prisons(state),
        "pot": faces_by_seat(state, "pot"),
        "out": faces(state["out"][: state["out_size"]]),
        "opener": int(state["opener"]),
        "to_move": int(state["to_move"]),
        "hunts": int(state["hunts"]),
        "phase": TRUNCATED if state["truncated"] else OVER if state["is_over"] else TURN,
        "shuffles": int(state["shuffles"]),
        "freed_at": {FACES[card]: number for card, number in enumerate(since) if number > 1},
        "dealt_at": state["dealt_at"][: state["num_players"]].tolist(),
        "out_at": state["out_at"][: state["out_size"]].tolist(),
        "seed": int(state["seed"]),
    }


def read_position(position: Any, given: Mapping[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    position = read_keys(position, REQUIRED, OPTIONAL)
    options = read_options(split_cards(position["hands"]), given, TABLE_SIZES, check_options)
    states = blank_state(options)
    _read_progress(states[0], position)
    _read_cards(states[0], position)
    _read_freed(states[0], position)
    _read_dealing(states[0], position)
    if states[0]["is_over"]:
        _check_finished(states[0])
    else:
        _check_playable(states[0])
    _find_legal(states)
    return states, options


@kernel
def _find_legal(states: np.ndarray) -> None:
    find_legal(states[0])


def _read_progress(state: Any, position: Mapping[str, Any]) -> None:
    last = int(state["num_players"]) - 1
    # Whichever of the two is left out, the hunt is about to begin.
    to_move = read_integer("to_move", position.get("to_move", 0), 0, last)
    state["opener"] = read_integer("opener", position.get("opener", to_move), 0, last)
    state["to_move"] = to_move if "to_move" in position else state["opener"]
    state["seed"] = read_seed(position)
    state["last_action"] = -1
    phase = read_phase(position, PHASES)
    state["is_over"] = phase != TURN
    state["truncated"] = phase == TRUNCATED
    most = int(state["max_hunts"]) - (phase == TURN)
    state["hunts"] = hunts = read_integer("hunts", position.get("hunts", 0), 0, most)
    # Leave room for two red jacks in every hunt to come.
    most = np.iinfo(np.int16).max - 2 * (MOST_HUNTS - hunts)
    state["shuffles"] = read_integer("shuffles", position.get("shuffles", 1), 1, most)


def _read_cards(state: Any, position: Mapping[str, Any]) -> None:
    players = int(state["num_players"])
    hands = _one_each("hands", position["hands"], players)
    pot = _one_each("pot", position.get("pot", [None] * players), players)
    reserve = read_pile("reserve", position["reserve"])
    out = read_pile("out", position.get("out", []))
    given = read_list("prisons", position.get("prisons", [[]] * players), players)
    piles = [read_pile(f"prisons[{seat}]", pile) for seat, pile in enumerate(given)]

    listed = Counter(card for cards in (hands, pot, reserve, out, *piles) for card in cards)
    for card, count in listed.items():
        if card != NONE and count > 1:
            raise ValueError(f"the position lists {FACES[card]} {count} times")
    out += [card for card in range(CARDS) if card not in listed]

    state["hands"][:players] = hands
    state["pot"][:players] = pot
    state["reserve"][: len(reserve)] = reserve[::-1]
    state["reserve_size"] = len(reserve)
    state["out"][: len(out)] = out
    state["out_size"] = len(out)
    for seat, pile in enumerate(piles):
        state["prisons"][seat, : len(pile)] = pile
        state["convicts"][seat] = len(pile)
        state["scores"][seat] = POINTS[pile].sum()
    state["unseen_since"][[card for card in hands + reserve + out if card != NONE]] = 1


def _read_freed(state: Any, position: Mapping[str, Any]) -> None:
    freed = position.get("freed_at", {})
    if not isinstance(freed, Mapping):
        raise ValueError(f"freed_at must map cards to shuffles, not {brief(freed)}")
    for name, number in freed.items():
        card = read_card("freed_at", name)
        if state["unseen_since"][card] == 0:
            raise ValueError(f"freed_at lists {FACES[card]}, which is face up")
        where = f"freed_at[{FACES[card]!r}]"
        state["unseen_since"][card] = read_integer(where, number, 1, int(state["shuffles"]))


def _read_dealing(state: Any, position: Mapping[str, Any]) -> None:
    """A card cannot have left the reserve before it joined. By default it left just now."""
    latest = int(state["shuffles"])
    hands = state["hands"][: state["num_players"]]
    out = state["out"][: state["out_size"]]
    for key, cards in (("dealt_at", hands), ("out_at", out)):
        default = [0 if card == NONE else latest for card in cards]
        numbers = read_list(key, split_words(position.get(key, default)))
        if len(numbers) != len(cards):
            raise ValueError(f"{key} must have {len(cards)} entries, not {len(numbers)}")
        for place, (card, number) in enumerate(zip(cards, numbers, strict=True)):
            span = (0, 0) if card == NONE else (int(state["unseen_since"][card]), latest)
            state[key][place] = read_integer(f"{key}[{place}]", number, *span)


def _check_playable(state: Any) -> None:
    players = int(state["num_players"])
    opener = int(state["opener"])
    moved = (int(state["to_move"]) - opener) % players
    jacks = 0
    for seat in range(players):
        hand = state["hands"][seat]
        card = state["pot"][seat]
        if hand == NONE and (seat - opener) % players >= moved:
            raise ValueError(f"seat {seat} has yet to move in this hunt, but has no face-down card")
        if hand != NONE and card != NONE:
            raise ValueError(f"seat {seat} has both a face-down card and a card in the pot")
        if card != NONE and IS_RED_JACK[card]:
            raise ValueError(f"the pot holds {FACES[card]}, but a red jack goes to prison")
        jacks += hand == NONE and card == NONE
    if jacks > 2:
        raise ValueError(f"{jacks} hunters have no card in the pot, but there are two red jacks")
    if state["reserve_size"] == 0:
        raise ValueError("the reserve is empty, so the game is already over")


def _check_finished(state: Any) -> None:
    if (state["pot"] != NONE).any():
        raise ValueError("the game is over, but the pot is not empty")
    if not state["truncated"]:
        if state["reserve_size"] > 0:
            raise ValueError("the game is over, but the reserve is not empty")
    elif state["reserve_size"] == 0 or state["hunts"] < state["max_hunts"]:
        raise ValueError("a game is truncated only after max_hunts hunts, with cards in reserve")


def _one_each(name: str, value: Any, seats: int) -> list[int]:
    cards = read_list(name, split_cards(value), seats)
    return [NONE if card is None else read_card(name, card) for card in cards]


# A record's deals. A red jack's is the reserve straight after its shuffle. The same move may go on
# to turn tie-breaks and deal from that reserve, so the deal is applied by making the move again.


def write_deal(before: np.ndarray | None, after: np.ndarray) -> dict[str, Any]:
    if before is None:
        return {"hands": faces_by_seat(after[0], "hands"), "reserve": reserve_faces(after[0])}
    return {"reserve": reserve_faces(_just_shuffled(before)[0])}


def read_deal(
    before: np.ndarray | None,
    after: np.ndarray,
    event: np.ndarray,
    deal: Mapping[str, Any],
    options: Mapping[str, Any],
) -> np.ndarray:
    if before is None:
        read_keys(deal, ("hands", "reserve"), ())
        states, _ = read_position({**deal, "seed": after["seed"].item()}, options)
        if states["out_size"].item():
            raise ValueError(f"it leaves out {FACES[states['out'][0, 0]]}")
        return states

    check_names("key", deal, ["reserve"])
    states = _just_shuffled(before)
    cards = read_pile("reserve", deal.get("reserve"))
    reserve = states["reserve"][0, : states["reserve_size"].item()]
    for card in set(reserve.tolist()) ^ set(cards):
        fault = "cannot hold" if card in cards else "must hold"
        raise ValueError(f"after this red jack the reserve {fault} {FACES[card]}")
    if len(cards) != len(reserve):
        raise ValueError("the reserve lists a card twice")
    reserve[:] = cards[::-1]
    _end_turn(states, event)
    return states


def _just_shuffled(before: np.ndarray) -> np.ndarray:
    states = copy_array(before)
    states["last_action"], states["last_seat"] = HUNT, states["to_move"]
    _turn_up(states)
    return states


@kernel
def _turn_up(states: np.ndarray) -> None:
    forget_last_move(states[0])
    turn_up(states[0], states[0].to_move)


@kernel
def _end_turn(states: np.ndarray, event: np.ndarray) -> None:
    end_turn(states[0])
    note(states[0], event[0])
