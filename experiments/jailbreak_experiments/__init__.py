"""Measuring policies: the arena, the benchmark, studies, and the `jailbreak` command."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from jailbreak_experiments.evaluation.result import Evaluation
    from jailbreak_experiments.evaluation.run import evaluate
    from jailbreak_experiments.human import play
    from jailbreak_experiments.replay.replay import Replay
    from jailbreak_experiments.tournament.arena import arena
    from jailbreak_experiments.tournament.referee import PolicyError
    from jailbreak_experiments.tournament.result import ArenaResult

__all__ = ["ArenaResult", "Evaluation", "PolicyError", "Replay", "arena", "evaluate", "play"]

# Imported on first use, so that `jailbreak --help` does not wait for SciPy.
_HOMES = {
    "ArenaResult": "tournament.result",
    "Evaluation": "evaluation.result",
    "PolicyError": "tournament.referee",
    "Replay": "replay.replay",
    "arena": "tournament.arena",
    "evaluate": "evaluation.run",
    "play": "human",
}


def __getattr__(name: str) -> _typing.Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
