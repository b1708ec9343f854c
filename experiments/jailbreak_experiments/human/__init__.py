"""A person at the table against policies, in a terminal or a notebook."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.support.errors import require_extra
from jailbreak_env.support.files import PathLike
from jailbreak_experiments.human.saving import FILE
from jailbreak_experiments.human.sitting import Sitting

if TYPE_CHECKING:
    from jailbreak_experiments.human.board import Board


def play(
    *opponents: object,
    game: str = MAIN_GAME,
    seat: int | None = None,
    seed: int | None = None,
    position: Mapping[str, object] | PathLike | None = None,
    hint: object = None,
    record: PathLike | None = FILE,
    network: object = None,
    **options: object,
) -> "Board":
    """Play against policies in a notebook, by clicking. It needs the `notebook` extra.

    Args:
        *opponents: a policy, or its name or path, for all other seats; or one for each seat, from
            your left. By default you meet the latest champion, or in Hunt `always-hunt`.
        game: "one_am" or "hunt".
        seat: yours, from 0. By default it is the first to move.
        seed: decides the cards. By default it is a new one.
        position: a table to start from, as `Game.from_position` takes it.
        hint: a policy to give the hints. By default they come from the adviser that also reviews
            your moves, or in Hunt from `always-hunt`.
        record: the file that stores each move, or None for no file. If it has an earlier game with
            the same players and rules, the widget first offers to continue or to review that.
        network: the class of the network, if an opponent is a run that trained one of your own.
        **options: rule options, such as `num_players=3` or `rounds=1`.

    Returns:
        The widget, which a notebook displays. Its `record` is the game so far, and `save(path)`
        stores the game in one more file.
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
