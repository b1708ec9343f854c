"""`jailbreak selfplay`"""

from pathlib import Path
from typing import Any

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
    **flags: Any,
) -> None:
    """Train one network in every seat. Under torchrun, it trains data-parallel."""
    given = trainers.given_settings(config, preset, option, flags)
    from jailbreak_agents.training.selfplay import selfplay

    trainers.conclude(out, selfplay(out, given, resume))
