"""The benchmark score, for policies and for groups of runs."""

import dataclasses
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from arena_tools import csv_rows, first_legal, jailbreak
from jailbreak_agents.networks.checkpoint import load_checkpoint
from jailbreak_agents.registry import shipped_or_given
from jailbreak_experiments import PolicyError, arena, evaluate

SAVED = Path(__file__).parents[1] / "data" / "evaluation-v1.json"
QUICK = {"deals": 4, "players": 2}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Runs in which noise on the champion's weights fades: nearly all of it, or only a little."""
    folder, champion = (
        tmp_path_factory.mktemp("runs"),
        load_checkpoint(shipped_or_given("champion")),
    )
    dice = np.random.default_rng(0)
    for method, last_noise in (("good", 0.02), ("poor", 3)):
        for seed in range(3):
            for steps, noise in ((1000, 3), (2000 + seed, last_noise)):
                weights = {
                    name: (w + noise * w.std() * dice.normal(size=w.shape)).astype(np.float32)
                    for name, w in sorted(champion.weights.items())  # a file has no fixed order
                }
                training = {"options": [{"num_players": 2}]}
                checkpoint = dataclasses.replace(champion, weights=weights, training=training)
                checkpoint.save(folder / f"{method}-{seed}" / "checkpoints" / f"{steps:012d}")
    (folder / "good-0.log").write_text("not a run")
    return folder


def test_the_score_is_the_mean_of_arena_duels(tmp_path):
    (row,) = evaluate("heuristic", deals=5, players=[3, 2]).results
    by_deal = []
    for opponent in ("greedy", "champion-v0"):
        for players in (2, 3):
            duel = arena("heuristic", opponent, players=players, deals=5, seed=20_261_000_001)
            duel.save_csv(tmp_path / "games.csv")
            shares = [
                float(r[f"win_share_{r['rotation']}"]) for r in csv_rows(tmp_path / "games.csv")
            ]
            by_deal.append(np.reshape(shares, (5, players)).mean(axis=1))
    assert [part["win_share"] for part in row["parts"]] == pytest.approx(np.mean(by_deal, axis=1))
    assert row["score"] == pytest.approx(np.mean(by_deal))
    interval = stats.ttest_1samp(np.mean(by_deal, axis=0), 0).confidence_interval()
    assert row["score_ci"] == pytest.approx(list(interval))


def test_version_1_of_the_protocol_gives_what_it_gave(tmp_path, capsys):
    words = ["greedy", "heuristic", "champion", "--deals", 4, "--json", tmp_path / "score.json"]
    assert jailbreak("evaluate", *words, "--html", tmp_path / "score.html") == 0
    then, now = (json.loads(path.read_text()) for path in (SAVED, tmp_path / "score.json"))
    assert now.keys() >= then.keys()
    assert (now["protocol"], now["complete"]) == (then["protocol"], False)
    for old, new in zip(then["results"], now["results"], strict=True):
        assert (new["name"], new["sha256"]) == (old["name"], old["sha256"])
        assert [new["score"], *new["score_ci"]] == pytest.approx([old["score"], *old["score_ci"]])
    assert [row["verdict"] for row in now["comparisons"]] == ["worse"] * 3
    printed = capsys.readouterr().out
    for words in ("jailbreak-score-v1", "only the first 4 deals", now["results"][2]["digest"][:16]):
        assert words in printed
        assert words in (tmp_path / "score.html").read_text(encoding="utf-8")


def test_no_wins_is_not_certainty():
    (row,) = evaluate("random", **QUICK).results
    assert row["score"] == row["score_ci"][0] == 0 < row["score_ci"][1]


def test_groups_and_their_curves(runs, tmp_path, capsys):
    groups = [word for name in ("good", "poor") for word in ("--group", f"{name}={runs}/{name}-*")]
    words = ["--deals", 4, "--players", 2, "--json", tmp_path / "groups.json"]
    assert jailbreak("evaluate", *groups, *words, "--resume", tmp_path / "chunks") == 0
    saved = json.loads((tmp_path / "groups.json").read_text())
    good, poor = saved["results"]
    assert [len(good["runs"]), poor["name"], saved["warnings"]] == [3, "poor", []]
    assert good["score"] == pytest.approx(np.mean([run["score"] for run in good["runs"]]))
    assert good["runs"][1]["score"] == evaluate(runs / "good-1", **QUICK).results[0]["score"]
    (comparison,) = saved["comparisons"]
    assert comparison["score_gain"] == pytest.approx(good["score"] - poor["score"])
    assert comparison["verdict"] == "better"

    start, end = (point for point in saved["curves"] if point["name"] == "good")
    assert (start["steps"], end["steps"]) == (1000, 2000)
    assert start["score"] < end["score"] == pytest.approx(good["score"], abs=0.002)
    assert "groups.curves.svg" in capsys.readouterr().out
    assert len(ElementTree.parse(tmp_path / "groups.curves.svg").findall("{*}g/{*}polyline")) == 2


def test_a_single_run_gets_a_warning_and_no_verdict(runs):
    result = evaluate(groups={"one": runs / "good-0", "weak": ["random", first_legal]}, **QUICK)
    assert [result.comparisons[0][key] for key in ("verdict", "score_gain_ci")] == [
        "undecided",
        None,
    ]
    assert "Warning: one has a single run" in str(result)
    assert "not about its method" in str(evaluate(runs / "good-0", runs / "poor-0", **QUICK))


def test_it_says_which_table_sizes_it_covers(runs):
    text = str(evaluate(runs / "good-0", deals=1, players=[2, 3]))
    assert "trained only with 2 players, but its score covers 2,3" in text
    assert "only some table sizes" in text

    class Duellist:
        def act(self, view):
            return view.legal_actions()[: 1 // (view.num_players - 1)][0]

    with pytest.raises(PolicyError, match=r"had 3 players\. .* name them with --players"):
        evaluate(Duellist(), deals=1)
    result = evaluate(Duellist(), deals=1, on_fault="forfeit")
    assert result.results[0]["forfeits"] == 2 * (3 + 4 + 5)
    assert "IndexError" in str(result)


def test_the_time_limit_spares_the_opponents():
    result = evaluate("greedy", time_limit=1e-9, **QUICK)  # a compiled policy is never timed
    assert result.results == evaluate("greedy", **QUICK).results


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "takes 1 to 64 policies"),
        (["greedy", "--deals", 1001], "from 1 to 1000"),
        (["greedy", "--players", 6], "from 2 to 5"),
        (["greedy", "--time-limit", "nan"], "time_limit must be"),
        (["greedy", "--on-fault", "ignore"], "on_fault must be"),
        (["greedy", "--curves", "c.svg"], "needs --group"),
        (["--group", "runs/*"], "takes NAME=RUNS"),
        (["--group", "a=nowhere/*"], "no run matches nowhere/*"),
        (["--group", "a=greedy", "--group", "a=greedy"], "each of its runs once"),
        (["odds"], "does not play"),
    ],
)
def test_bad_arguments(words, message, capsys):
    assert jailbreak("evaluate", *words) == 1
    assert message in capsys.readouterr().err
