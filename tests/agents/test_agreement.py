"""Stable-Baselines3's view of the game is the one that the other APIs give."""

import gymnasium
import numpy as np
import pytest
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from jailbreak_agents.sb3 import JailbreakVecEnv
from jailbreak_env import IllegalActionError
from playing import ENV_ID, TABLE_SIZES, pick

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("ignore:.*The game is forfeited")
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_sb3s_own_check(players):
    check_env(gymnasium.make(ENV_ID, num_players=players))


@pytest.mark.parametrize(
    "options",
    [
        {"num_players": 2},
        {"num_players": 3, "reward": "win", "seat": 2, "opponents": ["random", "greedy"]},
        {"num_players": 4, "hand_size": 3},
        {"num_players": 5, "rounds": 1},
    ],
    ids=str,
)
def test_the_native_vec_env_is_sb3s_own_over_single_environments(options):
    native = JailbreakVecEnv(3, seed=[9, 10, 11], **options)
    stock = DummyVecEnv([lambda: Monitor(gymnasium.make(ENV_ID, **options))] * 3)
    stock.seed(9)
    np.testing.assert_equal(native.reset(), stock.reset())
    rng, ends = np.random.default_rng(0), 0
    for _ in range(130):
        masks = get_action_masks(native)
        np.testing.assert_equal(masks, get_action_masks(stock))
        actions = pick(masks, rng)
        (*found, infos), (*expected, stock_infos) = native.step(actions), stock.step(actions)
        np.testing.assert_equal(found, expected)
        for row in np.flatnonzero(found[2]):
            info, stock_info, ends = infos[row], stock_infos[row], ends + 1
            episode = {key: stock_info["episode"][key] for key in "rl"}
            assert info.pop("episode") == pytest.approx(episode, abs=1e-5)
            np.testing.assert_equal(info, {key: stock_info[key] for key in info})
            assert "terminal_observation" in info
    assert ends >= 6


def test_an_illegal_action_names_its_game_and_moves_none():
    env, twin = (JailbreakVecEnv(3, seed=0) for _ in range(2))
    env.reset(), twin.reset()
    actions = env.action_masks().argmax(axis=1)
    with pytest.raises(IllegalActionError, match="game 2: 'stop'"):
        env.step(np.array([*actions[:2], 175]))
    np.testing.assert_equal(env.step(actions), twin.step(actions))
