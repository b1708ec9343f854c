"""Moves and deals as records hold them, and moves as people type them at the table."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.one_am.actions import DRAW_DECK, GROUPS, LONGEST_NAME, NAMES, PASS
from jailbreak_env.one_am.cards import with_leaders
from jailbreak_env.one_am.moves import values_laid
from jailbreak_env.one_am.position import read_position, write_cards, write_position
from jailbreak_env.one_am.state import AFTER_SHOT, VALUES
from jailbreak_env.support.errors import brief, check_names

DEAL_KEYS = ("hands", "cell", "deck")
MOVE_HELP = """\
Shed your cards: each one left after a round is a point, and fewest points win.
Play a set or a run, as many cards as the tunnel holds, one fewer or one more
(1 to 3 if it is empty). Leaders (L) fill in for missing cards. Then draw one
or two cards; after a pass, two.
  345, 3 4 5, 55  play a run or a set        3 L4 5  place a leader yourself
  shoot 6, s6     first add to the tunnel    pass    clear the tunnel
  4, L, deck      draw from cell or deck     stop    decline the second draw"""

_WORDS = {
    **dict.fromkeys(("p", "pass"), "pass"),
    **dict.fromkeys(("d", "deck", "draw", "take deck"), "draw deck"),
    **dict.fromkeys(("n", "no", "done", "stop"), "stop"),
}


def name_move(action: int, placed: int) -> str:
    """The name that `parse_move` reads back as this action with these leaders placed."""
    if not placed:
        return NAMES[action]
    leaders = [card + 1 for card in range(VALUES) for _ in range((placed >> 8 * card) & 0xFF)]
    return " ".join([NAMES[action].split()[0], *with_leaders(values_laid(action), leaders)])


def spell_move(state: Any, action: int) -> str:
    """Such as "play 3 L4 5", for a hand in which a leader has to fill in."""
    if action == PASS or action >= DRAW_DECK:
        return NAMES[action]
    hand, laid = state["hands"][state["to_move"]].tolist(), Counter(values_laid(action))
    missing = {value - 1: max(count - hand[value - 1], 0) for value, count in laid.items()}
    return name_move(action, sum(count << 8 * card for card, count in missing.items()))


def write_deal(before: np.ndarray | None, after: np.ndarray) -> dict[str, Any]:
    return write_cards(after[0])


def read_deal(
    before: np.ndarray | None,
    after: np.ndarray,
    event: np.ndarray,
    deal: Mapping[str, Any],
    options: Mapping[str, Any],
) -> np.ndarray:
    check_names("key", deal, DEAL_KEYS)
    rest = {key: value for key, value in write_position(after[0]).items() if key not in DEAL_KEYS}
    states, _ = read_position({**rest, **deal}, options)
    _check_sizes(after[0], states[0])
    for field in ("last_action", "last_seat", "points", "shuffles"):  # which positions leave out
        states[field] = after[field]
    return states


def _check_sizes(shuffled: Any, dealt: Any) -> None:
    """Piles of the right sizes hold the whole pack, since no position exceeds it."""
    for seat in range(shuffled["num_players"]):
        if (size := dealt["hand_sizes"][seat]) != shuffled["hand_size"]:
            raise ValueError(f"hands[{seat}] has {size} cards, not {shuffled['hand_size']}")
    if dealt["deck_size"] != shuffled["deck_size"]:
        raise ValueError(f"the deck has {dealt['deck_size']} cards, not {shuffled['deck_size']}")


def read_typed(state: Any, typed: str) -> str:
    """A move's name. Bare cards are played, or drawn if the turn has come to drawing."""
    text = " ".join(re.sub(r"[,+-]", " ", typed.lower()).replace("leader", "l").split())
    if text in _WORDS:
        return _WORDS[text]
    found = re.fullmatch(r"(play|shoot|draw|take|p|s|d|t|) ?([0-9l][0-9l ]*)", text)
    if not found or len(text) > LONGEST_NAME:
        return typed
    verb, cards = found[1][:1], found[2]
    if verb in ("d", "t") or (not verb and state["phase"] > AFTER_SHOT):
        if len(cards.replace(" ", "")) > 1:
            raise ValueError("it is time to draw, one card at a time")
        return f"draw {cards}"
    if verb == "s":
        if cards == "l":
            raise ValueError("say what the leader stands for, as in 'shoot L6'")
        return f"shoot {cards}"
    return "play " + " ".join(_declare(cards))


def _declare(cards: str) -> list[str]:
    """The cards of a play, with a value for each bare leader if only one makes a group."""
    tokens = re.findall(r"l?[0-9]|l", cards)
    if "l" not in tokens:
        if "l" not in cards or tuple(sorted(int(token[-1]) for token in tokens)) in GROUPS:
            return tokens
        tokens = re.findall(r"[0-9l]", cards)  # 3L5 is no group as 3 and L5, but is as 3, L and 5
    named = [token for token in tokens if token != "l"]
    values = Counter(int(token[-1]) for token in named)
    groups = [group for group in GROUPS if len(group) == len(tokens) and values <= Counter(group)]
    in_order = [
        group
        for group in groups
        if all(token[-1] in ("l", str(value)) for token, value in zip(tokens, group, strict=True))
    ]
    ways = [
        [*named, *(f"l{value}" for value in (Counter(group) - values).elements())]
        for group in in_order or groups
    ]
    if not ways:
        raise ValueError(f"{brief(cards.upper())} is neither a set nor a run")
    if len(ways) > 1:
        spelt = (" ".join(sorted(way, key=lambda token: token[-1])).upper() for way in ways[:3])
        raise ValueError(f"say what the leader stands for, as in {' or '.join(spelt)}")
    return ways[0]
