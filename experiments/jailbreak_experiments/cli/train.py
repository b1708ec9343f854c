"""`jailbreak train`"""

from pathlib import Path
from typing import Any

from jailbreak_agents.training.settings import TrainSettings
from jailbreak_experiments.cli import trainers
from jailbreak_experiments.cli.flags import Network, Options, Preset


@trainers.with_flags_for(TrainSettings)
def command(
    out: trainers.Out = Path("runs/train"),
    resume: trainers.Resume = False,
    config: trainers.Config = None,
    preset: Preset = None,
    option: Options = None,
    network: Network = None,
    **flags: Any,
) -> None:
    """Train an agent with sb3-contrib's MaskablePPO."""
    flags |= {"resume": resume, "config": config, "preset": preset, "network": network}
    trainers.run(TrainSettings, out, option, **flags)
