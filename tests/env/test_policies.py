"""The policy contract: memory, names as answers, overriding, seeds, and batches for search."""

import itertools
import sys

import gymnasium
import numpy as np
import pytest

import jailbreak_agents
from jailbreak_env import Batch, Game, IllegalActionError, action_name, hunt
from playing import ENV_ID, game_at, moments, pick

BOTS = """
import random

class Bot:
    def __init__(self, seed=None):
        self.rng = random.Random(seed)

    def act(self, view):
        return self.rng.choice(view.legal_actions())
"""


def finish(env, seed=None):
    (_, info), terminated = env.reset(seed=seed), False
    while not terminated:
        _, _, terminated, _, info = env.step(info["action_mask"].argmax())
    return env.game.view(0).history


class Remembering:
    def __init__(self):
        self.made = []

    def new_game(self, seat, seed):
        self.made.append(Memory(seat, seed))
        return self.made[-1]


class Memory:
    def __init__(self, seat, seed):
        self.seat, self.seed, self.moves = seat, seed, []

    def act(self, view):
        assert view.seat == self.seat
        assert [event.action for event in view.history if event.seat == self.seat] == self.moves
        self.moves.append(view.legal_actions()[0])
        return self.moves[-1]


@pytest.mark.parametrize("env_id", [ENV_ID, "jailbreak_env/Hunt-v0"])
def test_each_seat_of_each_game_gets_an_object_and_a_seed_of_its_own(env_id):
    def seats_made():
        policy, games = Remembering(), 3
        vector = gymnasium.make_vec(env_id, 3, opponents=policy, autoreset_mode="same_step")
        _, infos = vector.reset(seed=0)
        while games < 6:
            *_, terminated, _, infos = vector.step(infos["action_mask"].argmax(axis=1))
            games += terminated.sum()
        assert len(policy.made) == 3 * games and policy.made[0].moves
        return [(memory.seat, memory.seed) for memory in policy.made]

    made = seats_made()
    assert made == seats_made() and len({seed for _, seed in made}) == len(made)


def test_new_game_must_return_a_policy():
    class Forgetful(Memory):
        def new_game(self, seat, seed):
            self.moves = []

    with pytest.raises(ValueError, match=r"Forgetful\.new_game must return the policy"):
        gymnasium.make(ENV_ID, opponents=Forgetful(0, 0)).reset()


def test_a_policy_may_answer_with_names():
    class Batched:
        def act_batch(self, views):
            return [action_name(mask.argmax()).upper() for mask in views.action_mask]

    by_id = finish(gymnasium.make(ENV_ID, opponents=lambda _, mask: mask.argmax()), 1)
    for named in (lambda _, mask: action_name(mask.argmax()), Batched()):
        assert finish(gymnasium.make(ENV_ID, opponents=named), 1) == by_id


def test_a_name_can_place_a_leader_and_a_wrong_one_names_the_function():
    def scripted(observation, mask):
        return moves.pop(0)

    moves = ["play 3 L4", "draw deck", "stop", "resign"]
    env = gymnasium.make(ENV_ID, num_players=2, seat=1, opponents=scripted)
    table = {"hands": [[3, 4, "L"], [1, 8]], "cell": [2, 2, 5, 6, 7], "deck": [8, 3, 1]}
    env.reset(options={"position": table})
    assert env.game.view(0).hand == [4, 8]
    with pytest.raises(IllegalActionError, match=r"policy scripted .*'resign' is not a move"):
        env.reset(options={"position": table})


@pytest.mark.parametrize("name", ["greedy", "heuristic"])
def test_an_overriding_act_beats_the_inherited_act_batch(name):
    built_in = jailbreak_agents.load(name)

    class Mine(type(built_in)):
        def act(self, view):
            assert view.history is not None
            return view.legal_actions()[0]

    mine = Mine.__new__(Mine)
    vars(mine).update(vars(built_in))
    expected = finish(gymnasium.make(ENV_ID, opponents=lambda _, mask: mask.argmax()), 1)
    assert finish(gymnasium.make(ENV_ID, opponents=mine), 1) == expected


def test_the_seed_reaches_an_opponent_that_takes_one(tmp_path, monkeypatch):
    (tmp_path / "seeded_bots.py").write_text(BOTS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "seeded_bots", raising=False)
    first, second = (gymnasium.make(ENV_ID, opponents="seeded_bots:Bot") for _ in range(2))
    unseeded = finish(first)
    assert finish(second, first.np_random_seed) == unseeded
    assert [finish(first, 3), finish(first)] == [finish(second, 3), finish(second)]


