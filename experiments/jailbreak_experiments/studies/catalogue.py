"""The studies by name. Each is the function `study` of the module of its name."""

from typing import NamedTuple


class Entry(NamedTuple):
    question: str
    deals: int  # for each table, unless told otherwise


STUDIES = {
    "seats": Entry("Which seat has the advantage?", 10_000),
    "leaders": Entry("What is a leader in the opening hand worth?", 10_000),
    "moves": Entry("What are shooting ahead and the optional draw worth?", 600),
    "endings": Entry("How often does a round end by escape, and how often at daybreak?", 10_000),
    "rulings": Entry("How much do the rulings change play, and the ladder's order?", 600),
}
LADDER = ("random", "greedy", "heuristic", "champion")
