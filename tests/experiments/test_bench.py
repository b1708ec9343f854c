"""`jailbreak bench`: what it counts and what it reports. No test depends on a speed."""

import importlib.util
import json
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import jailbreak_env
from jailbreak_agents.ladder.names import LATEST_CHAMPION
from jailbreak_experiments.benchmark import run, workloads
from jailbreak_experiments.cli import main

STORED = json.loads((Path(__file__).parents[1] / "data" / "bench-v1.json").read_text())
PLAYOUTS = "compiled playouts, no observations"
QUICK = ["--seconds", "0.001", "--repeats", "1"]


def bench(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["bench", *map(str, arguments)])
    return stop.value.code


def outline(data):
    if isinstance(data, dict):
        return {key: outline(value) for key, value in data.items() if key != "versions"}
    return outline(data[0]) if isinstance(data, list) else type(data)


@pytest.mark.slow
def test_a_whole_run(tmp_path, capsys, monkeypatch):
    # The real first move, without compiling it afresh.
    start = subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *args, env=None, **rest: start(*args, **rest))
    monkeypatch.setattr(run, "SIZES", (1, 1000))
    assert bench(*QUICK, "--steps", 1, "--json", tmp_path / "bench.json") == 0
    results, text = json.loads((tmp_path / "bench.json").read_text()), capsys.readouterr().out
    added = {name: results["sections"].pop(name) for name in ("jax", "learning")}
    assert outline(results) == outline(STORED)
    assert [row["actions"] for row in added["jax"]["rows"]] == [176, 3]
    assert 0 <= added["learning"]["rows"][0]["win_share"] < 0.3

    rows = {row["name"]: row for row in results["sections"]["speed"]["rows"]}
    for opponent in ("heuristic", "champion-v0", LATEST_CHAMPION):
        assert rows[f"gymnasium.make, against {opponent}"]["ratio"] > 0
    speeds = {name: row["decisions_per_second"]["median"] for name, row in rows.items()}
    assert rows["Batch.step"]["ratio"] == speeds["Batch.step"] / speeds["OpenSpiel crazy_eights"]
    bare = speeds[PLAYOUTS] / speeds["OpenSpiel crazy_eights, no observations"]
    assert rows[PLAYOUTS]["ratio"] == bare
    training = results["sections"]["training"]
    assert 0 < training["environment_seconds"] < training["seconds"]
    # Two steps' observations and masks are alive at once.
    assert 2 * 976 < results["sections"]["sizes"]["rows"][1]["peak_bytes"] / 1000 < 3000
    assert text.count("###") == 8 and "The games differ" in text


def test_what_is_not_installed_is_named_and_left_out(capsys, monkeypatch):
    find, absent = importlib.util.find_spec, ("pyspiel", "rlcard", "pgx", "sb3_contrib")
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if name in absent else find(name, *rest),
    )
    assert bench("speed", "training", *QUICK) == 0
    text = capsys.readouterr().out
    assert "| Batch.step" in text and "| OpenSpiel" not in text
    assert text.count(".[bench]") == 1 and ".[train]" in text


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["sped"], "unknown section 'sped'"),
        (["--seconds", "nan"], "--seconds"),
        (["--repeats", 0], "--repeats"),
        (["--steps", -1], "--steps"),
        (["--json", f"{__file__}/bench.json"], "cannot write"),
    ],
)
def test_bad_arguments_fail_before_any_timing(arguments, why, capsys):
    assert bench(*arguments) == 1
    output = capsys.readouterr()
    assert why in output.err and not output.out


def test_workloads_take_turns_and_the_warm_up_is_not_counted():
    now, calls = [0.0], []

    def workload(name, durations):
        def work():
            calls.append(name)
            now[0] += durations.pop(0)
            return 100

        return work

    works = [workload("a", [50, 1, 4, 2]), workload("b", [50, 1, 1, 1])]
    found = run.rates(works, run.Effort(1, 3, None), lambda: now[0])
    assert calls == ["a", "b"] * 4
    assert found[0] == {"median": 50, "low": 25, "high": 100}


def test_stored_results_are_shown_to_three_digits():
    tables = {name: run.markdown(section) for name, section in STORED["sections"].items()}
    first = [cell.strip() for cell in tables["speed"].splitlines()[2].split("|")[1:-1]]
    assert first == ["env() loop", "4", "200", "176", "147,000 (-30% to +2%)", "1.11x"]
    assert tables["training"].split("|")[-4:-1] == [" 60,000 ", "    6.27 ", " " * 15 + "0.163 "]
    assert "State bytes: " in tables["sizes"]


def test_only_players_decisions_are_counted():
    env, moves = jailbreak_env.env(), []
    step = env.step
    env.step = lambda action: (moves.append(action), step(action))
    assert workloads.agent_loop(env)() == len(moves) - moves.count(None) < len(moves)
    assert workloads.playouts().work() / 1024 == pytest.approx(118.7, abs=1)
    # Crazy eights stops after 100 turns, and dealing would add some 50 moves to each game.
    work = workloads.crazy_eights(observed=False).work
    assert 60 < sum(work() for _ in range(25)) / 100 < 105


def test_the_compiled_choice_is_uniform_over_the_mask():
    legal, actions = [0, 63, 64, 127, 128, 175], np.empty(6000, np.int64)
    masks = np.zeros((6000, 176), np.int8)
    masks[:, legal] = 1
    workloads.choose_from_masks(masks, 0, actions)
    assert Counter(actions.tolist()) == pytest.approx(dict.fromkeys(legal, 1000), abs=100)
