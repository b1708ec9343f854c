"""Cards as people write them.

A written card is "3", "L" for a leader, or "L4" for a leader that stands for a 4. Cards may be run
together, as in "348L".
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from jailbreak_env.engine.positions import read_integer, read_list
from jailbreak_env.one_am.actions import GROUPS
from jailbreak_env.one_am.state import LARGEST_SET, LEADER, VALUES
from jailbreak_env.pictures.scene import spaced
from jailbreak_env.support.errors import as_integer, brief

Face = int | str
FACES: tuple[Face, ...] = (*range(1, LEADER + 1), "L")
CARDS_PATTERN = "[1-8L][1-8L ]*"  # one card or more, in tidy text

# Writing cards


def faces(counts: Any) -> list[Face]:
    """Sorted cards, from a count of each."""
    cards: list[Face] = []
    for each, count in zip(FACES, counts.tolist(), strict=False):
        cards += [each] * count
    return cards


def with_leaders(values: Sequence[int], leaders: Sequence[Face]) -> list[str]:
    """Declared values, marked as in "L4" for each of `leaders`. In a set, leaders come last."""
    return [
        f"L{value}" if values[index:].count(value) <= leaders.count(value) else str(value)
        for index, value in enumerate(values)
    ]


def tunnel_values(state: Any) -> list[int]:
    low, high = int(state["tunnel_low"]) + 1, int(state["tunnel_high"]) + 1
    return [low] * int(state["tunnel_size"]) if low == high else list(range(low, high + 1))


def tunnel_cards(state: Any) -> list[str]:
    return with_leaders(tunnel_values(state), faces(state["tunnel_leaders"]))


# Reading cards


def tidy(text: str) -> str:
    """In capitals, with L for "leader", and one space for whatever sets cards apart."""
    return " ".join(re.sub(r"[,;+\-()\[\]]", " ", text.upper()).replace("LEADER", "L").split())


def _cards_as_text(name: str, pile: Any) -> str:
    """Tidy text, from text or from a list of cards and groups. A number is one card."""
    words = []
    for entry in [pile] if isinstance(pile, str) else read_list(name, pile):
        for card in read_list(name, entry) if isinstance(entry, list | tuple) else [entry]:
            text = tidy(card) if isinstance(card, str) else None
            if text is None or not re.fullmatch(f"({CARDS_PATTERN})?", text):
                text = str(read_integer(f'a card in {name}, if not "L",', card, 1, VALUES))
            words += text.split()
    return " ".join(words)


def read_pile(name: str, pile: Any, *, laid: bool = False) -> list[int]:
    """Cards in the order given. Among cards that were `laid`, the word "L4" is one leader."""
    text = _cards_as_text(name, pile)
    letters = list((re.sub(r"\bL[1-8]\b", "L", text) if laid else text).replace(" ", ""))
    return [LEADER if letter == "L" else int(letter) - 1 for letter in read_list(name, letters)]


def read_tunnel(tunnel: Any) -> tuple[list[int], list[int]]:
    """The declared values, and those of them that leaders stand for."""
    number = as_integer(tunnel)  # 5 or 56, which cannot be a count here
    text = _cards_as_text("tunnel", tunnel if number is None or number < 0 else brief(number))
    ways = possible_groups(text, "the tunnel ") if text else [[]]
    if len(ways) > 1:
        raise ValueError(
            "a group has declared values: say what each leader in the tunnel stands for, "
            f"as in {list_readings(ways)}"
        )
    return declared_values(ways[0]), leader_values(ways[0])


def possible_groups(text: str, where: str = "") -> list[list[str]]:
    """Each group that the cards can make, with a value for every leader, in the order written."""
    cards = re.findall("L?[1-8]|L", text)
    if len(cards) > LARGEST_SET:
        raise ValueError(
            f"{where}{brief(text)} is not a group: the largest has {LARGEST_SET} cards"
        )
    # 3L5 is no group as 3 and L5, but is as 3, L and 5.
    for reading in (cards, re.findall(r"\bL[1-8]\b|[1-8L]", text)):
        named = Counter(declared_values([card for card in reading if card != "L"]))
        ways = []
        for group in GROUPS:
            if len(group) == len(reading) and named <= Counter(group):
                gaps = (Counter(group) - named).elements()
                ways.append([f"L{next(gaps)}" if card == "L" else card for card in reading])
        if ways:
            return ways
    raise ValueError(f"{where}{brief(text)} is neither a set nor a run, so it is not a group")


def declared_values(cards: Sequence[str]) -> list[int]:
    return sorted(int(card[-1]) for card in cards)


def leader_values(cards: Sequence[str]) -> list[int]:
    return declared_values([card for card in cards if card[0] == "L"])


def list_readings(ways: Sequence[Sequence[str]]) -> str:
    return " or ".join(
        spaced(with_leaders(declared_values(way), leader_values(way))) for way in ways[:3]
    )
