"""Nothing gives a face-down card away, and what a seat may infer about one is exact."""

import pickle
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from hunt_games import cards_of, moments, played
from hunt_oracle import PACK
from jailbreak_env import hunt


def all_that_shows(game):
    views = [game.view(seat) for seat in range(game.num_players)]
    return [str(game), game.picture()._scene] + [
        (view.observation.tobytes(), view.action_mask.tobytes(), str(view), view.states.tobytes())
        for view in views
    ]


@pytest.mark.slow
@pytest.mark.parametrize("players", [2, 3, 10])
def test_a_sampled_game_looks_the_same_from_every_seat(players):
    changed = 0
    for seed in range(4):
        for step, game in enumerate(moments(players, seed)):
            twin = game.view(step % players).sample_game(step)
            assert all_that_shows(twin) == all_that_shows(game)
            assert twin.legal_actions() == game.legal_actions()
            position = twin.position()
            assert cards_of(position) == sorted(PACK)
            assert hunt.Game.from_position(position).position() == position
            changed += position["hands"] != game.position()["hands"]
    assert changed > 100


def test_a_view_holds_neither_its_own_card_nor_the_seed():
    one = played("hp", hands="3C 4C", reserve="5C 6C 7C", seed=1)
    other = played("hp", hands="3C KD", reserve="AS 4C 2H", seed=2)
    for seat in (0, 1):
        assert pickle.dumps(one.view(seat)) == pickle.dumps(other.view(seat))
        assert one.picture(seat).svg() == other.picture(seat).svg()


def test_the_environment_observes_only_what_the_view_does():
    env = hunt.env(3, render_mode="ansi")
    for game in moments(3, seed=5):
        if not game.is_over:
            env.reset(options={"position": game.position()})
            for seat, agent in enumerate(env.agents):
                assert np.array_equal(
                    env.observe(agent)["observation"], game.view(seat).observation
                )
            assert not any(f" {card}" in env.render() for card in game.view(0).unseen)


def test_a_card_put_out_of_play_stays_unseen():
    game = hunt.Game(2, seed=0)
    game.step("pass")
    game.step("pass")
    view = game.view(0)
    assert (view.unseen, view.out_size) == (PACK, 1)
    assert view.odds == pytest.approx(dict.fromkeys(PACK, 1 / 52))


def after_a_red_jack(hands, reserve, seed=0):
    """Seat 0 frees KC and QC, and is dealt anew; seat 1 keeps a card from before the shuffle."""
    rest = [card for card in PACK if card not in ("JH", "3C", "4C", "KC", "QC")]
    return played("hp", hands=hands, reserve=reserve, prisons=[["KC", "QC"], rest], seed=seed)


def test_a_freed_convict_cannot_be_a_card_that_was_dealt_earlier():
    game = after_a_red_jack("JH 3C", "4C")
    assert game.view(1).odds == pytest.approx({"3C": 1 / 2, "4C": 1 / 2})
    # Seat 0 drew one of three: both convicts, and whichever old card seat 1 does not hold.
    assert game.view(0).odds == pytest.approx({"3C": 1 / 6, "4C": 1 / 6, "QC": 1 / 3, "KC": 1 / 3})


def test_samples_are_uniform_over_the_tables_that_real_shuffles_give():
    def table(game):
        position = game.position()
        return (*position["hands"], *position["reserve"])

    starts = [("JH 3C", "4C"), ("JH 4C", "3C")]
    real = {table(after_a_red_jack(*start, seed)) for start in starts for seed in range(50)}
    view = after_a_red_jack(*starts[0]).view(0)
    sampled = Counter(table(view.sample_game(seed)) for seed in range(1200))
    assert len(real) == 12
    assert set(sampled) == real
    assert stats.chisquare(list(sampled.values())).pvalue > 0.001


def test_old_cards_out_of_play_make_a_freed_convict_likelier():
    game = played("hp", hands="JH 3C", reserve="4C", prisons=[["KC"], []])
    odds = game.view(0).odds
    assert (odds["KC"], odds["4C"], len(odds)) == (0.5, pytest.approx(0.5 / 50), 51)


@pytest.mark.parametrize("players", [2, 4])
def test_the_odds_are_calibrated_in_real_play(players):
    batch = hunt.Batch(4096, num_players=players, seed=0, full_state=True)
    step, chance, totals = batch.reset(), np.random.default_rng(0), np.zeros(4)
    for _ in range(60):
        hunts = chance.random(4096) < 0.6  # so each card is counted once, as it is turned up
        seen, card = step.observation[hunts], step.state[hunts, step.observation.shape[1] :]
        held = np.arange(len(seen)), 4 * card[:, :13].argmax(axis=1) + card[:, 13:17].argmax(axis=1)
        odds = seen[:, hunt.OBSERVATION_SLICES["odds"]].astype(float)
        assert np.allclose(odds.sum(axis=1), 1, atol=1e-5) and (odds[held] > 0).all()

        # The cards that are likelier than the mean must come up as often as the odds say.
        unseen = seen[:, hunt.OBSERVATION_SLICES["unseen"]].sum(axis=1)
        likely = odds > 1.001 / unseen[:, None]
        expected, naive = (odds * likely).sum(axis=1), likely.sum(axis=1) / unseen
        totals += np.sum([likely[held], expected, naive, expected * (1 - expected)], axis=1)
        step = batch.step(hunts.astype(int))
    observed, expected, naive, variance = totals
    assert abs(observed - expected) < 4 * variance**0.5 < abs(observed - naive)
