"""The score, for policies and for groups of runs."""

import dataclasses
import json
import random
import secrets
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import jailbreak_agents
from arena_tools import csv_rows, first_legal, jailbreak
from jailbreak_agents.networks.checkpoint import load_checkpoint
from jailbreak_experiments import PolicyError, evaluate
from jailbreak_experiments.evaluation.result import Evaluation

DATA = Path(__file__).parents[1] / "data"
WEIGHTS = Path(jailbreak_agents.__file__).parent / "weights"
V1, SHORT = "jailbreak-score-v1", "jailbreak-score-v2-short"
QUICK = {"deals": 4, "players": 2, "seed": 0}
QUICKLY = ["--deals", 4, "--players", 2, "--seed", 0]


@pytest.fixture(autouse=True)
def repeatable_fresh_seeds(monkeypatch):
    monkeypatch.setattr(secrets, "randbits", random.Random(0).getrandbits)


def save_run(folder, seed, noises, **notes):
    """A run in which noise on the champion's weights fades. `noises` has it by steps."""
    champion, dice = load_checkpoint(WEIGHTS / "champion-v0"), np.random.default_rng(seed)
    for steps, noise in noises.items():
        weights = {
            name: (w + noise * w.std() * dice.normal(size=w.shape)).astype(np.float32)
            for name, w in sorted(champion.weights.items())  # a file has no fixed order
        }
        training = {"seed": seed, "steps": steps, "cpu_seconds": steps / 100}
        training |= {"options": [{"num_players": 2}], "settings": {"steps": 2000}} | notes
        checkpoint = dataclasses.replace(champion, weights=weights, training=training)
        checkpoint.save(folder / "checkpoints" / f"{steps:012d}")
    return folder


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed in range(3):
        save_run(folder / f"good-{seed}", seed, {1000: 3, 2000 + seed: 0.02})
        save_run(folder / f"poor-{seed}", seed, {1000: 3, 2000 + seed: 4})
    (folder / "good-0.log").write_text("not a run")
    return folder


@pytest.mark.parametrize("name", ["v1"])
def test_a_stored_evaluation_opens_and_its_protocol_gives_what_it_gave(name, tmp_path):
    path = DATA / f"evaluation-{name}.json"
    stored, loaded = json.loads(path.read_text()), Evaluation.load(path)
    names, settings = [row["name"] for row in loaded.results], {"deals": stored["deals"]}
    again = evaluate(*names, protocol=f"jailbreak-score-{name}", seed=loaded.seed, **settings)
    for then, shown, now in zip(stored["results"], loaded.results, again.results, strict=True):
        assert shown.items() >= then.items()
        assert [now["score"], *now["score_ci"]] == pytest.approx([then["score"], *then["score_ci"]])
        assert now["official"] == shown["official"] == (name == "v2-short")
    assert [row["verdict"] for row in again.comparisons] == [
        row["verdict"] for row in stored["comparisons"]
    ]
    again.save_json(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()).keys() >= stored.keys()
    assert str(Evaluation.load(tmp_path / "again.json")) == str(again)
    loaded.save_csv(tmp_path / "scores.csv")


def test_everyone_meets_the_same_opponents_on_the_same_deals():
    together = evaluate("greedy", "heuristic", "heuristic-v0", deals=6, players=3, seed=1).results
    (alone,) = evaluate("heuristic", deals=6, players=3, seed=1).results
    assert together[1]["parts"] == together[2]["parts"] == alone["parts"]


def test_no_wins_is_not_certainty():
    (row,) = evaluate("random", **QUICK).results
    assert row["score"] == row["score_ci"][0] == 0 < row["score_ci"][1]


def test_all_verdicts_hold_together():
    def reach(*policies):
        low, high = evaluate(*policies, **QUICK | {"deals": 20}).comparisons[0]["score_gain_ci"]
        return (high - low) / 2

    widened = reach("heuristic", "greedy", "random") / reach("heuristic", "greedy")
    assert widened == pytest.approx(stats.t.isf(0.025 / 3, 19) / stats.t.isf(0.025, 19))


