"""What a seat remembers: the events, their arrays, and that neither leaks a card."""

import copy
import pickle
import random

import gymnasium
import numpy as np
import pytest

import jailbreak_env
from jailbreak_env import HISTORY_SLICES, Batch, Game, action_id, hunt
from playing import ENV_ID, eager_action, game_at, pick

GAMES = {"one_am": (Game, ENV_ID), "hunt": (hunt.Game, "jailbreak_env/Hunt-v0")}
both_games = pytest.mark.parametrize("name", GAMES)


def scripted():
    moves = ["play 3 L4 5", "draw deck", "draw 6", "shoot 6", "pass", "draw 2", "draw 7"]
    hands = [[3, 4, 5, "L"], [1, 6, 8]]
    return game_at(hands, *moves, cell=[2, 2, 5, 6, 7], deck=[8, "L", 4, 1, 3, 3])


def played(name, moves, seed=0):
    game, rng = GAMES[name][0](3, seed=seed), random.Random(seed)
    for _ in range(moves):
        game.step(rng.choice(game.legal_actions()))
    return game


def test_events_say_what_each_seat_saw():
    assert [str(event) for event in scripted().view(1).history] == [
        "seat 0 played 3 L4 5",
        "seat 0 drew from the deck",
        "seat 0 took 6 from the cell; the cell was refilled with L",
        "seat 1 shot ahead with 6",
        "seat 1 passed",
        "seat 1 took 2 from the cell",
        "seat 1 took 7 from the cell; the cell was refilled with 1 4",
    ]
    own = scripted().view(0).history
    assert (own[0].action, own[0].leaders, own[0].hand_size) == (action_id("play 3 4 5"), (4,), 1)
    assert (own[1].drawn, str(own[1])) == (8, "seat 0 drew 8 from the deck")
    assert [event.leaders for event in own[1:]] == [()] * 6


def test_the_array_holds_the_last_events_counted_from_the_observer():
    def nonzero(row):
        parts = {name: row[where] for name, where in HISTORY_SLICES.items()}
        return {
            name: {int(i): float(part[i]) for i in np.flatnonzero(part)}
            for name, part in parts.items()
            if part.any()
        }

    array = scripted().view(1).history_array(9)
    assert array.dtype == np.float32 and array.shape == (9, 40) and not array[:2].any()
    assert nonzero(array[2]) == {
        "seat": {1: 1},
        "kind": {1: 1},
        "cards": {2: 0.5, 3: 0.5, 4: 0.5},
        "leaders": {3: 0.5},
        "hand_size": {0: 1 / 8},
    }
    assert nonzero(array[3]) == {"seat": {1: 1}, "kind": {4: 1}, "hand_size": {0: 2 / 8}}
    assert nonzero(array[8])["refill"] == {0: 0.5, 3: 0.5}
    assert nonzero(scripted().view(0).history_array(6)[0])["cards"] == {7: 0.5}
    np.testing.assert_equal(scripted().view(1).history_array(3), array[-3:])


def test_a_rounds_last_move_is_noted_before_the_next_deal():
    game = game_at([[3, "L"], [1, 8]], "play 3 3", options={"rounds": 2})
    assert str(game.view(1).history[-1]) == "seat 0 played 3 L3 and escaped; the round ended"
    game = game_at([[3, 5], [1, 8]], "play 3", "draw 6", "stop", deck=[4], options={"rounds": 2})
    last = game.view(1).history[-1]
    assert (game.view(1).round, last.refill, last.ends_round) == (2, (4,), True)


@pytest.mark.parametrize("players", [2, 5])
def test_the_history_accounts_for_every_card_that_a_seat_sees_move(players):
    game, rng = Game(players, seed=players), random.Random(0)
    while not game.is_over:
        seat, action = game.to_move, eager_action(game.legal_actions(), rng)
        before = game.view(seat)
        game.step(action)
        after = game.view(seat)
        event = after.history[-1]
        assert (event.seat, event.action) == (seat, action)
        assert event.ends_round == (game.is_over or after.round > before.round)
        if not event.ends_round:
            taken = [event.drawn] * (action_id("draw deck") < action < action_id("stop"))
            assert sorted(map(str, before.cell + list(event.refill))) == sorted(
                map(str, after.cell + taken)
            )
            assert after.played.count("L") - before.played.count("L") == len(event.leaders)
            assert event.hand_size == len(after.hand)
            if event.drawn is not None:
                assert after.hand.count(event.drawn) == before.hand.count(event.drawn) + 1


def test_games_that_differ_in_unseen_cards_give_one_history_in_every_form():
    def seen(hand, deck, first_move):
        table = {"hands": [hand, [1, 1, 8]], "cell": [2, 2, 5, 6, 7], "deck": deck}
        env = jailbreak_env.env(2, history=8)
        env.reset(options={"position": table})
        for move in (first_move, "draw deck", "draw deck"):
            env.step(move)
        view, batch = env.game.view(1), Batch.from_games([env.game], history=8)
        arrays = [env.observe("player_1")["history"], view.history_array(8), *batch.reset().history]
        arrays += [*batch.views().history_array(8), view.sample_game(0).view(0).history_array(8)]
        return view.history, pickle.dumps(view), pickle.dumps(batch.views()), np.array(arrays)

    # One lays a leader by choice, and the other for want of a 4.
    first = seen([3, 4, "L"], [8, 7, 5, 6], "play 3 L4")
    np.testing.assert_equal(first, seen([3, 7, "L"], [5, 6, 8, 4], "play 3 4"))
    assert len(first[0]) == 3


