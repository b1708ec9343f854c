"""Hunt through the shared adapters."""

import subprocess
import sys

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, render_test, seed_test
from stable_baselines3.common.env_checker import check_env as sb3_check_env

from hunt_games import moments, played
from hunt_oracle import PACK
from jailbreak_env import IllegalActionError, hunt

ID = "jailbreak_env/Hunt-v0"


@pytest.mark.filterwarnings("ignore::UserWarning")  # advice about dictionary observations
@pytest.mark.parametrize("players", [2, 4, 10])
def test_pettingzoo_conformance(players):
    api_test(hunt.env(players), num_cycles=200)
    seed_test(lambda: hunt.env(players), num_cycles=50)


def test_pettingzoo_rendering_and_registry(capsys):
    render_test(hunt.env)
    assert "to hunt or pass" in capsys.readouterr().out
    assert pettingzoo.make("aec", ID, num_players=7).max_num_agents == 7


@pytest.mark.parametrize("players", [2, 10])
def test_gymnasium_and_sb3_conformance(players):
    env = gymnasium.make(ID, num_players=players).unwrapped
    check_env(env)
    sb3_check_env(env)


def test_importing_the_package_gives_hunt_and_compiles_nothing():
    program = f"""
import gc, gymnasium, jailbreak_env, numba
kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
print(jailbreak_env.hunt.env.__name__, gymnasium.spec({ID!r}).name, len(kernels) > 50)
print(sum(len(kernel.signatures) for kernel in kernels))
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.split() == ["env", "Hunt", "True", "0"], result.stderr


def finish(env, policy=lambda: 1):
    """Each agent's total reward, and how the game ended."""
    totals = dict.fromkeys(env.agents, 0.0)
    for agent in env.agent_iter():
        observation, reward, terminated, truncated, _ = env.last()
        assert env.observation_space(agent).contains(observation)
        assert env.state_space.contains(env.state())
        assert sum(env.rewards.values()) == pytest.approx(0) or terminated or truncated
        totals[agent] += reward
        env.step(None if terminated or truncated else policy())
    return list(totals.values()), (terminated, truncated)


@pytest.mark.parametrize("players", [2, 3, 10])
def test_margin_rewards_add_up_to_the_final_lead(players):
    env, chance = hunt.env(players), np.random.default_rng(0)
    for seed in range(5):
        env.reset(seed=seed)
        totals, ending = finish(env, lambda: int(chance.random() < 0.8))
        scores = np.array(env.unwrapped.game.scores)
        assert totals == pytest.approx((scores - (scores.sum() - scores) / (players - 1)) / 12)
        assert ending == (True, False)


@pytest.mark.parametrize(
    ("prisons", "expected"),
    [([[], [], []], [-0.5, -0.5, 1]), ([["AH"], [], []], [0.25, -0.5, 0.25])],
)
def test_the_most_points_win_and_equal_totals_share(prisons, expected):
    env = hunt.env(3, reward="win")
    position = {"hands": ["3C", "4C", "5C"], "reserve": ["6C"], "prisons": prisons}
    env.reset(options={"position": position})
    assert finish(env)[0] == pytest.approx(expected)


def test_truncation_is_not_termination_and_has_no_winner():
    env = hunt.env(2, reward="win", max_hunts=3)
    env.reset(seed=0)
    assert finish(env) == ([0, 0], (False, True))

    solo = gymnasium.make(ID, num_players=2, max_hunts=1, reward="win")
    solo.reset(seed=0)
    assert solo.step(1)[1:4] == (0, False, True)

    vector = gymnasium.make_vec(ID, 3, num_players=2, max_hunts=1)
    vector.reset(seed=0)
    _, _, terminated, truncated, _ = vector.step([1, 1, 1])
    assert truncated.all() and not terminated.any()

    batch = hunt.Batch(3, num_players=2, max_hunts=1, seed=0)
    batch.reset()
    assert not batch.step([1, 1, 1]).truncated.any()
    step = batch.step([1, 1, 1])
    assert step.truncated.all() and not step.terminated.any()


