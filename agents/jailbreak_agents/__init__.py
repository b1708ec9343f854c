"""Policies for jailbreak-env: the ladder of opponents, and the trainers of networks."""

from jailbreak_agents.advice import action_values
from jailbreak_agents.networks.checkpoint import save_network
from jailbreak_agents.registry import load
from jailbreak_agents.training.result import Run
from jailbreak_agents.training.trainers import selfplay, train

__all__ = ["Run", "action_values", "load", "save_network", "selfplay", "train"]
