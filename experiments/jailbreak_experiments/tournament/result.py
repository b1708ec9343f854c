"""What a run returns."""

from __future__ import annotations

import json
import os
from typing import Any

from markupsafe import Markup

from jailbreak_env.support.files import write_atomically
from jailbreak_experiments.tournament.display import Display
from jailbreak_experiments.tournament.document import Document, make_document, read_document
from jailbreak_experiments.tournament.exports import write_csv
from jailbreak_experiments.tournament.games import Games


class ArenaResult:
    """The figures of a run, from `arena` or `ArenaResult.load`. It prints as tables.

    Each section is a list of rows, as in the JSON. A figure's 95% interval is under its name with
    `_ci` added.
    """

    _document: Document
    _games: Games | None = None

    @classmethod
    def _of(cls, games: Games) -> ArenaResult:
        result = cls()
        result._document, result._games = make_document(games), games
        return result

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> ArenaResult:
        """Open what `save_json` wrote."""
        result = cls()
        result._document = read_document(path)
        return result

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

    def save_json(self, path: str | os.PathLike[str]) -> None:
        """Every section, and all that is needed to repeat the run."""
        write_atomically(path, json.dumps(self._document, indent=1, allow_nan=False) + "\n")

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """A report with plots, in one file that loads nothing else."""
        write_atomically(path, Display(self._document).page())

    def save_csv(self, path: str | os.PathLike[str]) -> None:
        """One row for each game."""
        if self._games is None:
            raise ValueError("a result's JSON holds no single games: repeat the run to get a CSV")
        write_csv(self._games, path)

    def __repr__(self) -> str:
        display = Display(self._document)
        return "\n\n".join([display.lead(), *(table.text() for table in display.tables())])

    def _repr_html_(self) -> str:
        display = Display(self._document)
        parts = [Markup("<p>{}</p>").format(display.lead())]
        parts += [table.html() for table in display.tables()]
        # The class keeps MathJax from typesetting a name that has dollar signs.
        page = Markup('<div class="tex2jax_ignore mathjax_ignore">{}</div>')
        return str(page.format(Markup("\n").join(parts)))
