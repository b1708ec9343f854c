"""What `evaluate` returns: its figures, its report, and the files that it saves."""

import itertools
from collections.abc import Iterator
from statistics import fmean

from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import write_output
from jailbreak_experiments import legacy
from jailbreak_experiments.evaluation import published
from jailbreak_experiments.reports import report, table
from jailbreak_experiments.reports.plot import Curves, Dot, Plot, Point
from jailbreak_experiments.reports.report import TERMS, Page, Ranking, Report, identity, section
from jailbreak_experiments.reports.table import (
    Row,
    Table,
    and_list,
    counted,
    one_line,
    percent,
    told_apart,
)

CURVE_DEALS = 50
CURVE_AXES = {"steps": "decisions trained on", "cpu_seconds": "CPU seconds of training"}
SCORE_TERMS = {
    "score": "The mean of a policy's win shares, over the opponents and the table sizes.",
    "panel": "Frozen networks that sample their moves. One is drawn for each seat of each game.",
    "official": "The whole of a current protocol, on deals that the policy could not have known.",
}


class Evaluation(Report):
    """Scores, from `evaluate`. It prints its answer, and its sections are those of its JSON.

    Args:
        document: the content of its JSON.

    Attributes:
        seed: give it to `evaluate` to play the same games again.
        results: for each policy, and then each group: name, score, score_ci, official and parts.
        comparisons: for each pair: name, other_name, score_gain and a verdict.
        curves: the points of the groups' learning curves: name, steps or cpu_seconds, and score.
        warnings: what the figures cannot be taken to mean, and why any is not official.
    """

    FORMAT = "jailbreak-evaluation"
    VERSION = 2
    _checked = staticmethod(legacy.evaluation)

    seed: int = section("seed")
    curves: list[Row] = section("curves")

    def save_curves(self, path: PathLike) -> None:
        """Save the groups' learning curves.

        Args:
            path: the file to write. Its ending chooses SVG, or with matplotlib PDF or PNG.
        """
        if not self.curves:
            raise ValueError("there are no learning curves: they need a group of run folders")
        self._curves().save(path)

    def save_csv(self, path: PathLike) -> None:
        """Save a row for each policy or group, strongest first, with what was played.

        Args:
            path: the file to write.
        """
        rows = [self._csv_row(name, row) for name, row in self._strongest_first()]
        table.write_csv(path, [list(rows[0]), *(list(row.values()) for row in rows)])

    def _csv_row(self, name: str, row: Row) -> Row:
        document = self._document
        runs = row.get("runs", [row])
        cells = {
            "name": table.as_text(name),
            "score": row["score"],
            "score_low": row["score_ci"][0],
            "score_high": row["score_ci"][1],
            "official": row["official"],
            "protocol": document["protocol"],
            "seed": self.seed,
            "repeat": document["repeat"],
            "runs": len(runs),
            "steps": row.get("steps"),
            "digest": row.get("digest"),
            "invalid_replies": report.invalid_share(runs),
        }
        for part in row["parts"]:
            cells[f"{part['opponent']}, {part['players']} players"] = part["win_share"]
        cells["players"] = " ".join(map(str, document["players"]))
        cells["deals"] = document["deals"]
        cells["fair_share"] = self._fair_share()
        for policy, score in self._published().items():
            cells[f"{policy}, published"] = score
        return cells

    def save_latex(self, path: PathLike) -> None:
        """Save the table of scores as a `tabular` to `\\input`. It needs no package.

        Args:
            path: the file to write.
        """
        rows = [
            [name, str(len(row.get("runs", [row]))), percent(row, "score") + _star(row)]
            for name, row in self._strongest_first()
        ]
        rows.append(["(fair share)", "", f"{self._fair_share():.1%}"])
        heading = "score" if self._document["complete"] else f"score, {self._players()}"
        note = f"{self._definition()}. {self._setting()}"
        latex = Table("", ["policy", "runs", heading], rows, note).latex()
        write_output(path, f"% Scores from jailbreak-env\n{latex}\n")

    def _ranking(self) -> Ranking:
        names = told_apart(row["name"] for row in self.results)
        pairs = itertools.combinations(range(len(self.results)), 2)
        gaps = dict(zip(pairs, self.comparisons, strict=True))
        return Ranking(names, dict(enumerate(self.results)), gaps, "score")

    def _strongest_first(self) -> list[tuple[str, Row]]:
        ranking = self._ranking()
        return [(ranking.names[place], self.results[place]) for place in ranking.order]

    def _page(self) -> Page:
        named = self._strongest_first()
        fair = self._fair_share()
        dots = [Dot(name, row["score"], row["score_ci"], reference=fair) for name, row in named]
        axis = "mean win share; the dashed line is a fair share"
        details: list[report.Part] = [Plot(f"Score with {self._players()}", axis, dots, 100, "%")]
        if self.comparisons:
            details.append(self._ranking().table("The difference of two scores, deal by deal."))
        if self.curves:
            details.append(self._curves())
        details += self._win_shares(named)
        return Page(
            title="Jailbreak score",
            answer=[self._answer()],
            summary=self._scores(named),
            remarks=list(self._remarks()),
            sections=[("Details", details)],
            terms=SCORE_TERMS | TERMS,
            command=self._document["command"],
        )

    def _answer(self) -> str:
        part = ""
        if not self._document["complete"]:
            part = f" with {self._players()} and {counted(self._document['deals'], 'deal')}"
        if self.comparisons:
            return f"On this score{part}, {self._ranking().answer()}"
        ((name, row),) = self._strongest_first()
        return (
            f"{name} scores {percent(row, 'score')}{part}, "
            f"where a fair share is {self._fair_share():.1%}."
        )

    def _scores(self, named: list[tuple[str, Row]]) -> Table:
        rows = []
        for name, row in named:
            rows.append([name, percent(row, "score") + _star(row), *identity(row)])
            for run in row.get("runs", ()):
                rows.append([f"- {one_line(run['name'])}", percent(run, "score"), *identity(run)])
        rows.append(["(fair share)", f"{self._fair_share():.1%}", "", ""])
        headings = ["policy", "score", "steps", "digest"]
        return Table(self._definition(), headings, rows, self._setting())

    def _definition(self) -> str:
        opponents = one_line(and_list(self._opponents()))
        return f"Mean win share against {opponents}, with {self._players()}"

    def _setting(self) -> str:
        document = self._document
        seed = f"a repeat of seed {self.seed}" if document["repeat"] else f"seed {self.seed}"
        has_groups = any("runs" in row for row in self.results)
        sentences = [
            f"{counted(document['deals'], 'deal')} at each table of {document['protocol']}, "
            f"{seed}, jailbreak-env {document['release']}.",
            f"Brackets are 95% intervals over deals{' and runs' if has_groups else ''}.",
        ]
        sentences += [text[0].upper() + text[1:] for text in self._ranking().overlaps()]
        if any(map(_star, self.results)):
            sentences.append("* Not official.")
        scores = [f"{policy} {score:.1%}" for policy, score in self._published().items()]
        if scores:
            sentences.append(f"The published scores at the same tables: {', '.join(scores)}.")
        return one_line(" ".join(sentences))

    def _opponents(self) -> list[str]:
        return list(dict.fromkeys(part["opponent"] for part in self.results[0]["parts"]))

    def _players(self) -> str:
        return f"{and_list([f'{size:d}' for size in self._document['players']])} players"

    def _fair_share(self) -> float:
        return fmean(1 / size for size in self._document["players"])

    def _published(self) -> dict[str, float]:
        """What a partial score can be held against. A whole one has the table of baselines."""
        if self._document["complete"]:
            return {}
        return published.scores_at(self.results[0]["parts"])

    def _remarks(self) -> Iterator[str]:
        if any(row["official"] for row in self.results):
            yield "Quote a score with its interval, the protocol, the seed and the digest."
        runs = [run for row in self.results for run in row.get("runs", [row])]
        names = told_apart(run["name"] for run in runs)
        yield from report.cautions(self._document, list(zip(names, runs, strict=True)))

    def _win_shares(self, named: list[tuple[str, Row]]) -> Iterator[Table]:
        sizes = self._document["players"]
        note = f"{counted(self._document['deals'], 'deal')} at each table."
        for opponent in self._opponents():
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
        return Curves(f"Score on {deals}, {self._players()}", CURVE_AXES[by], points)


def _star(row: Row) -> str:
    return "" if row["official"] else "*"
