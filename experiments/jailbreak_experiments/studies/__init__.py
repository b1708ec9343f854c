"""Questions about 1 A.M. Jailbreak. `lab` plays the games, and `findings` answers from them."""

from typing import NamedTuple


class Study(NamedTuple):
    question: str
    deals: int  # for each table, unless told otherwise


STUDIES = {
    "seats": Study("Which seat has the advantage?", 10_000),
    "leaders": Study("What is a leader in the opening hand worth?", 10_000),
    "moves": Study("What are shooting ahead and the optional draw worth?", 600),
    "endings": Study("How often does a round end by escape, and how often at daybreak?", 10_000),
    "rulings": Study("How much do the rulings change play, and the ladder's order?", 600),
}
DEFAULT_POLICIES = ("random", "greedy", "heuristic", "champion")
