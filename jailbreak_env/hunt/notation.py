"""Cards as people write them, such as "QH" or "10D"."""

import re
from typing import Any

from jailbreak_env.engine.positions import read_list, split_words
from jailbreak_env.hunt.state import NONE
from jailbreak_env.support.errors import brief

FACES = tuple(f"{rank}{suit}" for rank in (*range(2, 11), *"JQKA") for suit in "CDHS")
_CARDS = {name: card for card, name in enumerate(FACES)}
_SPELLINGS = str.maketrans({"T": "10", "♣": "C", "♦": "D", "♥": "H", "♠": "S", "\ufe0f": ""})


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
