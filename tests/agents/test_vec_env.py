import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecNormalize

from jailbreak_agents.sb3 import JailbreakVecEnv
from jailbreak_env import Game, IllegalActionError, hunt


def test_an_episode_reports_what_its_learner_was_paid():
    env = JailbreakVecEnv(6, seed=0, num_players=4)
    env.reset()
    totals, episodes = np.zeros(6), 0
    for _ in range(120):
        observations, rewards, dones, infos = env.step(get_action_masks(env).argmax(axis=1))
        totals += rewards
        for row in np.flatnonzero(dones):
            assert infos[row]["episode"]["r"] == pytest.approx(totals[row], abs=1e-5)
            assert (infos[row]["terminal_observation"] != observations[row]).any()
            totals[row], episodes = 0, episodes + 1
    assert episodes >= 6


def test_a_function_pays_the_learners_seat():
    env = JailbreakVecEnv(8, seed=0, num_players=3, reward=lambda end: -end.hands.sum(axis=2))
    env.reset()
    games = []
    while len(games) < 8:
        infos = env.step(env.action_masks().argmax(axis=1))[3]
        games += [info for info in infos if "episode" in info]
    assert [game["episode"]["r"] for game in games] == [-game["score"] for game in games]
    assert {game["seat"] for game in games} == {0, 1, 2}


def test_masks_pass_through_sb3s_wrappers():
    env = VecNormalize(JailbreakVecEnv(3, seed=0))
    env.reset()
    assert is_masking_supported(env)
    assert get_action_masks(env).shape == (3, 176)
    assert env.get_attr("render_mode") == [None] * 3


def test_an_illegal_action_raises_and_moves_no_game():
    env = JailbreakVecEnv(2, seed=0, seat=0)
    env.reset()
    masks = env.action_masks()
    with pytest.raises(IllegalActionError, match="game 1: 'stop'"):
        env.step(np.array([masks[0].argmax(), 175]))
    assert (env.action_masks() == masks).all()


def test_new_opponents_take_over_only_in_new_games():
    class Counting:
        moves = 0

        def act(self, view):
            self.moves += 1
            return view.legal_actions()[0]

    env, newcomer = JailbreakVecEnv(1, seed=0, num_players=2, rounds=1, seat=1), Counting()
    env.reset()
    VecNormalize(env).env_method("set_opponents", newcomer)
    while newcomer.moves == 0:
        ended = env.step(env.action_masks().argmax(axis=1))[2]
        assert ended[0] == (newcomer.moves > 0)


def test_opponents_cannot_be_changed_in_some_games_only():
    with pytest.raises(ValueError, match="leave out `indices`"):
        JailbreakVecEnv(2).env_method("set_opponents", "random", indices=0)


@pytest.mark.parametrize(("game", "game_type"), [("one_am", Game), ("hunt", hunt.Game)])
def test_each_table_is_rendered_as_its_learner_sees_it(game, game_type):
    def rendered(mode):
        env = JailbreakVecEnv(2, seed=[3, 4], seat=0, game=game, render_mode=mode)
        env.reset()
        return env.render()

    pictures = [game_type(seed=seed).picture(0) for seed in (3, 4)]
    assert rendered("ansi") == f"{pictures[0]}\n\n{pictures[1]}"
    np.testing.assert_equal(rendered("rgb_array"), np.vstack([each.image() for each in pictures]))


def test_an_unseeded_seed_call_follows_numpy_as_other_vec_envs_do():
    def first_observations():
        env = JailbreakVecEnv(2)
        set_random_seed(3)
        env.seed()
        return env.reset()

    np.testing.assert_equal(first_observations(), first_observations())


def test_models_with_nearby_seeds_share_no_deal():
    def deals(seed):
        env = JailbreakVecEnv(64, seat=0)
        MaskablePPO("MlpPolicy", env, n_steps=2, seed=seed)
        return {row.tobytes() for row in env.reset()}

    assert len(deals(0) | deals(1) | deals(2)) == 3 * 64
    assert deals(1) == deals(1)


def test_a_list_gives_each_row_the_game_of_its_own_seed():
    env = JailbreakVecEnv(3, seat=0, seed=[7, 99, 8])
    np.testing.assert_equal(env.reset(), [Game(seed=s).view(0).observation for s in (7, 99, 8)])
    seeds = env.seed(7)
    np.testing.assert_equal(env.reset(), [Game(seed=s).view(0).observation for s in seeds])
    with pytest.raises(ValueError, match="list 3 seeds"):
        env.seed([1, 2])


def test_evaluation_under_vec_normalize_gives_the_true_return():
    class LowestLegal:
        def predict(self, observations, action_masks, **_):
            return action_masks.argmax(axis=1), None

    stock = make_vec_env("jailbreak_env/Jailbreak-v0", 2, 5, env_kwargs={"num_players": 2})
    ours, theirs = (
        evaluate_policy(LowestLegal(), VecNormalize(env), 4, warn=False)[0]
        for env in (JailbreakVecEnv(2, seed=[5, 6], num_players=2), stock)
    )
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_a_history_is_a_dict_observation_that_maskable_ppo_learns_from():
    env = JailbreakVecEnv(2, seed=0, num_players=2, rounds=1, history=4)
    assert env.reset()["history"].shape == (2, 4, 40)
    with pytest.raises(ValueError, match="MaskableEvalCallback"):
        env.step(np.array([175, 175]))
    model = MaskablePPO("MultiInputPolicy", env, n_steps=32, batch_size=64, n_epochs=1).learn(64)
    assert len(model.ep_info_buffer) > 0
