"""`play`: the game in a notebook."""

import os
from typing import Any

from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.support.errors import require_extra
from jailbreak_experiments.human.sitting import Sitting


def play(
    *opponents: Any,
    game: str = MAIN_GAME,
    seat: int | None = None,
    seed: int | None = None,
    position: Any = None,
    hint: Any = None,
    record: str | os.PathLike[str] | None = None,
    network: Any = None,
    **options: Any,
) -> Any:
    """A widget in which a person plays against policies. It needs the `notebook` extra.

    Args:
        opponents: one policy or name for all other seats, or one each from the person's left.
            The champion by default, or the game's baseline where the champion does not play.
        seat: the person's, by default the first to move.
        position: a position to start from, or the path of its JSON file.
        hint: the policy that gives hints, with the same default as the opponents.
        record: a file to which each game is added.
        network: as for `jailbreak_agents.load`, for a run that has a network of its own.
        options: rule options, such as `num_players=3`.
    """
    require_extra("notebook", "ipywidgets")
    from jailbreak_experiments.human.board import Board

    sitting = Sitting(
        opponents,
        game=game,
        options=options,
        seat=seat,
        seed=seed,
        position=position,
        hint=hint,
        record=record,
        network=network,
    )
    return Board(sitting)
