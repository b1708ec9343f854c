"""What a run returns."""

from __future__ import annotations

import json
import os
from typing import Any

from jailbreak_env.core.files import write_atomically
from jailbreak_experiments.tournament.games import Games
from jailbreak_experiments.tournament.summary import summarise


class ArenaResult:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document

    @classmethod
    def _of(cls, games: Games) -> ArenaResult:
        head = {"format": "jailbreak-arena", "version": 1, **games.plan.describe()}
        return cls({**head, **summarise(games)})

    @property
    def results(self) -> list[dict[str, Any]]:
        """A row for each policy: win_share, mean_points and margin, each with a `_ci`."""
        return self._document["results"]

    def save_json(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, json.dumps(self._document, indent=1) + "\n")

    def __repr__(self) -> str:
        return "\n".join(
            f"{row['policy']}: {row['win_share']:.1%} {row['win_share_ci']}" for row in self.results
        )
