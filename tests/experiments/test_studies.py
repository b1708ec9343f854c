"""The studies, against games played here and figures from the prototype."""

import hashlib
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

import jailbreak_agents
from arena_tools import csv_rows, jailbreak
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env import Game, records
from jailbreak_env.one_am.game import SPEC
from jailbreak_experiments import PolicyError, arena
from jailbreak_experiments.studies.lab import Denied
from jailbreak_experiments.studies.questions import MOVES, STUDIES

pytestmark = pytest.mark.slow

NAMES = ("seats", "leaders", "moves", "endings", "rulings")
DOCS = Path(__file__).parents[2] / "docs"
DEALS = 40


def rows_of(folder, name, **wanted):
    rows = json.loads((folder / f"{name}.json").read_text())["rows"]
    return [row for row in rows if wanted.items() <= row.items()]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    ladder = ["--policy", "greedy", "--policy", "heuristic"]
    assert jailbreak("study", "all", "--deals", DEALS, "--out", folder, *ladder) == 0
    return folder


@pytest.fixture(scope="module")
def by_hand(tmp_path_factory):
    """Heuristic in three seats on the studies' deals: opening leaders and points, by round."""
    path = tmp_path_factory.mktemp("deals") / "games.csv"
    arena("greedy", "greedy", deals=DEALS).save_csv(path)
    policy, leaders, totals = jailbreak_agents.load("heuristic"), [], []
    for row in csv_rows(path)[::2]:
        game = Game(3, seed=int(row["deal_seed"]))
        totals.append([0, 0, 0])
        for number in (1, 2, 3):
            leaders.append([hand.count("L") for hand in game.position()["hands"]])
            while not game.is_over and (view := game.view(game.to_move)).round == number:
                game.step(policy.act(view))
            totals.append(game.scores)
    return np.reshape(leaders, (DEALS, 3, 3)), np.diff(np.reshape(totals, (DEALS, 4, 3)), axis=1)


@pytest.mark.parametrize("name", NAMES)
def test_each_study_writes_a_table_figures_and_a_plot(name, out):
    assert "| players " in (out / f"{name}.md").read_text(encoding="utf-8")
    dots = ElementTree.parse(out / f"{name}.svg").findall("{*}g/{*}circle")
    assert len(dots) == len(rows_of(out, name)) > 0


def test_seats(out, by_hand):
    totals = by_hand[1].sum(axis=1)
    winners = totals == totals.min(axis=1, keepdims=True)
    shares = (winners / winners.sum(axis=1, keepdims=True)).mean(axis=0)
    rows = rows_of(out, "seats", policy="heuristic", players=3)
    assert [row["win_share"] for row in rows] == pytest.approx(shares)


def test_leaders(out, by_hand):
    leaders, points = by_hand
    margins = (np.roll(points, 1, axis=2) + np.roll(points, 2, axis=2)) / 2 - points
    (row,) = rows_of(out, "leaders", policy="heuristic", players=3)
    slope = stats.linregress(leaders.ravel(), margins.ravel()).slope
    assert row["margin_gain"] == pytest.approx(slope)


def test_endings_of_greedy_match_the_prototype(tmp_path):
    words = ["--policy", "greedy", "--deals", 1500, "--out", tmp_path]
    assert jailbreak("study", "endings", *words) == 0
    rows = rows_of(tmp_path, "endings")
    expected = [0.755, 0.672, 0.874, 0.843]
    assert [row["by_daybreak"] for row in rows] == pytest.approx(expected, abs=0.02)
    assert [row["by_escape"] + row["by_daybreak"] for row in rows] == pytest.approx([1] * 4)


@pytest.mark.filterwarnings("ignore:.* are duplicates")
@pytest.mark.parametrize("name", ["random", "champion"])
def test_a_masked_policy_never_makes_the_move(name, tmp_path):
    def moves_made(policy):
        (tmp_path / "games.jsonl").unlink(missing_ok=True)
        arena(policy, policy, deals=4, record=tmp_path / "games.jsonl")
        for record in records.read(tmp_path / "games.jsonl"):
            for game, move in zip(record.games(), record.moves, strict=False):
                if move.startswith("shoot"):
                    yield "shooting ahead"
                elif game.position()["phase"] == "optional_draw" and move != "stop":
                    yield "the optional draw"

    policy = jailbreak_agents.load(name)
    usual = set(moves_made(policy))
    assert usual == set(MOVES) if name == "random" else "shooting ahead" in usual
    for move, mask in MOVES.items():
        assert move not in set(moves_made(Denied(resolve(name).player(SPEC), *mask)))


