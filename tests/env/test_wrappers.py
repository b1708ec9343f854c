import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from jailbreak_env import IllegalActionError
from jailbreak_env.wrappers import MaskInObservation, NearestLegalAction, nearest_legal


def make(**options):
    return gymnasium.make(
        "jailbreak_env/Jailbreak-v0", num_players=2, on_illegal="raise", **options
    )


def test_the_mask_belongs_to_the_observation_beside_it():
    env, plain = MaskInObservation(make()), make()
    seen, _ = env.reset(seed=3)
    observation, info = plain.reset(seed=3)
    over = False
    while not over:
        assert seen in env.observation_space
        assert np.array_equal(seen["obs"], observation)
        assert np.flatnonzero(seen["mask"]).tolist() == plain.unwrapped.game.legal_actions()
        action = info["action_mask"].argmax()
        seen, *_ = env.step(action)
        observation, _, over, _, info = plain.step(action)
    assert seen in env.observation_space
    assert seen["mask"].sum() == 1


@pytest.mark.parametrize(("action", "played"), [(0, 2), (2, 2), (4, 2), (5, 6), (7, 7), (9, 7)])
def test_nearest_legal(action, played):
    assert nearest_legal(action, np.array([0, 0, 1, 0, 0, 0, 1, 1, 0, 0])) == played


@pytest.mark.parametrize("action", [-1, 3, 1.0, True, "pass", None])
def test_only_action_ids_are_replaced(action):
    with pytest.raises(IllegalActionError, match="from 0 to 2"):
        nearest_legal(action, np.ones(3))


def test_an_empty_mask_is_refused():
    with pytest.raises(IllegalActionError, match="no action"):
        nearest_legal(0, np.zeros(3))


def test_unmasked_play_finishes_the_game():
    env = NearestLegalAction(make())
    env.reset(seed=0)
    env.action_space.seed(0)
    while not env.step(env.action_space.sample())[2]:
        pass
    assert env.unwrapped.game.position()["round"] == 3
    with pytest.raises(IllegalActionError, match="call reset"):
        env.step(0)


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped version")
def test_the_stock_checker_accepts_both_wrappers():
    check_env(MaskInObservation(NearestLegalAction(make())), skip_render_check=True)
