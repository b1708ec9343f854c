"""The settings of `exploit`."""

from typing import Any

from jailbreak_agents.algorithms import PPO
from jailbreak_agents.algorithms.settings import Settings
from jailbreak_agents.training.api import read_config as read_config

SelfPlaySettings = PPO.Settings


class ExploitSettings:
    @staticmethod
    def of(values: dict[str, Any]) -> Settings:
        return Settings.of({k: v for k, v in values.items() if k in Settings.__struct_fields__})
