"""Positions: the table as JSON-ready data, checked against the rules when it is read."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.engine.positions import (
    check_keys,
    read_integer,
    read_list,
    read_options,
    read_phase,
    read_seed,
)
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.one_am.actions import GROUPS
from jailbreak_env.one_am.cards import FACES, face, faces, tunnel_values
from jailbreak_env.one_am.encoding import MOST_SCORE
from jailbreak_env.one_am.rules import find_legal, opener
from jailbreak_env.one_am.state import (
    AFTER_SHOT,
    CARDS,
    DRAW,
    LARGEST_PACK,
    LAST_PASS_DRAW,
    LEADER,
    OPTIONAL_DRAW,
    PASS_DRAW,
    PHASES,
    TABLE_SIZES,
    VALUES,
    blank_state,
    check_options,
)
from jailbreak_env.support.errors import brief

REQUIRED = ("hands", "cell", "deck")
OPTIONAL = ("tunnel", "to_move", "round", "scores", "phase", "tunnel_leaders", "known", "seed")
OVER = "over"


def write_cards(state: Any) -> dict[str, Any]:
    return {
        "hands": [faces(hand) for hand in state["hands"][: state["num_players"]]],
        "cell": faces(state["cell"]),
        "deck": [FACES[card] for card in state["deck"][: state["deck_size"]][::-1].tolist()],
    }


def write_position(state: Any) -> dict[str, Any]:
    seats = range(state["num_players"])
    return {
        **write_cards(state),
        "tunnel": tunnel_values(state),
        "to_move": int(state["to_move"]),
        "round": int(state["round"]),
        "scores": [int(state["scores"][seat]) for seat in seats],
        "phase": OVER if state["is_over"] else PHASES[state["phase"]],
        "tunnel_leaders": faces(state["tunnel_leaders"]),
        "known": [faces(state["known"][seat]) for seat in seats],
        "seed": int(state["seed"]),
    }


def read_position(position: Any, given: Mapping[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    check_keys(position, REQUIRED, OPTIONAL)
    options = read_options(position, given, TABLE_SIZES, check_options)
    states = blank_state(options)
    _read_progress(states[0], position)
    to_move = position.get("to_move", _opener(states))
    states["to_move"] = read_integer("to_move", to_move, 0, options["num_players"] - 1)
    _read_cards(states[0], position)
    _read_tunnel(states[0], position)
    if states[0]["escaped"] > options["escapes_to_end"]:
        raise ValueError(
            f"{states[0]['escaped']} of the hands are empty, "
            f"but escapes_to_end is {options['escapes_to_end']}"
        )
    if states[0]["is_over"]:
        states["points"] = states["hand_sizes"]  # the last round's, which tell who opened it
    else:
        _check_playable(states[0])
    _find_legal(states)
    return states, options


@kernel
def _opener(states: np.ndarray) -> int:
    return opener(states[0])


@kernel
def _find_legal(states: np.ndarray) -> None:
    find_legal(states[0])


def _read_progress(state: Any, position: Mapping[str, Any]) -> None:
    players = int(state["num_players"])
    number = read_integer("round", position.get("round", 1), 1, int(state["rounds"]))
    state["round"] = state["shuffles"] = number
    state["seed"] = read_seed(position)
    state["last_action"] = -1

    phase = read_phase(position, (*PHASES, OVER))
    state["is_over"] = phase == OVER
    if phase != OVER:
        state["phase"] = PHASES.index(phase)

    # Leave room for the rounds to come, so that a total never outgrows the observation's bounds.
    most = MOST_SCORE - LARGEST_PACK * (int(state["rounds"]) - number + (phase != OVER))
    for seat, score in enumerate(
        read_list("scores", position.get("scores", [0] * players), players)
    ):
        state["scores"][seat] = read_integer(f"scores[{seat}]", score, 0, most)


def _read_cards(state: Any, position: Mapping[str, Any]) -> None:
    players = int(state["num_players"])
    hands = np.array([count_cards(f"hands[{i}]", hand) for i, hand in enumerate(position["hands"])])
    cell, deck = count_cards("cell", position["cell"]), _cards("deck", position["deck"])
    played = rest_of_pack(state, hands.sum(axis=0) + cell + count_cards("deck", position["deck"]))
    if max(len(deck), hands.sum(axis=1).max()) >= LARGEST_PACK:
        raise ValueError("one pile holds the whole pack")
    if cell.sum() > state["cell_size"]:
        raise ValueError(f"the cell has {cell.sum()} cards, but cell_size is {state['cell_size']}")

    state["hands"][:players], state["hand_sizes"][:players] = hands, hands.sum(axis=1)
    state["escaped"] = (hands.sum(axis=1) == 0).sum()
    state["cell"], state["cell_gaps"] = cell, state["cell_size"] - cell.sum()
    state["deck"][: len(deck)], state["deck_size"] = deck[::-1], len(deck)
    state["played"] = played
    for seat, cards in enumerate(
        read_list("known", position.get("known", [[]] * players), players)
    ):
        known = count_cards(f"known[{seat}]", cards)
        if (known > hands[seat]).any():
            raise ValueError(f"known[{seat}] lists a card that is not in hands[{seat}]")
        state["known"][seat] = known


def _read_tunnel(state: Any, position: Mapping[str, Any]) -> None:
    cards = sorted(_cards("tunnel", position.get("tunnel", [])))
    if any(card >= state["highest_value"] for card in cards):
        raise ValueError(
            f"the tunnel lists declared values from 1 to {state['highest_value']}; "
            "give the values that leaders stand for again in tunnel_leaders"
        )
    if cards and tuple(card + 1 for card in cards) not in GROUPS:
        raise ValueError(f"the tunnel {brief(position['tunnel'])} is neither a set nor a run")
    declared = count_cards("tunnel", position.get("tunnel", []))
    # Unless the position says otherwise, leaders stand only where numbered cards cannot.
    leaders = np.maximum(declared - state["played"], 0)
    if "tunnel_leaders" in position:
        needed, leaders = leaders, count_cards("tunnel_leaders", position["tunnel_leaders"])
        if (leaders > declared).any():
            raise ValueError("tunnel_leaders lists a value that is not in the tunnel")
        if (leaders < needed).any():
            raise ValueError("the tunnel needs more numbered cards than the pack has left")
    if leaders.sum() > state["played"][LEADER]:
        raise ValueError("the tunnel needs more cards than the pack has left, even with leaders")
    state["tunnel_leaders"], state["tunnel_size"] = leaders[:VALUES], len(cards)
    if cards:
        state["tunnel_low"], state["tunnel_high"] = cards[0], cards[-1]


def _check_playable(state: Any) -> None:
    phase, tunnel, gaps = state["phase"], state["tunnel_size"], state["cell_gaps"]
    if state["escaped"] >= state["escapes_to_end"]:
        raise ValueError(
            f"the round is already over: {state['escaped']} of the hands are empty, "
            f"and escapes_to_end is {state['escapes_to_end']}"
        )
    if state["hand_sizes"][state["to_move"]] == 0:
        raise ValueError(f"to_move is seat {state['to_move']}, whose hand is empty")
    drawn = int(phase in (OPTIONAL_DRAW, LAST_PASS_DRAW))
    if gaps > drawn:
        raise ValueError(
            f"the cell has {state['cell'].sum()} cards, but cell_size is {state['cell_size']}"
        )
    if state["deck_size"] == 0 and gaps == drawn:
        raise ValueError("the deck is empty, so daybreak has already ended the round")
    if (
        (phase == AFTER_SHOT and tunnel < 2)
        or (phase in (DRAW, OPTIONAL_DRAW) and tunnel == 0)
        or (phase in (PASS_DRAW, LAST_PASS_DRAW) and tunnel > 0)
    ):
        raise ValueError(f"a tunnel of {tunnel} cards is impossible in phase {PHASES[phase]!r}")


def rest_of_pack(options: Any, listed: np.ndarray) -> np.ndarray:
    """A count of each card that is left once the listed ones are taken out."""
    pack = np.zeros(CARDS, int)
    pack[: options["highest_value"]], pack[LEADER] = options["copies"], options["leaders"]
    for card in np.flatnonzero(listed > pack).tolist():
        name = "leaders" if card == LEADER else f"cards of value {face(card)}"
        raise ValueError(f"the position has {listed[card]} {name}, but the pack has {pack[card]}")
    return pack - listed


def _cards(name: str, value: Any) -> list[int]:
    return [
        LEADER
        if isinstance(card, str) and card.strip().upper() == "L"
        else read_integer(f'a card in {name}, if not "L",', card, 1, VALUES) - 1
        for card in read_list(name, value)
    ]


def count_cards(name: str, value: Any) -> np.ndarray:
    return np.bincount(np.array(_cards(name, value), int), minlength=CARDS)
