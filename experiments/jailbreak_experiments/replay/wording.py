"""Moves and cards as people read them. Records and programs keep the games' own notation."""

import re

from jailbreak_env.engine.moves import read_move
from jailbreak_env.engine.view import OpenFacts
from jailbreak_env.pictures.scene import Scene

_SUITS = {"C": "♣", "D": "♦", "H": "♥", "S": "♠"}


def spelled(table: OpenFacts, move: int | str) -> str:
    """The name of a legal move with the leaders that it lays, such as "play 3 L4 5"."""
    spec = table.spec
    action, detail = read_move(spec, table.states, move)
    if detail:
        return spec.name_move(action, detail)
    if spec.spell_move is None:
        return spec.action_names[action]
    return spec.spell_move(table.states[0], action)


def in_words(name: str) -> str:
    """A move's name for a newcomer, who takes "draw 3" for three cards. It can be typed as is."""
    verb, _, card = name.partition(" ")
    if verb != "draw":
        return name
    return "draw from the deck" if card == "deck" else f"take the {card} from the cell"


def with_suits(words: str) -> str:
    """Hunt's cards as its table shows them: "K♣" for "KC"."""
    return re.sub(r"\b(10|[2-9JQKA])([CDHS])\b", lambda card: card[1] + _SUITS[card[2]], words)


def scene_with_suits(scene: Scene) -> Scene:
    seats = tuple(seat._replace(note=with_suits(seat.note)) for seat in scene.seats)
    return scene._replace(seats=seats, last_move=with_suits(scene.last_move))
