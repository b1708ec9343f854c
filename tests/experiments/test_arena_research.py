"""Groups of runs in the arena, and a user's own reward."""

import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import jailbreak_agents
from arena_tools import csv_rows, figures, first_legal, jailbreak, last_legal
from jailbreak_env import records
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


def face_value(end):
    return -(end.hands[:, :, :8] @ np.arange(1, 9))


def hoarding(end):
    return end.hands.sum(axis=2)


def test_a_reward_is_summed_over_each_game(tmp_path):
    run = {"against": "greedy", "players": 3, "deals": 4, "rounds": 2}
    result = arena("heuristic", reward=face_value, record=tmp_path / "games.jsonl", **run)
    sums = []
    for record in records.read(tmp_path / "games.jsonl"):
        game = next(iter(record.games()))
        sums.append(sum(np.array(game.step(move, reward=face_value)) for move in record.moves))
    own = np.reshape(sums, (4, 3, 3)).diagonal(axis1=1, axis2=2).mean(axis=1)
    row = result.results[0]
    assert row["reward"] == pytest.approx(own.mean())
    assert row["reward_ci"] == pytest.approx(list(stats.ttest_1samp(own, 0).confidence_interval()))
    assert arena("heuristic", **run).results[0].items() < row.items()
    result.save_csv(tmp_path / "games.csv")
    assert [float(game["reward_2"]) for game in csv_rows(tmp_path / "games.csv")] == [
        each[2] for each in sums
    ]


def test_the_verdict_and_the_answer_go_by_the_reward():
    result = arena("heuristic", "greedy", reward=hoarding, deals=30, rounds=1)
    ours, theirs = result.results
    (comparison,) = result.comparisons
    assert comparison["reward_gain"] == pytest.approx(ours["reward"] - theirs["reward"])
    assert comparison["win_share_gain_ci"][0] > 0 > comparison["reward_gain_ci"][1]
    assert comparison["verdict"] == "worse"
    assert str(result).startswith("With 2 players, greedy leads, and that is certain.")
    assert "Reward a game, by hoarding" in str(result)
    cells = [[np.nan, ours["reward"]], [theirs["reward"], np.nan]]
    np.testing.assert_array_equal(result.matrix("reward"), cells)


def teams(end):
    cards = end.hands.sum(axis=2)
    ours = cards + np.roll(cards, 2, axis=1)
    return (np.roll(ours, 1, axis=1) - ours) / 24


@pytest.mark.parametrize("seed", range(4))
def test_partners_lead_together(seed):
    table = ["heuristic", "random"] * 2
    result = arena(*table, mixed=True, reward=teams, deals=20, rounds=1, seed=seed)
    verdicts = [row["verdict"] for row in result.comparisons]
    assert verdicts == ["better", "undecided", "better", "worse", "undecided", "better"]
    assert result.leaders[0]["certain"]
    assert re.match(
        r"With 4 players in this order, heuristic #. and heuristic #. lead,", str(result)
    )


def test_a_lone_seat_gets_no_credit_for_a_reward_that_its_table_earned():
    def shared(end):
        return -end.hands.sum(axis=2).mean(axis=1, keepdims=True) * np.ones(3)

    run = {"reward": shared, "players": 3, "deals": 30, "rounds": 1}
    result = arena("heuristic", "random", **run)
    assert result.comparisons[0]["reward_gain_ci"] == [0, 0]
    assert not result.leaders[0]["certain"]
    assert "are level head to head" in str(result)
    same_partners = arena("heuristic", "random", against="greedy", **run)
    assert same_partners.comparisons[0]["verdict"] == "better"


def test_a_reward_that_fails_is_no_policys_fault():
    def broken(end):
        return np.full(end.totals.shape, np.nan)

    with pytest.raises(ValueError, match=r"broken.*research\.py") as caught:
        arena(first_legal, "greedy", reward=broken, on_fault="forfeit", **VARIANT)
    assert "first_legal" not in str(caught.value)


def test_a_forfeit_is_paid_by_the_reward_and_keeps_its_margin():
    run = {"on_fault": "forfeit", "deals": 2, "rounds": 2}
    row = arena(lambda observation, mask: -1, "greedy", reward=hoarding, **run).results[0]
    assert (row["reward"], row["margin"]) == (2 * 42, -2 * 42)  # all 42 cards, in each round


def test_a_resume_needs_the_same_reward(tmp_path):
    def run(reward):
        return arena("greedy", "random", reward=reward, resume=tmp_path, **VARIANT).results

    name = f"{__name__}:hoarding"
    first = run(f"{name}@digest=v1")
    assert run(f"{name}@digest=v1") == run(f"{name}@digest=unchanged") == first
    for reward, message in [
        (None, r"differs in its reward \(hoarding, not None\)"),
        (face_value, "differs in its reward"),
        (f"{name}@digest=v2", "the reward hoarding has changed"),
        (hoarding, "add @digest=unchanged"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(reward)


@pytest.mark.slow
def test_the_command_takes_groups_and_sends_a_reward_to_workers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    Path("house_rules.py").write_text("def cards(end):\n    return -end.hands.sum(axis=2)\n")
    words = "--group a=greedy --group a=random --against greedy --reward house_rules:cards"
    outputs = ["--json", "spread.json", "--latex", "table.tex", "--plot", "plot.svg"]
    assert jailbreak("arena", *words.split(), "--deals", 4, "--workers", 2, *outputs) == 0
    assert "Reward a game, by cards" in Path("table.tex").read_text()
    assert Path("plot.svg").is_file()
    saved = figures(Path("spread.json"))
    assert len(saved["results"][0]["runs"]) == 2
    assert jailbreak(*shlex.split(saved["command"])[1:], "--json", "here.json") == 0
    assert figures(Path("here.json")) == saved


def test_version_2_still_opens_and_reproduces(tmp_path):
    stored = json.loads((DATA / "arena-v2.json").read_text())
    assert "Reward a game, by margin" in str(ArenaResult.load(DATA / "arena-v2.json"))
    assert jailbreak(*shlex.split(stored["command"])[1:], "--json", tmp_path / "again.json") == 0
    for then, now in zip(
        stored["results"], figures(tmp_path / "again.json")["results"], strict=True
    ):
        for key in ("win_share", "reward", "reward_ci"):
            assert now[key] == pytest.approx(then[key])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": GROUPS, "against": None}, "name it with `against`"),
        ({"groups": GROUPS, "stop_early": True}, "groups cannot stop early"),
        ({"groups": {"a": ["greedy", "greedy"]}}, "are the same policy"),
        ({"groups": ["greedy"]}, "groups maps each name"),
        ({"reward": hoarding, "stop_early": True}, "cannot stop early"),
        ({"reward": hoarding, "game": "hunt"}, "takes no reward function"),
        ({"reward": lambda end, seat: 0}, "must take one argument"),
        ({"reward": "hoarding"}, "reward must be"),
        ({"reward": "nowhere_at_all:reward"}, "cannot load"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        arena("random", **{"against": "random", **arguments})
