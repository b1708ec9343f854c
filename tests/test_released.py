"""What release 0.1.0 played and pickled, taken from its code."""

import json
import pickle
from pathlib import Path

import pytest

import released

DATA = Path(__file__).parent / "data" / "released"


@pytest.mark.parametrize("case", released.CASES)
def test_a_seed_gives_the_same_games(case):
    assert released.digest(case) == json.loads((DATA / "play.json").read_text())[case]


@pytest.mark.parametrize("name", released.IDS)
def test_a_pickled_game_and_view_open_and_play_on(name):
    stored = pickle.loads((DATA / "games.pickle").read_bytes())[name]
    game, view = stored["game"], stored["view"]
    assert game.position() == stored["position"]
    assert game.options.get("opener", "rotate") == "rotate" and view.history == ()
    for each in (view, game.view(1), view.sample_game(0).view(1)):
        assert (str(each), each.observation.tolist()) == (stored["text"], stored["observation"])
    while not game.is_over:
        game.step(game.legal_actions()[0])
    assert game.scores == stored["final_scores"]