def test_names_stay_text_in_a_spreadsheet_and_in_latex(tmp_path):
    result = evaluate(groups={"=1+1": "greedy", r"[a]_b & \input{c} 5%": "heuristic"}, **QUICK)
    result.save_csv(tmp_path / "scores.csv")
    assert csv_rows(tmp_path / "scores.csv")[1]["name"] == "'=1+1"
    result.save_latex(tmp_path / "scores.tex")
    escaped = r"\relax [a]\_b \& \textbackslash{}input\{c\} 5\% & 1 & "
    assert escaped in (tmp_path / "scores.tex").read_text()


def test_a_function_shows_no_digest():
    assert evaluate(first_legal, **QUICK).results[0]["digest"] is None


def test_groups_and_their_curves(runs, tmp_path, capsys):
    groups = [word for name in ("good", "poor") for word in ("--group", f"{name}={runs}/{name}-*")]
    outputs = ["--json", tmp_path / "groups.json", "--resume", tmp_path / "chunks"]
    assert jailbreak("evaluate", *groups, *QUICKLY, *outputs) == 0
    saved, printed = json.loads((tmp_path / "groups.json").read_text()), capsys.readouterr().out
    good, poor = saved["results"]
    assert [run["steps"] for run in good["runs"]] == [2000, 2001, 2002]
    assert "2,002" in printed
    assert good["score"] == pytest.approx(np.mean([run["score"] for run in good["runs"]]))
    assert good["runs"][1]["score"] == evaluate(runs / "good-1", **QUICK).results[0]["score"]
    (comparison,) = saved["comparisons"]
    assert comparison["score_gain"] == pytest.approx(good["score"] - poor["score"])

    start, end = (point for point in saved["curves"] if point["name"] == "good")
    assert (start["steps"], end["steps"]) == (1000, 2000)
    assert start["score"] < end["score"] == pytest.approx(good["score"], abs=0.002)
    assert "groups.curves.svg" in printed
    assert len(ElementTree.parse(tmp_path / "groups.curves.svg").findall("{*}g/{*}polyline")) == 2


