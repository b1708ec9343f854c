"""Seeds of many games: nearby ones are independent, and a list gives each row its own."""

import gymnasium
import numpy as np
import pytest

from jailbreak_env import Batch, Game, hunt

IDS = {"one_am": "jailbreak_env/Jailbreak-v0", "hunt": "jailbreak_env/Hunt-v0"}


def seeds_dealt(batch, resets=3):
    dealt = []
    for _ in range(resets):
        batch.reset()
        dealt += [batch.game(row).position()["seed"] for row in range(batch.num_envs)]
    return dealt


@pytest.mark.parametrize("game", IDS)
def test_nearby_seeds_of_a_batch_share_no_game(game):
    dealt = [each for seed in range(3) for each in seeds_dealt(Batch(16, seed=seed, game=game))]
    assert len(set(dealt)) == len(dealt)


def test_nearby_seeds_of_a_vector_share_no_game():
    env = gymnasium.make_vec(IDS["one_am"], 64)
    rows = [row.tobytes() for seed in range(3) for row in env.reset(seed=seed)[0]]
    assert len(set(rows)) == len(rows)


def test_nearby_seeds_of_given_games_share_no_dice():
    batches = [Batch.from_games([Game(seed=0)] * 16, seed=seed) for seed in range(3)]
    dice = [batch.reset() and batch.views().seeds for batch in batches]
    assert len(np.unique(dice)) == 48


def test_one_seed_deals_the_same_games_at_any_size_and_through_either_interface():
    assert seeds_dealt(Batch(8, seed=5), 1)[:3] == seeds_dealt(Batch(3, seed=5), 1)
    observations, _ = gymnasium.make_vec(IDS["one_am"], 3, seat=0).reset(seed=5)
    np.testing.assert_equal(observations, Batch(3, seed=5).reset().observation)


@pytest.mark.parametrize("kind", [list, tuple, np.array, lambda _: range(7, 10)])
@pytest.mark.parametrize(("name", "game"), [("one_am", Game), ("hunt", hunt.Game)])
def test_a_list_gives_each_row_its_own(kind, name, game):
    batch = Batch(3, seed=kind([7, 8, 9]), game=name)
    batch.reset()
    for row in range(3):
        assert batch.game(row).position() == game(seed=7 + row).position()


def test_none_in_a_list_goes_on_with_that_rows_games():
    batch, twin = Batch(2, seed=0), Batch(2, seed=0)
    batch.reset()
    batch.reset(seed=[2**64 - 1, None])
    dealt = [batch.game(row).position()["seed"] for row in range(2)]
    assert dealt == [2**64 - 1, seeds_dealt(twin, 2)[-1]]


@pytest.mark.parametrize("seed", [[1], [], [1, -1], [1, 2.0], [[1], [2]], np.ones(2), "12", True])
def test_a_bad_seed_is_refused_and_changes_nothing(seed):
    for make in (Batch, lambda games: gymnasium.make_vec(IDS["one_am"], games)):
        env, twin = make(2), make(2)
        env.reset(seed=0), twin.reset(seed=0)
        with pytest.raises(ValueError, match="seed must be"):
            env.reset(seed=seed)
        first, second = (each.reset() for each in (env, twin))
        np.testing.assert_equal(*(s.observation if make is Batch else s for s in (first, second)))
