"""Cards and moves as people write them. A card is a rank and a suit, such as "QH" or "10D"."""

import re
from typing import Any

from jailbreak_env.engine.positions import read_list, split_words
from jailbreak_env.hunt.state import HUNT, NAMES, NONE, PASS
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
    return NAMES[check_integer("action", action, PASS, HUNT)]


def action_id(name: str) -> int:
    """The id of a move's name. Case and surrounding spaces make no difference."""
    if not isinstance(name, str) or name.strip().lower() not in NAMES:
        raise ValueError(f"{brief(name)} is not a move: the moves are 'pass' and 'hunt'")
    return NAMES.index(name.strip().lower())


def read_typed(state: Any, typed: str) -> str:
    return {"h": "hunt", "p": "pass"}.get(typed.strip().lower(), typed)


def parse_move(state: Any, name: str) -> tuple[int, int]:
    return action_id(name), 0


def why_illegal(state: Any, action: int) -> str:
    """Both moves are open on every turn, so only the end of the game can forbid one."""
    return "the game is over"
