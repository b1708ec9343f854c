"""Until `evaluation` has moved to `registry.resolve`."""

from jailbreak_agents.registry import Entrant, check_name, resolve

__all__ = ["Entrant", "check_name", "enter"]


def enter(given, spec, name=None, allow_pickle=False, network=None):
    return resolve(given, spec, name=name, allow_pickle=allow_pickle, network=network)
