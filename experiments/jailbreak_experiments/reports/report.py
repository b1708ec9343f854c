"""A report: its answer first, then the details. It prints, shows in a notebook, and saves."""

import dataclasses
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

from jailbreak_agents.entrants.language import ANSWERED_BY
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import PathLike, read_json
from jailbreak_env.support.outputs import write_output
from jailbreak_experiments.reports import render, table
from jailbreak_experiments.reports.plot import Curves, Plot
from jailbreak_experiments.reports.table import Row, Table, and_list, counted, one_line, percent

MOST_BYTES = 64 << 20  # of a stored report
TERMS = {
    "deal": "All the shuffles of one game. Every policy gets the same deals.",
    "win share": "The games that a policy wins, of all the seats it played. Ties divide the win.",
    "fair share": "What each seat wins among equals: 50% with two players, 25% with four.",
    "interval": "The figures in brackets, or ±: they hold the true value with 95% confidence.",
    "certain": "A gap's interval excludes zero. These intervals are widened so that all verdicts "
    "hold together with 95% confidence. More deals may yet settle an uncertain one.",
    "steps": "The decisions that a network was trained on, in its last run.",
    "digest": "A hash of all that decides a policy's play. Equal digests mean the same policy.",
}

Part = Table | Plot | Curves


@dataclasses.dataclass(frozen=True)
class Page:
    title: str
    answer: Sequence[str]  # sentences
    summary: Table  # the figures that the answer rests on
    remarks: Sequence[str]  # what a reader of those figures must also know
    # The rest is in HTML only.
    sections: Sequence[tuple[str, Sequence[Part]]]  # each under its heading
    terms: Mapping[str, str]
    command: str | None
    plot: Plot | None = None  # which a notebook shows beneath the summary

    def in_brief(self) -> list[Table | str]:
        return ["\n".join(self.answer), self.summary, "\n".join(self.remarks)]

    def html(self) -> str:
        return render("reports/templates/page.html", page=self, plot=None)  # its sections have it


def section(name: str) -> Any:
    """An attribute of a report that gives that entry of its JSON."""
    return property(lambda report: report._document[name])


class Report:
    """A document of figures. A subclass lays them out as a page."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int]

    results: list[Row] = section("results")
    comparisons: list[Row] = section("comparisons")
    warnings: list[str] = section("warnings")

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open what `save_json` wrote, in this release or an earlier one.

        Args:
            path: the JSON file.

        Returns:
            The result, which prints and saves as the one that was stored did.
        """
        document = read_json(path, MOST_BYTES)
        if not isinstance(document, dict) or document.get("format") != cls.FORMAT:
            raise ValueError(f"{path} is not an {cls.FORMAT.removeprefix('jailbreak-')}'s result")
        version = document.get("version")
        if type(version) is not int or not 0 < version <= cls.VERSION:
            raise ValueError(
                f"{path} has format version {brief(version)}, "
                f"and this release reads up to version {cls.VERSION}"
            )
        try:
            json.dumps(document, allow_nan=False)
            report = cls(cls._checked(document))
            report._page().html()  # whatever it shows has to be there, and of its kind
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
            what = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path} is damaged: {what}") from None
        return report

    @staticmethod
    def _checked(stored: dict[str, Any]) -> dict[str, Any]:
        """A stored document as this release would have written it."""
        raise NotImplementedError

    def _page(self) -> Page:
        raise NotImplementedError

    def save_json(self, path: PathLike) -> None:
        """Save every figure, and all that is needed to repeat the run. `load` opens it.

        Args:
            path: the file to write.
        """
        write_output(path, json.dumps(self._document, indent=1, allow_nan=False) + "\n")

    def save_html(self, path: PathLike) -> None:
        """Save the answer with all its details and plots, as one page that loads nothing else.

        Args:
            path: the file to write.
        """
        write_output(path, self._page().html())

    def show(self) -> None:
        """Print the answer, fitted to the terminal."""
        table.show(*self._page().in_brief())

    def __repr__(self) -> str:
        return table.text_of(*self._page().in_brief())

    def _repr_html_(self) -> str:
        page = self._page()
        return str(render("reports/templates/answer.html", page=page, plot=page.plot))


def cautions(document: Row, rows: Sequence[tuple[str, Row]]) -> Iterator[str]:
    """The limit, moves that were not a policy's own, and warnings. Names may repeat in `rows`."""
    if document["time_limit"]:
        yield f"A decision could take {document['time_limit']:g} s."
    for name in dict(rows):
        own = [row for each, row in rows if each == name]
        faulty = [row for row in own if row.get("forfeits")]
        if faulty:
            games = counted(sum(row["forfeits"] for row in faulty), "game")
            fault = one_line(faulty[0].get("first_fault") or "unknown")
            yield f"{name} forfeited {games}, counted as lost. Its first fault: {fault}"
        invalid = invalid_share(own)
        if invalid is not None:
            yield f"{invalid:.1%} of the replies of {name} named no legal move."
        for key in _counts(own):
            if key.startswith(ANSWERED_BY):
                yield f"{name} was {one_line(key)}."
        by_random = _counts(own)["moves_by_random"]
        if by_random:
            yield f"{name} used up its decisions, so random made {by_random:,} of its moves."
    for text in document["warnings"]:
        yield f"Warning: {one_line(text)}"


