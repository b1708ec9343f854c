"""The JAX `Batch` against `Game`, move for move, with all table sizes side by side."""

import random

import numpy as np
import pytest

import jailbreak_env
import jax
from jailbreak_env import Game
from jailbreak_env.jax import Batch
from jax import jit
from playing import eager_action

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
NAMES = [jailbreak_env.action_name(action) for action in range(176)]
FACES = [*range(1, 9), "L"]


def faces(pile):
    counts = np.asarray(pile.counts())
    return [face for face, count in zip(FACES, counts, strict=True) for _ in range(count)]


def dealt(state, row, players, first_player, options):
    """The engine's game for a round that has just begun, with `first_player` in seat 0."""
    game = jax.tree.map(lambda rows: rows[row], state.games)
    table, order = game.table, (np.arange(players) + first_player) % players
    position = {
        "hands": [faces(jax.tree.map(lambda seats, k=k: seats[k], table.hands)) for k in order],
        "cell": faces(table.cell),
        "deck": [FACES[card] for card in game.deck[: table.deck_size][::-1]],
        "scores": table.scores[order].tolist(),
        "round": int(table.round),
        "to_move": int(table.to_move - first_player) % players,
    }
    return Game.from_position(position, **options)


@pytest.mark.parametrize(
    ("reward", "options"),
    [("margin", {"rounds": 2}), ("win", {"hand_size": 4, "opener": "fewest_points"})],
)
def test_every_table_size_plays_as_the_engine_does(reward, options):
    batch = Batch(8, [2, 3, 4, 5], reward=reward, history=4, **options)
    observe, step = jit(batch.observe), jit(batch.step)
    state, rng = jax.device_get(jit(batch.init)(KEY)), random.Random(0)
    sizes, firsts = [2, 3, 4, 5] * 2, observe(state).current_player.tolist()
    games = [dealt(state, row, sizes[row], firsts[row], options) for row in range(8)]
    logged, last_round, finished = np.zeros(8, int), np.zeros(8, int), np.zeros(8, int)

    while finished.min() < 2:
        seen = jax.device_get(observe(state))
        actions = [eager_action(game.legal_actions(), rng) for game in games]
        state, outcome = jax.device_get(step(state, np.int32(actions)))
        for row, (game, players, first) in enumerate(zip(games, sizes, firsts, strict=True)):
            view = game.view(game.to_move)
            assert seen.current_player[row] == (game.to_move + first) % players
            assert np.array_equal(seen.observation[row], view.observation)
            assert np.array_equal(seen.legal_action_mask[row], view.action_mask)
            known = 4 - min(last_round[row], 4)  # the engine's game began with this round
            assert np.array_equal(seen.history[row, known:], view.history_array(4)[known:])
            assert seen.history[row].any(axis=1).sum() == min(logged[row], 4)

            def by_player(by_seat, first=first):
                return np.pad(np.roll(by_seat, first), (0, 5 - len(by_seat)))

            paid = np.array(game.step(actions[row]))
            if reward == "win":
                winners = np.equal(game.scores, min(game.scores))
                paid = game.is_over * (players * winners / winners.sum() - 1) / (players - 1)
            points = np.subtract(game.scores, view.scores)
            assert outcome.rewards[row] == pytest.approx(by_player(paid), abs=1e-6)
            assert np.array_equal(outcome.points[row], by_player(points))
            assert np.array_equal(outcome.totals[row], by_player(game.scores))
            assert outcome.rounds_left[row] == game.options["rounds"] - view.round
            assert outcome.round_over[row] == points.any()
            assert outcome.terminated[row] == game.is_over

            logged[row], last_round[row] = logged[row] + 1, last_round[row] + 1
            if game.is_over:
                firsts[row], logged[row] = int(state.games.table.to_move[row]), 0
                finished[row] += 1
            if points.any():
                games[row], last_round[row] = dealt(state, row, players, firsts[row], options), 0
                assert game.is_over or games[row].to_move == game.to_move
                assert games[row].view(0).hand_sizes == Game(players, **options).view(0).hand_sizes


@pytest.mark.parametrize("options", [{"hand_size": 1}, {"hand_size": 5}, {"hand_size": 17}])
def test_no_deal_is_played_twice_however_short_the_rounds(options):
    batch = Batch(50, 2, **options)
    # Shooting and then laying the most cards ends a round soonest.
    haste = np.array([len(name.split()) + 20 * name.startswith("shoot") for name in NAMES])

    def decide(state, _):
        actions = (batch.observe(state).legal_action_mask * haste).argmax(axis=1)
        state, outcome = batch.step(state, actions)
        return state, (outcome.round_over, state.games.deck)

    play = jit(lambda: jax.lax.scan(decide, batch.init(KEY), length=100)[1])
    began, decks = jax.device_get(play())
    assert len({deck.tobytes() for deck in decks[began]}) == began.sum() > 100
    assert (np.sort(decks[began]) == np.repeat(np.arange(9), [5] * 8 + [2])).all()


def test_an_illegal_action_is_not_played_and_pays_nan():
    batch = Batch(4, 2)
    state = jit(batch.init)(KEY)
    before = jit(batch.observe)(state)
    legal = int(before.legal_action_mask[0].argmax())
    stop = NAMES.index("stop")
    state, outcome = jit(batch.step)(state, np.int32([legal, stop, -1, 176]))
    changed = (jit(batch.observe)(state).observation != before.observation).any(axis=1)
    assert changed.tolist() == [True, False, False, False]
    assert np.isnan(outcome.rewards).all(axis=1).tolist() == [False, True, True, True]


def test_mistakes_are_named():
    for call, words in [
        (lambda: Batch(8, [2, 6]), "num_players must be an integer from 2 to 5"),
        (lambda: Batch(8, []), "must name a table size"),
        (lambda: Batch(1, [2, 3]), "num_games must be an integer from 2"),
        (lambda: Batch(8, reward="points"), "reward must be one of"),
        (lambda: Batch(8, reward=len), "takes no reward function"),
        (lambda: Batch(8).step(None, np.zeros(7, int)), "takes 8 integer actions"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
