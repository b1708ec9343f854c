"""A resumed run gives what a fresh one would, or refuses and says what changed."""

import functools
import hashlib
import importlib
import json
import os
import shlex
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import jailbreak_agents
import released_runs
from arena_tools import first_legal, last_legal
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.networks.checkpoint import load_checkpoint
from jailbreak_experiments import arena
from jailbreak_experiments.tournament import arena as running

DATA = Path(__file__).parents[1] / "data"
TINY = {"deals": 2, "rounds": 1, "hand_size": 3}


class Bot:
    def __init__(self, held):
        self.held, self.lock, self.dice = held, threading.Lock(), np.random.default_rng()

    def act(self, view):
        return view.legal_actions()[-self.held]


def cell(source, name="act"):
    """As a notebook defines things: with no file behind them."""
    exec(source, names := {"__name__": "__main__"})
    return names[name]


def changed(name, **attributes):
    policy = jailbreak_agents.load(name)
    vars(policy).update(attributes)
    return policy


def scaled_champion(factor):
    checkpoint = load_checkpoint(resolve("champion").checkpoint)
    checkpoint.weights["trunk.0.bias"] = checkpoint.weights["trunk.0.bias"] * factor
    return checkpoint.policy()


PLAYS = "def act(observation, mask):\n    return mask.nonzero()[0][{}]\n"
VARIANTS = {
    "weights": scaled_champion,
    "a budget": lambda n: changed("search", simulations=8 + n),
    "an attribute": Bot,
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
    with pytest.raises(ValueError, match=r"differs in its entrants \(.* has changed"):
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


def test_the_moves_are_compared_and_not_only_the_scores(tmp_path):
    run = {"game": "hunt", "deals": 2, "max_hunts": 1, "names": ["bot", "odds"]}
    arena(first_legal, "odds", resume=tmp_path, **run)
    sheet = dict(np.load(tmp_path / "0-0-2.npz"))
    np.savez(tmp_path / "0-0-2.npz", **sheet | {"checksum": sheet["checksum"] + 1})
    with pytest.raises(ValueError, match="bot has changed"):
        arena(first_legal, "odds", resume=tmp_path, **run)


def erratic(observation, mask):
    return mask.nonzero()[0][os.urandom(1)[0] % mask.sum()]


def test_a_policy_that_cannot_repeat_itself_resumes_on_a_digest_that_it_declares(tmp_path):
    def run(name, folder):
        return arena(name, "greedy", resume=tmp_path / folder, deals=2).results

    name = f"{__name__}:erratic"
    assert run(f"{name}@digest=1", "a") == run(f"{name}@digest=1", "a")
    with pytest.raises(ValueError, match=r"the digest of .*erratic has changed"):
        run(f"{name}@digest=2", "a")
    first = run(name, "b")
    with pytest.raises(ValueError, match="add @digest=unchanged to its name"):
        run(name, "b")
    assert run(f"{name}@digest=unchanged", "b") == first


@pytest.mark.slow
def test_a_program_is_judged_by_its_play_and_not_by_its_files(tmp_path):
    def run(pick, comment=""):
        (tmp_path / "pick.py").write_text(f"PICK = {pick}{comment}")
        command = shlex.join([sys.executable, "-B", "-S", str(tmp_path / "bot.py")])
        return arena(f"exec:{command}", "greedy", resume=tmp_path / "chunks", **TINY).results

    (tmp_path / "bot.py").write_text(
        "import json, sys, pick\n"
        "for line in sys.stdin: print(json.loads(line)['legal_actions'][pick.PICK], flush=True)"
    )
    assert run(0) == run(0, "  # the first")
    with pytest.raises(ValueError, match="has changed"):
        run(-1)


@pytest.mark.parametrize("players", [2, 3])
def test_a_new_member_plays_only_its_own_pairs(players, tmp_path):
    run, members = {"players": players, "deals": 4, "rounds": 1}, ["heuristic", first_legal]
    arena(*members, resume=tmp_path, **run)
    for place, member in [(2, "random"), (1, last_legal), (4, "greedy")]:
        files = {path: path.stat().st_ino for path in tmp_path.glob("*.npz")}
        members.insert(place, member)
        league, fresh = arena(*members, resume=tmp_path, **run), arena(*members, **run)
        assert files.items() <= {p: p.stat().st_ino for p in tmp_path.glob("*.npz")}.items()
        assert (league.results, league.cross_play) == (fresh.results, fresh.cross_play)
    with pytest.raises(ValueError, match="random played, and is missing"):
        arena("heuristic", last_legal, first_legal, "champion", "greedy", resume=tmp_path, **run)


def test_two_runs_do_not_share_a_folder_at_once(tmp_path):
    def intruder(observation, mask):
        return arena("greedy", "random", resume=tmp_path, **TINY)

    with pytest.raises(ValueError, match="another run is using"):
        arena(intruder, "greedy", resume=tmp_path, **TINY)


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


def test_results_give_each_built_in_policy_a_digest(tmp_path):
    names = ["champion", "champion-v0", "master", "search", "heuristic", "greedy", "random"]
    result = arena(*names[:-1], against=names[-1], deals=1, rounds=1, hand_size=1)
    result.save_json(tmp_path / "result.json")
    entrants = json.loads((tmp_path / "result.json").read_text())["entrants"]
    weights = (resolve("champion").file).read_bytes()
    assert entrants[1]["sha256"] == hashlib.sha256(weights).hexdigest()
    for key in ("sha256", "digest"):
        digests = [entrant[key] for entrant in entrants]
        assert digests[0] == digests[1]
        assert len(set(digests) - {None}) == 6


@pytest.mark.slow
@pytest.mark.parametrize(("name", "entrants", "settings"), list(released_runs.runs()))
def test_the_same_seeds_give_the_figures_of_the_first_release(
    name, entrants, settings, monkeypatch
):
    """It gave an object one copy for all its seats, which is how its folders are checked."""
    if not all(isinstance(entrant, str) for entrant in entrants):
        monkeypatch.setattr(running, "Schedule", functools.partial(running.Schedule, one_copy=True))
    released = json.loads((DATA / "arena-runs-0.1.0.json").read_text())[name]
    figures = released_runs.figures_of(entrants, settings)
    assert figures["ratings"] == released["ratings"]
    for now, then in zip(figures["results"], released["results"], strict=True):
        assert now == pytest.approx(then)
