"""All that only opens the pickled games and views of release 0.1."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

# They look for `find_spec` in a package that is gone.
sys.modules["jailbreak_env.core"] = sys.modules["jailbreak_env.core.spec"] = sys.modules[__name__]


def find_spec(game: str) -> Any:
    return importlib.import_module("jailbreak_env.engine.spec").find_spec(game)


def upgraded(attributes: dict[str, Any], empty_log: Callable[[Any], Any]) -> dict[str, Any]:
    """A game's or view's attributes as they are today. It had fewer options, and no history."""
    if "_states" not in attributes:
        return attributes
    spec = attributes.pop("_spec")
    old = attributes.pop("_states")
    options = spec.check_options(attributes["_options"])
    states = spec.blank_state(options)
    for name in old.dtype.names:
        states[name] = old[name]
    log = empty_log(spec)
    return {**attributes, "spec": spec, "states": states, "log": log, "_options": options}
