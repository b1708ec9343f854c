"""Positions: the table as JSON-ready data, checked against the rules when it is read.

A whole position lists every hand. A record's deal is its cards alone. A seat's table lists one
hand, and counts the cards that are out of sight.
"""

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
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.one_am.encoding import MOST_SCORE
from jailbreak_env.one_am.notation import FACES, faces, read_pile, read_tunnel, tunnel_values
from jailbreak_env.one_am.options import check_options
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
    dealt_deck_size,
    pack_size,
)
from jailbreak_env.pictures.scene import plural
from jailbreak_env.support.errors import brief, check_names
from jailbreak_env.support.files import typed_number

REQUIRED = ("hands", "cell", "deck")
OPTIONAL = ("tunnel", "tunnel_leaders", "known", "to_move", "round", "scores", "phase")
OVER = "over"


def write_cards(state: Any) -> dict[str, Any]:
    return {
        "hands": [faces(hand) for hand in state["hands"][: state["num_players"]]],
        "cell": faces(state["cell"]),
        "deck": [FACES[card] for card in state["deck"][: state["deck_size"]][::-1].tolist()],
    }


def write_position(state: Any) -> dict[str, Any]:
    players = state["num_players"]
    return {
        **write_cards(state),
        "tunnel": tunnel_values(state),
        "to_move": int(state["to_move"]),
        "round": int(state["round"]),
        "scores": state["scores"][:players].tolist(),
        "phase": OVER if state["is_over"] else PHASES[state["phase"]],
        "tunnel_leaders": faces(state["tunnel_leaders"]),
        "known": [faces(cards) for cards in state["known"][:players]],
        "seed": int(state["seed"]),
    }


def read_position(position: Any, given: Mapping[str, Any]) -> tuple[np.ndarray, dict[str, Any]]:
    position = read_keys(position, REQUIRED, (*OPTIONAL, "seed"))
    options = read_options(position["hands"], given, TABLE_SIZES, check_options)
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
    scores = split_words(position.get("scores", [0] * players))
    for seat, score in enumerate(read_list("scores", scores, players)):
        state["scores"][seat] = read_integer(f"scores[{seat}]", score, 0, most)


def _read_cards(state: Any, position: Mapping[str, Any]) -> None:
    players = int(state["num_players"])
    hands = np.array([count_cards(f"hands[{i}]", hand) for i, hand in enumerate(position["hands"])])
    cell = count_cards("cell", position["cell"])
    deck = read_pile("deck", position["deck"])
    played = rest_of_pack(state, hands.sum(axis=0) + cell + count_cards("deck", position["deck"]))
    if max(len(deck), hands.sum(axis=1).max()) >= LARGEST_PACK:
        raise ValueError("one pile holds the whole pack")
    if cell.sum() > state["cell_size"]:
        raise ValueError(f"the cell has {cell.sum()} cards, but cell_size is {state['cell_size']}")

    state["hands"][:players] = hands
    state["hand_sizes"][:players] = hands.sum(axis=1)
    state["escaped"] = (hands.sum(axis=1) == 0).sum()
    state["cell"] = cell
    state["cell_gaps"] = state["cell_size"] - cell.sum()
    state["deck"][: len(deck)] = deck[::-1]
    state["deck_size"] = len(deck)
    state["played"] = played
    for seat, known in enumerate(_read_known(position, players)):
        if (known > hands[seat]).any():
            raise ValueError(f"known[{seat}] lists a card that is not in hands[{seat}]")
        state["known"][seat] = known


def _read_known(position: Mapping[str, Any], players: int) -> list[np.ndarray]:
    piles = read_list("known", position.get("known", [[]] * players), players)
    return [count_cards(f"known[{seat}]", cards) for seat, cards in enumerate(piles)]


