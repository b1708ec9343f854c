"""Hunt, as the shared code sees it."""

from typing import Any

import numpy as np

from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.hunt import baselines, encoding, events, notation, position, rules
from jailbreak_env.hunt.game import Game, View
from jailbreak_env.hunt.state import (
    ALL_POINTS,
    NAMES,
    POINT_VALUE,
    STATE,
    TABLE_SIZES,
    blank_state,
    check_options,
)
from jailbreak_env.kernels import hooks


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
    apply=rules.apply,
    apply_noting=events.apply_noting,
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
    check_options=check_options,
    blank_state=blank_state,
    read_position=position.read_position,
    write_position=position.write_position,
    parse_move=lambda _state, name: (notation.action_id(name), 0),
    why_illegal=lambda _state, _action: "the game is over",  # until then, both moves are legal
    text=notation.describe,
    most_to_lose=most_to_lose,
    tallies=tallies,
    scene=notation.scene,
    write_deal=position.write_deal,
    read_deal=position.read_deal,
    move_help=notation.MOVE_HELP,
    read_typed=notation.read_typed,
)
