"""`jailbreak selfplay`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from jailbreak_agents.training.settings import SelfPlaySettings
from jailbreak_experiments.cli import trainers
from jailbreak_experiments.cli.flags import Options, Preset


@trainers.with_flags_for(SelfPlaySettings)
def command(
    out: trainers.Out = Path("runs/selfplay"),
    resume: trainers.Resume = False,
    config: trainers.Config = None,
    preset: Preset = None,
    option: Options = None,
    network: Annotated[
        str | None, typer.Option(metavar="MODULE:ATTR", help="Train your own torch.nn.Module.")
    ] = None,
    **flags: Any,
) -> None:
    """Train one network in every seat. Under torchrun, it trains data-parallel."""
    flags |= {"resume": resume, "config": config, "preset": preset, "network": network}
    trainers.run(SelfPlaySettings, out, option, **flags)
