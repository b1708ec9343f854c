"""`jailbreak train`"""

from pathlib import Path
from typing import Any

from jailbreak_agents.training.settings import TrainSettings
from jailbreak_experiments.cli import trainers
from jailbreak_experiments.cli.flags import Options, Preset


@trainers.with_flags_for(TrainSettings)
def command(
    out: trainers.Out = Path("runs/train"),
    resume: trainers.Resume = False,
    config: trainers.Config = None,
    preset: Preset = None,
    option: Options = None,
    **flags: Any,
) -> None:
    """Train an agent with sb3-contrib's MaskablePPO."""
    given = trainers.given_settings(config, preset, option, flags)
    from jailbreak_agents.training.train import train

    trainers.conclude(out, train(out, given, resume))