def _tunnel_counts(position: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray | None]:
    """A count of each declared value and, if the position says, of the leaders for it."""
    values, placed = read_tunnel(position.get("tunnel", []))
    declared = count_cards("tunnel", values)
    leaders = count_cards("tunnel", placed)
    if "tunnel_leaders" not in position:
        return declared, leaders if placed else None
    stated = count_cards("tunnel_leaders", position["tunnel_leaders"])
    if placed and (stated != leaders).any():
        raise ValueError(
            f"tunnel_leaders is {faces(stated)}, but the tunnel has leaders for {placed}"
        )
    if (stated > declared).any():
        raise ValueError("tunnel_leaders lists a value that is not in the tunnel")
    return declared, stated


def _read_tunnel(state: Any, position: Mapping[str, Any]) -> None:
    declared, leaders = _tunnel_counts(position)
    if declared[state["highest_value"] :].any():
        raise ValueError(f"the tunnel lists declared values from 1 to {state['highest_value']}")
    needed = np.maximum(declared - state["played"], 0)
    if leaders is None:  # then they stand only where numbered cards cannot
        leaders = needed
    if (leaders < needed).any():
        raise ValueError("the tunnel needs more numbered cards than the pack has left")
    if leaders.sum() > state["played"][LEADER]:
        raise ValueError("the tunnel needs more cards than the pack has left, even with leaders")
    state["tunnel_leaders"] = leaders[:VALUES]
    state["tunnel_size"] = declared.sum()
    if declared.any():
        state["tunnel_low"], state["tunnel_high"] = np.flatnonzero(declared)[[0, -1]]


def _check_playable(state: Any) -> None:
    phase = state["phase"]
    tunnel = state["tunnel_size"]
    gaps = state["cell_gaps"]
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
    pack[: options["highest_value"]] = options["copies"]
    pack[LEADER] = options["leaders"]
    for card in np.flatnonzero(listed > pack).tolist():
        name = "leaders" if card == LEADER else f"cards of value {FACES[card]}"
        raise ValueError(f"the position has {listed[card]} {name}, but the pack has {pack[card]}")
    return pack - listed


def count_cards(name: str, pile: Any, *, laid: bool = False) -> np.ndarray:
    return np.bincount(np.array(read_pile(name, pile, laid=laid), int), minlength=CARDS)


# A record's deals


def write_deal(before: np.ndarray | None, after: np.ndarray) -> dict[str, Any]:
    return write_cards(after[0])


def read_deal(
    before: np.ndarray | None,
    after: np.ndarray,
    event: np.ndarray,
    deal: Mapping[str, Any],
    options: Mapping[str, Any],
) -> np.ndarray:
    check_names("key", deal, REQUIRED)
    rest = {key: value for key, value in write_position(after[0]).items() if key not in REQUIRED}
    states, _ = read_position({**rest, **deal}, options)
    # Piles of the right sizes hold the whole pack, since no position exceeds it.
    for seat, size in enumerate(states["hand_sizes"][0, : options["num_players"]]):
        if size != options["hand_size"]:
            raise ValueError(f"hands[{seat}] has {size} cards, not {options['hand_size']}")
    size = states["deck_size"][0]
    if size != dealt_deck_size(options):
        raise ValueError(f"the deck has {size} cards, not {dealt_deck_size(options)}")
    for field in ("last_action", "last_seat", "points", "shuffles"):  # which positions leave out
        states[field] = after[field]
    return states


# A table as one seat sees it


