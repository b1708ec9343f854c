"""The script that copies a policy into a plain network."""

import importlib
from pathlib import Path

import pytest

from jailbreak_experiments import arena


@pytest.mark.slow
def test_a_copy_of_greedy_beats_random_play(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    imitate = importlib.import_module("imitate")
    monkeypatch.setattr(imitate, "GAMES", 64)
    monkeypatch.setattr(imitate, "BATCH_SIZE", 128)
    monkeypatch.setattr(imitate, "LAYERS", (64,))
    copy = imitate.fit(imitate.watch("greedy", steps=100, players=2)).policy()
    assert arena(copy, "random", deals=50, progress=False).results[0]["win_share"] > 0.9
