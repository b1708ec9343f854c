"""What `evaluate` returns: its figures, its report, and the files that it saves."""

import itertools
from collections.abc import Iterator
from typing import Any

from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import LATEX, MARK, Kind, write_output
from jailbreak_experiments import legacy
from jailbreak_experiments.reports import report, table
from jailbreak_experiments.reports.plot import Curves, Dot, Plot, Point
from jailbreak_experiments.reports.report import TERMS, Page, Ranking, Report, identity, section
from jailbreak_experiments.reports.table import Row, Table, counted, one_line, percent, told_apart

SCORES_CSV = Kind("a table of scores", rb"name,score,score_low,score_high,")
CURVE_DEALS = 50
CURVE_AXES = {"steps": "decisions trained on", "cpu_seconds": "CPU seconds of training"}
SCORE_TERMS = {
    "score": "The mean of a policy's win shares, over the opponents and the table sizes.",
    "panel": "Frozen networks that sample their moves. One is drawn for each seat of each game.",
    "official": "The whole of a current protocol, on deals that the policy could not have known.",
}


class Evaluation(Report):
    """Scores, from `evaluate`. It prints its answer, and its sections are those of its JSON.

    Attributes:
        seed: give it to `evaluate` to play the same games again.
        results: for each policy, and then each group: name, score, score_ci, official and parts.
        comparisons: for each pair: name, other_name, score_gain and a verdict.
        curves: the points of the groups' learning curves: name, steps or cpu_seconds, and score.
        warnings: what the figures cannot be taken to mean, and why any is not official.
    """

    FORMAT, VERSION = "jailbreak-evaluation", 2
    _checked = staticmethod(legacy.evaluation)

    seed: int = section("seed")
    curves: list[Row] = section("curves")

    def save_curves(self, path: PathLike) -> None:
        """The groups' learning curves, as SVG, PDF or PNG, by the name's ending."""
        if not self.curves:
            raise ValueError("there are no learning curves: they need a group of run folders")
        self._curves().save(path)

    def save_csv(self, path: PathLike) -> None:
        """One row for each policy or group, strongest first."""
        header = ["name", "score", "score_low", "score_high", "official", "protocol", "seed"]
        header += ["repeat", "runs", "steps", "digest", "invalid_replies"]
        header += [f"{p['opponent']}, {p['players']} players" for p in self.results[0]["parts"]]
        rows = [
            [table.as_text(name), row["score"], *row["score_ci"], row["official"]]
            + [self._document[key] for key in ("protocol", "seed", "repeat")]
            + [len(row.get("runs", [row])), row.get("steps"), row.get("digest")]
            + [report.invalid_share(row.get("runs", [row]))]
            + [part["win_share"] for part in row["parts"]]
            for name, row in self._strongest_first()
        ]
        table.write_csv(path, SCORES_CSV, [header, *rows])

    def save_latex(self, path: PathLike) -> None:
        """The same table as a `tabular`, to `\\input`."""
        rows = [
            [name, str(len(row.get("runs", [row]))), percent(row, "score") + _star(row)]
            for name, row in self._strongest_first()
        ]
        latex = Table("", ["policy", "runs", "score"], rows, self._setting()).latex()
        write_output(path, LATEX, f"% Scores from {MARK}\n{latex}\n")

    def _ranking(self) -> Ranking:
        names, places = told_apart(row["name"] for row in self.results), range(len(self.results))
        gaps = dict(zip(itertools.combinations(places, 2), self.comparisons, strict=True))
        return Ranking(names, dict(enumerate(self.results)), gaps, "score")

    def _strongest_first(self) -> list[tuple[str, Row]]:
        ranking = self._ranking()
        return [(ranking.names[place], self.results[place]) for place in ranking.order]

    def _page(self) -> Page:
        named, ranking = self._strongest_first(), self._ranking()
        dots = [Dot(name, row["score"], row["score_ci"]) for name, row in named]
        answer, details = f"On this score, {ranking.answer()}", list[Any]()
        if self.comparisons:
            details += [Plot("Score", "mean win share", dots, 100, "%")]
            details += [ranking.table("The difference of two scores, deal by deal.")]
        else:
            answer = f"{named[0][0]} scores {percent(named[0][1], 'score')}."
        details += [self._curves()] if self.curves else []
        return Page(
            "Jailbreak score",
            [answer],
            self._scores(named),
            list(self._remarks()),
            [("Details", [*details, *self._win_shares(named)])],
            SCORE_TERMS | TERMS,
            self._document["command"],
        )

    def _scores(self, named: list[tuple[str, Row]]) -> Table:
        rows = []
        for name, row in named:
            rows.append([name, percent(row, "score") + _star(row), *identity(row)])
            rows += [
                [f"- {one_line(run['name'])}", percent(run, "score"), *identity(run)]
                for run in row.get("runs", ())
            ]
        return Table("Score", ["policy", "score", "steps", "digest"], rows, self._setting())

    def _setting(self) -> str:
        document = self._document
        text = (
            f"{document['protocol']}, {'a repeat of ' * document['repeat']}seed {self.seed}, "
            f"jailbreak-env {document['release']}. Brackets are 95% intervals over deals"
        )
        text += ", and over a group's runs." if any("runs" in row for row in self.results) else "."
        return one_line(text) + " * Not official." * any(map(_star, self.results))

    def _remarks(self) -> Iterator[str]:
        if any(row["official"] for row in self.results):
            yield "Quote a score with its interval, the protocol, the seed and the digest."
        runs = [run for row in self.results for run in row.get("runs", [row])]
        names = told_apart(run["name"] for run in runs)
        yield from report.cautions(self._document, list(zip(names, runs, strict=True)))

    def _win_shares(self, named: list[tuple[str, Row]]) -> Iterator[Table]:
        sizes = self._document["players"]
        note = f"{counted(self._document['deals'], 'deal')} at each table."
        for opponent in dict.fromkeys(part["opponent"] for part in self.results[0]["parts"]):
            rows = []
            for name, row in named:
                parts = [part for part in row["parts"] if part["opponent"] == opponent]
                rows.append([name, *(percent(part, "win_share") for part in parts)])
            rows.append(["(fair share)", *(f"{1 / size:.1%}" for size in sizes)])
            headings = ["policy", *(f"{size} players" for size in sizes)]
            yield Table(f"Win share against {one_line(opponent)}", headings, rows, note)

    def _curves(self) -> Curves:
        by = "steps" if "steps" in self.curves[0] else "cpu_seconds"
        points = [
            Point(one_line(row["name"]), row[by], row["score"], row["score_ci"])
            for row in self.curves
        ]
        deals = counted(min(self._document["deals"], CURVE_DEALS), "deal")
        return Curves(f"Score on the first {deals}", CURVE_AXES[by], points)


def _star(row: Row) -> str:
    return "" if row["official"] else "*"
