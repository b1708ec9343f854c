"""`jailbreak arena`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from jailbreak_env.core.errors import brief
from jailbreak_env.core.spec import MAIN_GAME
from jailbreak_experiments.cli import flags


def command(
    policies: Annotated[list[str], typer.Argument(metavar="POLICY...")],
    players: Annotated[str | None, typer.Option()] = None,
    deals: int = 1000,
    seed: int = 0,
    game: flags.Game = MAIN_GAME,
    preset: flags.Preset = None,
    option: flags.Options = None,
    workers: int = 1,
    json: Path | None = None,
) -> None:
    """Measure policies against each other."""
    from jailbreak_experiments.tournament.run import arena

    result = arena(
        *policies,
        players=_table_sizes(players),
        deals=deals,
        seed=seed,
        game=game,
        workers=workers,
        **flags.rule_options(game, preset, option),
    )
    print(result)
    if json:
        result.save_json(json)


def _table_sizes(text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r" *[0-9]{1,3} *(, *[0-9]{1,3} *)*", text):
        raise ValueError(f"--players takes a number, or several as in 2,3,4; not {brief(text)}")
    return [int(size) for size in text.split(",")]
