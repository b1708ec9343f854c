"""The `jailbreak` command. Each subcommand is the function `command` of the module of its name."""

import importlib
import io
import sys
import traceback
from typing import Annotated

import typer

import jailbreak_env
from jailbreak_experiments.cli.guards import explain, guarded, plain_warnings, stop_signals
from jailbreak_experiments.terminal import printable

COMMANDS = (
    *("train", "selfplay", "evaluate", "arena", "exploit", "ground-truth", "record"),
    *("play", "replay", "advise", "bench", "study"),
)
TRACEBACK = "--traceback"


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Train, measure and play policies for the card game 1 A.M. Jailbreak.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    epilog = f"After an error, {TRACEBACK} shows where it arose."
    app.callback(epilog=epilog)(_options)
    for name in COMMANDS:
        module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
        app.command(name, epilog=epilog)(guarded(module.command))
    return app


def main(arguments: list[str] | None = None) -> None:
    """Bad input, a missing extra or a failed write ends in one message, not a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that it cannot encode
    try:
        with stop_signals(), plain_warnings():
            build_app()([word for word in arguments if word != TRACEBACK], prog_name="jailbreak")
    except (ValueError, OSError, ModuleNotFoundError) as error:
        if TRACEBACK in arguments:
            print(printable(traceback.format_exc()), file=sys.stderr)
        print(f"Error: {printable(explain(error))}", file=sys.stderr)
        raise SystemExit(1) from None


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"jailbreak {jailbreak_env.__version__}")
        raise typer.Exit


def _options(
    _version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass
