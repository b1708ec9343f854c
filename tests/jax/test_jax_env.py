"""The JAX environment as its users call it: Pgx's conventions, conversions and fast loops."""

import dataclasses
import random
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from pgx.experimental import act_randomly as pgx_act_randomly
from pgx.experimental import auto_reset
from scipy.stats import chisquare

import jailbreak_env
import jailbreak_env.jax
import jax
from jailbreak_env import Game
from jailbreak_env.jax import Spares, act_randomly
from jax import jit
from playing import eager_action, game_at

pytestmark = pytest.mark.slow

OPTIONS = {"num_players": 2, "rounds": 2, "opener": "most_points"}
ENV = jailbreak_env.jax.make(history=8, **OPTIONS)
KEY = jax.random.key(0)
GAMES = 2000


step = jit(ENV.step)


@pytest.fixture(scope="module")
def new_games():
    return jax.device_get(jit(jax.vmap(ENV.init))(jax.random.split(KEY, GAMES)))


def row_of(tree, row):
    return jax.tree.map(lambda rows: rows[row], tree)


def shapes(state):
    return [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(state)]


def play_both(game, state):
    rng = random.Random(0)
    while not game.is_over:
        assert np.array_equal(state.observation, game.view(game.to_move).observation)
        assert np.array_equal(state.history, game.view(game.to_move).history_array(8))
        assert np.flatnonzero(state.legal_action_mask).tolist() == game.legal_actions()
        action = eager_action(game.legal_actions(), rng)
        game.step(action)
        state = step(state, np.int32(action))
    assert state.terminated
    assert ENV.to_game(state).scores == game.scores


def test_a_state_has_pgxs_fields_and_types():
    state = jax.eval_shape(ENV.init, jax.random.PRNGKey(0))
    expected = {
        "current_player": ((), "int32"),
        "observation": ((200,), "float32"),
        "rewards": ((2,), "float32"),
        "terminated": ((), "bool"),
        "truncated": ((), "bool"),
        "legal_action_mask": ((176,), "bool"),
        "history": ((8, 40), "float32"),
        "_step_count": ((), "int32"),
    }
    assert {name: shapes(getattr(state, name))[0] for name in expected} == expected
    assert (ENV.num_players, ENV.num_actions, ENV.observation_shape) == (2, 176, (200,))
    assert (state.env_id, ENV.version) == (ENV.id, "v0")
    assert shapes(ENV.from_game(Game(**OPTIONS))) == shapes(state)


def test_a_scan_can_carry_a_state_with_64_bit_types_enabled():
    def carry(key):
        keys = jax.random.split(key, 4)
        before = jax.vmap(ENV.init)(keys), Spares.deal(ENV, key)
        actions = act_randomly(key, before[0].legal_action_mask)
        return before, before[1].restart(jax.vmap(ENV.step)(before[0], actions, keys))

    with jax.enable_x64(True):
        before, after = jax.eval_shape(carry, KEY)
    assert shapes(before) == shapes(after)


def test_init_deals_a_fair_table_that_plays_as_a_game_does(new_games):
    hands, cell, deck, *_ = new_games.deals
    deck = deck[..., :13]
    piles = [*np.moveaxis(hands.counts(), 2, 0), cell.counts(), np.eye(9, dtype=int)[deck].sum(2)]
    pack = np.array([5] * 8 + [2])
    assert (sum(piles) == pack).all()
    assert [set(np.asarray(pile).sum(-1).flat) for pile in piles] == [{12}, {12}, {5}, {13}]
    for cards in (*piles, np.eye(9)[deck[..., -1]]):
        counts = np.asarray(cards).sum(axis=(0, 1))
        assert chisquare(counts, pack / 42 * counts.sum()).pvalue > 1e-3
    assert len({deal.tobytes() for deal in deck.reshape(-1, 13)}) == 2 * GAMES

    state = row_of(new_games, 0)
    game = ENV.to_game(state)
    assert (game.view(0).round, game.view(0).played, game.to_move) == (1, [], 0)
    assert np.array_equal(state.observation, game.view(0).observation)
    assert np.array_equal(state.legal_action_mask, game.view(0).action_mask)


def test_init_draws_who_opens_unless_told(new_games):
    assert chisquare(np.bincount(new_games.current_player, minlength=2)).pvalue > 1e-3
    fixed = jailbreak_env.jax.make(first_player=0, **OPTIONS)
    games = jit(jax.vmap(fixed.init))(jax.random.split(KEY, GAMES))
    assert not games.current_player.any()
    assert np.array_equal(games.deals.deck, new_games.deals.deck)
    assert games.deals.deck[0, 0, :8].tolist() == [5, 7, 0, 4, 4, 3, 3, 5]  # as released


def test_a_player_beyond_the_table_sees_nothing(new_games):
    state = row_of(new_games, 0)
    seen = jit(jax.vmap(ENV.observe, (None, 0)))(state, np.int32([-1, 0, 1, 2, 5]))
    assert seen.any(axis=1).tolist() == [False, True, True, False, False]


def test_a_state_shows_itself(new_games, tmp_path):
    state = row_of(new_games, new_games.first_player.argmax())
    svg = state.to_svg(color_theme="light")
    assert svg.index("player 1") < svg.index("player 0")
    assert " ".join(map(str, ENV.to_game(state).view(1).hand)) in svg
    state.save_svg(tmp_path / "state.svg")
    assert (tmp_path / "state.svg").read_text() == svg
    assert new_games._repr_html_().count("<svg") == 4 * state._repr_html_().count("<svg") > 0


