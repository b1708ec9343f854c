"""Resume folders that releases wrote, with a user's function or object as the entrant."""

import importlib
import json
import shutil
from pathlib import Path

import pytest

from jailbreak_experiments import arena, evaluate
from released_runs import Moody

DATA = Path(__file__).parents[1] / "data" / "0.2.0"
EXPECTED = json.loads((DATA / "expected.json").read_text())


@pytest.fixture
def bot(monkeypatch):
    monkeypatch.syspath_prepend(DATA)
    function = importlib.import_module("stored_bot").last_legal
    monkeypatch.setattr(function, "digest", "unchanged", raising=False)
    return function


def chunks_of(folder):
    return {path: path.stat().st_ino for path in folder.glob("*.npz")}


def test_an_arena_resumes(bot, tmp_path):
    folder = shutil.copytree(DATA / "arena-resume", tmp_path / "chunks")
    before = chunks_of(folder)
    rows = arena(bot, "heuristic", deals=4, rounds=1, resume=folder).results
    assert [{key: row[key] for key in EXPECTED["arena"][0]} for row in rows] == EXPECTED["arena"]
    assert chunks_of(folder) == before


def test_an_evaluation_resumes(bot, tmp_path):
    folder = shutil.copytree(DATA / "evaluate-resume", tmp_path / "chunks")
    before = chunks_of(folder)
    (row,) = evaluate(bot, players=2, deals=2, resume=folder).results
    assert row["score"] == EXPECTED["score"]
    assert chunks_of(folder) == before


def test_a_function_has_to_be_vouched_for(bot, tmp_path, monkeypatch):
    monkeypatch.delattr(bot, "digest")
    folder = shutil.copytree(DATA / "arena-resume", tmp_path / "chunks")
    with pytest.raises(ValueError, match="@digest=unchanged"):
        arena(bot, "heuristic", deals=4, rounds=1, resume=folder)


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_an_object_with_state_resumes_and_a_new_member_joins(release, tmp_path):
    folder = shutil.copytree(DATA.with_name(release) / "arena-resume-object", tmp_path / "chunks")
    before, run = chunks_of(folder), {"players": 3, "deals": 2, "rounds": 1, "resume": folder}
    moody = Moody()
    moody.digest = "unchanged"
    share = arena(moody, "random", **run).results[0]["win_share"]
    for _ in range(2):  # the second time, the folder has chunks of both releases
        league = arena(moody, "random", "greedy", **run)
        assert league.matrix()[0, 1] == share
        assert before.items() < chunks_of(folder).items()
