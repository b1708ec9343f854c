"""What `master-v1` makes of the others' moves, and the worlds that it samples."""

import collections
import itertools
import math

import numpy as np
import pytest

import jailbreak_agents
from jailbreak_agents.one_am import evidence
from jailbreak_agents.one_am.beliefs import draw_worlds, shipped_beliefs
from jailbreak_env import Batch, Game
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
