"""What a score's report says of itself, in each of its forms."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from arena_tools import csv_rows
from jailbreak_experiments import Evaluation, evaluate
from jailbreak_experiments.evaluation import published

LADDER = Path(__file__).parents[2] / "docs" / "baselines" / "ladder.json"


def forms(result, folder):
    result.save_html(folder / "score.html")
    result.save_latex(folder / "score.tex")
    latex = (folder / "score.tex").read_text().replace("\\%", "%")
    texts = str(result), result._repr_html_(), (folder / "score.html").read_text("utf-8"), latex
    return [" ".join(text.split()) for text in texts]


def test_a_partial_score_says_what_it_covers_beside_the_ladder_at_the_same_tables(tmp_path):
    (champion,) = (row for row in Evaluation.load(LADDER).results if row["name"] == "champion-v0")
    weak, strong = (part["win_share"] for part in champion["parts"] if part["players"] == 2)
    result = evaluate("greedy", players=2, deals=3)
    for text in forms(result, tmp_path):
        assert "with 2 players" in text
        assert "3 deals" in text
        assert "50.0%" in text
        assert f"champion-v0 {(weak + strong) / 2:.1%}" in text
    result.save_csv(tmp_path / "score.csv")
    (row,) = csv_rows(tmp_path / "score.csv")
    assert (row["players"], row["deals"], row["fair_share"]) == ("2", "3", "0.5")
    assert float(row["champion-v0, published"]) == pytest.approx((weak + strong) / 2, abs=1e-5)


def test_a_whole_score_says_what_was_played_and_what_equals_would_get(tmp_path):
    for text in forms(Evaluation.load(LADDER), tmp_path):
        assert "against weak panel and strong panel, with 2, 3, 4 and 5 players" in text
        assert "32.1%" in text  # the mean of 1/2, 1/3, 1/4 and 1/5
        assert "published" not in text
    assert "stroke-dasharray" in (tmp_path / "score.html").read_text("utf-8")


def test_the_package_has_the_ladder_of_the_manual():
    """`python experiments/baselines.py` writes both."""
    shares = published.by_table(Evaluation.load(LADDER).results)
    assert json.loads(published.FILE.read_text()) == shares


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_a_table_with_any_names_compiles(tmp_path):
    everything = "".join(map(chr, [*range(1, 0x400), *range(0x2010, 0x2030), 0x4E2D, 0x1F600]))
    names = [
        "TD(λ) Δ, 2 µs, é 中",
        "\N{FULLWIDTH LEFT SQUARE BRACKET}a]",
        everything[:600],
        everything[600:],
    ]
    stored = json.loads(LADDER.read_text())
    for row, name in zip(stored["results"], names, strict=False):
        row["name"] = name
    (tmp_path / "score.json").write_text(json.dumps(stored))
    Evaluation.load(tmp_path / "score.json").save_latex(tmp_path / "table.tex")
    table = (tmp_path / "table.tex").read_text("ascii")
    assert r"TD($\lambda$) $\Delta$, 2 $\mu$s, \'{e} (U+4E2D) &" in table
    paper = r"\documentclass{article}\begin{document}\input{table}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    command = ["pdflatex", "-halt-on-error", "-draftmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stdout[-1000:]
