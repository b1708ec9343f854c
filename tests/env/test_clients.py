"""What standard clients count on: Gymnasium's vector contract, seeds, copies and spaces."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from pettingzoo.utils.conversions import turn_based_aec_to_parallel

import jailbreak_env
from jailbreak_env import Batch, Game, hunt
from playing import ENV_ID, game_at, pick, position


def both_vectors(mode=AutoresetMode.NEXT_STEP, **arguments):
    sync = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}}
    return [
        gymnasium.make_vec(ENV_ID, 3, num_players=2, rounds=1, **how, **arguments)
        for how in ({"autoreset_mode": mode}, sync)
    ]


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_step_limits_partial_resets_and_seed_lists_equal_gymnasiums(mode):
    ours, theirs = both_vectors(mode, max_episode_steps=9, history=2)
    rng, truncations = np.random.default_rng(0), 0
    for seed in ([1, 2, 3], [5, None, 7]):
        np.testing.assert_equal(ours.reset(seed=seed), theirs.reset(seed=seed))
    for number in range(60):
        actions = pick(ours.action_masks(), rng)
        *ends, _ = step = ours.step(actions)
        np.testing.assert_equal(ends, theirs.step(actions)[:4])
        truncations += step[3].sum()
        if number % 7 == 6:
            mask = np.array([False, True, False])
            np.testing.assert_equal(
                *(e.reset(options={"reset_mask": mask}) for e in (ours, theirs))
            )
    assert truncations > 3


def test_a_vector_prints_in_human_mode(capsys):
    printed = []
    for vector in both_vectors(render_mode="human"):
        vector.step(vector.reset(seed=[0, 1, 2])[1]["action_mask"].argmax(axis=1))
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1] and printed[0].count("Tunnel") == 6


@pytest.mark.parametrize("make", [gymnasium.make, gymnasium.make_vec])
def test_np_random_seed_repeats_an_unseeded_start(make):
    env = make(ENV_ID)
    np.testing.assert_equal(env.reset(), make(ENV_ID).reset(seed=env.np_random_seed))


def test_a_refused_position_leaves_the_sequence_of_deals_alone():
    env, twin = (gymnasium.make(ENV_ID, num_players=2, rounds=1, seat=1) for _ in range(2))
    for each in (env, twin):
        each.reset(seed=1)
    for seed in (None, 9):
        with pytest.raises(ValueError, match="before the learner gets a turn"):
            env.reset(seed=seed, options={"position": position([[3], [1, 8]])})
    np.testing.assert_equal(env.reset(), twin.reset())


@pytest.mark.parametrize("kind", [ValueError, TypeError])
def test_an_unknown_keyword_is_refused_in_the_words_that_torchrl_looks_for(kind):
    with pytest.raises(kind, match="unexpected keyword argument 'frameskip'"):
        gymnasium.make(ENV_ID, frameskip=1)


def test_infos_that_a_wrapper_wrote_into_stay_as_they_were():
    env, kept = turn_based_aec_to_parallel(jailbreak_env.env(2)), []
    seen, _ = env.reset(seed=0)
    for _ in range(12):
        seen, *_, infos = env.step({a: o["action_mask"].argmax() for a, o in seen.items()})
        kept.append((infos, copy.deepcopy(infos)))
    assert all(infos == then for infos, then in kept)
    assert len({infos["player_0"]["active_agent"] for infos, _ in kept}) == 2


def test_a_seeded_action_space_samples_as_gymnasiums_does():
    ours, theirs = jailbreak_env.env().action_space("player_0"), gymnasium.spaces.Discrete(176)
    ours.seed(3), theirs.seed(3)
    rng = np.random.default_rng(0)
    for mask in [None, *(rng.random((300, 176)) < 0.015).astype(np.int8)]:
        got, expected = ours.sample(mask), theirs.sample(mask)
        assert (got, type(got)) == (expected, type(expected))
    with pytest.raises(AssertionError, match="0 or 1"):
        ours.sample(np.full(176, 2, np.int8))


def out_of_band(thing, read_only=False):
    """As Ray and Dask pass objects: the arrays arrive as windows on the sender's memory."""
    buffers = []
    data = pickle.dumps(thing, protocol=5, buffer_callback=buffers.append)
    windows = [buffer.raw().toreadonly() if read_only else buffer for buffer in buffers]
    return pickle.loads(data, buffers=windows)


def started(kind):
    if kind in ("game", "hunt"):
        return (Game if kind == "game" else hunt.Game)(seed=0)
    thing = {
        "batch": lambda: Batch(2, history=2, reuse_buffers=True),
        "aec": jailbreak_env.env,
        "single": lambda: gymnasium.make(ENV_ID),
        "vector": lambda: gymnasium.make_vec(ENV_ID, 2),
    }[kind]()
    thing.reset(seed=0)
    return thing


def first_legal(thing):
    if isinstance(thing, Batch):
        return thing.views().action_mask.argmax(axis=1)
    if hasattr(thing, "action_masks"):
        return thing.action_masks().argmax(axis=-1)
    return getattr(thing, "game", thing).legal_actions()[0]


@pytest.mark.parametrize("kind", ["game", "hunt", "batch", "aec", "single", "vector"])
@pytest.mark.parametrize("clone", [copy.copy, out_of_band, lambda x: out_of_band(x, True)])
def test_a_copy_shares_no_memory(kind, clone):
    thing = started(kind)
    thing.step(first_legal(thing))
    before, twin = pickle.dumps(thing), clone(thing)
    for _ in range(5):
        twin.step(first_legal(twin))
    assert pickle.dumps(thing) == before


def test_only_a_forfeit_is_called_one():
    finished = game_at([[3], [1, 8]], "play 3", options={"rounds": 1}).position()
    assert "game over, seat 0 wins" in str(Game.from_position(finished, rounds=3))
    for game in ("one_am", "hunt"):
        env = jailbreak_env.env(2, game=game, on_illegal="forfeit")
        env.reset(seed=0)
        env.game.states["legal"] = 0  # in Hunt, no move is illegal otherwise
        with pytest.warns(UserWarning, match="MaskableEvalCallback"):
            env.step(0)
        assert "forfeited by seat 0" in str(env.game)
