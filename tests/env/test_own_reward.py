"""A user's reward function: what it is told, that all interfaces pay it alike, and its faults."""

import copy

import gymnasium
import numpy as np
import pytest

import jailbreak_env
from jailbreak_env import STATE_SLICES, Batch, Game, IllegalActionError, action_id, records
from jailbreak_env.engine import batch as batch_module
from jailbreak_env.engine.play import deal
from jailbreak_env.engine.policy import as_player
from jailbreak_env.one_am.game import SPEC
from playing import ENV_ID, game_at, moments, pick, steady_action

SMALL = {"num_players": 3, "hand_size": 5, "copies": 3, "rounds": 2}


def margin(end):
    """The built-in reward, written as a user would."""
    points = end.hands.sum(axis=2)
    others = (points.sum(axis=1, keepdims=True) - points) / (points.shape[1] - 1)
    return (others - points) / 12


def face_value(end):
    return -(end.hands[:, :, :8] @ np.arange(1, 9))


@pytest.mark.parametrize("rounds", [1, 2])
def test_it_is_told_the_cards_left_although_a_new_round_is_dealt(rounds):
    told = []
    game = game_at([[3, 4], [1, 8, 8, "L"]], options={"rounds": rounds})
    rewards = game.step("play 3 4", reward=lambda end: told.append(end) or face_value(end))
    (end,) = told
    assert end.hands.tolist() == [[[0] * 9, [1, 0, 0, 0, 0, 0, 0, 2, 1]]]
    assert end.totals.tolist() == [[0, 4]] and end.game_over.tolist() == [rounds == 1]
    assert rewards.tolist() == [0, -17]


@pytest.mark.filterwarnings("ignore:.*forfeited")
@pytest.mark.parametrize("threads", [1, 2])
def test_a_batch_pays_it_as_it_pays_margins_forfeits_included(threads, monkeypatch):
    monkeypatch.setattr(batch_module, "GAMES_PER_THREAD", 8)
    settings = {"seed": 1, "on_illegal": "forfeit", "threads": threads, **SMALL}
    built_in, own = Batch(32, **settings), Batch(32, reward=margin, **settings)
    step, rng, forfeits, ends = built_in.reset(), np.random.default_rng(0), 0, 0
    own.reset()
    for _ in range(80):
        actions = np.where(rng.random(32) < 0.02, 127, pick(step.action_mask, rng))
        own = copy.deepcopy(own)
        step, same = built_in.step(actions), own.step(actions)
        assert same.rewards == pytest.approx(step.rewards, abs=1e-5)
        assert (same.observation == step.observation).all()
        forfeits += step.illegal_action.sum()
        ends += step.terminated.sum()
    assert 0 < forfeits < ends


@pytest.mark.filterwarnings("ignore:.*forfeited")
@pytest.mark.parametrize("opponents", ["greedy", steady_action])
def test_a_learner_is_paid_it_against_any_opponents(opponents):
    def earned(reward):
        settings = {"reward": reward, "opponents": opponents, **SMALL}
        rng, paid = np.random.default_rng(0), []
        vector = gymnasium.make_vec(ENV_ID, 4, max_episode_steps=9, **settings)
        _, infos = vector.reset(seed=0)
        for _ in range(40):
            _, rewards, _, _, infos = vector.step(pick(infos["action_mask"], rng))
            paid += rewards.tolist()
        solo = gymnasium.make(ENV_ID, **settings)
        (_, info), over = solo.reset(seed=0), False
        while not over:
            _, reward, over, _, info = solo.step(pick(info["action_mask"], rng))
            paid.append(reward)
        solo.reset()
        return [*paid, solo.step(127)[1]]

    assert np.count_nonzero(earned("margin")) > 4
    assert earned(margin) == pytest.approx(earned("margin"))