def fill_in(seen: Any, given: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
    """A whole position that looks like `seen` to the seat whose hand it lists, and that seat.

    The unseen cards are dealt in order: the seat's view erases them again.
    """
    seen = read_keys(seen, REQUIRED, (*OPTIONAL, "played"))
    options = read_options(seen["hands"], given, TABLE_SIZES, check_options)
    seat, hands, sizes = _read_seen_hands(seen)
    cell = count_cards("cell", seen["cell"])
    deck = seen["deck"]
    if not _is_count(deck):
        raise ValueError(f"the deck is face down: give its number of cards, not {brief(deck)}")
    deck = read_integer("deck", deck, 0, LARGEST_PACK)
    laid, leaders = _tunnel_counts(seen)
    if leaders is not None:
        laid -= leaders
        laid[LEADER] = leaders.sum()
    played = count_cards("played", seen.pop("played"), laid=True) if "played" in seen else laid

    unseen = faces(rest_of_pack(options, np.sum(hands, axis=0) + cell + played))
    piles = {"hands": sum(sizes), "cell": cell.sum(), "deck": deck, "played": played.sum()}
    _check_counts(piles, laid.sum(), options)
    lacking = np.maximum(laid - played, 0)
    if lacking.sum() > (played[LEADER] if leaders is None else 0):  # a leader may stand in unsaid
        raise ValueError(f"played must include the tunnel's cards, but lacks {faces(lacking)}")
    whole = [
        [*faces(hand), *(unseen.pop() for _ in range(size - hand.sum()))]
        for hand, size in zip(hands, sizes, strict=True)
    ]
    return {"to_move": seat, **seen, "hands": whole, "deck": unseen}, seat


def _read_seen_hands(seen: Mapping[str, Any]) -> tuple[int, list[np.ndarray], list[int]]:
    """The seat whose hand is listed, the cards that it can place in each hand, and their sizes."""
    entries = read_list("hands", seen["hands"])
    piles = {
        seat: count_cards(f"hands[{seat}]", entry)
        for seat, entry in enumerate(entries)
        if not _is_count(entry)
    }
    listed = [seat for seat, cards in piles.items() if cards.any()]  # [] may be another's hand
    texts = [seat for seat, entry in enumerate(entries) if isinstance(entry, str)]
    listed = listed or (texts if len(texts) == 1 else list(piles))  # "3" among numbers is a hand
    if len(listed) != 1:
        raise ValueError(
            f"hands must list the cards of one seat, not of {len(listed)}, and give a count for "
            'each other, as in [[3, 4, "L"], 6]. Cards that you saw others take go in known'
        )
    hands = _read_known(seen, len(entries))
    sizes = []
    for seat, entry in enumerate(entries):
        name = f"hands[{seat}]"
        if seat in listed:
            hands[seat] = count_cards(name, entry)
            sizes.append(int(hands[seat].sum()))
            continue
        count = 0 if seat in piles else entry
        sizes.append(read_integer(f"{name}, if not a list of cards,", count, 0, LARGEST_PACK))
        if hands[seat].sum() > sizes[seat]:
            known = plural(hands[seat].sum(), "card")
            raise ValueError(f"known[{seat}] lists {known}, but {name} has only {sizes[seat]}")
    return listed[0], hands, sizes


def _is_count(value: Any) -> bool:
    """A lone number is a count, even as text, unless no pile is so large: "348" is three cards."""
    if isinstance(value, str):
        return isinstance(typed_number(value), int) and int(value) <= LARGEST_PACK
    return not isinstance(value, list | tuple | np.ndarray)


def _check_counts(piles: Mapping[str, int], tunnel: int, options: Mapping[str, Any]) -> None:
    total = sum(piles.values())
    pack = pack_size(options)
    if total != pack:
        parts = ", ".join(f"{name} {count}" for name, count in piles.items())
        hint = "Check the counts, and that played has every card laid in this round"
        if total + tunnel == pack:
            hint = "Does played include the tunnel's cards?"
        raise ValueError(
            f"the table has {total} cards ({parts}), but the pack has {pack}: "
            f"{abs(total - pack)} too {'many' if total > pack else 'few'}. {hint}"
        )
    undealt = dealt_deck_size(options)
    if piles["deck"] > undealt:
        raise ValueError(
            f"the deck has {piles['deck']} cards, but a deal with hand_size {options['hand_size']} "
            f"leaves only {undealt}. Cards that were laid go in played"
        )
