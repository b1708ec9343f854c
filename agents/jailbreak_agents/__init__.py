"""Policies for jailbreak-env: the ladder of opponents, and trained networks."""

from jailbreak_agents.advice import action_values
from jailbreak_agents.registry import load

__all__ = ["action_values", "load"]
