"""What the training commands share: a flag for each setting, a config file, and the ending."""

import dataclasses
import inspect
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from jailbreak_agents.training.settings import Settings, read_config
from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.support.errors import brief, require_extra
from jailbreak_experiments.cli.flags import rule_options
from jailbreak_experiments.terminal import printable

Out = Annotated[Path, typer.Option(help="The run's folder. An earlier run is never overwritten.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the run's latest checkpoint.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings; flags override it.")]

Command = Callable[..., None]


def with_flags_for(kind: type[Settings], leave_out: Collection[str] = ()) -> Callable[..., Command]:
    """Replace a command's `**flags` with a flag for each setting. A flag not given is None."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *parameters, _flags = signature.parameters.values()
        for field in dataclasses.fields(kind):
            if field.name not in ("options", *leave_out):
                parameters.append(_flag(field))
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate


def _flag(field: dataclasses.Field[Any]) -> inspect.Parameter:
    default, meaning = field.metadata["default"], field.metadata["help"]
    listed = isinstance(default, tuple)
    if default != "":
        meaning += f"  [default: {','.join(map(str, default)) if listed else default}]"
    option = typer.Option(help=meaning, metavar="N[,N...]" if listed else None)
    annotation = Annotated[(str if listed else type(default)) | None, option]  # type: ignore[valid-type]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(field.name, kind, default=None, annotation=annotation)


def given_settings(
    config: Path | None, preset: str | None, options: list[str] | None, flags: dict[str, Any]
) -> dict[str, Any]:
    """Only what the user gave, so that a resumed run keeps the rest of its own settings."""
    require_extra("train", "torch", "stable_baselines3", "sb3_contrib", "tensorboard", "matplotlib")
    given = read_config(config) if config else {}
    chosen = rule_options(flags.get("game") or given.get("game", MAIN_GAME), preset, options)
    if "num_players" in chosen:
        if (flags.get("players") or "").strip() not in ("", str(chosen["num_players"])):
            raise ValueError(f"--players differs from num_players={brief(chosen['num_players'])}")
        given["players"] = chosen.pop("num_players")
    if chosen and isinstance(given.setdefault("options", {}), dict):
        given["options"] |= chosen
    return given | {name: value for name, value in flags.items() if value is not None}


def conclude(out: Path, finished: bool) -> None:
    if int(os.environ.get("RANK", 0)):  # under torchrun, rank 0 has the run and speaks for all
        raise typer.Exit(0 if finished else 130)
    folder = printable(str(out))
    if not finished:
        typer.echo(f"Stopped and saved in {folder}. Add --resume to go on.", err=True)
        raise typer.Exit(130)
    typer.echo(f"Saved in {folder}, with its learning curve in curve.png.", err=True)
