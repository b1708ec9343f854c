"""The `jailbreak` command. Each subcommand is the function `command` of the module of its name."""

import importlib
import sys

import typer

from jailbreak_experiments.terminal import printable

COMMANDS = ("train", "selfplay", "exploit", "arena", "play", "replay", "bench", "study")


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Train, measure and play policies for the card game 1 A.M. Jailbreak.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in COMMANDS:
        app.command(name)(importlib.import_module(f"{__name__}.{name}").command)
    return app


def main(arguments: list[str] | None = None) -> None:
    """Bad input, a missing extra or a failed write ends in one message, not a traceback."""
    try:
        build_app()(arguments, prog_name="jailbreak")
    except (ValueError, OSError, ModuleNotFoundError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        raise SystemExit(1) from None
