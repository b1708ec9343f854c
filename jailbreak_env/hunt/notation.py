"""Cards, moves and the table as people write and see them. A card is like "QH" or "10D"."""

import re
from collections.abc import Sequence
from typing import Any

from jailbreak_env.engine.positions import read_list, split_words
from jailbreak_env.engine.rewards import verdict
from jailbreak_env.hunt.state import (
    IS_RED,
    IS_RED_ACE,
    IS_RED_JACK,
    NAMES,
    NONE,
    POINT_VALUE,
    SUITS,
)
from jailbreak_env.pictures.scene import (
    FACE_DOWN,
    Card,
    Pile,
    Scene,
    Seat,
    plural,
    spaced,
    table_text,
)
from jailbreak_env.support.errors import brief, check_integer

FACES = tuple(f"{rank}{suit}" for rank in (*range(2, 11), *"JQKA") for suit in "CDHS")
_CARDS = {name: card for card, name in enumerate(FACES)}
_SPELLINGS = str.maketrans({"T": "10", "♣": "C", "♦": "D", "♥": "H", "♠": "S", "\ufe0f": ""})
MOVE_HELP = """\
Take convicts: each is 1 point, plus 3 for a diamond, 2 for a red ace and 4 for
a deuce. The most points win. Nobody has seen your card. The highest card turned
takes the pot, black aces above all. A red jack frees your convicts. A red ace
fills your prison to 12, or halves it if it is above 12.
  hunt, h  turn your card up        pass, p  keep it for a later hunt"""


def faces(cards: Any) -> list[str]:
    return [FACES[card] for card in cards]


def faces_by_seat(state: Any, field: str) -> list[str | None]:
    cards = state[field][: state["num_players"]]
    return [None if card == NONE else FACES[card] for card in cards]


def prisons(state: Any) -> list[list[str]]:
    """Each seat's convicts, with the top one last."""
    sizes = state["convicts"][: state["num_players"]]
    return [faces(state["prisons"][seat, :size]) for seat, size in enumerate(sizes)]


def reserve_faces(state: Any) -> list[str]:
    """Top first."""
    return faces(state["reserve"][: state["reserve_size"]][::-1])


def read_card(where: str, name: Any) -> int:
    text = name.strip().upper().translate(_SPELLINGS) if isinstance(name, str) else None
    if text not in _CARDS:
        raise ValueError(
            f"{brief(name)} in {where} is not a card: write a rank (2 to 10, J, Q, K or A) "
            "and a suit (C, D, H or S), such as 'QH'"
        )
    return _CARDS[text]


def split_cards(cards: Any) -> Any:
    """The cards of text such as "QH 10D", "qh, 10d" or "Q♥10♦"; any other value as it is."""
    if isinstance(cards, str):
        cards = re.sub("(?i)[CDHS♣♦♥♠]\ufe0f?(?=[0-9TJQKA])", r"\g<0> ", cards)
    return split_words(cards)


def read_pile(where: str, pile: Any) -> list[int]:
    """Cards in the order given, from text, or from a list whose entries may hold several."""
    names: list[Any] = []
    for entry in [pile] if isinstance(pile, str) else read_list(where, pile):
        names += split_cards(entry) if isinstance(entry, str) else [entry]
    return [read_card(where, name) for name in read_list(where, names)]


def action_name(action: int) -> str:
    """The name of an action id: "pass" for 0 and "hunt" for 1."""
    return NAMES[check_integer("action", action, 0, len(NAMES) - 1)]


def action_id(name: str) -> int:
    """The id of a move's name. Case and surrounding spaces make no difference."""
    if not isinstance(name, str) or name.strip().lower() not in NAMES:
        raise ValueError(f"{brief(name)} is not a move: the moves are 'pass' and 'hunt'")
    return NAMES.index(name.strip().lower())


def read_typed(state: Any, typed: str) -> str:
    return {"h": "hunt", "p": "pass"}.get(typed.strip().lower(), typed)


# The table in words, and as a scene to draw


