"""`jailbreak export`"""

from pathlib import Path
from typing import Annotated

import typer

import jailbreak_agents
from jailbreak_env.support.errors import printable
from jailbreak_experiments.cli.flags import AllowPickle, Networks, flag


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
