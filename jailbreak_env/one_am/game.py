"""The game as others see it: `Game` and `View` for users, and `SPEC` for the shared code."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.own_reward import RoundEnd
from jailbreak_env.engine.positions import open_position
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView
from jailbreak_env.kernels import hooks
from jailbreak_env.one_am import (
    actions,
    baselines,
    display,
    encoding,
    events,
    move_names,
    position,
    refusals,
    rules,
    shorthand,
)
from jailbreak_env.one_am.events import Event
from jailbreak_env.one_am.notation import Face, faces, tunnel_values
from jailbreak_env.one_am.options import PRESETS, RULE_OPTIONS, check_options
from jailbreak_env.one_am.position import fill_in
from jailbreak_env.one_am.state import (
    CARDS,
    LEADER,
    PHASES,
    POINT_VALUE,
    STATE,
    TABLE_SIZES,
    blank_state,
    pack_size,
)


class Game(BaseGame["View"]):
    """A game of 1 A.M. Jailbreak, hidden cards included. Hand policies a `view`, never this.

    Args:
        num_players: Seats at the table. By default 4.
        seed: It fixes every shuffle. By default the system supplies one.
        **options: The other rule options.
    """

    _game = "one_am"


class View(BaseView[Game, Event]):
    """All that one seat may know. Cards are 1 to 8 or "L", sorted; lists go by seat number."""

    @classmethod
    def from_position(
        cls, position: Mapping[str, Any] | str | os.PathLike[str], **options: Any
    ) -> "View":
        """The view of a seat at a real table, where only its own hand is known.

        Args:
            position: As for `Game.from_position`, but `hands` has a count for each other seat,
                `deck` is a count, and `played` lists this round's cards, the tunnel's included.
            **options: The rule options.

        Returns:
            The view of the seat whose hand is listed. It is to move, unless `to_move` is given.
        """
        whole, seat = fill_in(open_position(position), options)
        return Game.from_position(whole, **options).view(seat)

    @property
    def hand(self) -> list[Face]:
        """This seat's cards, in order, with leaders last."""
        return faces(self.states["hands"][0, self._seat])

    @property
    def cell(self) -> list[Face]:
        """The face-up cards that may be drawn."""
        return faces(self.states["cell"][0])

    @property
    def tunnel(self) -> list[int]:
        """The group in the tunnel, by declared values."""
        return tunnel_values(self.states[0])

    @property
    def played(self) -> list[Face]:
        """Every card played in this round, the tunnel's included."""
        return faces(self.states["played"][0])

    @property
    def known(self) -> list[list[Face]]:
        """The cards that each seat took from the cell and must still hold."""
        return [faces(cards) for cards in self.states["known"][0, : self.num_players]]

    @property
    def hand_sizes(self) -> list[int]:
        """How many cards each seat holds: 0 once it has escaped."""
        return self.states["hand_sizes"][0, : self.num_players].tolist()

    @property
    def deck_size(self) -> int:
        """How many cards are left to draw. Taking the last brings daybreak."""
        return self.states["deck_size"].item()

    @property
    def round(self) -> int:
        """Counted from 1."""
        return self.states["round"].item()

    @property
    def phase(self) -> str:
        """Which decision of the turn is next, such as "turn" or "draw"; or "over"."""
        return "over" if self.is_over else PHASES[self.states["phase"].item()]


def most_to_lose(state: Any) -> float:
    """In each round that is left, a hand could at worst hold the whole pack."""
    return -POINT_VALUE * pack_size(state) * (int(state["rounds"]) - int(state["round"]) + 1)


def forfeited_rounds(state: Any) -> RoundEnd:
    """The rounds that are left, each ending with the whole pack in the hand of the seat to move."""
    players = int(state["num_players"])
    rounds = int(state["rounds"]) - int(state["round"]) + 1
    hands = np.zeros((rounds, players, CARDS), np.int64)
    hands[:, state["to_move"], : state["highest_value"]] = state["copies"]
    hands[:, state["to_move"], LEADER] = state["leaders"]
    totals = state["scores"][:players] + hands.sum(axis=2).cumsum(axis=0)
    return RoundEnd(hands, totals, game_over=np.arange(rounds) == rounds - 1)


def tallies(states: np.ndarray) -> dict[str, np.ndarray]:
    escapes = states["escapes"][:, : states["num_players"][0]]
    return {"escape_rate": escapes / states["rounds"][:, None]}


hooks.register(
    STATE,
    observation=encoding.OBSERVATION.dtype,
    start=rules.start,
    make_move=rules.make_move,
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
    name="one_am",
    title="1 A.M. Jailbreak",
    env_id="jailbreak_env/Jailbreak-v0",
    game_type=Game,
    view_type=View,
    action_names=actions.NAMES,
    observation=encoding.OBSERVATION,
    hidden=encoding.HIDDEN,
    event=events.EVENT,
    history=events.HISTORY,
    read_events=events.read_events,
    event_details=events.details,
    point_value=POINT_VALUE,
    baselines=baselines.BASELINES,
    yardstick="greedy",
    table_sizes=TABLE_SIZES,
    presets=PRESETS,
    rule_options=RULE_OPTIONS,
    check_options=check_options,
    blank_state=blank_state,
    read_position=position.read_position,
    write_position=position.write_position,
    parse_move=move_names.parse_move,
    why_illegal=refusals.why_illegal,
    text=display.describe,
    most_to_lose=most_to_lose,
    tallies=tallies,
    scene=display.scene,
    write_deal=position.write_deal,
    read_deal=position.read_deal,
    move_help=shorthand.MOVE_HELP,
    read_typed=shorthand.read_typed,
    name_move=move_names.name_move,
    spell_move=move_names.spell_move,
    last_round_field="rounds",
    forfeited_rounds=forfeited_rounds,
)
