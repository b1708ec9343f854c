"""The `jailbreak` command, and what all its subcommands get: plain errors and a clean stop.

`jailbreak NAME` is the function `NAME_command` of a module in this folder.
"""

import functools
import io
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import jailbreak_env
from jailbreak_env.support.errors import (
    describe_exception,
    place_in_user_code,
    printable,
    users_code,
)
from jailbreak_env.support.files import user_path
from jailbreak_env.support.signals import stop_requests

COMMANDS = (
    *("train", "selfplay", "export", "evaluate", "arena", "exploit", "ground-truth", "record"),
    *("play", "replay", "advise", "bench", "study"),
)
TRACEBACK = "--traceback"
UNFINISHED = "the work is not done: code"


def build_app() -> typer.Typer:
    from jailbreak_experiments.cli import measuring, training, watching  # Ctrl-C is handled by now

    app = typer.Typer(
        help="Train, measure and play policies for the card game 1 A.M. Jailbreak.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    epilog = f"After an error, {TRACEBACK} shows where it arose."
    app.callback(epilog=epilog)(_options)
    found = vars(measuring) | vars(training) | vars(watching)
    for name in COMMANDS:
        app.command(name, epilog=epilog)(_guarded(found[f"{name.replace('-', '_')}_command"]))
    return app


def main(arguments: list[str] | None = None) -> None:
    """Bad input, a missing extra or a failed write ends in one message, not a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that it cannot encode
    with stop_requests(interrupt=True) as signals, warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            build_app()([word for word in arguments if word != TRACEBACK], prog_name="jailbreak")
        except (ValueError, OSError, ModuleNotFoundError) as error:
            if TRACEBACK in arguments:
                print(printable(traceback.format_exc()), file=sys.stderr)
            place = place_in_user_code(error.__cause__ or error)
            message = str(error) if place in str(error) else f"{error}{place}"
            print(f"Error: {printable(message)}", file=sys.stderr)
            raise SystemExit(1) from None
        except SystemExit as stop:
            raise SystemExit(128 + signals[-1] if signals and stop.code else stop.code) from None


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Expand `~` in paths. A command ends early with `typer.Exit`, so any other exit is a fault."""

    @functools.wraps(command)
    def run(**flags: Any) -> None:
        paths = {name: user_path(value) for name, value in flags.items() if isinstance(value, Path)}
        try:
            with users_code(UNFINISHED, among_ours=True):
                command(**flags | paths)
        except EOFError as error:  # Typer would report it as "Aborted!"
            raise ValueError(f"{UNFINISHED} {describe_exception(error)}") from error

    return run


def _show_warning(message: Warning | str, *_origin: Any, **_more: Any) -> None:
    """One line, without the source line that Python would quote."""
    print(f"Warning: {printable(str(message))}", file=sys.stderr)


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
