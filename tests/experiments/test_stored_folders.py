"""Resume folders that release 0.2.0 wrote, with a user's function as the entrant."""

import importlib
import json
import shutil
from pathlib import Path

import pytest

from jailbreak_experiments import arena, evaluate

DATA = Path(__file__).parents[1] / "data" / "0.2.0"
EXPECTED = json.loads((DATA / "expected.json").read_text())


@pytest.fixture
def bot(monkeypatch):
    monkeypatch.syspath_prepend(DATA)
    return importlib.import_module("stored_bot").last_legal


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
