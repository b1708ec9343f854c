"""A resumed run gives what a fresh one would, or refuses and says what changed."""

import ctypes
import functools
import hashlib
import importlib
import json
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import jailbreak_agents
import released_runs
from arena_tools import first_legal
from jailbreak_agents.networks.checkpoint import load_checkpoint
from jailbreak_agents.registry import shipped_or_given
from jailbreak_experiments import arena

DATA = Path(__file__).parents[1] / "data"
TINY = {"deals": 2, "rounds": 1, "hand_size": 3}


class Bot:
    def __init__(self, held):
        self.held, self.lock, self.dice = held, threading.Lock(), np.random.default_rng()

    def act(self, view):
        return view.legal_actions()[0]


def cell(source, name="act"):
    """As a notebook defines things: with no file behind them."""
    exec(source, names := {"__name__": "__main__"})
    return names[name]


def changed(name, **attributes):
    policy = jailbreak_agents.load(name)
    vars(policy).update(attributes)
    return policy


def scaled_champion(factor):
    checkpoint = load_checkpoint(shipped_or_given("champion"))
    checkpoint.weights["trunk.0.bias"] = checkpoint.weights["trunk.0.bias"] * factor
    return checkpoint.policy()


def network(bias):
    import torch

    layer = torch.nn.Linear(2, 2)
    torch.nn.init.zeros_(layer.weight), torch.nn.init.constant_(layer.bias, bias)
    return layer


def eager(bonus):
    class Eager(type(jailbreak_agents.load("heuristic"))):
        def act(self, view):
            return super().act(view)

    policy = Eager()
    policy.bonus = bonus
    return policy


PLAYS = "def act(observation, mask):\n    return mask.nonzero()[0][{}]\n"
VARIANTS = {
    "weights": scaled_champion,
    "a budget": lambda n: changed("search", simulations=8 + n),
    "an attribute": lambda n: Bot({"names": {"a", "b"}, "table": [np.arange(3) * n]}),
    "a tensor": lambda n: Bot(network(n)),
    "a subclass": eager,
    "a closure": lambda n: lambda observation, mask: np.flatnonzero(mask)[-n],
    "a partial": lambda n: functools.partial(lambda n, _, mask: np.flatnonzero(mask)[-n], n),
    "a cell": lambda n: cell(PLAYS.format(-n)),
    "a global": lambda n: cell(f"PICK = {-n}\n" + PLAYS.format("PICK")),
    "a helper": lambda n: cell(
        f"def pick(): return {-n}\n" + PLAYS.format("[pick() for _ in 'a'][0]")
    ),
    "a class": lambda n: cell(
        f"class B:\n pick = {-n}\n def act(self, view): return view.legal_actions()[self.pick]", "B"
    )(),
}


@pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)
def test_the_same_policy_resumes_and_a_changed_one_is_refused(make, tmp_path):
    first = arena(make(0), "greedy", resume=tmp_path, **TINY)
    file = (tmp_path / "0-0-2.npz").stat().st_ino
    assert arena(make(0), "greedy", resume=tmp_path, **TINY).results == first.results
    assert (tmp_path / "0-0-2.npz").stat().st_ino == file
    with pytest.raises(ValueError, match=r"differs in its entrants \(the weights, the code or a"):
        arena(make(1), "greedy", resume=tmp_path, **TINY)


@pytest.mark.parametrize("place", ["import {0}\ndef act(o, m):\n", "def act(o, m):\n import {0}\n"])
def test_a_module_that_the_policy_imports_counts(place, tmp_path, monkeypatch):
    name = f"helper_{tmp_path.name}"
    monkeypatch.syspath_prepend(tmp_path)

    def run(pick):
        (tmp_path / f"{name}.py").write_text(f"def pick(): return {pick}\n")
        sys.modules.pop(name, None), importlib.invalidate_caches()
        policy = cell((place + " return m.nonzero()[0][{0}.pick()]").format(name))
        return arena(policy, "greedy", resume=tmp_path / "chunks", **TINY).results

    assert run(0) == run(0)
    with pytest.raises(ValueError, match="act has changed"):
        run(-1)


