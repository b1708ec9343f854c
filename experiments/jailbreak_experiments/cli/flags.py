"""Flags that several commands share."""

from typing import Annotated, Any

import typer

from jailbreak_agents.training.request import preset_options
from jailbreak_env.engine.spec import GAMES
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import typed_number


def flag(metavar: str, text: str, *names: str) -> Any:
    """A flag that takes a value. Without `names` it is called as its parameter is."""
    return typer.Option(*names, metavar=metavar, help=text)


def switch(name: str, text: str) -> Any:
    """A flag that takes no value, and has no opposite."""
    return typer.Option(name, help=text)


Policies = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="POLICY...",
        help="Built-in names, runs, checkpoints, .onnx files, module:attr, exec:COMMAND or "
        "llm:MODEL.",
        show_default=False,
    ),
]
Game = Annotated[str, flag("NAME", f"The game: {' or '.join(GAMES)}.", "--game")]
Options = Annotated[
    list[str] | None, flag("NAME=VALUE", "A rule option; may be repeated.", "--option", "-o")
]
Networks = Annotated[
    list[str] | None,
    flag("MODULE:ATTR", "The class of a run with its own network; may be repeated.", "--network"),
]
AllowPickle = Annotated[
    bool, switch("--allow-pickle", "Accept Stable-Baselines3 zips, which can run code.")
]
Seed = Annotated[int, flag("N", "Decides the cards and the policies' random choices.")]
Preset = Annotated[str | None, flag("NAME", "A named set of rule options.", "--preset")]


def rule_options(game: str, preset: str | None, options: list[str] | None) -> dict[str, Any]:
    """The options that `--preset` and `--option` give. A preset may include `num_players`."""
    chosen = preset_options(game, preset)
    for option in options or []:
        name, equals, value = (part.strip() for part in option.partition("="))
        if not equals:
            raise ValueError(f"--option takes NAME=VALUE, such as rounds=1, not {brief(option)}")
        flags = {"true": True, "false": False}
        chosen[name.replace("-", "_")] = flags.get(value.lower(), typed_number(value))
    return chosen
