"""Programs in any language as policies, named `exec:COMMAND`."""

from jailbreak_agents.programs.program import Program

__all__ = ["Program"]
