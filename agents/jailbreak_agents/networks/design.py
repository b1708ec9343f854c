"""Moved to `inputs`."""

from jailbreak_agents.networks.inputs import Design as Design
