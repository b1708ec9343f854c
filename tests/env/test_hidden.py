"""No seat is shown a card that it may not know."""

import pickle
import random
from collections import Counter

import pytest

import jailbreak_env
from jailbreak_env import Game
from playing import PHASES, TABLE_SIZES, game_at, moments


def reshuffled(table, seat, rng):
    """The position with every card that `seat` cannot place dealt anew, and another seed."""
    others = [other for other in range(len(table["hands"])) if other != seat]
    unseen = list(table["deck"])
    for other in others:
        unseen += (Counter(table["hands"][other]) - Counter(table["known"][other])).elements()
    rng.shuffle(unseen)
    hands = list(table["hands"])
    for other in others:
        known = table["known"][other]
        hands[other] = known + [unseen.pop() for _ in range(len(hands[other]) - len(known))]
    return {**table, "hands": hands, "deck": unseen, "seed": rng.getrandbits(64)}


def shown(view):
    """Every byte that the view holds, and all that it makes from them."""
    made = view.observation.tolist(), view.action_mask.tolist(), str(view)
    return pickle.dumps(view), *made, view.sample_game(3).position()


@pytest.mark.slow
@pytest.mark.parametrize("players", TABLE_SIZES)
def test_reshuffling_unseen_cards_changes_nothing_that_is_shown(players):
    rng, env, phases = random.Random(0), jailbreak_env.env(players), set()
    for game in moments(players, num_players=players):
        table = game.position()
        phases.add(table["phase"])
        for seat in {game.to_move, rng.randrange(players)}:
            other = reshuffled(table, seat, rng)
            views = [Game.from_position(each).view(seat) for each in (table, other)]
            assert shown(views[0]) == shown(views[1])
            if not game.is_over:
                env.reset(options={"position": other})
                seen = env.observe(f"player_{seat}")
                assert seen["observation"].tolist() == game.view(seat).observation.tolist()
                assert seen["action_mask"].tolist() == game.view(seat).action_mask.tolist()
    assert phases == {*PHASES, "over"}


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_a_sampled_game_looks_the_same_to_its_seat_down_to_the_last_byte(players):
    # Unlike a restored position, a game in play has dealt cards left over in its deck's array.
    for number, game in enumerate(moments(1, num_players=players)):
        seat = number % players
        sample = game.view(seat).sample_game(number)
        assert shown(sample.view(seat)) == shown(game.view(seat))
        assert Game.from_position(sample.position()).legal_actions() == sample.legal_actions()


def test_samples_keep_known_cards_and_spread_the_rest_evenly():
    game = game_at([[3, 5], [1, 8]], "play 3", "draw 6", "stop", deck=[4, 3, 7, "L"])
    samples = [game.view(1).sample_game(seed).position() for seed in range(800)]
    hands = Counter(frozenset(sample["hands"][0]) for sample in samples)
    assert set(hands) == {frozenset([6, card]) for card in (5, 3, 7, "L")}
    assert list(hands.values()) == pytest.approx([200] * 4, abs=45)
    assert len({sample["seed"] for sample in samples}) == 800


def test_a_card_taken_from_the_cell_is_known_until_one_like_it_is_played():
    game = game_at([[3, 6], [1, 8]], "play 3", "draw 6", "draw deck")
    assert game.view(1).known == [[6], []]
    for move in ("play 1", "draw deck", "stop", "play 6"):
        game.step(move)
    assert (game.view(1).known, game.view(0).hand) == ([[], []], [6, 8])


def test_a_view_is_a_snapshot_that_cannot_move():
    game = Game(seed=0)
    view = game.view(0)
    before = shown(view)
    game.step(game.legal_actions()[0])
    assert shown(view) == before
    assert not any(hasattr(view, name) for name in ("step", "position", "view", "game"))


def test_a_waiting_seat_is_not_told_the_movers_options():
    view = Game(seed=0).view(1)
    assert (view.legal_actions(), view.action_mask.any()) == ([], False)
