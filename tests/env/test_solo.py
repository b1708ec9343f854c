"""The single-agent views: the Gymnasium environment and the native vector environment."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode

import jailbreak_env
from jailbreak_env import IllegalActionError
from playing import ENV_ID, TABLE_SIZES, aec_episodes, margins, pick, position, steady_action

MODES = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]


@pytest.mark.filterwarnings("ignore:.*The game is forfeited")
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_gymnasiums_own_check(players):
    check_env(gymnasium.make(ENV_ID, num_players=players).unwrapped, skip_render_check=True)


@pytest.mark.parametrize(
    "options",
    [
        {"num_players": 2, "reward": "win"},
        {"num_players": 3},
        {"num_players": 4, "hand_size": 3},
        {"num_players": 5, "hand_size": 5, "reward": "win"},
    ],
    ids=str,
)
def test_it_agrees_with_the_aec_environment(options):
    env = gymnasium.make(ENV_ID, opponents=steady_action, **options)
    rows, seats = [], []
    for episode in range(4):
        observation, info = env.reset(seed=None if episode else 3)
        seats.append(info["seat"])
        ended = False
        while not ended:
            seen = observation, info["action_mask"]
            assert env.unwrapped.action_masks().tolist() == seen[1].astype(bool).tolist()
            observation, reward, ended, _, info = env.step(steady_action(*seen))
            rows.append((*seen, reward, observation if ended else None))
    for found, expected in zip(rows, aec_episodes(3, seats, **options), strict=True):
        np.testing.assert_equal(found, expected)


def test_the_learner_is_paid_for_a_game_that_ends_after_it_has_escaped():
    env = gymnasium.make(ENV_ID, num_players=4, rounds=1)
    env.reset(options={"position": position([[3], [5, 5], [1, 8], [1, 4, 8]])})
    _, reward, terminated, _, info = env.step(2)
    assert (terminated, info["score"], info["action_mask"].sum()) == (True, 0, 1)
    assert env.unwrapped.action_masks().tolist() == (info["action_mask"] == 1).tolist()
    assert reward == pytest.approx(margins([0, 0, 2, 3])[0])


def test_the_learner_is_paid_for_a_round_that_ends_before_its_first_turn():
    env = gymnasium.make(ENV_ID, num_players=2, seat=1)
    _, info = env.reset(options={"position": position([[3], [1, 8, 8]])})
    assert env.step(info["action_mask"].argmax())[1] == pytest.approx(-3 / 12)


def test_the_seat_is_fixed_or_drawn_evenly():
    assert set(gymnasium.make_vec(ENV_ID, 50, seat=2).reset(seed=0)[1]["seat"]) == {2}
    seats = gymnasium.make_vec(ENV_ID, 4000).reset(seed=0)[1]["seat"]
    assert np.bincount(seats).tolist() == pytest.approx([1000] * 4, abs=100)


class Spy:
    def __init__(self):
        self.seats = set()

    def act(self, view):
        self.seats.add(view.seat)
        return view.legal_actions()[0]


def test_opponents_are_listed_from_the_learners_left():
    left, right = Spy(), Spy()
    env = gymnasium.make(ENV_ID, seat=2, opponents=[left, "random", right])
    _, info = env.reset(seed=0)
    for _ in range(10):
        info = env.step(info["action_mask"].argmax())[4]
    assert (left.seats, right.seats) == ({3}, {1})


def test_an_opponents_illegal_move_is_its_own_error_and_no_forfeit():
    env = gymnasium.make(ENV_ID, seat=1, opponents=lambda observation, mask: 175)
    with pytest.raises(IllegalActionError, match=r"policy .*'stop'"):
        env.reset(seed=0)
    with pytest.raises(IllegalActionError, match=r"call reset\(\)"):
        env.step(0)


@pytest.mark.parametrize("opponents", [3, Spy])
def test_what_is_no_policy(opponents):
    with pytest.raises(ValueError, match=r"not a policy|pass an instance"):
        gymnasium.make(ENV_ID, opponents=opponents)


def rollout(env, info, steps):
    rng, history = np.random.default_rng(0), []
    for _ in range(steps):
        history.append(env.step(pick(info["action_mask"], rng)))
        info = history[-1][4]
    return history


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("vector", [False, True])
def test_a_clone_plays_on_identically(clone, vector):
    env = gymnasium.make_vec(ENV_ID, 3) if vector else gymnasium.make(ENV_ID)
    info = rollout(env, env.reset(seed=0)[1], 5)[-1][4]
    steps = 100 if vector else 20
    assert data_equivalence(rollout(clone(env), info, steps), rollout(env, info, steps), exact=True)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "options", [{"num_players": 2}, {"hand_size": 3, "reward": "win"}], ids=str
)
def test_the_native_vector_is_gymnasiums_own_over_single_environments(mode, options):
    native = gymnasium.make_vec(ENV_ID, 4, autoreset_mode=mode, **options)
    stock = gymnasium.make_vec(ENV_ID, 4, "sync", {"autoreset_mode": mode}, **options)
    assert not isinstance(native, gymnasium.vector.SyncVectorEnv)
    assert native.metadata["autoreset_mode"] is mode
    assert native.observation_space == stock.observation_space
    assert native.action_space == stock.action_space
    starts = [env.reset(seed=[7, 8, 9, 10]) for env in (native, stock)]
    np.testing.assert_equal(*starts)
    found, expected = (rollout(env, starts[0][1], 150) for env in (native, stock))
    assert sum(step[2].sum() for step in found) >= 8
    for step in (*found, *expected):
        step[4]["final_obs"] = list(step[4].get("final_obs", []))
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("mode", MODES)
def test_no_mask_is_empty_and_a_finished_game_offers_one_action(mode):
    env, ends = gymnasium.make_vec(ENV_ID, 8, autoreset_mode=mode, on_illegal="raise"), 0
    for _, _, terminated, _, info in rollout(env, env.reset(seed=0)[1], 100):
        final = info.get("final_info", info)["action_mask"][terminated]
        assert info["action_mask"].any(axis=1).all() and (final.sum(axis=1) == 1).all()
        ends += len(final)
    assert ends >= 8


def test_gymnasiums_vector_wrappers_see_whole_episodes():
    wrappers = gymnasium.wrappers.vector
    env = wrappers.RecordEpisodeStatistics(gymnasium.make_vec(ENV_ID, 1, num_players=2, seat=0))
    steps = rollout(wrappers.NormalizeObservation(env), env.reset(seed=[3])[1], 200)
    single, rng = gymnasium.make(ENV_ID, num_players=2, seat=0), np.random.default_rng(0)
    (_, info), rewards = single.reset(seed=3), []
    for *_, terminated, _, infos in steps:
        action = pick(info["action_mask"], rng)
        if single.unwrapped.game.is_over:
            (_, info), rewards = single.reset(), []
            continue
        _, reward, _, _, info = single.step(action)
        rewards.append(reward)
        if terminated[0]:
            assert infos["episode"]["l"][0] == len(rewards)
            assert infos["episode"]["r"][0] == pytest.approx(sum(rewards))
    assert sum(step[2][0] for step in steps) >= 2


def test_a_list_seeds_each_game():
    env = gymnasium.make_vec(ENV_ID, 2)
    assert env.reset(seed=[6, 5])[0].tolist() == env.reset(seed=[5, 6])[0][::-1].tolist()
    with pytest.raises(ValueError, match="2 seeds"):
        env.reset(seed=[1])


def test_one_illegal_action_in_a_vector_moves_no_game_or_forfeits_its_own():
    strict, lenient = (
        gymnasium.make_vec(ENV_ID, 3, on_illegal=way) for way in ("raise", "forfeit")
    )
    masks = strict.reset(seed=0)[1]["action_mask"]
    lenient.reset(seed=0)
    actions = masks.argmax(axis=1)
    actions[1] = 175
    with pytest.raises(IllegalActionError, match="game 1: 'stop'"):
        strict.step(actions)
    assert strict.action_masks().tolist() == masks.astype(bool).tolist()
    with pytest.warns(UserWarning, match="game 1"):
        _, rewards, terminated, _, info = lenient.step(actions)
    for flags in (rewards < 0, terminated, info["illegal_action"]):
        assert flags.tolist() == [False, True, False]


def test_changing_a_vectors_arrays_changes_nothing():
    meddled, clean = (gymnasium.make_vec(ENV_ID, 2) for _ in range(2))
    meddled.reset(seed=0)
    info = clean.reset(seed=0)[1]
    for _ in range(60):
        actions = info["action_mask"].argmax(axis=1)
        found, expected = meddled.step(actions), clean.step(actions)
        np.testing.assert_equal(found, expected)
        for array in (*found[:4], *found[4].values()):
            array[:] = 1
        info = expected[4]


@pytest.mark.parametrize("own_seed", [{}, {"seed": 7}])
@pytest.mark.parametrize("make", [jailbreak_env.env, lambda **o: gymnasium.make(ENV_ID, **o)])
def test_a_position_leaves_the_sequence_of_deals_alone(make, own_seed):
    start = {"hands": [[3, 4, "L"], [1, 1, 8]], "cell": [2, 2, 5, 6, 7], "deck": [8, 3, 1]}

    def seeds(options):
        env = make(num_players=2)
        env.reset(seed=1)
        seen = []
        for each in (options, None, options, None):
            env.reset(options=each)
            seen.append(env.unwrapped.game.position()["seed"])
        return seen

    dealt, mixed = seeds(None), seeds({"position": start | own_seed})
    assert len(set(dealt)) == 4
    assert mixed[1::2] == dealt[1::2]
    assert mixed[::2] == ([7, 7] if own_seed else dealt[::2])