def test_a_policy_that_ignores_the_mask_is_not_studied():
    class Stubborn:
        def act(self, view):
            draws_again = view.phase == "optional_draw" and view.deck_size
            return "draw deck" if draws_again else view.legal_actions()[0]

    denied = Denied(resolve(Stubborn()).player(SPEC), *MOVES["the optional draw"])
    with pytest.raises(PolicyError, match="chose 'draw deck', which this study forbids"):
        arena(denied, "greedy", deals=2)


def test_a_move_that_is_never_used_is_worth_nothing(tmp_path):
    words = ["--policy", "greedy", "--deals", 100, "--out", tmp_path]
    assert jailbreak("study", "moves", *words) == 0
    for row in rows_of(tmp_path, "moves", without="the optional draw"):  # greedy declines it
        assert (
            row["margin"]
            == arena("greedy", against="greedy", players=row["players"], deals=100).results[0][
                "margin"
            ]
        )


def test_the_heuristic_misses_its_shots(out):
    rows = rows_of(out, "moves", without="shooting ahead")
    assert [row["margin_ci"][1] < 0 for row in rows] == [True] * 4


def test_version_1_reproduces(tmp_path):
    saved = json.loads((DOCS.parent / "tests" / "data" / "study-v1.json").read_text())
    assert (
        jailbreak("study", "endings", "--policy", "greedy", "--deals", 50, "--out", tmp_path) == 0
    )
    assert json.loads((tmp_path / "endings.json").read_text()).keys() == saved.keys()
    for then, now in zip(saved["rows"], rows_of(tmp_path, "endings"), strict=True):
        assert now["by_escape_ci"] == pytest.approx(then["by_escape_ci"])


def test_rulings(out):
    (sooner,) = rows_of(out, "rulings", players=4, ruling="escapes_to_end=1")
    (usual,) = rows_of(out, "rulings", players=4, ruling="ours")
    assert sooner["decisions_change"] == pytest.approx(sooner["decisions"] - usual["decisions"])
    assert sooner["decisions_change_ci"][1] < 0
    duel = arena("heuristic", "greedy", players=4, deals=DEALS, escapes_to_end=1)
    assert sooner["ladder"][0]["win_share"] == duel.results[0]["win_share"]
    assert sooner["ladder"][0]["win_share_gain"] == duel.comparisons[0]["win_share_gain"]
    assert sooner["order"] == "holds"


def test_a_ladder_given_upside_down_is_broken(tmp_path):
    words = ["--policy", "greedy", "--policy", "random", "--deals", 100, "--out", tmp_path]
    assert jailbreak("study", "rulings", *words) == 0
    assert {row["order"] for row in rows_of(tmp_path, "rulings")} == {"broken"}


def test_a_study_never_replaces_another_file(tmp_path, capsys):
    words = ["study", "endings", "--policy", "greedy", "--out", tmp_path]
    assert jailbreak(*words, "--deals", 3) == jailbreak(*words, "--deals", 2) == 0
    assert json.loads((tmp_path / "endings.json.old1").read_text())["deals"] == 3


def test_the_help_lists_every_study(capsys):
    assert jailbreak("study", "--help") == 0
    text = capsys.readouterr().out
    assert all(f"{name:9}{question}" in text for name, (*_, question) in STUDIES.items())


def test_bad_arguments(tmp_path, capsys):
    for words, message in [
        (["suits"], "'seats', 'leaders'"),
        (["seats", "--deals", 1], "deals must be"),
        (["endings", "--policy", "math:atan2"], "policy math:atan2 raised TypeError"),
        (["seats", "--policy", "nobody"], "unknown policy"),
        (["seats", "--policy", "greedy", "--policy", "greedy"], "each policy once"),
    ]:
        assert jailbreak("study", *words, "--out", tmp_path) == 1
        assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", NAMES)
def test_the_docs_were_measured_with_the_shipped_champion(name):
    weights = resolve("champion").file.read_bytes()
    champion = json.loads((DOCS / "studies" / f"{name}.json").read_text())["entrants"][-1]
    assert champion["sha256"] == hashlib.sha256(weights).hexdigest(), "run docs/studies/refresh.py"
