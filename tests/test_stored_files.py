"""Files that release 0.3.0 wrote open, play as they did, and resume."""

import importlib
import json
import shutil
from pathlib import Path

import pytest

import jailbreak_agents
from jailbreak_env import Game
from jailbreak_experiments import Evaluation, arena, evaluate

DATA = Path(__file__).parent / "data" / "0.3.0"
EXPECTED = json.loads((DATA / "expected.json").read_text())
TRAINED = {"players": 2, "games": 8, "rollout": 16, "eval_deals": 1, "progress": False}


@pytest.fixture
def code(monkeypatch):
    monkeypatch.syspath_prepend(DATA)
    return importlib.import_module("stored_code")


def copied(name, tmp_path):
    return shutil.copytree(DATA / name, tmp_path / name)


def chunks_of(folder):
    """A chunk that is played again is written as a new file."""
    return {path: path.stat().st_ino for path in folder.glob("*.npz")}


@pytest.mark.parametrize("name", EXPECTED["moves"])
def test_a_policy_keeps_its_moves_and_its_digest(name, code):
    network = code.Net if name == "run-own-network" else None
    policy = jailbreak_agents.load(DATA / name, allow_pickle=True, network=network)
    game = Game(2, seed=0)
    for move in EXPECTED["moves"][name]:
        assert policy.act(game.view(game.to_move)) == move
        game.step(move)
    assert policy.digest == EXPECTED["digests"][name]


def test_a_run_of_an_own_algorithm_resumes(code, tmp_path):
    class Counting(code.Counting):
        digest = "unchanged"

        def after_update(self):
            super().after_update()
            seen.append((self.updates, self.tally.tolist(), self.settings.value_weight))

    seen = []
    folder = copied("run-own-algorithm", tmp_path)
    jailbreak_agents.selfplay(folder, algorithm=Counting, steps=384, resume=True, **TRAINED)
    assert seen == [(3, [3, 3], 0.5)]


def test_a_run_of_an_own_network_resumes(code, tmp_path):
    folder = copied("run-own-network", tmp_path)
    run = jailbreak_agents.selfplay(folder, network=code.Net, steps=384, resume=True, **TRAINED)
    assert [row["steps"] for row in run.evaluations] == [0, 256, 384]


def test_an_evaluation_opens_and_its_folder_resumes(tmp_path):
    stored = Evaluation.load(DATA / "evaluation.json")
    folder = copied("evaluate-resume", tmp_path)
    before = chunks_of(folder)
    again = evaluate("heuristic", players=2, deals=2, resume=folder)
    assert again.seed == stored.seed
    for key in ("score", "score_ci", "digest", "parts"):
        assert again.results[0][key] == stored.results[0][key]
    assert chunks_of(folder) == before
    assert "heuristic" in str(stored)


def test_an_official_evaluation_of_a_function_resumes_as_official(code, tmp_path, monkeypatch):
    monkeypatch.setattr(code.last_legal, "digest", "unchanged", raising=False)
    folder = copied("evaluate-resume-official", tmp_path)
    before = chunks_of(folder)
    result = evaluate(code.last_legal, resume=folder)
    assert result.seed == EXPECTED["official"]["seed"]
    assert result.results[0]["score"] == EXPECTED["official"]["score"]
    assert result.results[0]["official"]
    assert chunks_of(folder) == before


def test_a_duel_of_four_players_resumes(tmp_path):
    folder = copied("arena-resume-duel", tmp_path)
    before = chunks_of(folder)
    result = arena("heuristic", "greedy", players=4, deals=4, rounds=1, resume=folder)
    assert {key: result.results[0][key] for key in EXPECTED["duel"]} == EXPECTED["duel"]
    assert before.items() <= chunks_of(folder).items()