@pytest.mark.slow
def test_curves_go_by_cpu_time_or_are_left_out_and_are_saved_as_named(runs, tmp_path, monkeypatch):
    groups = {r"_$\oops$": f"{runs}/good-*@sampled"}
    assert evaluate(groups=groups, curves_by=None, **QUICK).curves == []
    result = evaluate(groups=groups, curves_by="cpu_seconds", **QUICK)
    assert [point["cpu_seconds"] for point in result.curves] == [10, 20]
    assert result.curves[-1]["score"] == pytest.approx(result.results[0]["score"], abs=0.002)
    for name, start in {"a.pdf": b"%PDF", "a.PNG": b"\x89PNG", "a.svg": b"<svg"}.items():
        result.save_curves(tmp_path / name)
        result.save_curves(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert len(list(tmp_path.iterdir())) == 3
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result.save_html(tmp_path / "a.html")
    assert "CPU seconds of training" in (tmp_path / "a.html").read_text(encoding="utf-8")


def test_an_unreadable_old_checkpoint_costs_only_its_point(runs, tmp_path):
    damaged = shutil.copytree(runs / "good-1", tmp_path / "damaged")
    (damaged / "checkpoints/000000001000/weights.safetensors").unlink()
    whole, cut = (
        evaluate(groups={"good": [runs / "good-0", run]}, **QUICK)
        for run in (runs / "good-1", damaged)
    )
    assert cut.results[0]["score"] == whole.results[0]["score"]
    assert "leaves out a point" in cut.warnings[-1]


def test_a_group_holds_only_finished_distinct_and_independent_runs(runs, tmp_path):
    good, early = runs / "good-0", runs / "good-0/checkpoints/000000001000"
    died = save_run(tmp_path / "died", 5, {1000: 1})
    twin = save_run(tmp_path / "twin", 0, {2000: 1})
    child = save_run(tmp_path / "child", 6, {2000: 1}, settings={"warm_start": str(good)})
    copy = shutil.copytree(good, tmp_path / "copy")
    for groups, message in [
        ({"a": [good, died]}, "died is unfinished, at 1,000 of 2,000 steps"),
        ({"a": [good, copy]}, "are the same policy"),
        ({"a": [first_legal, first_legal]}, "are the same policy"),
        ({"a": [good, early]}, "are checkpoints of one run"),
        ({"a": [good, twin]}, "both trained with seed 0"),
        ({"a": [child, good]}, "the second began as the first"),
        ({"all": f"{runs}/*-0", "good": f"{runs}/good-*"}, "groups all and good both have"),
    ]:
        with pytest.raises(ValueError, match=message):
            evaluate(groups=groups)
    on_purpose = {"early": [early, died / "checkpoints/000000001000"], "late": [good, "greedy"]}
    rows = evaluate(groups=on_purpose, **QUICK).results
    assert [[run["steps"] for run in row["runs"]] for row in rows] == [[1000, 1000], [2000, None]]


def test_a_single_run_gets_a_warning_and_no_verdict(runs):
    result = evaluate(groups={"one": runs / "good-0", "weak": ["random", first_legal]}, **QUICK)
    (comparison,) = result.comparisons
    assert (comparison["verdict"], comparison["score_gain_ci"]) == ("undecided", None)
    assert "Warning: one has a single run" in str(result)
    assert "not about its method" in str(evaluate(runs / "good-0", runs / "poor-0", **QUICK))


def test_rules_that_a_run_never_learned_are_marked(runs, tmp_path):
    assert "only with 2 players" in str(evaluate(runs / "good-0", deals=1, players=[2, 3]))
    run = save_run(tmp_path, 0, {2000: 1}, options=[{"num_players": 2, "hand_size": 6}])
    assert "with hand_size=6, never with hand_size=12" in str(evaluate(run, **QUICK))


def test_a_policy_that_fails_at_some_table_sizes():
    class Duellist:
        def act(self, view):
            return view.legal_actions()[: 1 // (view.num_players - 1)][0]

    with pytest.raises(PolicyError, match=r"had 3 players\. .* name them with --players"):
        evaluate(Duellist(), deals=1)
    result = evaluate(Duellist(), deals=1, on_fault="forfeit")
    assert result.results[0]["forfeits"] == 2 * (3 + 4 + 5)
    assert "forfeited 24 games" in str(result)
    assert "IndexError" in str(result)


def test_the_time_limit_spares_the_opponents():
    result = evaluate("greedy", time_limit=1e-9, **QUICK)  # a compiled policy is never timed
    assert result.results == evaluate("greedy", **QUICK).results


@pytest.mark.parametrize("flag", ["--json", "--html", "--csv", "--latex", "--curves"])
def test_no_output_replaces_a_file_of_the_users(flag, tmp_path, capsys):
    (tmp_path / "mine.svg").write_text("mine")
    assert jailbreak("evaluate", "--group", "a=search", flag, tmp_path / "mine.svg") == 1
    assert "this would replace it" in capsys.readouterr().err
    assert (tmp_path / "mine.svg").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "takes 1 to 64 policies"),
        (["greedy", "--deals", 1001], "from 1 to 1000"),
        (["greedy", "--protocol", "v3"], "protocol must be"),
        (["greedy", "--seed", -1], "seed"),
        (["greedy", "--players", 6], "from 2 to 5"),
        (["greedy", "--time-limit", "nan"], "time_limit must be"),
        (["greedy", "--on-fault", "ignore"], "on_fault must be"),
        (["greedy", "--curves", "c.svg"], "needs --group"),
        (["--group", "a=greedy", "--curves", "c.jpg"], ".svg, .pdf or .png"),
        (["--group", "a=greedy", "--curves-by", "hours"], "curves_by must be"),
        (["--group", "runs/*"], "takes NAME=RUNS"),
        (["--group", "a=nowhere/*"], "no run matches nowhere/*"),
        (["--group", "a=greedy", "--group", "a=greedy"], "each of its runs once"),
        (["odds"], "does not play"),
    ],
)
def test_bad_arguments(words, message, capsys):
    assert jailbreak("evaluate", *words) == 1
    assert message in capsys.readouterr().err