@pytest.mark.parametrize(("game", "name"), [("one_am", "greedy"), ("hunt", "random")])
def test_a_batchs_views_give_a_policy_the_dice_that_it_has_as_an_opponent(game, name):
    env_id = ENV_ID if game == "one_am" else "jailbreak_env/Hunt-v0"
    env = gymnasium.make(env_id, opponents=name, seat=0)
    finish(env, 4)
    expected = finish(env)

    batch, policy, games = Batch(1, seed=[4], game=game), jailbreak_agents.load(name), [[]]
    step = batch.reset()
    while len(games) < 3:
        actions = policy.act_batch(batch.views()) if step.to_move[0] else step.action_mask.argmax(1)
        games[-1].append(actions[0])
        step = batch.step(actions)
        games += [[]] * int(step.terminated[0])
    assert games[1] == [event.action for event in expected]


def test_views_can_be_chosen_and_sliced():
    batch = Batch(4, seed=0, history=2)
    step = batch.step(batch.reset().action_mask.argmax(axis=1))
    for rows in ([3, 1], np.array([False, True, True, False]), slice(1, None), []):
        for views in (batch.views(rows), batch.views()[rows]):
            np.testing.assert_equal(views.observation, step.observation[rows])
            np.testing.assert_equal(views.history_array(2), step.history[rows])
    assert batch.views()[:][-1].history == batch.game(3).view(step.to_move[3]).history
    for rows in ([4], 1, [0.5], [[0]], "0", [True]):
        with pytest.raises(ValueError, match="rows must list games from 0 to 3"):
            batch.views(rows)


def test_a_batch_from_games_returns_to_them():
    games = [game_at([[3, 5], [1, 8]], "play 3", "draw 6", "stop", "pass"), game_at([[4], [2]])]
    before = [(game.position(), game.view(0).history) for game in games]
    batch, rng = Batch.from_games(games, history=6), np.random.default_rng(0)
    step = first = batch.reset()
    dice, ends = [], np.zeros(2)
    for _ in range(100):
        dice += batch.views().seeds.tolist()
        step = batch.step(pick(step.action_mask, rng))
        ends += step.terminated
        for row in np.flatnonzero(step.terminated):
            assert (batch.game(row).position(), batch.game(row).view(0).history) == before[row]
            for field in ("observation", "action_mask", "to_move", "history"):
                np.testing.assert_equal(getattr(step, field)[row], getattr(first, field)[row])
    assert ends.all() and len(set(dice)) == len(dice)
    np.testing.assert_equal(batch.reset().history, first.history)
    assert [(game.position(), game.view(0).history) for game in games] == before


def test_from_games_refuses_what_cannot_share_a_batch():
    game = Game(2, seed=0)
    for games, arguments, why in [
        ([], {}, "one Game or more"),
        (game, {}, "one Game or more"),
        ([game.view(0)], {}, "sample_game"),
        ([game, Game(2, rounds=1)], {}, "game 1 has rounds=1"),
        ([game, hunt.Game(2)], {}, "game 1 is of Hunt"),
        ([game_at([[3], [1]], "play 3", options={"rounds": 1})], {}, "already over"),
        ([game], {"rounds": 1}, "rounds comes from the games"),
    ]:
        with pytest.raises(ValueError, match=why):
            Batch.from_games(games, **arguments)
    assert hunt.Batch.from_games([hunt.Game(3)]).reset().observation.shape == (1, 317)


@pytest.mark.parametrize("name", ["random", "greedy", "heuristic", "champion-v0"])
def test_act_batch_takes_one_view_or_a_list(name):
    views = [game.view(game.to_move) for game in itertools.islice(moments(0), 12)]
    policy, twin = (jailbreak_agents.load(name, seed=1) for _ in range(2))
    assert policy.act_batch(views).tolist() == [twin.act(view) for view in views]
    assert policy.act_batch(views[3]).tolist() == [twin.act(views[3])]


@pytest.mark.parametrize("name", ["greedy", "heuristic", "champion-v0"])
def test_act_batch_says_what_is_wrong_with_anything_else(name):
    game, policy = Game(2, seed=0), jailbreak_agents.load(name)
    for given, why in [
        (game, r"takes game\.view\(seat\), not a Game"),
        (game.view(0).observation, "not a ndarray"),
        ([game.view(0), None], "not a NoneType"),
        ([], "empty"),
        ([game.view(1)], "seat 1 has no move"),
        ([game.view(0), Game(3, seed=0).view(0)], "one game and options"),
        (hunt.Game(seed=0).view(0), "Hunt"),
    ]:
        with pytest.raises((TypeError, ValueError), match=why):
            policy.act_batch(given)
