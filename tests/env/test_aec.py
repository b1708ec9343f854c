"""The PettingZoo environment."""

import copy
import pickle
import random

import numpy as np
import pettingzoo
import pytest
from pettingzoo.test import api_test, seed_test

import jailbreak_env
from jailbreak_env import Game
from playing import ENV_ID, TABLE_SIZES, eager_action, margins, position, win_rewards


@pytest.mark.filterwarnings("ignore:Observation.*(NumPy array|probably should be)")
@pytest.mark.parametrize("reward", ["margin", "win"])
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_pettingzoos_own_checks(players, reward):
    api_test(jailbreak_env.env(num_players=players, reward=reward), num_cycles=200)
    seed_test(lambda: jailbreak_env.env(num_players=players, reward=reward), num_cycles=50)


def test_it_is_registered():
    assert pettingzoo.make("aec", ENV_ID, num_players=3).possible_agents[-1] == "player_2"


@pytest.mark.parametrize("reward", ["margin", "win"])
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_rewards_masks_and_endings_follow_the_game(players, reward):
    env, rng = jailbreak_env.env(players, reward=reward), random.Random(0)
    for seed in range(3):
        env.reset(seed=seed)
        game, owed = Game(players, seed=seed), np.zeros(players)
        for agent in env.agent_iter():
            seen, paid, terminated, truncated, info = env.last()
            seat = env.possible_agents.index(agent)
            assert paid == pytest.approx(owed[seat])
            assert (terminated, truncated) == (game.is_over, False)
            assert info == {"score": game.scores[seat], "illegal_action": False}
            assert np.flatnonzero(seen["action_mask"]).tolist() == game.legal_actions()
            if terminated:
                assert env.state_space.contains(env.state())
                env.step(None)
                continue
            assert seat == game.to_move
            assert env.agents == env.possible_agents
            assert not env.observe(f"player_{(seat + 1) % players}")["action_mask"].any()

            action, before = eager_action(game.legal_actions(), rng), game.scores
            game.step(action)
            env.step(action)
            if reward == "margin":
                due = margins(np.subtract(game.scores, before))
            else:
                due = win_rewards(game.scores) if game.is_over else [0] * players
            assert list(env.rewards.values()) == pytest.approx(due)
            owed[seat] = 0
            owed += due
        assert game.is_over and not env.agents


@pytest.mark.parametrize(
    ("reward", "expected"), [("margin", [2 / 12, 0.5 / 12, -2.5 / 12]), ("win", [0.25, 0.25, -0.5])]
)
def test_rewards_of_a_shared_win(reward, expected):
    env = jailbreak_env.env(3, reward=reward)
    table = position([[3], [1], [5, 5, "L"]], round=3, scores=[5, 4, 4], to_move=0)
    env.reset(options={"position": table})
    env.step(2)
    assert list(env.rewards.values()) == pytest.approx(expected)


def test_state_is_the_movers_observation_and_then_the_hidden_cards():
    env = jailbreak_env.env(3)
    env.reset(options={"position": position([[3, 3], [1], [5, "L"]], deck=[8, "L", 1], to_move=1)})
    observation, hands, seat, deck = np.split(env.state(), [200, 236, 241])
    assert observation.tolist() == env.observe("player_1")["observation"].tolist()
    assert (hands * 2).tolist() == [0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 2] + [0] * 24
    assert seat.tolist() == [0, 1, 0, 0, 0]
    assert (deck * 8).tolist() == [8, 9, 1] + [0] * 125


def test_spaces_are_cached_and_the_same_for_every_table():
    small, large = jailbreak_env.env(2, hand_size=3), jailbreak_env.env(5)
    assert small.observation_space("player_0") is small.observation_space("player_0")
    assert small.observation_space("player_0") == large.observation_space("player_4")
    assert small.action_space("player_0").n == 176


def rest_of_game_and_next(env):
    history = []
    for _ in range(2):
        for _ in env.agent_iter():
            seen, reward, terminated, _, _ = env.last()
            history.append((seen["observation"].tolist(), reward))
            env.step(None if terminated else seen["action_mask"].argmax())
        env.reset()
    return history


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_clone_plays_on_identically(clone):
    env = jailbreak_env.env()
    env.reset()
    for _ in range(60):
        env.step(env.last()[0]["action_mask"].argmax())
    assert rest_of_game_and_next(clone(env)) == rest_of_game_and_next(env)


def test_arrays_are_fresh():
    env = jailbreak_env.env()
    env.reset(seed=0)

    def arrays():
        return [*env.observe("player_0").values(), env.state()]

    before = [array.tolist() for array in arrays()]
    for array in arrays():
        array[:] = 1
    kept = arrays()
    env.step(kept[1].argmax())
    arrays()
    assert [array.tolist() for array in kept] == before


def test_an_unseeded_reset_deals_a_new_game():
    env = jailbreak_env.env()
    env.reset(seed=0)
    env.reset()
    assert env.game.position()["hands"] not in [Game(seed=s).position()["hands"] for s in (0, 1)]


def test_the_text_shows_the_movers_hand_alone():
    env = jailbreak_env.env(2, render_mode="ansi")
    env.reset(options={"position": position([[3, 4, "L"], [5, 5, 5, 5]], tunnel=[1, 2])})
    text = env.render()
    assert "3 4 L" in text and "Tunnel: 1 2" in text and "4 cards" in text
    assert "5 5" not in text
