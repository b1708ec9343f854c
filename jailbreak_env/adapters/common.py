"""What the PettingZoo and Gymnasium environments share: registration, rendering and resets."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
import pettingzoo

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.positions import open_position
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.support.errors import brief

RENDER_MODES = ["ansi", "human", "rgb_array"]


def render(game: BaseGame, seat: int, mode: str | None, all_hands: bool = False) -> Any:
    """Show what `seat` knows, or every hand."""
    if mode is None:
        return None
    picture = game.picture(seat, all_hands=all_hands)
    if mode == "rgb_array":
        return np.array(picture.image())
    if mode == "ansi":
        return str(picture)
    print(picture, end="\n\n")
    return None


def position_in(options: Mapping[str, Any] | None, rule_options: Mapping[str, Any]) -> Any:
    """The position in `reset`'s options. PettingZoo's own test passes a key named "options"."""
    if options is None:
        return None
    if not isinstance(options, Mapping):
        raise ValueError(f'reset options look like {{"position": ...}}, not {brief(options)}')
    for key in options:
        if key in rule_options:
            raise ValueError(f"{key} is a rule option: give it when making the environment")
        if key not in ("position", "options"):
            raise ValueError(f"unknown reset option {brief(key)}; the known one is 'position'")
    return options.get("position")


def game_at(
    spec: GameSpec, position: Any, options: Mapping[str, Any], seed: int | None, next_seed: int
) -> Any:
    """Its later shuffles follow `seed`, else the position's, else the environment's `next_seed`."""
    position = open_position(position)
    if isinstance(position, Mapping):
        position = {"seed": next_seed, **position}
    game = spec.game_type.from_position(position, seed=seed, **options)
    if game.is_over:
        raise ValueError("the position's game is already over")
    return game


def register(env_id: str, game: str) -> None:
    # The environment checks call order itself, and wrappers would hide `action_masks`.
    gymnasium.register(
        env_id,
        entry_point="jailbreak_env.adapters.gym_env:SoloEnv",
        vector_entry_point="jailbreak_env.adapters.vector:SoloVectorEnv",
        order_enforce=False,
        disable_env_checker=True,
        kwargs={"game": game},
    )
    pettingzoo.register("aec", env_id, "jailbreak_env.adapters.aec:env", kwargs={"game": game})
