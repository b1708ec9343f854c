"""The render modes, for the AEC and Gymnasium environments alike."""

from typing import Any

from jailbreak_env.core.game import BaseGame

RENDER_MODES = ["ansi", "human"]


def render(game: BaseGame, seat: int, mode: str | None) -> Any:
    """Show what `seat` knows."""
    if mode is None:
        return None
    text = str(game.view(seat))
    if mode == "ansi":
        return text
    print(text, end="\n\n")
    return None
