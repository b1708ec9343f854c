"""Flags that several commands share."""

from typing import Annotated, Any

import typer

from jailbreak_env.engine.spec import GAMES, find_spec
from jailbreak_env.support.errors import brief, check_choice
from jailbreak_env.support.files import typed_number

Game = Annotated[str, typer.Option("--game", help=f"The game: {' or '.join(GAMES)}.")]
Options = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", metavar="NAME=VALUE", help="A rule option; may be repeated."),
]
Network = Annotated[
    str | None,
    typer.Option(
        "--network", metavar="MODULE:ATTR", help="The class of a run that has its own network."
    ),
]
AllowPickle = Annotated[
    bool, typer.Option("--allow-pickle", help="Accept Stable-Baselines3 zips, which can run code.")
]
Preset = Annotated[str | None, typer.Option("--preset", help="A named set of rule options.")]


def rule_options(game: str, preset: str | None, options: list[str] | None) -> dict[str, Any]:
    """The options that `--preset` and `--option` give. A preset may include `num_players`."""
    presets = find_spec(game).presets
    if preset is not None and not presets:
        raise ValueError(f"{find_spec(game).title} has no presets")
    chosen = {} if preset is None else dict(presets[check_choice("preset", preset, presets)])
    for option in options or []:
        name, equals, value = (part.strip() for part in option.partition("="))
        if not equals:
            raise ValueError(f"--option takes NAME=VALUE, such as rounds=1, not {brief(option)}")
        flags = {"true": True, "false": False}
        chosen[name.replace("-", "_")] = flags.get(value.lower(), typed_number(value))
    return chosen
