"""The algorithm that trained `champion-v2`'s scout, with a tiny budget."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from jailbreak_agents import load, selfplay
from jailbreak_env import Game


@pytest.mark.slow
def test_a_scout_learns_its_teachers_choices(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    tiny = {"players": 2, "games": 64, "rollout": 8, "batch_size": 128, "eval_deals": 1}
    algorithm = importlib.import_module("fit_scout").Scout
    scout = selfplay(tmp_path, algorithm=algorithm, steps=20_000, move_layers=32, **tiny).policy
    views = [Game(2, seed=seed).view(0) for seed in range(100)]
    agreement = np.mean(scout.act_batch(views) == load("champion-v1").act_batch(views))
    assert agreement > 3 * np.mean([1 / len(view.legal_actions()) for view in views])
