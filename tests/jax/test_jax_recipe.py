"""The JAX recipes: advantages by hand, a short run on two simulated devices, and a search."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jailbreak_agents
from jailbreak_env import Game
from jailbreak_experiments import arena

pytestmark = pytest.mark.slow

RECIPE = Path(__file__).parents[2] / "experiments" / "recipes" / "jax_selfplay.py"

# Runs the recipe, and keeps what each device ends with and what the network makes of one table.
WATCHED_RUN = """
import runpy, sys
import jax, numpy as np
from jailbreak_env import Game

names = runpy.run_path(sys.argv[1])["main"].__globals__
train = names["train"]

def watched(*arguments):
    weights, steps = train(*arguments)
    copies = [shard.data for shard in weights["heads"]["policy"].addressable_shards]
    view = Game(2, rounds=1, seed=0).view(0)
    seen = view.observation[None], view.action_mask[None] == 1
    log_probs, value = jax.jit(names["forward"])(weights, *seen)
    np.savez("watched", copies=np.array(copies), log_probs=log_probs[0], value=value[0])
    return weights, steps

names["train"] = watched
names["main"](["--steps", "30000", "--games", "64", "--deals", "2", "--out", "run"])
"""


@pytest.fixture(scope="module")
def recipe():
    return runpy.run_path(str(RECIPE))


def test_a_decision_is_paid_what_its_own_seat_gets_until_it_decides_again(recipe):
    columns = {
        "seat": [0, 1, 0, 1, 0, 1],
        "value": [0.5, 0.25, 0.75, 1.0, 2.0, 3.0],
        "rewards": [[0.0, 0.0], [0.0, 0.0], [1.0, -1.0], [0.0, 0.0], [0.0, 0.0], [0.0, 0.0]],
        "terminated": [False, False, True, False, False, False],
    }
    unused = dict.fromkeys(recipe["Decision"]._fields)
    made = recipe["Decision"](**unused | {k: np.array(v)[:, None] for k, v in columns.items()})
    first = 0.75 - 0.5 + recipe["GAE_LAMBDA"] * 0.25
    expected = [first, -1 - 0.25, 1 - 0.75, 3 - 1, 0, 0]
    assert np.ravel(recipe["advantages_of"](made)) == pytest.approx(expected)


def test_two_devices_train_one_network_that_plays_the_same_without_jax(tmp_path):
    variables = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    variables["XLA_FLAGS"] = "--xla_backend_optimization_level=0"  # compiles sooner
    command = [sys.executable, "-c", WATCHED_RUN, RECIPE]
    subprocess.run(command, cwd=tmp_path, env=variables, check=True)

    watched = np.load(tmp_path / "watched.npz")
    first, second = watched["copies"]
    assert first.any() and np.array_equal(first, second)
    assert json.loads((tmp_path / "run" / "checkpoint.json").read_text())["steps"] == 8 * 4096

    policy = jailbreak_agents.load(tmp_path / "run")
    probabilities, value = policy.assess(Game(2, rounds=1, seed=0).view(0))
    assert probabilities == pytest.approx(np.exp(watched["log_probs"]), abs=1e-5)
    assert value == pytest.approx(watched["value"], abs=1e-5)
    assert arena(policy, "random", deals=50).results[0]["win_share"] > 0.9


@pytest.mark.parametrize("flags", [["--out", "."], ["--games", "0"]])
def test_a_mistake_is_refused_before_training(recipe, flags, capsys):
    with pytest.raises(SystemExit):
        recipe["main"](flags)
    assert "error:" in capsys.readouterr().err


def test_a_tree_search_beats_random_play():
    variables = {**os.environ, "XLA_FLAGS": "--xla_backend_optimization_level=0"}
    command = [sys.executable, RECIPE.with_name("mctx_search.py"), "--steps=16", "--deals=20"]
    printed = subprocess.run(command, env=variables, check=True, capture_output=True).stdout
    assert float(printed.split()[-1].rstrip(b"%")) >= 85