def test_a_policy_that_cannot_be_read_resumes_only_with_a_digest_of_its_own(tmp_path):
    policy = Bot(ctypes.pointer(ctypes.c_int(1)))
    with pytest.warns(UserWarning, match="a run of Bot cannot be resumed"):
        arena(policy, "greedy", resume=tmp_path / "a", **TINY)
    with pytest.raises(ValueError, match="whether Bot has changed cannot be told"):
        arena(policy, "greedy", resume=tmp_path / "a", **TINY)
    policy.digest = "version 1"
    first = arena(policy, "greedy", resume=tmp_path / "b", **TINY)
    assert arena(policy, "greedy", resume=tmp_path / "b", **TINY).results == first.results


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, r"seed \(0, not 1\)"),
        ({"opener": "most_points"}, "opener was rotate, not most_points"),
        ({"players": [2, 3]}, "tables"),
        ({"time_limit": 5}, r"time_limit \(None, not 5.0\)"),
        ({"on_fault": "forfeit"}, "on_fault"),
        ({"stop_early": True}, "stop_early"),
    ],
)
def test_other_settings_are_refused(change, message, tmp_path):
    folder = shutil.copytree(DATA / "arena-chunks-v1", tmp_path / "chunks")
    with pytest.raises(ValueError, match=message):
        arena("greedy", "random", deals=4, resume=folder, **change)


@pytest.mark.parametrize(
    ("name", "entrants", "options"),
    [
        ("arena-chunks-v1", ["greedy", "random"], {}),
        ("arena-chunks-champion-v1", ["champion-v0", "heuristic"], {"rounds": 1}),
    ],
)
def test_folders_of_the_first_release_resume(name, entrants, options, tmp_path):
    folder = shutil.copytree(DATA / name, tmp_path / "chunks")
    files = {path: path.stat().st_ino for path in folder.iterdir()}
    resumed = arena(*entrants, deals=4, resume=folder, **options)
    assert {path: path.stat().st_ino for path in folder.iterdir()} == files
    assert resumed.results == arena(*entrants, deals=4, **options).results


def test_a_folder_of_the_first_release_vouches_only_for_what_a_file_shows(tmp_path):
    def resume_as_released(policy, folder):
        arena(policy, "greedy", resume=folder, **TINY)
        description = json.loads((folder / "run.json").read_text())
        for entrant in description["entrants"]:
            del entrant["digest"]
        (folder / "run.json").write_text(json.dumps(description))
        return arena(policy, "greedy", resume=folder, **TINY)

    assert resume_as_released(first_legal, tmp_path / "a").results[0]["games"] == 4
    with pytest.raises(ValueError, match="does not say enough of Bot"):
        resume_as_released(Bot(1), tmp_path / "b")


def test_results_give_each_built_in_policy_a_digest(tmp_path):
    names = ["champion", "champion-v0", "master", "search", "heuristic", "greedy", "random"]
    result = arena(*names[:-1], against=names[-1], deals=1, rounds=1, hand_size=1)
    result.save_json(tmp_path / "result.json")
    entrants = json.loads((tmp_path / "result.json").read_text())["entrants"]
    weights = (shipped_or_given("champion") / "weights.safetensors").read_bytes()
    assert entrants[1]["sha256"] == hashlib.sha256(weights).hexdigest()
    for key in ("sha256", "digest"):
        digests = [entrant[key] for entrant in entrants]
        assert digests[0] == digests[1]
        assert len(set(digests) - {None}) == 6


@pytest.mark.slow
def test_the_same_seeds_give_the_figures_of_the_first_release():
    released = json.loads((DATA / "arena-runs-0.1.0.json").read_text())
    for name, entrants, settings in released_runs.runs():
        figures = released_runs.figures_of(entrants, settings)
        assert figures["ratings"] == released[name]["ratings"], name
        for now, then in zip(figures["results"], released[name]["results"], strict=True):
            assert now == pytest.approx(then), name
