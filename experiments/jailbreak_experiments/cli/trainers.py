"""What `exploit` still calls."""

from pathlib import Path
from typing import Annotated, Any

import typer

from jailbreak_agents.algorithms import PPO, TD
from jailbreak_agents.training.api import fit, gather_settings
from jailbreak_experiments.cli import training

Out = training.Out
Resume = Annotated[bool, typer.Option("--resume", help="Go on from the run's latest checkpoint.")]
Config = Annotated[Path | None, typer.Option(help="A TOML file of settings; flags override it.")]
FROM_NOTHING = {"players": 2, "steps": 2_000_000, "entropy": 0.02, "final_entropy": 0.002}
FROM_THE_CHAMPION = {
    "warm_start": "champion-v1",
    "reward": "win",
    "steps": 8_000_000,
    "eval_every": 2_000_000,
    "batch_size": 2048,
    "muon_rate": 0.002,
    "learning_rate": 2e-4,
    "temperature": 0.1,
}
_OTHER = {"warm_start", "layers", "move_layers", "critic_sees_hands", "algorithm", "move_features"}
_OTHER |= {"mirror", "history", "entropy", "final_entropy", "clip", "skip_forced"}


def with_flags_for(_kind: Any, leave_out: Any) -> Any:
    kinds = PPO.Settings, TD.Settings
    return training.with_flags_for(*kinds, leave_out=leave_out, defaults=FROM_NOTHING)


def run(_kind: Any, out: Path, option: list[str] | None, **flags: Any) -> Any:
    def exploit(out: Path, **typed: Any) -> Any:
        given = gather_settings(typed)
        usual = given.get("game") != "hunt" and given.get("options", {}).keys() <= {"rounds"}
        warm = FROM_THE_CHAMPION if usual and not given.keys() & _OTHER else {}
        return fit(out, given, trainer="exploit", defaults=FROM_NOTHING | warm)

    return training.run_trainer(exploit, out, flags | {"option": option})
