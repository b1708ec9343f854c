"""`jailbreak study`"""

import contextlib
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from jailbreak_env.support.errors import check_choice
from jailbreak_env.support.files import write_atomically
from jailbreak_experiments.cli import flags
from jailbreak_experiments.outputs import check_writable, save_each
from jailbreak_experiments.studies.catalogue import LADDER, STUDIES


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A study above, or all.")],
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Where NAME.md, NAME.json and NAME.svg go.")
    ] = Path("runs/studies"),
    deals: Annotated[
        int | None,
        typer.Option(metavar="N", help="Deals for each table.  [default: the study's own]"),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Decides the cards.")] = 0,
    policy: Annotated[
        list[str] | None,
        typer.Option(
            "--policy",
            metavar="POLICY",
            help=f"A policy to study; repeat it, weakest first.  [default: {' '.join(LADDER)}]",
        ),
    ] = None,
    network: flags.Network = None,
) -> None:
    check_choice("study", name, [*STUDIES, "all"])
    studies = list(STUDIES) if name == "all" else [name]
    check_writable(*(out / f"{each}.{kind}" for each in studies for kind in ("md", "json", "svg")))
    from jailbreak_experiments.reports.cells import one_line
    from jailbreak_experiments.reports.table import show
    from jailbreak_experiments.studies.lab import Lab

    with contextlib.closing(Lab(policy or LADDER, seed, network)) as lab:
        for each in studies:
            tables, files = lab.run(each, deals)
            show(STUDIES[each].question, *tables)
            save_each(*((out / f, partial(write_atomically, content=files[f])) for f in files))
            print(one_line(f"Saved {out / each}.md, .json and .svg"), end="\n\n")


# \b keeps the lines of the paragraph after it as they are.
command.__doc__ = "Answer a question about the game, with 95% intervals and a plot.\n\n\b\n" + (
    "\n".join(f"{name:9}{entry.question}" for name, entry in STUDIES.items())
)
