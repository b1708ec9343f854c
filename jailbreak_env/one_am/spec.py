"""1 A.M. Jailbreak, as the shared code sees it."""

from typing import Any

import numpy as np

from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels import hooks
from jailbreak_env.one_am import actions, baselines, encoding, events, notation, position, rules
from jailbreak_env.one_am.game import Game, View
from jailbreak_env.one_am.state import (
    POINT_VALUE,
    PRESETS,
    STATE,
    TABLE_SIZES,
    blank_state,
    check_options,
    pack_size,
)


def most_to_lose(state: Any) -> float:
    """In each round that is left, a hand could at worst hold the whole pack."""
    return -POINT_VALUE * pack_size(state) * (int(state["rounds"]) - int(state["round"]) + 1)


def tallies(states: np.ndarray) -> dict[str, np.ndarray]:
    escapes = states["escapes"][:, : states["num_players"][0]]
    return {"escape_rate": escapes / states["rounds"][:, None]}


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
    check_options=check_options,
    blank_state=blank_state,
    read_position=position.read_position,
    write_position=position.write_position,
    parse_move=notation.parse_move,
    why_illegal=notation.why_illegal,
    text=notation.describe,
    most_to_lose=most_to_lose,
    tallies=tallies,
    scene=notation.scene,
    write_deal=position.write_deal,
    read_deal=position.read_deal,
    move_help=notation.MOVE_HELP,
    read_typed=notation.read_typed,
    name_move=notation.name_move,
    spell_move=notation.spell_move,
    last_round_field="rounds",
)
