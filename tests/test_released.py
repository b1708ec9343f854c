"""What releases 0.1.0 and 0.2.0 played and pickled, taken from their code."""

import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import torch

import jailbreak_agents
import released
from jailbreak_env import Game

DATA = Path(__file__).parent / "data" / "released"
SECOND = DATA.with_name("0.2.0")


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


@pytest.mark.slow
def test_a_model_zip_plays_as_it_did_and_leaves_the_callers_dice_alone():
    def dice():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = dice()
    policy = jailbreak_agents.load(DATA / "model.zip", allow_pickle=True)
    game = Game(2, seed=0)
    for move in [135, 171, 175, 13, 165, 175, 156, 165, 165, 135, 165, 175]:
        assert policy.act(game.view(game.to_move)) == move
        game.step(move)
    assert dice() == before


@pytest.mark.parametrize("name", released.IDS)
def test_a_pickled_game_and_view_keep_their_history(name):
    stored = pickle.loads((SECOND / "games.pickle").read_bytes())[name]
    game, view = stored["game"], stored["view"]
    assert game.position() == stored["position"]
    for each in (view, game.view(1), view.sample_game(0).view(1)):
        assert (str(each), each.observation.tolist()) == (stored["text"], stored["observation"])
        assert list(map(str, each.history)) == stored["history"]
    while not game.is_over:
        game.step(game.legal_actions()[0])
    assert game.scores == stored["final_scores"]


@pytest.mark.slow
def test_a_model_trained_through_gymnasium_plays_as_it_did():
    policy, game = jailbreak_agents.load(SECOND / "model.zip", allow_pickle=True), Game(2, seed=0)
    for move in json.loads((SECOND / "expected.json").read_text())["model_moves"]:
        assert policy.act(game.view(game.to_move)) == move
        game.step(move)
