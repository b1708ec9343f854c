"""What the training commands share: a flag for each setting, a config file, and the ending."""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from jailbreak_agents.training.api import Run, fit
from jailbreak_agents.training.settings import Settings
from jailbreak_agents.training.stopping import Stopped
from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_experiments.cli.flags import rule_options
from jailbreak_experiments.terminal import printable

Out = Annotated[Path, typer.Option(help="The run's folder. An earlier run is never overwritten.")]
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the run's latest checkpoint.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings; flags override it.")]

Command = Callable[..., None]

_LISTS: dict[type, tuple[Any, str]] = {tuple: (str, "N[,N...]"), list: (list[str], "POLICY")}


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
    if default not in ("", (), []):
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        meaning += f"  [default: {shown}]"
    typed, metavar = _LISTS.get(type(default), (type(default), None))
    annotation = Annotated[typed | None, typer.Option(help=meaning, metavar=metavar)]  # type: ignore[valid-type]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(field.name, kind, default=None, annotation=annotation)


def run(kind: type[Settings], out: Path, option: list[str] | None, **flags: Any) -> Run:
    """Train, and say how it ended. Under torchrun, only the rank with the folder returns."""
    try:
        result = fit(kind, out, options=rule_options(MAIN_GAME, None, option), **flags)
    except Stopped as stop:
        typer.echo(printable(str(stop)), err=True, nl=bool(str(stop)))
        raise typer.Exit(130) from None
    if result.folder is None:
        raise typer.Exit
    typer.echo(f"Saved in {printable(str(out))}.", err=True)
    return result