def test_a_sampled_game_knows_only_the_sampling_seats_draws():
    game = scripted()
    assert game.view(0).sample_game(1).view(0).history == game.view(0).history
    assert game.view(1).sample_game(1).view(0).history[1].drawn is None


@both_games
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_history_survives_copying_and_then_goes_its_own_way(name, clone):
    game = played(name, 40)
    twin, view = clone(game), clone(game.view(1))
    assert twin.view(1).history == view.history == game.view(1).history
    twin.step(twin.legal_actions()[0])
    assert [len(each.view(1).history) for each in (game, twin)] == [40, 41]
    assert type(game).from_position(game.position()).view(0).history == ()


def test_hunts_events_tell_the_cards_turned_and_the_pot():
    game = hunt.Game.from_position({"hands": ["KS", "2D"], "reserve": ["3C", "4C", "5C", "6C"]})
    for move in ("hunt", "hunt", "pass"):
        game.step(move)
    assert [str(event) for event in game.view(1).history] == [
        "seat 0 turned KS",
        "seat 1 turned 2D; seat 0 took 2D KS",
        "seat 0 passed",
    ]
    row = game.view(1).history_array(2)[0]
    marked = {name: row[where].tolist() for name, where in hunt.HISTORY_SLICES.items()}
    assert [marked[name].index(1) for name in ("seat", "rank", "suit", "winner")] == [0, 0, 1, 1]
    assert marked["pot_size"] == [2 / 8]


@both_games
def test_every_environment_gives_the_views_array_within_its_space(name):
    rng, env_id = np.random.default_rng(0), GAMES[name][1]
    aec, single = jailbreak_env.env(game=name, history=5), gymnasium.make(env_id, history=5)
    vector, batch = gymnasium.make_vec(env_id, 2, history=5), Batch(2, game=name, history=5)
    aec.reset(seed=0)
    step, (_, info), (_, infos) = (
        batch.reset([0, 1]),
        single.reset(seed=0),
        vector.reset(seed=[0, 1]),
    )
    for _ in range(250):
        agent, seat = aec.agent_selection, aec.game.to_move
        seen = aec.observe(agent)
        assert seen in aec.observation_space(agent)
        np.testing.assert_equal(seen["history"], aec.game.view(seat).history_array(5))
        np.testing.assert_equal(seen["history"], step.history[0])
        actions = pick(step.action_mask, rng)
        step = batch.step(actions)
        aec.step(actions[0])
        if aec.game.is_over:
            aec.reset()

        actions = pick(infos["action_mask"], rng)
        both, *_, infos = vector.step(actions)
        over = single.game.is_over
        own, *_, info = single.reset() if over else single.step(actions[0])
        assert own in single.observation_space and both in vector.observation_space
        np.testing.assert_equal(own["history"], single.game.view(info["seat"]).history_array(5))
        np.testing.assert_equal(own["history"], both["history"][0])


def test_a_batch_without_a_history_says_so():
    batch = Batch(2, seed=0)
    step = batch.reset()
    for ask in (
        lambda: step.history,
        lambda: batch.views()[0].history,
        lambda: batch.views()[0].key,
        lambda: batch.views().history_array(4),
        lambda: batch.game(0).view(0).history_array(4),
        lambda: batch.views()[0].sample_game(0).view(0).history,
        lambda: Batch.from_games([batch.game(0)], history=4),
    ):
        with pytest.raises(ValueError, match="history=16"):
            ask()


@pytest.mark.parametrize("length", [-1, 4097, 1.5, True, "8"])
def test_a_bad_length_is_refused(length):
    for ask in (Game(seed=0).view(0).history_array, lambda k: jailbreak_env.env(history=k)):
        with pytest.raises(ValueError, match="history must be an integer"):
            ask(length)


@both_games
def test_a_key_is_the_same_however_the_seat_came_by_its_view(name):
    batch, rng, ends = Batch(1, seed=[0], game=name, history=1), np.random.default_rng(0), 0
    step, game, keys = batch.reset(), GAMES[name][0](seed=0), []
    while ends < 3:
        assert batch.views()[0].key == game.view(game.to_move).key
        view = game.view(seat := len(keys) % game.num_players)
        keys.append(view.key)
        assert view.sample_game(1).view(seat).key == view.key == copy.deepcopy(view).key
        step = batch.step(actions := pick(step.action_mask, rng))
        game.step(actions[0])
        if game.is_over:  # the batch deals over what the last game left
            game, ends = type(game)(seed=batch.game(0).position()["seed"]), ends + 1
    assert len(set(keys)) > 0.9 * len(keys)  # games of Hunt look alike until a card is turned


def test_keys_match_information_sets_across_many_small_games():
    def seen(game, seat):
        view = game.view(seat)
        return seat, view.history, tuple(view.hand), tuple(view.cell)

    pairs, rng = [], random.Random(0)
    for seed in range(120):
        game = Game(seed=seed, **jailbreak_env.PRESETS["tiny"])
        while not game.is_over:
            pairs += [(seen(game, seat), game.view(seat).key) for seat in range(2)]
            game.step(rng.choice(game.legal_actions()))
    sets, keys = zip(*pairs, strict=True)
    assert len(set(sets)) == len(set(keys)) == len(set(pairs)) < len(pairs) * 0.8


def test_a_key_tells_apart_the_order_of_play_and_the_rules():
    hands, moves = [[3, 4], [1, 8]], ("play 3", "draw 6", "draw 7")
    first, second = game_at(hands, *moves), game_at(hands, "play 3", "draw 7", "draw 6")
    assert first.position() == second.position() and first.view(1).key != second.view(1).key
    assert game_at(hands, *moves, options={"rounds": 2}).view(1).key != first.view(1).key
