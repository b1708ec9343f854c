"""`Batch`: agreement, buffers, threads, processes and refusals."""

import copy
import dataclasses
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import jailbreak_env
from jailbreak_env import Batch, IllegalActionError
from playing import TABLE_SIZES, pick, steady_action

WAYS = [{}, {"threads": 3}, {"reuse_buffers": True}, {"threads": 2, "reuse_buffers": True}]


def rollout(batch, step, steps=140):
    rng, history = np.random.default_rng(0), []
    for _ in range(steps):
        step = batch.step(pick(step.action_mask, rng))
        history.append(dataclasses.asdict(step))
    return history


def positions(batch):
    return [batch.game(index).position() for index in range(batch.num_envs)]


@pytest.mark.parametrize("reward", ["margin", "win"])
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_it_agrees_with_the_aec_environment(players, reward):
    options = {"num_players": players, "reward": reward, "hand_size": 6, "rounds": 2}
    batch = Batch(2, seed=[40, 41], full_state=True, **options)
    envs = [jailbreak_env.env(**options) for _ in range(2)]
    for index, env in enumerate(envs):
        env.reset(seed=40 + index)
    step, ends = batch.reset(), 0
    while ends < 4:
        for index, env in enumerate(envs):
            seen = env.last()[0]
            assert step.observation[index].tolist() == seen["observation"].tolist()
            assert step.action_mask[index].tolist() == seen["action_mask"].tolist()
            assert step.state[index].tolist() == env.state().tolist()
            assert env.agent_selection == f"player_{step.to_move[index]}"
        actions = list(map(steady_action, step.observation, step.action_mask))
        step = batch.step(actions)
        for index, env in enumerate(envs):
            env.step(actions[index])
            assert step.rewards[index].tolist() == pytest.approx(list(env.rewards.values()))
            assert step.scores[index].tolist() == env.game.scores
            assert (step.terminated[index], step.truncated[index]) == (env.game.is_over, False)
            if env.game.is_over:
                ends += 1
                env.reset()


@pytest.mark.parametrize("way", [*WAYS[1:], {"threads": 50}, {"on_illegal": "forfeit"}], ids=str)
def test_threads_and_buffers_never_change_the_results(way):
    plain, other = (Batch(7, seed=1, full_state=True, **each) for each in ({}, way))
    expected = rollout(plain, plain.reset())
    assert sum(step["terminated"].sum() for step in expected) >= 7
    np.testing.assert_equal(rollout(other, other.reset()), expected)


@pytest.mark.parametrize("reuse", [False, True])
def test_arrays_are_fresh_unless_reuse_is_asked_for(reuse):
    batch, twin = (Batch(3, seed=0, reuse_buffers=reuse) for _ in range(2))
    first, actions = batch.reset(), twin.reset().action_mask.argmax(axis=1)
    arrays = {name: getattr(first, name) for name in dataclasses.asdict(first) if name != "state"}
    for array in arrays.values():
        array[:] = 1
    first.observation = np.zeros(1)
    second = batch.step(actions)
    np.testing.assert_equal(dataclasses.asdict(second), dataclasses.asdict(twin.step(actions)))
    assert {np.shares_memory(getattr(second, name), old) for name, old in arrays.items()} == {reuse}


def test_reset_goes_on_to_new_games_unless_it_is_given_a_seed():
    batch = Batch(2, seed=8)
    first = batch.reset().observation.tolist()
    assert batch.reset().observation.tolist() != first
    assert batch.reset(seed=8).observation.tolist() == first
    assert Batch(2, seed=2**64 - 1).reset().observation.shape == (2, 200)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda batch: pickle.loads(pickle.dumps(batch))])
