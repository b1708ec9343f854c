"""`jailbreak selfplay`, `train`, `export` and `exploit`"""

import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import jailbreak_agents
from jailbreak_agents.algorithms import PPO, TD
from jailbreak_agents.algorithms.settings import (
    Field,
    Settings,
    fields_of,
    setting_help,
    setting_names,
)
from jailbreak_agents.training.api import SELFPLAY_SETTINGS, TRAIN_SETTINGS, selfplay, train
from jailbreak_agents.training.run import Run, Stopped
from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.support.errors import brief, printable
from jailbreak_experiments.cli.flags import (
    AllowPickle,
    Networks,
    Options,
    Preset,
    flag,
    rule_options,
)
from jailbreak_experiments.exploitability import estimate

Command = Callable[..., None]
Out = Annotated[Path, flag("FOLDER", "The run's folder. An earlier run is never overwritten.")]

_SHARED = {
    "resume": Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoint.")],
    "config": Annotated[Path | None, flag("FILE", "A TOML file of settings; flags override it.")],
    "preset": Preset,
    "option": Options,
    "network": Networks,
}
# The help shows the defaults of a response that starts from the champion, whose shape it has.
_SHOWN = (
    estimate.FROM_NOTHING
    | estimate.FROM_THE_CHAMPION
    | dict.fromkeys(estimate.NETWORK_SETTINGS, "")
)


def _with_flags_for(
    kinds: Mapping[str, type[Settings]],
    leave_out: Collection[str] = (),
    defaults: Mapping[str, Any] = {},
) -> Callable[[Command], Command]:
    """Replace a command's `**flags` with those of any trainer, and one for each of these settings.

    A flag that is not given is None. `defaults` only change what the help shows.
    """
    annotations = dict(_SHARED)
    for name in setting_names(kinds):
        if name != "options" and name not in leave_out:
            field = next(
                fields_of(kind)[name] for kind in kinds.values() if name in fields_of(kind)
            )
            annotations[name] = _annotation(name, field, setting_help(name, kinds, defaults))

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _flags = signature.parameters.values()
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=False if name == "resume" else None,
                annotation=annotation,
            )
            for name, annotation in annotations.items()
            if name not in signature.parameters
        ]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return command

    return decorate


def _annotation(name: str, field: Field, text: str) -> object:
    """Typer passes lists and integers on as text, for the settings to read: they take 1e6 too."""
    kind = field.annotation.__origin__
    if name == "eval_against":
        return Annotated[list[str] | None, flag("POLICY", text)]
    if isinstance(field.default, tuple):
        return Annotated[str | None, flag("N[,N...]", text)]
    if kind is int:
        return Annotated[str | None, flag("N", text)]
    return Annotated[kind | None, typer.Option(help=text)]


def _run_trainer(trainer: Callable[..., Any], out: Path, flags: dict[str, Any]) -> Any:
    """Call it with the flags, and say how it ended. Under torchrun, only the writer returns."""
    options = rule_options(MAIN_GAME, None, flags.pop("option"))
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        result = trainer(out, options=options, **given)
    except Stopped as stop:
        if stop.folder is not None:
            typer.echo(f"Stopped and saved in {printable(str(out))}. --resume goes on.", err=True)
        raise typer.Exit(130) from None
    if result is None or (isinstance(result, Run) and result.folder is None):
        raise typer.Exit
    typer.echo(f"Saved in {printable(str(out))}.", err=True)
    return result


@_with_flags_for(SELFPLAY_SETTINGS)
def selfplay_command(
    out: Out = Path("runs/selfplay"),
    backend: Annotated[
        str | None, flag("NAME", "'torch', or 'jax' to train on the device.  [default: torch]")
    ] = None,
    network: Annotated[
        list[str] | None,
        flag(
            "MODULE:ATTR",
            "Train your own torch.nn.Module, or 'default'. Any more are those of other runs.",
        ),
    ] = None,
    processes: Annotated[int | None, flag("N", "Train in this many processes at once.")] = None,
    own: Annotated[
        list[str] | None,
        flag("NAME=VALUE", "A setting of your own algorithm; may be repeated.", "--set"),
    ] = None,
    **flags: Any,
) -> None:
    """Train one network in every seat, or in one seat against --opponents."""
    flags |= {"backend": backend, "network": network, "processes": processes}
    for setting in own or []:
        name, equals, value = (part.strip() for part in setting.partition("="))
        name = name.replace("-", "_")
        if not equals or name in ("out", "options", "progress", *flags):
            raise ValueError(
                f"--set takes NAME=VALUE, once for each setting with no flag, not {brief(setting)}"
            )
        flags[name] = value
    _run_trainer(selfplay, out, flags)


@_with_flags_for(TRAIN_SETTINGS)
def train_command(out: Out = Path("runs/train"), **flags: Any) -> None:
    """Train sb3-contrib's MaskablePPO, against snapshots of itself or against --opponents."""
    _run_trainer(train, out, flags)


def export_command(
    source: Annotated[
        str, typer.Argument(metavar="RUN", help="A run, a checkpoint, a champion or an SB3 zip.")
    ],
    out: Annotated[Path, flag("FILE", "Where to save.")] = Path("agent.onnx"),
    network: Networks = None,
    allow_pickle: AllowPickle = False,
) -> None:
    """Write a network as an ONNX file, which any command then plays by its path alone."""
    jailbreak_agents.export(source, out, network=network, allow_pickle=allow_pickle)
    typer.echo(f"Saved {printable(str(out))}.", err=True)


@_with_flags_for({"td": TD.Settings, "ppo": PPO.Settings}, leave_out=["opponents"], defaults=_SHOWN)
def exploit_command(
    policy: Annotated[str, typer.Argument(help="The policy to respond to, as in the arena.")],
    out: Out = Path("runs/exploit"),
    deals: Annotated[int, flag("N", "Deals that measure the learned response.")] = estimate.DEALS,
    search_deals: Annotated[
        int | None,
        flag(
            "N",
            "Deals that measure the searching response; 0 leaves it out.  "
            f"[default: {estimate.SEARCH_GAMES} / players, and at most --deals]",
        ),
    ] = None,
    algorithm: Annotated[
        str | None, flag("NAME", "Start from nothing, with 'ppo', 'td' or module:attr.")
    ] = None,
    allow_pickle: AllowPickle = False,
    **settings: Any,
) -> None:
    """Find a response to a frozen policy. Its gain is a lower bound on exploitability.

    The response learns against the policy, and is tried with and without a search. It starts from
    a champion's network, with the defaults shown below. Under rules that the champion never
    learned, or in another shape, it starts from nothing with the defaults of selfplay. Another
    --warm-start has those defaults too.
    """
    settings |= {"policy": policy, "deals": deals, "search_deals": search_deals}
    settings |= {"algorithm": algorithm, "allow_pickle": allow_pickle}
    typer.echo(estimate.describe(_run_trainer(estimate.exploit, out, settings)))