@pytest.mark.parametrize("moves", [0, 7, 70])
def test_from_game_has_the_same_table_and_later_deals(moves):
    game, rng = Game(seed=3, **OPTIONS), random.Random(1)
    for _ in range(moves):
        game.step(eager_action(game.legal_actions(), rng))
    before = game.position()
    state = ENV.from_game(game)
    assert game.position() == before
    play_both(game, state)


def test_from_game_takes_a_deck_longer_than_a_deal_leaves():
    game = game_at([[1], [2, "L"]], options=OPTIONS, deck=[3, 4, 5, 8] * 5, tunnel=[6, 7])
    play_both(game, ENV.from_game(game))


def test_a_truncated_game_stands_still():
    state = ENV.from_game(Game(seed=0, **OPTIONS)).replace(truncated=jnp.bool_(True))
    after = step(state, np.int32(state.legal_action_mask.argmax()))
    assert jax.tree.all(jax.tree.map(np.array_equal, state, after))


def test_pgxs_auto_reset_runs_unchanged(new_games):
    advance = jax.vmap(auto_reset(ENV.step, ENV.init))

    def one_step(state, key):
        actions = pgx_act_randomly(key, state.legal_action_mask)
        state = advance(state, actions, jax.random.split(key, 4))
        return state, (state.terminated, state.rewards, state.legal_action_mask.all(axis=1))

    run = jit(lambda state: jax.lax.scan(one_step, state, jax.random.split(KEY, 300))[1])
    ended, rewards, all_legal = jax.device_get(run(row_of(new_games, slice(4))))
    assert (ended.sum(axis=0) >= 3).all() and not (ended[1:] & ended[:-1]).any()
    assert not all_legal.any()
    assert 0 < np.abs(rewards).max() < 42 / 12  # a forfeit would cost that much


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Ticket:
    number: jax.Array
    terminated: jax.Array
    truncated: jax.Array


class Lottery:
    """The least of Pgx games: a deal is one random number."""

    def init(self, key):
        return Ticket(jax.random.bits(key), jnp.bool_(False), jnp.bool_(False))


def test_spares_replace_only_finished_games_and_never_repeat():
    spares, restart = Spares.deal(Lottery(), KEY, count=5), jit(Spares.restart)
    rng, numbers, dealt = np.random.default_rng(0), np.arange(16, dtype=np.uint32), []
    for share in [0, 1, 1, *rng.random(30) ** 3]:
        ended, cut = rng.random((2, 16)) < [[share], [share / 4]]
        games, spares = restart(spares, Ticket(numbers, ended, cut))
        assert np.array_equal(games.number != numbers, ended | cut)
        assert not (games.terminated | games.truncated).any()
        numbers = np.asarray(games.number)
        dealt += numbers[ended | cut].tolist()
    assert len(set(dealt)) == len(dealt) > 100
    assert spares.used == (len(dealt) - 1) % 5 + 1  # none was wasted


@pytest.mark.parametrize(
    ("actions", "legal"), [(176, [0, 1, 15, 16, 32, 33, 156, 175]), (176, range(176)), (3, [0, 2])]
)
def test_act_randomly_is_uniform_over_the_legal_actions(actions, legal):
    masks = np.zeros((20_000, actions), np.int8)
    masks[:, legal] = 1
    chosen, counts = np.unique(jit(act_randomly)(KEY, masks), return_counts=True)
    assert chosen.tolist() == list(legal)
    assert chisquare(counts).pvalue > 1e-3


def test_mistakes_are_named(new_games):
    one = row_of(new_games, 0)
    for call, words in [
        (lambda: jailbreak_env.jax.make(6), "num_players must be an integer from 2 to 5"),
        (lambda: jailbreak_env.jax.make(hands=3), "unknown option 'hands'"),
        (lambda: jailbreak_env.jax.make(reward="points"), "reward must be one of"),
        (lambda: jailbreak_env.jax.make(history=-1), "history must be"),
        (lambda: ENV.from_game(Game(2, rounds=2)), "opener='rotate', but this environment has 'm"),
        (lambda: ENV.from_game(Game(**OPTIONS).view(0)), "takes a Game"),
        (lambda: ENV.from_game(jailbreak_env.hunt.Game()), "takes a Game"),
        (lambda: jailbreak_env.jax.make(first_player=4), "first_player must be .* 0 to 3"),
        (lambda: ENV.observe(one, 2), "player_id must be an integer from 0 to 1"),
        (lambda: ENV.to_game(new_games), "takes one game"),
        (lambda: ENV.step(new_games, np.zeros(GAMES, int)), "use jax.vmap"),
        (lambda: ENV.step(one, 1.0), "one integer action"),
        (lambda: Spares.deal(ENV, KEY, count=0), "count must be"),
        (lambda: Spares(None, 0, KEY, ENV).restart(one), "outside vmap"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


def test_importing_changes_no_setting_and_starts_no_device():
    program = """
import sys, jailbreak_env, jailbreak_agents, jailbreak_experiments
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
import jailbreak_env.jax
jailbreak_env.jax.make()
assert dict(jax.config.values) == before
jax.config.update("jax_num_cpu_devices", 2)  # refused once a device has started
"""
    subprocess.run([sys.executable, "-c", program], check=True)
