"""A person at the table against policies, in a terminal or a notebook."""

from typing import Any

from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.support.errors import require_extra
from jailbreak_env.support.files import PathLike
from jailbreak_experiments.human.sitting import FILE, Sitting


def play(
    *opponents: Any,
    game: str = MAIN_GAME,
    seat: int | None = None,
    seed: int | None = None,
    position: Any = None,
    hint: Any = None,
    record: PathLike | None = FILE,
    network: Any = None,
    **options: Any,
) -> Any:
    """A widget in which a person plays against policies. It needs the `notebook` extra.

    Its `record` is the game so far, and `save(path)` stores that in another file.

    Args:
        opponents: one policy or name for all other seats, or one each from the person's left.
            By default the strongest champion, or the baseline of a game that it does not play.
        seat: the person's, by default the first to move.
        position: a position to start from, or the path of its JSON file.
        hint: the policy that gives hints: by default the strongest master, or that baseline.
        record: the file that holds each game, move by move, or None. If the last game there at
            such a table is unfinished, the widget offers to continue it.
        network: as for `jailbreak_agents.load`, for a run that has a network of its own.
        options: rule options, such as `num_players=3`.
    """
    require_extra("notebook", "ipywidgets")
    from jailbreak_experiments.human.board import Board

    sitting = Sitting(opponents, game, options, seat, seed, position, hint, record, network=network)
    return Board(sitting)
