"""The learning algorithms of `selfplay`. Subclass one to make your own.

Importing them does not import torch, so that the command line can list their settings without it.
"""

from jailbreak_agents.algorithms.choices import Choices
from jailbreak_agents.algorithms.learner import Learner
from jailbreak_agents.algorithms.ppo import PPO
from jailbreak_agents.algorithms.td import TD

__all__ = ["PPO", "TD", "Choices", "Learner"]

ALGORITHMS: dict[str, type[Learner]] = {"ppo": PPO, "td": TD}
