"""A resumed run gives what a fresh one would, or refuses and says what changed."""

import functools
import hashlib
import json
import shutil
from pathlib import Path

import pytest

import jailbreak_agents
import released_runs
from arena_tools import first_legal, last_legal
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.networks.checkpoint import load_checkpoint
from jailbreak_experiments import arena

DATA = Path(__file__).parents[1] / "data"
TINY = {"deals": 2, "rounds": 1, "hand_size": 3}


def changed(name, **attributes):
    policy = jailbreak_agents.load(name)
    vars(policy).update(attributes)
    return policy


def scaled_champion(factor):
    checkpoint = load_checkpoint(resolve("champion").checkpoint)
    checkpoint.weights["trunk.0.bias"] = checkpoint.weights["trunk.0.bias"] * factor
    return checkpoint.policy()


def declaring(function, digest):
    """The function again, under its own name."""
    twin = functools.wraps(function)(lambda observation, mask: function(observation, mask))
    twin.digest = digest
    return twin


VARIANTS = {
    "weights": scaled_champion,
    "a budget": lambda n: changed("search", simulations=8 + n),
    "an attribute": lambda n: declaring(first_legal, f"v{n}"),
    "a name": lambda n: f"arena_tools:first_legal@digest=v{n}",
}


@pytest.mark.parametrize("make", VARIANTS.values(), ids=VARIANTS)
def test_the_same_digest_resumes_and_another_is_refused(make, tmp_path):
    first = arena(make(0), "greedy", resume=tmp_path, **TINY)
    file = (tmp_path / "0-0-2.npz").stat().st_ino
    assert arena(make(0), "greedy", resume=tmp_path, **TINY).results == first.results
    assert (tmp_path / "0-0-2.npz").stat().st_ino == file
    with pytest.raises(ValueError, match="has changed: its digest was"):
        arena(make(1), "greedy", resume=tmp_path, **TINY)


def test_a_policy_with_no_digest_resumes_only_if_it_is_vouched_for(tmp_path):
    calls = []

    def counted(observation, mask):
        calls.append(1)
        return first_legal(observation, mask)

    first = arena(counted, "greedy", resume=tmp_path, **TINY)
    calls.clear()
    for policy in (counted, declaring(counted, "v1")):
        with pytest.raises(ValueError, match=r"counted is unchanged.* add @digest=unchanged"):
            arena(policy, "greedy", resume=tmp_path, **TINY)
    vouched = declaring(counted, "unchanged")
    assert arena(vouched, "greedy", resume=tmp_path, **TINY).results == first.results
    assert calls == []


def test_a_folder_of_one_direction_goes_on_to_both(tmp_path):
    run = {"players": 3, **TINY}
    one_way = arena("heuristic", against="greedy", resume=tmp_path, **run)
    file = (tmp_path / "0-0-2.npz").stat().st_ino
    both = arena("heuristic", "greedy", resume=tmp_path, **run)
    assert both.results[0] == one_way.results[0]
    assert both.results == arena("heuristic", "greedy", **run).results
    assert (tmp_path / "0-0-2.npz").stat().st_ino == file


def test_a_folder_of_the_first_release_knows_a_checkpoint_by_its_file(tmp_path):
    checkpoint = shutil.copytree(resolve("champion").checkpoint, tmp_path / "net")
    folder = shutil.copytree(DATA / "arena-chunks-champion-v1", tmp_path / "chunks")
    stored = json.loads((folder / "run.json").read_text())

    def resume(weights):
        sha256 = hashlib.sha256(weights).hexdigest()
        stored["entrants"][0] = {"name": "net", "source": str(checkpoint), "sha256": sha256}
        (folder / "run.json").write_text(json.dumps(stored))
        return arena(checkpoint, "heuristic", deals=4, rounds=1, resume=folder)

    assert resume((checkpoint / "weights.safetensors").read_bytes()).results[0]["games"] == 8
    with pytest.raises(ValueError, match="cannot be resumed"):
        resume(b"other weights")


@pytest.mark.parametrize("players", [2, 3])
def test_a_new_member_plays_only_its_own_pairs(players, tmp_path):
    run = {"players": players, "deals": 4, "rounds": 1}
    first, last = declaring(first_legal, "v1"), declaring(last_legal, "v1")
    members = ["heuristic", first]
    arena(*members, resume=tmp_path, **run)
    for place, member in [(2, "random"), (1, last), (4, "greedy")]:
        files = {path: path.stat().st_ino for path in tmp_path.glob("*.npz")}
        members.insert(place, member)
        league, fresh = arena(*members, resume=tmp_path, **run), arena(*members, **run)
        assert files.items() <= {p: p.stat().st_ino for p in tmp_path.glob("*.npz")}.items()
        assert (league.results, league.cross_play) == (fresh.results, fresh.cross_play)
    with pytest.raises(ValueError, match="random played, and is missing"):
        arena("heuristic", last, first, "champion", "greedy", resume=tmp_path, **run)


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
def test_the_same_seeds_give_the_figures_of_a_release(name, entrants, settings):
    """The first release gave an object one copy for all its seats, and so played otherwise."""
    has_objects = not all(isinstance(entrant, str) for entrant in entrants)
    stored = DATA / f"arena-runs-{'0.3.0' if has_objects else '0.1.0'}.json"
    released = json.loads(stored.read_text())[name]
    figures = released_runs.figures_of(entrants, settings)
    assert figures["ratings"] == released["ratings"]
    for now, then in zip(figures["results"], released["results"], strict=True):
        assert now == pytest.approx(then)