@pytest.mark.parametrize("threads", [1, 2])
def test_a_batch_plays_the_same_games_as_game(threads):
    batch = hunt.Batch(6, num_players=3, seed=list(range(10, 16)), threads=threads)
    chance = np.random.default_rng(0)
    games, step, ended = [hunt.Game(3, seed=10 + row) for row in range(6)], batch.reset(), 0
    for _ in range(200):
        for row, game in enumerate(games):
            assert step.to_move[row] == game.to_move
            assert np.array_equal(step.observation[row], game.view(game.to_move).observation)
        actions = (chance.random(6) < 0.8).astype(int)
        step = batch.step(actions)
        for row, game in enumerate(games):
            before = np.array(game.scores)
            game.step(actions[row])
            gain = game.scores - before
            assert step.rewards[row] == pytest.approx((3 * gain - gain.sum()) / 24, abs=1e-6)
            assert (step.scores[row].tolist(), step.terminated[row]) == (game.scores, game.is_over)
            if game.is_over:
                games[row], ended = batch.game(row), ended + 1
                assert (
                    games[row].position()
                    == hunt.Game(3, seed=games[row].position()["seed"]).position()
                )
    assert ended >= 6


def test_the_observation_of_a_worked_position():
    prisons = [["2D"], [], ["3C", "AH"], []]
    game = played("hp", hands="4C KD 5C 6C", reserve="7C 8C", prisons=prisons, opener=1)
    observation = game.view(3).observation
    seen = {name: observation[where] for name, where in hunt.OBSERVATION_SLICES.items()}
    marked = {name: np.flatnonzero(values).tolist() for name, values in seen.items()}

    assert [PACK[card] for card in marked["pot"]] == ["KD"]
    assert {*PACK} - {PACK[card] for card in marked["unseen"]} == {"2D", "3C", "AH", "KD"}
    assert seen["outlook"] * 48 == pytest.approx([3, 3, 2, 1])
    assert (marked["pot_best"], seen["pot_points"] * 8) == ([11], 4)
    # From seat 3, the seats come in the order 3, 0, 1, 2.
    by_seat = [marked[name] for name in ("to_move", "waiting", "opener", "hunted", "leading")]
    assert by_seat == [[0], [1], [2], [2], [2]]
    assert marked["seated"] == [0, 1, 2, 3]
    assert (seen["convicts"][:4] * 8).tolist() == [0, 1, 0, 2]
    assert (seen["scores"][:4] * 16).tolist() == [0, 8, 0, 4]
    assert (seen["reserve_size"] * 16, marked["small_reserve"], seen["out_size"] * 16) == (
        2,
        [2],
        43,
    )
    own = game.view(2).observation[hunt.OBSERVATION_SLICES["prison"]]
    assert [PACK[card] for card in np.flatnonzero(own)] == ["3C", "AH"]


def test_the_state_holds_the_whole_table():
    env = hunt.env(3)
    for game in moments(3, seed=2, hunt_chance=0.5):
        if game.is_over:
            break
        position = game.position()
        env.reset(options={"position": position})
        hidden = env.state()[len(game.view(0).observation) :]
        hands, (reserve, out, owner, depth) = (
            hidden[:170].reshape(10, 17),
            hidden[180:].reshape(4, 52),
        )
        for steps in range(3):
            seat = (game.to_move + steps) % 3
            card = position["hands"][seat]
            rank, suit = divmod(PACK.index(card), 4) if card else (None, None)
            assert np.flatnonzero(hands[steps]).tolist() == ([rank, 13 + suit] if card else [])
            pile = [PACK[c] for c in np.argsort(-depth) if owner[c] * 16 == steps + 1]
            assert pile == position["prisons"][seat]
        assert [PACK[c] for c in np.argsort(reserve) if reserve[c]] == position["reserve"]
        assert {PACK[c] for c in np.flatnonzero(out)} == set(position["out"])


def test_bad_input_gets_the_main_games_errors():
    env, batch = hunt.env(2), hunt.Batch(2, seed=[0, 1])
    with pytest.raises(IllegalActionError, match="call reset"):
        env.step(1)
    env.reset(seed=0)
    batch.reset()
    with pytest.raises(IllegalActionError, match="ids run from 0 to 1"):
        env.step(2)
    with pytest.raises(IllegalActionError, match="game 1: action 64 is out of range"):
        batch.step([1, 64])
    assert batch.game(0).position() == hunt.Game(seed=0).position()
    with pytest.raises(ValueError, match="unknown option 'hand_size'"):
        hunt.env(hand_size=3)
    with pytest.raises(ValueError, match="greedy does not play Hunt"):
        gymnasium.make(ID, opponents="greedy")
