"""What a person may type at the table in place of a move's name."""

import re
from typing import Any

from jailbreak_env.one_am.move_names import LONGEST_NAME
from jailbreak_env.one_am.notation import (
    CARDS_PATTERN,
    declared_values,
    list_readings,
    possible_groups,
    tidy,
)
from jailbreak_env.one_am.state import AFTER_SHOT

MOVE_HELP = """\
Shed your cards: each one left after a round is a point, and fewest points win.
Play a set or a run, as many cards as the tunnel holds, one fewer or one more
(1 to 3 if it is empty). Leaders (L) fill in for missing cards. Then draw one
or two cards; after a pass, two.
  345, 3 4 5, 55  play a run or a set        3 L4 5  place a leader yourself
  shoot 6, s6     first add to the tunnel    pass    clear the tunnel
  4, L, deck      draw from cell or deck     stop    decline the second draw"""


_FILLER = re.compile(r"\b(AN?|AND|THE|WITH|AHEAD|FROM|CELL)\b")
_SHORTHAND = {
    **dict.fromkeys(("P", "PASS"), "pass"),
    **dict.fromkeys(("D", "DECK", "DRAW", "DRAW DECK", "TAKE DECK"), "draw deck"),
    **dict.fromkeys(("N", "NO", "DONE", "STOP"), "stop"),
}


def read_typed(state: Any, typed: str) -> str:
    """A move's name. Bare cards are played, or drawn if the turn has come to drawing."""
    text = " ".join(_FILLER.sub(" ", tidy(typed)).split())
    if _SHORTHAND.get(text) == "draw deck" and "CELL" in typed.upper():
        raise ValueError("say which card to take from the cell, as in 'take 4'")
    if text in _SHORTHAND:
        return _SHORTHAND[text]
    found = re.fullmatch(f"(PLAY|SHOOT|DRAW|TAKE|P|S|D|T|) ?({CARDS_PATTERN})", text)
    if not found or len(text) > LONGEST_NAME:
        return typed
    verb = found[1][:1]
    cards = found[2]
    if verb in ("D", "T") or (not verb and state["phase"] > AFTER_SHOT):
        if len(cards) > 1:
            raise ValueError("it is time to draw, one card at a time")
        return f"draw {cards}"
    if verb == "S":
        if cards == "L":
            raise ValueError("say what the leader stands for, as in 'shoot L6'")
        return f"shoot {cards}"
    ways = possible_groups(cards)
    ways = [way for way in ways if [int(card[-1]) for card in way] == declared_values(way)] or ways
    if len(ways) > 1:
        raise ValueError(f"say what the leader stands for, as in {list_readings(ways)}")
    return " ".join(["play", *ways[0]])
