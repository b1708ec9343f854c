"""The render modes, for the AEC and Gymnasium environments alike. None needs a display."""

from typing import Any

import numpy as np

from jailbreak_env.engine.game import BaseGame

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
