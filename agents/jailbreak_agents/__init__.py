"""Policies for jailbreak-env: the ladder of opponents, and the trainers of networks."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from jailbreak_agents.advice import action_values as action_values
    from jailbreak_agents.algorithms.returns import advantages as advantages
    from jailbreak_agents.entrants.language import LanguageModel as LanguageModel
    from jailbreak_agents.entrants.mixture import Mixture as Mixture
    from jailbreak_agents.entrants.registry import load as load
    from jailbreak_agents.networks.checkpoint import save_network as save_network
    from jailbreak_agents.search.worlds import sample_worlds as sample_worlds
    from jailbreak_agents.shipping import export as export
    from jailbreak_agents.training.api import selfplay as selfplay
    from jailbreak_agents.training.api import train as train
    from jailbreak_agents.training.run import Run as Run

# Imported on first use, so that seating an opponent does not wait for the trainers.
_HOMES = {
    "LanguageModel": "entrants.language",
    "Mixture": "entrants.mixture",
    "Run": "training.run",
    "action_values": "advice",
    "advantages": "algorithms.returns",
    "export": "shipping",
    "load": "entrants.registry",
    "sample_worlds": "search.worlds",
    "save_network": "networks.checkpoint",
    "selfplay": "training.api",
    "train": "training.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> _typing.Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