@pytest.mark.parametrize("way", WAYS, ids=str)
def test_a_clone_plays_on_identically(clone, way):
    batch = Batch(3, seed=0, **way)
    step = copy.deepcopy(batch.step(batch.reset().action_mask.argmax(axis=1)))
    np.testing.assert_equal(rollout(clone(batch), step, 60), rollout(batch, step, 60))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_carries_on_from_a_threaded_parent(method):
    batch = Batch(4, seed=0, threads=2)
    actions = batch.step(batch.reset().action_mask.argmax(axis=1)).action_mask.argmax(axis=1)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        in_child = pool.submit(batch.step, actions).result(timeout=600)
    np.testing.assert_equal(dataclasses.asdict(in_child), dataclasses.asdict(batch.step(actions)))


@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize("action", [175, 176, 192, -1, 2**40, -(2**63)])
def test_one_illegal_action_names_its_game_and_moves_none(way, action):
    batch = Batch(6, seed=0, **way)
    step = batch.reset()
    before, shown = positions(batch), dataclasses.asdict(step)
    actions = step.action_mask.argmax(axis=1)
    actions[5] = action
    with pytest.raises(IllegalActionError, match=r"^game 5: .*Legal moves for seat 0: play"):
        batch.step(actions)
    assert positions(batch) == before
    np.testing.assert_equal(dataclasses.asdict(step), shown)


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda actions: actions[:2], r"shape \(3,\), not \(2,\)"),
        (lambda actions: actions[:, None], r"not \(3, 1\)"),
        (lambda actions: actions[0], r"not \(\)"),
        (lambda actions: actions.astype(float), "float64"),
        (lambda actions: actions.astype(bool), "bool"),
        (lambda actions: actions.astype(object), "object"),
        (lambda actions: None, "integer ids"),
        (lambda actions: [], r"shape \(3,\), not \(0,\)"),
        (lambda actions: [*actions[:2], True], "game 2: True"),
        (lambda actions: [*actions[:2], None], "game 2: None"),
        (lambda actions: [*actions[:2], [1]], r"game 2: \[1\]"),
        (lambda actions: [*actions[:2], 2**70], "game 2: .*out of range"),
    ],
)
def test_wrong_shapes_and_dtypes_are_refused(spoil, why):
    batch = Batch(3, seed=0)
    actions, before = batch.reset().action_mask.argmax(axis=1), positions(batch)
    with pytest.raises(IllegalActionError, match=why):
        batch.step(spoil(actions))
    assert positions(batch) == before


@pytest.mark.parametrize(
    "recast",
    [
        tuple,
        lambda actions: actions.astype(np.uint8),
        lambda actions: actions.astype(">i4"),
        lambda actions: np.repeat(actions, 2)[::2],
        lambda actions: np.broadcast_to(actions, (3,)),
        lambda actions: [np.uint64(actions[0]), np.int8(actions[1]), np.array(actions[2])],
    ],
)
def test_any_integers_will_do(recast):
    batch, twin = Batch(3, seed=0), Batch(3, seed=0)
    batch.step(recast(batch.reset().action_mask.argmax(axis=1)))
    twin.step(twin.reset().action_mask.argmax(axis=1))
    assert positions(batch) == positions(twin)


@pytest.mark.parametrize("count", [0, -1, 2.0, True, 10**7 + 1])
def test_the_number_of_games_is_checked(count):
    with pytest.raises(ValueError, match="num_envs"):
        Batch(count)


def test_a_forfeit_restarts_its_own_game_alone():
    batch = Batch(3, num_players=2, seed=0, on_illegal="forfeit", reward="win")
    actions = batch.reset().action_mask.argmax(axis=1)
    actions[1] = 175
    with pytest.warns(UserWarning, match="game 1"):
        step = batch.step(actions)
    assert step.terminated.tolist() == step.illegal_action.tolist() == [False, True, False]
    assert step.rewards.tolist() == [[0, 0], [-1, 1], [0, 0]]
    assert [table["phase"] for table in positions(batch)] == ["draw", "turn", "draw"]


def test_a_game_takes_at_most_512_bytes():
    assert Batch(1)._games.states.itemsize <= 512