class Ranking:
    """Policies in the order of one figure, and which gaps between them are certain.

    `rows` has the figure of each under `key`, by its place in `names`. `gaps` has a row for each
    pair of places, with the first's gain over the second. `show` writes a figure with its interval.
    """

    def __init__(
        self,
        names: Sequence[str],
        rows: Mapping[int, Row],
        gaps: Mapping[tuple[int, int], Row],
        key: str,
        show: Callable[[Row, str, str], str] = percent,
    ) -> None:
        self.names = names
        self.order = sorted(rows, key=lambda place: -rows[place][key])
        self._key = key
        self._show = show
        self._intervals = {place: row[f"{key}_ci"] for place, row in rows.items()}
        self._gaps = {}
        for (one, other), row in gaps.items():
            gap = row[f"{key}_gain"]
            interval = row[f"{key}_gain_ci"]
            negated = interval and [-interval[1], -interval[0]]
            self._gaps[one, other] = {"gap": gap, "gap_ci": interval}
            self._gaps[other, one] = {"gap": -gap, "gap_ci": negated}

    def rivals(self) -> list[int]:
        """Those whom the first is not certain to be better than, less any who lead with it."""
        first = self.order[0]
        leaders = self._level_with_first()
        if leaders == self.order:  # nobody is behind them
            return self.order[1:]
        others = [other for other in self.order if other not in leaders]
        return [other for other in others if not self._is_ahead(first, other)]

    def _level_with_first(self) -> list[int]:
        """The first, and any that have its figure in every deal, as partners in a team do."""
        first, *others = self.order
        return [first, *(each for each in others if self._gaps[first, each]["gap_ci"] == [0, 0])]

    def answer(self) -> str:
        first = self.order[0]
        name = self.names[first]
        rivals = self.rivals()
        level = [self.names[each] for each in self._level_with_first()]
        if not rivals:
            verb = "leads" if len(level) == 1 else "lead"
            return f"{and_list(level)} {verb}, and that is certain."
        if len(level) == len(self.order):
            return f"{and_list(level)} are level head to head, in every deal."
        beaten_by = [self.names[rival] for rival in rivals if self._is_ahead(rival, first)]
        if beaten_by:
            verb = "gets" if self._key == "reward" else "wins"
            return f"{name} {verb} the most, but loses to {and_list(beaten_by)} head to head."
        everyone = and_list([*level, *(self.names[rival] for rival in rivals)])
        if all(self._gaps[first, rival]["gap_ci"] is None for rival in rivals):
            return f"there are too few runs or deals for a verdict on {everyone}."
        return f"it is too close to call between {everyone}."

    def overlaps(self) -> Iterator[str]:
        """Why a lead is certain, for each policy whose own interval seems to deny that."""
        first, *others = self.order
        if self.rivals():
            return
        for other in others:
            ours = self._intervals[first]
            theirs = self._intervals[other]
            if self._is_ahead(first, other) and ours and theirs and ours[0] <= theirs[1]:
                gap = self._show(self._gaps[first, other], "gap", "+")
                yield (
                    f"the intervals of {self.names[first]} and {self.names[other]} overlap, but "
                    f"their gap on the same deals is {gap}."
                )

    def table(self, note: str) -> Table:
        rows = []
        for pair in itertools.combinations(self.order, 2):
            ahead, behind = pair if self._gaps[pair]["gap"] >= 0 else pair[::-1]
            certain = "yes" if self._is_ahead(ahead, behind) else "no"
            gap = self._show(self._gaps[ahead, behind], "gap", "+")
            rows.append([f"{self.names[ahead]} over {self.names[behind]}", gap, certain])
        return Table("Paired comparison", ["lead of", "gap", "certain"], rows, note)

    def _is_ahead(self, one: int, other: int) -> bool:
        interval = self._gaps[one, other]["gap_ci"]
        return interval is not None and interval[0] > 0


def invalid_share(rows: Sequence[Row]) -> float | None:
    counts = _counts(rows)
    return counts["invalid_replies"] / counts["replies"] if counts["replies"] else None


def _counts(rows: Sequence[Row]) -> Counter[str]:
    return sum((Counter(row.get("counts", {})) for row in rows), Counter())


def identity(entrant: Row) -> list[str]:
    """The steps that it was trained for, and the start of its digest, where it has them."""
    steps = entrant.get("steps")
    return ["" if steps is None else f"{steps:,}", one_line(entrant.get("digest") or "")[:16]]