def test_the_play_loop_and_pettingzoo_add_up_every_round():
    def final_totals(end):
        return end.totals * end.game_over[:, None] + 1000

    seats = deal([as_player("random", SPEC)], SMALL, range(70), 0, reward=final_totals)
    seats.play()
    assert (seats.games.rewards == seats.games.states["scores"][:, :3] + 2000).all()

    env = jailbreak_env.env(reward=final_totals, **SMALL)
    env.reset(seed=0)
    earned = dict.fromkeys(env.agents, 0)
    for agent in env.agent_iter():
        seen, reward, over, _, _ = env.last()
        earned[agent] += reward
        env.step(None if over else steady_action(seen["observation"], seen["action_mask"]))
    assert list(earned.values()) == [score + 2000 for score in env.game.scores]


def test_a_forfeit_ends_each_round_that_is_left_with_the_whole_pack():
    told = []
    env = jailbreak_env.env(
        reward=lambda end: told.append(end) or face_value(end), on_illegal="forfeit", **SMALL
    )
    env.reset(seed=0)
    with pytest.warns(UserWarning, match="forfeited"):
        env.step(action_id("stop"))
    assert list(env.rewards.values()) == [-2 * 3 * 36, 0, 0]
    assert told[0].totals.tolist() == [[27, 0, 0], [54, 0, 0]]
    assert told[0].game_over.tolist() == [False, True]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda end: end.totals[:, 0], r"returned shape \(1,\).*shape \(1, 3\)"),
        (lambda end: None, "returned None"),
        (lambda end: end.totals * np.nan, "returned .nan, nan, nan. for the hands"),
        (lambda end: end.totals * 1e300, "must be finite"),
    ],
)
def test_a_wrong_answer_is_reported_at_the_function_and_then_needs_a_reset(answer, words):
    batch = Batch(1, seed=0, reward=answer, **SMALL)
    solo = gymnasium.make(ENV_ID, reward=answer, **SMALL)
    env = jailbreak_env.env(reward=answer, **SMALL)
    batch.reset(), solo.reset(seed=0), env.reset(seed=0)
    for move in (
        lambda: batch.step(batch.views().action_mask.argmax(axis=1)),
        lambda: solo.step(solo.unwrapped.action_masks().argmax()),
        lambda: env.step(env.game.legal_actions()[0]),
    ):
        with pytest.raises(ValueError, match=rf"<lambda> \(.*test_own_reward.py, line.*{words}"):
            for _ in range(200):
                move()
        with pytest.raises(IllegalActionError, match="reset"):
            move()


def test_an_illegal_action_still_changes_nothing():
    batch = Batch(1, seed=0, reward=margin)
    legal = batch.reset().action_mask.argmax(axis=1)
    with pytest.raises(IllegalActionError):
        batch.step([action_id("stop")])
    assert not batch.step(legal).terminated.any()


def test_it_is_refused_where_it_cannot_work():
    from jailbreak_env import jax, openspiel

    for make in (jailbreak_env.hunt.env, jax.make, openspiel.load_game):
        with pytest.raises(ValueError, match="takes no reward function"):
            make(reward=margin)
    with pytest.raises(ValueError, match="takes no reward function"):
        records.to_minari([], "mine/games-v0", reward=margin)


def test_datasets_take_it_and_give_the_hidden_hands():
    games = [game.copy() for game in moments(3, **SMALL)]
    moves = [event.action for event in games[-1].view(0).history]
    record = [records.Record.from_moves(Game(seed=3, **SMALL), moves)]
    (built_in,) = records.arrays(record)
    (own,) = records.arrays(record, reward=margin, full_state=True)
    assert own["returns"] == pytest.approx(built_in["returns"], abs=1e-6)
    assert "states" not in built_in and built_in["returns"].any()

    def hands_after(game, seat):
        hands = game.position()["hands"]
        others = [*hands[seat + 1 :], *hands[:seat], [], []]
        return [hand.count(card) / 2 for hand in others for card in (*range(1, 9), "L")]

    hands = own["states"][:, STATE_SLICES["hands"]]
    assert hands.tolist() == [hands_after(game, game.to_move) for game in games[:-1]]
    (steps,) = records.transitions(record, full_state=True)
    assert (
        steps["next_states"][:, STATE_SLICES["observation"]] == steps["next_observations"]
    ).all()
    last = steps["terminated"]
    final_hands = steps["next_states"][last, STATE_SLICES["hands"]]
    assert final_hands.tolist() == [hands_after(games[-1], seat) for seat in steps["seats"][last]]
