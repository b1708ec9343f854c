import numpy as np
import pytest
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.vec_env import VecNormalize

from jailbreak_agents.sb3 import JailbreakVecEnv
from jailbreak_agents.sb3.pool import PoolVecEnv
from jailbreak_env import IllegalActionError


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


def test_a_pool_seats_its_latest_snapshots_and_never_the_learner():
    class Snapshot:
        def __init__(self):
            self.seats = set()

        def act(self, view):
            self.seats.add(view.seat)
            return view.legal_actions()[0]

    env, snapshots = PoolVecEnv(12, seed=0, num_players=3, seat=1), [Snapshot() for _ in range(3)]
    env.open_pool(2)
    for snapshot in snapshots:
        env.add_snapshot(snapshot)
    env.reset()
    for _ in range(6):
        env.step(env.action_masks().argmax(axis=1))
    assert [snapshot.seats for snapshot in snapshots] == [set(), {0, 2}, {0, 2}]
