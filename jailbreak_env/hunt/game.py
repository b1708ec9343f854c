"""`Game` and `View` for Hunt."""

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.view import BaseView, OpenFacts
from jailbreak_env.hunt.encoding import OBSERVATION
from jailbreak_env.hunt.events import Event
from jailbreak_env.hunt.notation import FACES, faces, faces_by_seat, prisons
from jailbreak_env.hunt.state import NONE


class HuntFacts(OpenFacts):
    @property
    def scores(self) -> list[int]:
        """The points in each seat's prison now."""
        return super().scores

    @property
    def truncated(self) -> bool:
        """Whether `max_hunts` cut the game short. It is then over, with no winner."""
        return self.states["truncated"].item()


class Game(HuntFacts, BaseGame["View"]):
    """A game of Hunt, face-down cards included. Hand policies a `view`, never this.

    Keyword arguments are the rule options: `num_players` and `max_hunts`.
    """

    _game = "hunt"


class View(HuntFacts, BaseView[Game, Event]):
    """All that one seat may know. Cards look like "QH" or "10D"; lists go by seat number."""

    @property
    def pot(self) -> list[str | None]:
        """Each seat's card in the pot, or None."""
        return faces_by_seat(self.states[0], "pot")

    @property
    def prisons(self) -> list[list[str]]:
        """Each seat's convicts, with the top one last."""
        return prisons(self.states[0])

    @property
    def has_card(self) -> list[bool]:
        """Whether each seat has a face-down card. A hunter has none until the hunt ends."""
        return (self.states["hands"][0, : self.num_players] != NONE).tolist()

    @property
    def unseen(self) -> list[str]:
        """The cards that are face down, in the reserve or out of play, from low to high."""
        return faces(np.flatnonzero(self.states["unseen_since"][0]))

    @property
    def odds(self) -> dict[str, float]:
        """The chance of each card that this seat's face-down card can be."""
        odds = self.observation[OBSERVATION.slices["odds"]]
        return {FACES[card]: float(odds[card]) for card in np.flatnonzero(odds)}

    @property
    def reserve_size(self) -> int:
        """How many cards the reserve holds."""
        return self.states["reserve_size"].item()

    @property
    def out_size(self) -> int:
        """How many cards have been put out of play."""
        return self.states["out_size"].item()

    @property
    def opener(self) -> int:
        """The seat that opens this hunt."""
        return self.states["opener"].item()

    @property
    def hunts(self) -> int:
        """How many hunts are finished."""
        return self.states["hunts"].item()
