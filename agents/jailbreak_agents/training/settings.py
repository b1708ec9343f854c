"""The settings of `train`."""

from typing import Annotated, Any

from jailbreak_agents.algorithms import PPO
from jailbreak_agents.algorithms.settings import Settings, Sizes, about
from jailbreak_agents.training.api import read_config as read_config

SelfPlaySettings = PPO.Settings
POOL = "self"  # as the opponents of `train`


class TrainSettings(Settings):
    """`jailbreak train`: MaskablePPO against fixed opponents, or against its own past."""

    players: Annotated[Sizes, about("The table size.")] = (2,)
    steps: int = 300_000
    epochs: int = 2
    learning_rate: Annotated[float, about("Adam's step size.", 0, 1)] = 2e-3
    eval_every: int = 50_000
    opponents: Annotated[
        str, about("A policy, or 'self' for a pool of past snapshots. By default the yardstick.")
    ] = ""
    entropy: Annotated[float, about("Weight of the entropy bonus.", 0, 100)] = 0.0
    clip: Annotated[float, about("PPO's clipping range.", 0, 100)] = 0.2
    pool_size: Annotated[int, about("With 'self': how many snapshots play.", 1, 1000)] = 8
    gamma: Annotated[float, about("The discount.", 0, 1)] = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.players) > 1:
            raise ValueError("train takes one table size in players; selfplay can mix several")
        if self.games * self.rollout % self.batch_size == 1:
            raise ValueError(
                "games times rollout leaves a last batch of one decision, which MaskablePPO "
                "turns into NaN: change batch_size"
            )

    @property
    def opponent_name(self) -> str:
        return "" if self.opponents == POOL else self.opponents


class ExploitSettings:
    @staticmethod
    def of(values: dict[str, Any]) -> Settings:
        return Settings.of({k: v for k, v in values.items() if k in Settings.__struct_fields__})
