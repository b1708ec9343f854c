"""What `evaluate` returns."""

import os
from collections.abc import Iterator
from typing import Any

from jailbreak_env.support.files import write_atomically
from jailbreak_experiments.evaluation import protocol
from jailbreak_experiments.evaluation.groups import CURVE_DEALS
from jailbreak_experiments.reports.cells import counted, one_line, percent, told_apart
from jailbreak_experiments.reports.curves import Curves, Point
from jailbreak_experiments.reports.plot import Dot, Plot
from jailbreak_experiments.reports.report import Page, Report
from jailbreak_experiments.reports.table import Table
from jailbreak_experiments.tournament.display import forfeits_table

FORMAT, VERSION = "jailbreak-evaluation", 1


class Evaluation(Report):
    """Scores on the benchmark. It prints as tables, and its sections are those of its JSON."""

    @property
    def results(self) -> list[dict[str, Any]]:
        """For each policy, and then each group: name, score, score_ci and parts."""
        return self._document["results"]

    @property
    def comparisons(self) -> list[dict[str, Any]]:
        """For each pair: name, other_name, score_gain and a verdict."""
        return self._document["comparisons"]

    @property
    def curves(self) -> list[dict[str, Any]]:
        """The points of the groups' learning curves: name, steps, score and score_ci."""
        return self._document["curves"]

    @property
    def warnings(self) -> list[str]:
        """What the figures cannot be taken to mean."""
        return self._document["warnings"]

    def save_curves(self, path: str | os.PathLike[str]) -> None:
        """The groups' learning curves, as SVG."""
        if not self.curves:
            raise ValueError("there are no learning curves: they need a group of run folders")
        write_atomically(path, self._curves().svg() + "\n")

    def _page(self) -> Page:
        return Page("Jailbreak score", self._lead(), [("Scores", list(self._parts()))])

    def _lead(self) -> str:
        document = self._document
        sizes = ", ".join(map(str, document["players"]))
        deals = counted(document["deals"], "deal")
        if document["deals"] < protocol.DEALS:
            deals = f"only the first {deals} of its {protocol.DEALS:,}"
        lines = [f"Protocol {document['protocol']}: tables of {sizes} players, and {deals}."]
        if tuple(document["players"]) != protocol.TABLE_SIZES:
            lines.append("This covers only some table sizes, so it is not the protocol's score.")
        if document["time_limit"]:
            lines.append(f"A decision may take {document['time_limit']:g} s.")
        return "\n".join([*lines, *(f"Warning: {one_line(text)}" for text in self.warnings)])

    def _parts(self) -> Iterator[Any]:
        named = list(
            zip(told_apart(row["name"] for row in self.results), self.results, strict=True)
        )
        yield self._scores(named)
        dots = [Dot(name, row["score"], row["score_ci"]) for name, row in named]
        yield Plot("Score", "mean win share", dots, 100, "%")
        if self._document["on_fault"] == "forfeit":
            runs = [run for row in self.results for run in row.get("runs", [row])]
            yield forfeits_table(told_apart(run["name"] for run in runs), runs)
        if self.comparisons:
            yield self._comparisons([name for name, _ in named])
        if self.curves:
            yield self._curves()
        yield self._win_shares(named)

    def _scores(self, named: list[tuple[str, Any]]) -> Table:
        def line(name: str, row: Any) -> list[str]:
            what = counted(len(row["runs"]), "run") if "runs" in row else row["digest"]
            return [name, one_line(what or "unknown")[:16], percent(row, "score")]

        lines = []
        for name, row in named:
            lines.append(line(name, row))
            lines += [line(f"- {one_line(run['name'])}", run) for run in row.get("runs", ())]
        note = "The mean of the win shares below. Intervals are 95%, over deals"
        note += " and, for a group, over its runs too." if len(lines) > len(named) else "."
        return Table("Score", ["policy", "digest begins", "score"], lines, note, labels=2)

    def _comparisons(self, names: list[str]) -> Table:
        pairs = [(one, other) for place, one in enumerate(names) for other in names[place + 1 :]]
        lines = [
            [*pair, row["verdict"], percent(row, "score_gain", "+")]
            for pair, row in zip(pairs, self.comparisons, strict=True)
        ]
        return Table("Paired comparison", ["A", "B", "verdict on A", "A minus B"], lines, labels=3)

    def _win_shares(self, named: list[tuple[str, Any]]) -> Table:
        lines = [
            [name, opponent]
            + [percent(part, "win_share") for part in row["parts"] if part["opponent"] == opponent]
            for name, row in named
            for opponent in protocol.OPPONENTS
        ]
        headings = ["one", "among", *(f"{size} players" for size in self._document["players"])]
        return Table(
            "Win shares", headings, lines, "Each deal is played from every seat.", labels=2
        )

    def _curves(self) -> Curves:
        points = [
            Point(one_line(row["name"]), row["steps"], row["score"], row["score_ci"])
            for row in self.curves
        ]
        deals = counted(min(self._document["deals"], CURVE_DEALS), "deal")
        return Curves(f"Score on the first {deals}", "decisions trained on", points)
