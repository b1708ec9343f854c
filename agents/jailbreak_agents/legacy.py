"""What reads only the runs of earlier releases."""

from collections.abc import Mapping
from typing import Any

# Self-play's settings that release 0.1.0 did not store, with the values that its runs had.
_UNSTORED = {"muon_rate": 0.0, "history": 0, "algorithm": "ppo"}
# Release 0.2.0 stored both algorithms' settings in each run.
_UNREAD_BY = {
    "ppo": ("temperature", "final_temperature"),
    "td": ("entropy", "final_entropy", "clip", "skip_forced"),
}


def selfplay_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of any release's `selfplay` or `exploit` run, as they are stored today."""
    settings = _UNSTORED | dict(stored)
    unread = _UNREAD_BY.get(str(settings["algorithm"]), ())
    return {name: value for name, value in settings.items() if name not in unread}


def train_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Up to release 0.2.0, `train` had an MlpPolicy, one learning rate and the game's yardstick."""
    rate = stored.get("learning_rate")
    return {"policy": "MlpPolicy", "final_learning_rate": rate, "eval_against": [], **stored}


def with_opponents(evaluations: list[dict[str, Any]], yardstick: str) -> list[dict[str, Any]]:
    """Release 0.1.0 evaluated against the game's yardstick alone, and did not name it."""
    return [{"opponent": yardstick, **row} for row in evaluations]
