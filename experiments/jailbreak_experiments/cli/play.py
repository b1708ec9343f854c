"""`jailbreak play`"""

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
    allow_pickle: Annotated[
        bool,
        typer.Option("--allow-pickle", help="Accept Stable-Baselines3 zips, which can run code."),
    ] = False,
) -> None:
    """Play against any policies in the terminal.

    In a game that the champion does not play, the game's own baseline takes its place.

    Example: jailbreak play champion heuristic --record games.jsonl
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
    )
    try:
        Terminal(sitting).play()
    except KeyboardInterrupt:
        print("\nYou left the game.")
        raise typer.Exit(130) from None
    finally:
        sitting.leave()
        print(f"For the same cards again, add --seed {sitting.seed}")
        if record is not None and sitting.game.states["last_action"].item() >= 0:
            print(f"The game is the last one in {printable(str(record))}")
