"""Groups of runs in the arena, and a user's own reward."""

from pathlib import Path

import numpy as np
import pytest

import jailbreak_agents
from arena_tools import first_legal, last_legal
from jailbreak_experiments import ArenaResult, arena, evaluate

DATA = Path(__file__).parents[1] / "data"
GROUPS = {"strong": ["heuristic", "champion", "champion-v1"], "weak": ["random", first_legal]}
VARIANT = {"deals": 8, "rounds": 1, "hand_size": 8}


@pytest.fixture(scope="module")
def grouped():
    return arena("greedy", groups=GROUPS, against="greedy", num_players=[2, 3], **VARIANT)


def test_a_group_is_the_mean_of_its_runs_under_any_rules(grouped):
    lone, strong, weak, field = grouped.results[4:]
    assert [row["policy"] for row in (lone, strong, weak, field)] == ["greedy", *GROUPS, "greedy"]
    singly = arena(*GROUPS["strong"], against="greedy", players=3, **VARIANT).results[:3]
    for run, alone in zip(strong["runs"], singly, strict=True):
        assert run.items() <= alone.items()
    for key in ("win_share", "margin", "mean_points"):
        assert strong[key] == pytest.approx(np.mean([row[key] for row in singly]))

    comparison = grouped.comparisons[-1]
    assert (comparison["policy"], comparison["other_policy"]) == ("strong", "weak")
    assert comparison["win_share_gain"] == pytest.approx(strong["win_share"] - weak["win_share"])
    assert [row["policy"] for row in grouped.leaders] == ["strong"] * 2


def test_a_group_has_the_statistics_of_a_score():
    """At one table size against one opponent, the two measure the same thing."""
    run = {"groups": {"a": GROUPS["strong"][:2]}, "players": 2, "deals": 4, "seed": 1}
    (score,) = evaluate(**run).results
    weak = sorted(Path(jailbreak_agents.__file__).parent.glob("weights/panel-v2/weak/*"))
    panel = jailbreak_agents.Mixture([f"{member}@sampled" for member in weak])
    row = arena(against=panel, **run).results[0]
    for key in ("win_share", "win_share_ci"):
        assert row[key] == pytest.approx(score["parts"][0][key])


def test_runs_that_differ_leave_a_lead_uncertain_and_one_run_gets_no_verdict():
    run = {"against": "greedy", "deals": 40, "rounds": 1}
    uneven = arena("random", groups={"a": ["heuristic", last_legal]}, **run)
    assert uneven.results[1]["win_share"] > uneven.results[0]["win_share"] + 0.3
    assert uneven.comparisons[0]["verdict"] == "undecided"
    single = arena("random", groups={"a": "heuristic"}, **run)
    assert single.comparisons[0]["win_share_gain_ci"] is None
    assert "a has a single run" in single.warnings[0]


def test_groups_give_a_table_and_a_figure(grouped, tmp_path):
    assert "- champion-v1" in str(grouped)
    assert grouped._repr_html_().count("<circle") == 2 * (3 + 5) + 2  # the last are the legend's
    grouped.save_json(tmp_path / "result.json")
    loaded = ArenaResult.load(tmp_path / "result.json")
    assert str(loaded) == str(grouped)
    loaded.save_latex(tmp_path / "table.tex")
    share = 100 * grouped.results[1]["win_share"]
    assert f"strong & {share:.1f}\\% [" in (tmp_path / "table.tex").read_text()
    for name, start in {"plot.svg": b"<svg", "plot.pdf": b"%PDF"}.items():
        loaded.save_plot(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
