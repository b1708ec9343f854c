"""`jailbreak play`"""

import contextlib
import signal
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_experiments.cli import flags
from jailbreak_experiments.terminal import printable


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def command(
    opponents: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OPPONENT]...",
            help="One policy for all other seats, or one each from your left.  [default: champion]",
            show_default=False,
        ),
    ] = None,
    players: Annotated[
        int | None, _option("N", "The table size.  [default: you and the opponents named]")
    ] = None,
    seat: Annotated[int | None, _option("N", "Your seat.  [default: the first to move]")] = None,
    seed: Annotated[int | None, _option("N", "Decides the cards.  [default: a new one]")] = None,
    hint: Annotated[str | None, _option("POLICY", "Who gives hints.  [default: champion]")] = None,
    position: Annotated[Path | None, _option("FILE", "Start from a position, as JSON.")] = None,
    record: Annotated[Path | None, _option("FILE", "Add the game to this file of records.")] = None,
    game: flags.Game = MAIN_GAME,
    preset: flags.Preset = None,
    option: flags.Options = None,
    network: flags.Network = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Play against any policies in the terminal.

    The strongest is master-v1, and the strongest that answers at once is champion-v1. In a game
    that the champion does not play, the game's own baseline takes its place. When a game of
    1 A.M. Jailbreak ends, you are offered a review of your decisions.

    Example: jailbreak play master-v1 heuristic --hint champion-v1 --record games.jsonl
    """
    from jailbreak_experiments.human.console import Terminal
    from jailbreak_experiments.human.sitting import Sitting

    options = flags.rule_options(game, preset, option)
    if players is not None:
        options["num_players"] = players
    sitting = Sitting(
        opponents or [],
        game=game,
        options=options,
        seat=seat,
        seed=seed,
        position=position,
        hint=hint,
        record=record,
        allow_pickle=allow_pickle,
        network=network,
    )
    terminal = Terminal(sitting)
    try:
        terminal.play()
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):  # after a hang-up there is no terminal
            print("\nYou left the game.")
        raise typer.Exit(130) from None
    finally:
        with _uninterrupted():
            sitting.leave()
        with contextlib.suppress(OSError):
            print(f"For the same cards again, add --seed {sitting.seed}")
            if sitting.is_saved:
                print(f"The game is the last one in {printable(str(record))}")
    terminal.offer_review()


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """A closing terminal can send several signals, and a later one must not stop the saving."""
    numbers = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
    with contextlib.ExitStack() as undo:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            undo.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        yield
