"""What `arena` and `evaluate` share."""

import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from jailbreak_env.support.errors import brief


def flag(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


Policies = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="POLICY...",
        help="Built-in names, run or checkpoint folders, module:attr, or exec:COMMAND.",
        show_default=False,
    ),
]
Json = Annotated[Path | None, flag("FILE", "Save the figures and the settings.")]
Html = Annotated[Path | None, flag("FILE", "Save a report with plots.")]
Workers = Annotated[int, flag("N", "Processes to play on; results are the same.")]
Cluster = Annotated[str | None, flag("ADDRESS", "Play on a Dask cluster.")]
Resume = Annotated[
    Path | None, flag("FOLDER", "Keep finished chunks here, and go on from any found.")
]
TimeLimit = Annotated[float | None, flag("SECONDS", "The most that a decision may take.")]
OnFault = Annotated[
    str, flag("raise|forfeit", "A crash, a hang or an illegal move ends the run, or the game.")
]


def table_sizes(text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r" *[0-9]{1,3} *(, *[0-9]{1,3} *)*", text):
        raise ValueError(f"--players takes a number, or several as in 2,3,4; not {brief(text)}")
    return [int(size) for size in text.split(",")]


@contextlib.contextmanager
def interruptible(resume: Path | None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        advice = "Repeat the command to go on." if resume else "--resume FOLDER keeps the work."
        print(f"Interrupted. {advice}", file=sys.stderr)
        raise typer.Exit(130) from None
