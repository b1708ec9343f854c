"""What `master-v1` makes of the others' moves, and the worlds that it samples."""

import collections
import itertools
import math

import numpy as np
import pytest

import jailbreak_agents
from jailbreak_agents.search import evidence
from jailbreak_agents.search.beliefs import shipped_beliefs
from jailbreak_agents.search.metropolis import draw_worlds
from jailbreak_env import Batch, Game, hunt
from jailbreak_env.engine.log import EventLog
from jailbreak_env.engine.view import make_game


def test_the_evidence_is_what_a_seat_did():
    hands = [[2, 3, 4, 7, 7, 8, "L"], [1, 1, 5, 6, 6, 8]]
    table = {"hands": hands, "cell": [1, 2, 6, 7, 7], "deck": [8, 3, 1, 6, 4, 5, 5, 2]}
    game = Game.from_position(table)
    for move in ("play 7 7", "draw deck", "stop", "pass", "draw 6", "draw deck"):
        game.step(move)
    view = game.view(0)
    on_values, on_hands, passed_up = evidence.gather(view.states, view.log.of(0))
    values, (hand,) = (
        evidence.ON_VALUE.structs(on_values[1]),
        evidence.ON_HAND.structs(on_hands[1:2]),
    )
    assert values["declined_shot"].ravel().tolist() == [0, 0, 0, 0, 0, 0, 1, 0]
    assert values["took"].ravel().tolist() == [0, 0, 0, 0, 0, 1, 0, 0]
    assert values["took_beside"].ravel().tolist() == [0, 0, 0, 0, 1, 0, 1, 0]
    # The refill brought a 1, which was not on offer. The 1, the 2 and the 7 were, twice.
    assert values["left_in_cell"].ravel().tolist() == [1, 1, 0, 0, 0, 0, 1, 0]
    assert (hand["passed"], hand["drew_from_deck"], hand["stopped"], passed_up[1]) == (1, 1, 0, 1)


def test_worlds_are_drawn_by_the_odds_of_their_hands():
    # Five unseen cards: one for seat 1, two for seat 2, and two in the deck.
    unseen = [1, 1, 2, 3, 3]
    table = {"hands": [[8], unseen[:1], unseen[1:3]], "deck": unseen[3:], "cell": [4, 4, 5, 5, 6]}
    view = Game.from_position(table).view(0)
    slopes = np.zeros((5, evidence.HAND.size), np.float32)
    slopes[1, 0] = math.log(3)  # that seat 1 holds a 1
    slopes[2, evidence.HAND.slices["is_one_group"]] = math.log(1 / 4)

    exact = collections.Counter()
    for card, *pair in itertools.permutations(unseen, 3):
        exact[card, *sorted(pair)] += (3 if card == 1 else 1) / (4 if np.ptp(pair) < 2 else 1)
    worlds = draw_worlds(view.states, slopes, np.zeros(5, int), np.arange(20_000, dtype=np.uint64))
    found = collections.Counter(
        tuple(np.repeat(np.tile(range(1, 10), 2), hands[1:3].ravel())) for hands in worlds["hands"]
    )
    shares = {deal: odds / exact.total() for deal, odds in exact.items()}
    assert {deal: count / 20_000 for deal, count in found.items()} == pytest.approx(
        shares, abs=0.01
    )


@pytest.mark.slow
def test_the_history_brings_worlds_nearer_to_the_real_hands():
    champion, batch = jailbreak_agents.load("champion-v1"), Batch(300, num_players=3, history=1)
    batch.reset(0)
    for _ in range(40):
        batch.step(champion.act_batch(batch.views()))
    errors, seeds = np.zeros((300, 2)), np.arange(32, dtype=np.uint64)
    for row, view in enumerate(batch.views()):
        for column, log in enumerate((view.log, EventLog.empty(view.spec))):
            worlds = shipped_beliefs().worlds(view.states, log, seeds)
            misses = worlds["hands"].mean(axis=0) - batch.game(row).states["hands"]
            errors[row, column] = np.square(misses).sum()
        twin = make_game(view.spec, worlds[:1], view.options)
        assert twin.view(view.seat).observation.tolist() == view.observation.tolist()
        assert Game.from_position(twin.position()).legal_actions() == view.legal_actions()
    gains = errors[:, 1] - errors[:, 0]
    assert gains.mean() > 3 * gains.std() / math.sqrt(300)


def after_moves(game, count):
    for _ in range(count):
        game.step(game.legal_actions()[-1])
    return game


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("kind", [Game, hunt.Game])
@pytest.mark.parametrize("seat", range(3))
def test_sampled_worlds_look_like_the_real_game_to_their_seat(kind, seat, uniform):
    view = after_moves(kind(3, seed=4), 7).view(seat)
    batch, again = (jailbreak_agents.sample_worlds(view, 8, seed=1, uniform=uniform) for _ in "ab")
    batch.reset(), again.reset()
    worlds = [batch.game(row) for row in range(8)]
    assert {world.view(seat).key for world in worlds} == {view.key}
    assert len({str(world.position()) for world in worlds}) == 8
    assert again.game(5).position() == worlds[5].position()


def test_uniform_worlds_deal_each_unseen_card_alike():
    view = Game.from_position({"hands": [[8], [1]], "deck": [2, 2, 3], "cell": "4 4 5 5 6"}).view(0)
    batch = jailbreak_agents.sample_worlds(view, 2000, uniform=True)
    batch.reset()
    held = collections.Counter(batch.game(row).position()["hands"][1][0] for row in range(2000))
    assert [held[card] / 2000 for card in (1, 2, 3)] == pytest.approx([0.25, 0.5, 0.25], abs=0.03)


def test_sample_worlds_names_what_is_wrong():
    game, batch = Game(2, seed=0), Batch(1, seed=0)
    batch.reset()
    for arguments, message in [
        ((game, 4), "not a Game"),
        (([game.view(0)], 4), "not a list"),
        ((game.view(0), 0), "count must be"),
        ((batch.views()[0], 4), "keep no history"),
    ]:
        with pytest.raises(ValueError, match=message):
            jailbreak_agents.sample_worlds(*arguments)
