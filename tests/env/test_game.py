"""`Game`: copies, seeds, positions and names of moves."""

import copy
import json
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

from jailbreak_env import Game, action_id, action_name
from playing import eager_action, game_at, margins, moments, position, random_options, win_rewards


def play_out(game):
    rng, tables = random.Random(0), []
    while not game.is_over:
        game.step(rng.choice(game.legal_actions()))
        tables.append(game.position())
    return tables


@pytest.mark.parametrize(
    "clone",
    [
        Game.copy,
        copy.copy,
        copy.deepcopy,
        lambda game: pickle.loads(pickle.dumps(game)),
        lambda game: Game.from_position(json.loads(json.dumps(game.position()))),
    ],
    ids=["copy", "copy.copy", "deepcopy", "pickle", "position"],
)
def test_a_clone_taken_mid_turn_plays_on_identically_and_alone(clone):
    game = next(game for game in moments(0) if game.view(0).phase == "last_pass_draw")
    twin, before = clone(game), game.position()
    future = play_out(twin)
    assert game.position() == before
    assert play_out(game) == future


def test_a_position_restores_every_moment_of_every_variant():
    rng = random.Random(1)
    for seed in range(25):
        options = random_options(rng)
        for game in moments(seed, **options):
            twin = Game.from_position(game.position(), **options)
            assert twin.position() == game.position()
            assert twin.legal_actions() == game.legal_actions()
            assert twin.view(0).observation.tolist() == game.view(0).observation.tolist()


@pytest.mark.slow
def test_a_seed_gives_the_same_game_in_another_process():
    script = (
        "import json, jailbreak_env\n"
        "game = jailbreak_env.Game(seed=11)\n"
        "while not game.is_over: game.step(game.legal_actions()[0])\n"
        "print(json.dumps(game.position()))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    game = Game(seed=11)
    while not game.is_over:
        game.step(game.legal_actions()[0])
    assert json.loads(output.stdout) == game.position()


def test_unseeded_games_differ():
    assert Game().position() != Game().position()


def test_changing_what_a_game_returns_changes_nothing():
    game = Game(seed=0)
    view, before = game.view(0), (game.position(), game.options, game.legal_actions())
    for value in (game.scores, game.options, game.legal_actions(), game.position()["hands"][0]):
        value.clear()
    view.observation[:], view.action_mask[:] = 0, 0
    assert (game.position(), game.options, game.legal_actions()) == before
    assert view.observation.any() and view.action_mask.any()


def test_a_position_needs_only_hands_cell_and_deck():
    table = game_at([[3, 4, "L"], [1, 1, 8]]).position()
    assert [table[key] for key in ("tunnel", "to_move", "round", "scores")] == [[], 0, 1, [0, 0]]
    assert game_at([[3], [4]], round=2).to_move == 1


def test_cards_that_a_position_leaves_out_have_been_played():
    played = game_at([[3, 4, "L"], [1, 1, 8]]).view(0).played
    assert (len(played), played.count(1), played.count(5), played.count("L")) == (26, 2, 5, 1)


def test_the_seed_of_a_position_deals_its_later_rounds():
    def second_deal(**seed):
        game = Game.from_position(position([[3], [4]], seed=1), **seed)
        game.step("play 3")
        return game.position()["deck"]

    assert second_deal() == second_deal(seed=1) != second_deal(seed=2)


@pytest.mark.parametrize("kind", [int, np.int64, np.uint8, np.array, action_name])
def test_an_action_is_any_integer_or_a_name(kind):
    assert game_at([[3, 4, 5, 8], [1]], kind(137)).view(0).hand == [8]


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("  PLAY 5  4\t3 ", "play 3 4 5"),
        ("play 3,4,5", "play 3 4 5"),
        ("play 345", "play 3 4 5"),
        ("play 3 l4 5", "play 3 4 5"),
        ("shoot L6", "shoot 6"),
        ("Draw L", "draw leader"),
    ],
)
def test_names_may_be_typed_loosely(spelling, name):
    assert action_name(action_id(spelling)) == name


@pytest.mark.parametrize("players", [2, 5])
def test_a_step_returns_what_each_seat_earned(players):
    game, twin, rng = Game(players, seed=1), Game(players, seed=1), random.Random(0)
    while not game.is_over:
        before, action = game.scores, eager_action(game.legal_actions(), rng)
        paid, won = game.step(action), twin.step(action, reward="win")
        assert paid.tolist() == pytest.approx(margins(np.subtract(game.scores, before)))
        assert won.tolist() == pytest.approx(
            win_rewards(game.scores) if game.is_over else [0] * players
        )
    assert won.any()


def test_an_unknown_reward_makes_no_move():
    game = Game(seed=0)
    with pytest.raises(ValueError, match="reward must be one of"):
        game.step(game.legal_actions()[0], reward="points")
    assert game.view(0).history == ()


def test_a_draw_from_the_cell_that_names_no_card_is_not_one_from_the_deck():
    game = game_at([[3, 4], [1, 8]], "play 3")
    assert game.spec.read_typed(game.states[0], "take the 2 from the cell") == "draw 2"
    with pytest.raises(ValueError, match="say which card"):
        game.spec.read_typed(game.states[0], "draw from the cell")