def describe(state: Any, shown: tuple[int, ...]) -> str:
    hunts = state["hunts"]
    stage = f"After {plural(hunts, 'hunt')}" if state["is_over"] else f"Hunt {hunts + 1}"
    out = f", {state['out_size']} out of play" if state["out_size"] else ""
    middle = (
        f"{stage}: {status(state)}",
        f"Pot:     {spaced(faces(pot_in_order(state))) or 'empty'}",
        f"Reserve: {plural(state['reserve_size'], 'card')}{out}",
    )
    holdings = []
    for seat, prison in enumerate(prisons(state)):
        convicts = plural(len(prison), "convict") + (f" ({spaced(prison)})" if prison else "")
        card = exposed(state, seat, shown)
        facts = [done_this_hunt(state, seat), card != NONE and f"holds {FACES[card]}", convicts]
        holdings.append(", ".join(fact for fact in facts if fact))
    return table_text(state, middle, holdings, last_move(state))


def exposed(state: Any, seat: int, shown: tuple[int, ...]) -> int:
    """A face-down card is never shown to its holder, only to an onlooker who sees every hand."""
    return int(state["hands"][seat]) if len(shown) == state["num_players"] else NONE


def status(state: Any) -> str:
    if not state["is_over"]:
        return f"seat {state['to_move']} to hunt or pass"
    return verdict(state, POINT_VALUE)


def turn_order(state: Any) -> list[int]:
    players = int(state["num_players"])
    return [(int(state["opener"]) + steps) % players for steps in range(players)]


def pot_in_order(state: Any) -> list[int]:
    return [card for card in state["pot"][turn_order(state)].tolist() if card != NONE]


def done_this_hunt(state: Any, seat: int) -> str:
    """What a seat has done in this hunt; empty if it has yet to move."""
    order = turn_order(state)
    if state["is_over"] or order.index(seat) >= order.index(state["to_move"]):
        return ""
    if state["hands"][seat] != NONE:
        return "passed"
    return "red jack" if state["pot"][seat] == NONE else f"turned {FACES[state['pot'][seat]]}"


def last_move(state: Any) -> str:
    """The latest move and all that followed from it; empty before the first."""
    if state["last_action"] < 0:
        return ""
    move = f"seat {state['last_seat']} {deed(state['last_card'], int(state['last_change']))}"
    if not state["is_over"] and state["to_move"] != state["opener"]:
        return move
    pot, hunters = faces(state["last_pot"][: state["last_pot_size"]]), state["last_hunters"]
    tie_breaks = f" and the tie-breaks {spaced(pot[hunters:])}" if pot[hunters:] else ""
    return f"{move}; {outcome(state['last_winner'], pot[:hunters])}{tie_breaks}"


def deed(card: int, change: int) -> str:
    """What a seat did, from the card that it turned, and the convicts that this brought it."""
    if card == NONE:
        return "passed"
    convicts = plural(abs(change), "convict")
    if IS_RED_JACK[card]:
        return f"turned {FACES[card]}, which freed {convicts}"
    if IS_RED_ACE[card] and change:
        return f"turned {FACES[card]} and {'took' if change > 0 else 'gave away'} {convicts}"
    return f"turned {FACES[card]}"


def outcome(winner: int | None, pot: Sequence[str]) -> str:
    return f"seat {winner} took {spaced(pot)}" if pot else "nobody won the hunt"


def scene(state: Any, shown: tuple[int, ...]) -> Scene:
    return Scene(
        stage=f"{plural(state['hunts'], 'hunt')} played",
        status=status(state),
        to_move=None if state["is_over"] else int(state["to_move"]),
        middle=(
            Pile("Pot", _cards(pot_in_order(state)), 9),
            Pile("Reserve", (FACE_DOWN,) * int(state["reserve_size"]), 1, stacked=True),
            Pile("Out", (FACE_DOWN,) * int(state["out_size"]), 1, stacked=True),
        ),
        seats=tuple(_seat(state, seat, shown) for seat in range(state["num_players"])),
        last_move=last_move(state),
    )


def _seat(state: Any, seat: int, shown: tuple[int, ...]) -> Seat:
    card, convicts = exposed(state, seat, shown), int(state["convicts"][seat])
    hand = _cards([card]) if card != NONE else (FACE_DOWN,) * int(state["hands"][seat] != NONE)
    prison = _cards(state["prisons"][seat, :convicts])
    note = ", ".join(filter(None, [plural(convicts, "convict"), done_this_hunt(state, seat)]))
    return Seat(
        int(state["scores"][seat]), note, (Pile("Card", hand, 1), Pile("Prison", prison, 10))
    )


def _cards(cards: Any) -> tuple[Card, ...]:
    return tuple(
        Card(FACES[card][:-1], "red" if IS_RED[card] else "black", "♣♦♥♠"[card % SUITS])
        for card in cards
    )
