"""Figures that print as tables, show in a notebook, and save as JSON or as a page."""

import dataclasses
import json
import os
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from jailbreak_env.support.files import write_atomically
from jailbreak_experiments.reports import render
from jailbreak_experiments.reports.cells import one_line
from jailbreak_experiments.reports.table import Table, show


@dataclasses.dataclass(frozen=True)
class Page:
    title: str
    lead: str
    sections: Sequence[tuple[str, Sequence[Any]]]  # a heading, over tables and things with svg()
    appendix: Sequence[Table] = ()  # like the plots, in HTML only
    command: str | None = None

    @property
    def tables(self) -> list[Table]:
        return [part for _, parts in self.sections for part in parts if isinstance(part, Table)]

    def html(self) -> str:
        sections = [
            (heading, [part.html() if isinstance(part, Table) else part.svg() for part in parts])
            for heading, parts in (*self.sections, ("The run", self.appendix))
            if parts
        ]
        command = one_line(self.command or "")
        return render(
            "reports/templates/page.html",
            title=self.title,
            lead=self.lead,
            sections=sections,
            command=command,
        )


class Report:
    """A document of figures. A subclass lays them out as a page."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document

    def _page(self) -> Page:
        raise NotImplementedError

    def save_json(self, path: str | os.PathLike[str]) -> None:
        """Every figure, and all that is needed to repeat the run."""
        write_atomically(path, json.dumps(self._document, indent=1, allow_nan=False) + "\n")

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """A report with plots, in one file that loads nothing else."""
        write_atomically(path, self._page().html())

    def show(self) -> None:
        """Print the tables, fitted to the terminal."""
        page = self._page()
        show(page.lead, *page.tables)

    def __repr__(self) -> str:
        page = self._page()
        return "\n\n".join([page.lead, *(table.text() for table in page.tables)])

    def _repr_html_(self) -> str:
        page = self._page()
        parts = [Markup("<p>{}</p>").format(page.lead), *(table.html() for table in page.tables)]
        # The class keeps MathJax from typesetting a name that has dollar signs.
        frame = Markup('<div class="tex2jax_ignore mathjax_ignore">{}</div>')
        return str(frame.format(Markup("\n").join(parts)))
