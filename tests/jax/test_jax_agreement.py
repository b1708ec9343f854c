"""The JAX game against `Game`, move for move.

Compiling is the slow part, so each table size has one program, which takes the other options as
arguments.
"""

import random

import numpy as np
import pytest

import jailbreak_env
import jailbreak_env.jax
import jax
from jailbreak_env.jax.conversion import arrays_of, events_of
from playing import TABLE_SIZES, eager_action, random_options

pytestmark = pytest.mark.slow

GAMES = 24
HISTORY = 6
EXTREMES = [
    {},
    {"opener": "most_points", "rounds": 4},
    {"opener": "fewest_points", "rounds": 4, "hand_size": 2},
    {"copies": 16, "leaders": 0, "highest_value": 1, "hand_size": 2, "cell_size": 1},
    {"copies": 1, "leaders": 15, "hand_size": 4, "cell_size": 2},
    {"copies": 16, "leaders": 0, "hand_size": 22, "cell_size": 16, "rounds": 1},
]


def variants(players):
    rng = random.Random(players)
    found = [{"num_players": players, **options} for options in EXTREMES]
    while len(found) < GAMES:
        options = random_options(rng)
        if options["num_players"] == players:
            found.append(options | {"opener": rng.choice(["most_points", "fewest_points"])})
    return found


def stacked(*leaves):
    """Variants differ in their rounds and their packs, so the deals are padded to one shape."""
    shape = np.max([np.shape(leaf) for leaf in leaves], axis=0).astype(int)
    out = np.zeros((len(leaves), *shape), np.asarray(leaves[0]).dtype)
    for row, leaf in enumerate(leaves):
        out[row, *map(slice, np.shape(leaf))] = leaf
    return out


def row_of(tree, row):
    return jax.tree.map(lambda rows: rows[row], tree)


@jax.jit
@jax.vmap
def step(env, state, action, onlooker):
    after = env.step(state, action)
    return after, env.observe(after, onlooker)


def opened_by(first, table, deals):
    """The same game, with seat 0 given to player `first`."""
    players = len(table.scores)

    def turned(by_seat):
        return jax.tree.map(lambda array: np.roll(array, first, -1), by_seat)

    changes = {n: turned(getattr(table, n)) for n in ("hands", "known", "hand_sizes", "scores")}
    changes |= {n: np.int32((getattr(table, n) + first) % players) for n in ("opener", "to_move")}
    deals = deals._replace(hands=turned(deals.hands), first_player=np.int32(first))
    return table._replace(**changes), deals


def start(players):
    """For each variant: the usual environment, and the JAX one and its game as rows of a batch."""
    references, rows = [], []
    for seed, options in enumerate(variants(players)):
        options["reward"] = ("margin", "win")[seed % 2]
        reference = jailbreak_env.env(on_illegal="forfeit", **options)
        reference.reset(seed=seed)
        game, env = reference.unwrapped.game, jailbreak_env.jax.make(history=HISTORY, **options)
        view, first = game.view(game.to_move), seed // 2 % players
        # What `from_game` gives, without a program for each variant.
        state = jailbreak_env.jax.State(
            *(np.int32(first), view.observation, np.zeros(players, np.float32)),
            *(np.False_, np.False_, view.action_mask == 1, np.int32(0)),
            *opened_by(first, *arrays_of(env.options, game)),
            *(view.history_array(HISTORY), events_of(game, HISTORY)),
        )
        references.append(reference)
        rows.append((env, state))
    return references, *jax.tree.map(stacked, *rows)


def illegal_action(game):
    return min(set(range(176)) - set(game.legal_actions()))


def choose(game, rng, row, decisions):
    if game.is_over:
        return rng.randint(-10, 186)
    if row >= GAMES - 5 and decisions == (GAMES - row) ** 3 // 2:  # the last few rows forfeit
        return [-1, -176, 176, 10**6, illegal_action(game)][row % 5]
    return eager_action(game.legal_actions(), rng)


def paid(reference, action):
    reference.step(action if 0 <= action < 176 else illegal_action(reference.unwrapped.game))
    return [reference.rewards[agent] for agent in reference.possible_agents]


def table_of(game):
    return {**game.position(), "seed": None}


@pytest.mark.filterwarnings("ignore:.*The game is forfeited")
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_it_is_the_same_game_under_any_options(players):
    references, envs, state = start(players)
    games = [reference.unwrapped.game for reference in references]
    rng, endings, decisions = random.Random(0), set(), np.zeros(GAMES, int)

    while not all(game.is_over for game in games):
        live = np.array([not game.is_over for game in games])
        actions = [choose(game, rng, row, decisions[row]) for row, game in enumerate(games)]
        onlookers = [rng.randrange(players) for _ in games]
        before = state
        state, seen = jax.device_get(step(envs, state, np.int32(actions), np.int32(onlookers)))
        decisions += live

        for old, new in zip(*map(jax.tree.leaves, (before, state)), strict=True):
            assert new is state.rewards or np.array_equal(old[~live], new[~live])
        assert not state.rewards[~live].any()
        assert state.terminated.tolist() == state.legal_action_mask.all(axis=1).tolist()
        for row in np.flatnonzero(live):
            game, expected = games[row], paid(references[row], actions[row])
            first = int(state.first_player[row])
            assert state.rewards[row] == pytest.approx(np.roll(expected, first), abs=1e-5)
            assert state.current_player[row] == (game.to_move + first) % players
            assert state.terminated[row] == game.is_over
            view = game.view(game.to_move)
            assert np.array_equal(state.observation[row], view.observation)
            assert np.array_equal(state.history[row], view.history_array(HISTORY))
            onlooker = game.view((onlookers[row] - first) % players)
            assert np.array_equal(seen[row], onlooker.observation)
            if not game.is_over:
                assert np.flatnonzero(state.legal_action_mask[row]).tolist() == game.legal_actions()
            if game.is_over or rng.random() < 0.03:
                back = jailbreak_env.jax.make(**game.options).to_game(row_of(state, row))
                assert table_of(back) == table_of(game)
                assert str(back.view(0)).splitlines()[0] == str(game.view(0)).splitlines()[0]
                assert np.array_equal(back.view(0).observation, game.view(0).observation)
            if game.is_over:
                view = game.view(0)
                scored = "escape" if 0 in view.hand_sizes else "daybreak"
                endings.add("forfeit" if game.states["forfeited"] else scored)

    assert endings == {"escape", "daybreak", "forfeit"}
    assert state._step_count.tolist() == decisions.tolist()
