"""Hunt as others see it: `Game` and `View` for users, and `SPEC` for the shared code."""

from typing import Any

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView, OpenFacts
from jailbreak_env.hunt import (
    baselines,
    display,
    encoding,
    events,
    move_names,
    position,
    rules,
    shorthand,
)
from jailbreak_env.hunt.encoding import OBSERVATION
from jailbreak_env.hunt.events import Event
from jailbreak_env.hunt.notation import FACES, faces, faces_by_seat, prisons
from jailbreak_env.hunt.options import RULE_OPTIONS, check_options
from jailbreak_env.hunt.state import (
    ALL_POINTS,
    NAMES,
    NONE,
    POINT_VALUE,
    STATE,
    TABLE_SIZES,
    blank_state,
)
from jailbreak_env.kernels import hooks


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

    Args:
        num_players: Seats at the table. By default 4.
        seed: It fixes every shuffle. By default the system supplies one.
        **options: The other rule options.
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


def most_to_lose(state: Any) -> float:
    """At worst the leader loses all its points, and the others end with the whole pack."""
    others = int(state["num_players"]) - 1
    return POINT_VALUE * (int(state["scores"].max()) + ALL_POINTS / others)


def tallies(states: np.ndarray) -> dict[str, np.ndarray]:
    hunted = states["times_hunted"][:, : states["num_players"][0]]
    return {"hunt_rate": hunted / np.maximum(states["hunts"], 1)[:, None]}


hooks.register(
    STATE,
    observation=encoding.OBSERVATION.dtype,
    start=rules.start,
    make_move=rules.apply,
    make_logged_move=events.make_logged_move,
    finish_move=rules.finish_move,
    hide_event=events.hide_event,
    observe_event=events.observe_event,
    observe=encoding.observe,
    reveal=encoding.reveal,
    hide=encoding.hide,
    sample=encoding.sample,
    baseline=baselines.baseline,
)

SPEC = GameSpec(
    name="hunt",
    title="Hunt",
    env_id="jailbreak_env/Hunt-v0",
    game_type=Game,
    view_type=View,
    action_names=NAMES,
    observation=encoding.OBSERVATION,
    hidden=encoding.HIDDEN,
    event=events.EVENT,
    history=events.HISTORY,
    read_events=events.read_events,
    event_details=lambda logged: np.zeros(len(logged), np.int64),
    point_value=POINT_VALUE,
    baselines=baselines.BASELINES,
    yardstick="always-hunt",
    table_sizes=TABLE_SIZES,
    presets={},
    rule_options=RULE_OPTIONS,
    check_options=check_options,
    blank_state=blank_state,
    read_position=position.read_position,
    write_position=position.write_position,
    parse_move=lambda _state, name: (move_names.action_id(name), 0),
    why_illegal=lambda _state, _action: "the game is over",  # until then, both moves are legal
    text=display.describe,
    most_to_lose=most_to_lose,
    tallies=tallies,
    scene=display.scene,
    write_deal=position.write_deal,
    read_deal=position.read_deal,
    move_help=shorthand.MOVE_HELP,
    read_typed=shorthand.read_typed,
)
