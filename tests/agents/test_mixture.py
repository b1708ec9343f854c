"""`Mixture`: who is drawn, for how long, in what batches, and what its digest covers."""

import pickle
from collections import Counter

import gymnasium
import numpy as np
import pytest

from jailbreak_agents import Mixture
from jailbreak_env import Game, IllegalActionError
from jailbreak_experiments import arena
from playing import ENV_ID

HUNT_ID = "jailbreak_env/Hunt-v0"


def lowest(observation, mask):
    return mask.argmax()


def highest(observation, mask):
    return np.flatnonzero(mask)[-1]


class Counting:
    def __init__(self):
        self.batches = []

    def act_batch(self, views):
        self.batches.append(len(views))
        return views.action_mask.argmax(axis=1)


class OneAtATime:
    """Hides from the engine that it is a mixture."""

    def __init__(self, mixture):
        self.new_game = mixture.new_game


class Remembering:
    def new_game(self, seat, seed):
        rng = np.random.default_rng(seed)
        return lambda observation, mask: rng.choice(np.flatnonzero(mask))


def play(env, seed, steps):
    (_, infos), seen = env.reset(seed=seed), []
    for _ in range(steps):
        observations, rewards, *_, infos = env.step(infos["action_mask"].argmax(axis=1))
        seen.append((observations, rewards))
    return seen


def test_members_are_drawn_by_weight_and_asked_in_whole_batches():
    a, b, c, never = (Counting() for _ in range(4))
    league = Mixture({a: 6, Mixture([(b, 3), (c, 1)]): 4, never: 0})
    gymnasium.make_vec(ENV_ID, 2000, num_players=2, seat=1, opponents=league).reset(seed=0)
    drawn = [member.batches[0] for member in (a, b, c)]
    assert sum(drawn) == 2000 and drawn == pytest.approx([1200, 600, 200], abs=70)
    assert len(a.batches) <= 4 and not never.batches


def test_each_seat_draws_by_itself_and_keeps_its_member_for_the_game():
    env = gymnasium.make(ENV_ID, num_players=3, seat=0, opponents=Mixture([lowest, highest]))
    tables = []
    for seed in range(40):
        (_, info), ended = env.reset(seed=seed), False
        while not ended:
            _, _, ended, _, info = env.step(info["action_mask"].argmax())
        game, styles = Game(3, seed=seed), [set(), set(), set()]
        for event in env.game.view(0).history:
            if len(legal := game.legal_actions()) > 1:
                styles[event.seat].add(event.action == legal[0])
            game.step(event.action)
        tables.append((*styles[1], *styles[2]))
    assert set(tables) == {(False, False), (False, True), (True, False), (True, True)}


@pytest.mark.parametrize(("env_id", "name"), [(ENV_ID, "heuristic"), (HUNT_ID, "odds")])
def test_the_games_are_those_that_new_game_gives_however_they_are_batched(env_id, name):
    league = Mixture({"random": 1, name: 2, lowest: 1, Remembering(): 1})
    batched, singly, alone = (
        gymnasium.make_vec(env_id, games, opponents=opponents)
        for games, opponents in [(4, league), (4, OneAtATime(league)), (1, league)]
    )
    expected = play(singly, [3, 4, 5, 6], 80)
    np.testing.assert_equal(play(batched, [3, 4, 5, 6], 80), expected)
    last_row = [(observations[3:], rewards[3:]) for observations, rewards in expected]
    np.testing.assert_equal(play(pickle.loads(pickle.dumps(alone)), [6], 80), last_row)


def test_new_opponents_take_over_only_as_games_start():
    old, new = Counting(), Counting()
    env = gymnasium.make_vec(ENV_ID, 4, num_players=2, seat=1, opponents=old, rounds=1)
    infos = env.reset(seed=0)[1]
    env._solo.set_opponents(Mixture([new, "greedy"]))
    terminated = np.zeros(4, bool)
    while not terminated.any():
        *_, terminated, _, infos = env.step(infos["action_mask"].argmax(axis=1))
    assert len(old.batches) > 10 and not new.batches
    old.batches.clear()
    play(env, None, 40)
    assert new.batches and not old.batches


def test_the_seed_reaches_a_member_that_takes_one(tmp_path, monkeypatch):
    (tmp_path / "dicing_member.py").write_text(
        "import random\n"
        "class Bot:\n"
        "    def __init__(self, seed): self.rng = random.Random(seed)\n"
        "    def act(self, view): return self.rng.choice(view.legal_actions())\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    env = gymnasium.make_vec(ENV_ID, 3, opponents=Mixture(["dicing_member:Bot", "greedy"]))
    np.testing.assert_equal(play(env, 1, 20), play(env, 1, 20))


@pytest.mark.slow
def test_in_the_arena_it_wins_the_weighted_share_of_its_members():
    def share(policy):
        return arena(policy, "greedy", deals=1000, progress=False).results[0]["win_share"]

    expected = 0.25 * share("random") + 0.75 * share("heuristic")
    assert share(Mixture({"random": 1, "heuristic": 3})) == pytest.approx(expected, abs=0.035)


def test_a_members_fault_names_it():
    def resigns(observation, mask):
        return "resign"

    with pytest.raises(IllegalActionError, match="policy resigns made an illegal move"):
        gymnasium.make(ENV_ID, seat=1, opponents=Mixture([resigns])).reset()
    with pytest.raises(ValueError, match="Jailbreak, not Hunt"):
        gymnasium.make(HUNT_ID, opponents=Mixture(["random", "heuristic"]))


def test_the_digest_covers_weights_and_members_or_is_none():
    kinds = [{"greedy": 1, "random": 1}, {"greedy": 2, "random": 1}, {"greedy": 1, "heuristic": 1}]
    digests = [Mixture(members).digest for members in kinds]
    assert len(set(digests) - {None}) == 3
    assert Mixture({Mixture(["greedy"]): 5, "random": 5}).digest == digests[0]
    assert Mixture(["greedy", lowest]).digest is None


@pytest.mark.parametrize(
    ("members", "why"),
    [
        ("greedy", "takes members like"),
        ({}, "takes members like"),
        ({"greedy": -1, "random": 2}, "weight of 'greedy'"),
        ({"greedy": float("nan")}, "weight of 'greedy'"),
        ({"greedy": "1"}, "weight of 'greedy'"),
        ({"greedy": 0}, "positive, finite sum"),
        ({"gredy": 1}, "unknown policy 'gredy'"),
        ([3], "not a policy"),
    ],
)
def test_bad_members_are_refused(members, why):
    with pytest.raises(ValueError, match=why):
        Mixture(members)


def test_by_hand_it_is_played_through_new_game():
    league, view = Mixture([lowest, highest]), Game(seed=0).view(0)
    moves = Counter(league.new_game(0, seed).act(view) for seed in range(200))
    legal = view.legal_actions()
    assert moves == pytest.approx({legal[0]: 100, legal[-1]: 100}, abs=25)
    with pytest.raises(TypeError, match=r"call new_game\(seat, seed\)"):
        league.act(view)
