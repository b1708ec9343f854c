"""What a run returns."""

from __future__ import annotations

import os
from typing import Any

from jailbreak_experiments.reports.report import Page, Report
from jailbreak_experiments.tournament.display import Display
from jailbreak_experiments.tournament.document import Document, read_document
from jailbreak_experiments.tournament.exports import write_csv
from jailbreak_experiments.tournament.outcomes import Outcomes


class ArenaResult(Report):
    """The figures of a run, from `arena` or `ArenaResult.load`. It prints as tables.

    Each section is a list of rows, as in the JSON. A figure's 95% interval is under its name with
    `_ci` added.
    """

    def __init__(self, document: Document | None = None, outcomes: Outcomes | None = None) -> None:
        super().__init__(document or {})
        self._outcomes = outcomes

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> ArenaResult:
        """Open what `save_json` wrote."""
        return cls(read_document(path))

    @property
    def results(self) -> list[dict[str, Any]]:
        """For each policy, in the order given: win_share, mean_points, margin and by_seat."""
        return self._document["results"]

    @property
    def comparisons(self) -> list[dict[str, Any]]:
        """For each pair in the same company: win_share_gain, margin_gain and a verdict."""
        return self._document["comparisons"]

    @property
    def cross_play(self) -> list[dict[str, Any]]:
        """For each policy among copies of each other one. Empty unless all pairings were played."""
        return self._document["cross_play"]

    @property
    def ratings(self) -> list[dict[str, Any]]:
        """For each policy and the anchor. Empty unless all pairings were played."""
        return self._document["ratings"]

    @property
    def timing(self) -> list[dict[str, Any]]:
        """Each policy's seconds_per_decision: the only figure that a repeated run changes."""
        return self._document["timing"]

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """One row for each game."""
        if self._outcomes is None:
            raise ValueError("a result's JSON holds no single games: repeat the run to get a CSV")
        write_csv(self._outcomes, path)

    def _page(self) -> Page:
        return Display(self._document).page()
