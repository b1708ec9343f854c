"""The rules, from positions whose outcomes were worked out from the rules in words."""

import json
from collections import Counter
from pathlib import Path

import pytest

from jailbreak_env import OBSERVATION_SLICES, Game, IllegalActionError
from playing import TABLE_SIZES, game_at, legal_names, moments

CASES = json.loads((Path(__file__).parents[1] / "data" / "rule_cases.json").read_text())
ONE_ROUND = {"rounds": 1}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_rule_case(case):
    game = Game.from_position(case["position"], rounds=1)
    for move in case["actions"]:
        game.step(move)
    found = {"legal": legal_names(game), "to_move": game.to_move, "scores": game.scores}
    for key, expected in case["expect"].items():
        assert found[key] == (set(expected) if key == "legal" else expected)
    assert game.is_over == ("scores" in case["expect"])


@pytest.mark.parametrize(
    ("players", "copies", "deck", "escapes"),
    [(2, 5, 13, 1), (3, 7, 18, 1), (4, 9, 23, 2), (5, 11, 28, 2)],
)
def test_the_deal(players, copies, deck, escapes):
    game = Game(players, seed=1)
    table = game.position()
    assert [len(hand) for hand in table["hands"]] == [12] * players
    assert (len(table["cell"]), len(table["deck"]), table["tunnel"]) == (5, deck, [])
    cards = Counter(
        card for pile in (*table["hands"], table["cell"], table["deck"]) for card in pile
    )
    assert cards == {**dict.fromkeys(range(1, 9), copies), "L": players}
    assert (game.options["escapes_to_end"], game.options["rounds"]) == (escapes, 3)


def test_the_opener_moves_one_seat_on_each_round():
    openers = {}
    for game in moments(0, num_players=3, rounds=5):
        openers.setdefault(game.view(0).round, game.to_move)
    assert openers == {1: 0, 2: 1, 3: 2, 4: 0, 5: 1}


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_a_deal_depends_on_the_seed_and_the_round_alone(players):
    def deals(choose):
        game, found = Game(players, seed=5), {}
        while not game.is_over:
            table = game.position()
            found.setdefault(table["round"], (table["hands"], table["cell"], table["deck"]))
            game.step(choose(game.legal_actions()))
        return found

    first, last = deals(min), deals(max)
    assert first == last
    assert first[1] != first[2] != first[3]


def test_every_card_is_as_likely_in_every_place():
    deals = 3000
    tables = [Game(2, seed=seed).position() for seed in range(deals)]
    for place in (0, -1):
        counts = Counter(table["deck"][place] for table in tables)
        expected = {card: deals * (2 if card == "L" else 5) / 42 for card in [*range(1, 9), "L"]}
        chi_square = sum((counts[card] - mean) ** 2 / mean for card, mean in expected.items())
        assert chi_square < 26.1  # p = 0.001 with 8 degrees of freedom


def test_passing_on_an_empty_tunnel_is_an_option():
    assert "pass" not in legal_names(game_at([[3], [4]]))
    game = game_at([[3], [4]], "pass", "draw 2", options={"pass_on_empty_tunnel": True})
    assert legal_names(game) == {"draw deck", "draw 2", "draw 6", "draw 7"}


@pytest.mark.parametrize(
    ("tunnel", "shots"),
    [
        ([], []),
        ([1], [1, 2]),
        ([5], [4, 5, 6]),
        ([8], [7, 8]),
        ([5, 5], [5]),
        ([1, 2], [3]),
        ([4, 5, 6], [3, 7]),
        ([1, 2, 3, 4, 5, 6, 7, 8], []),
    ],
)
def test_a_leader_may_be_shot_wherever_a_card_could(tunnel, shots):
    offered = {
        name for name in legal_names(game_at([["L"], [4]], tunnel=tunnel)) if "shoot" in name
    }
    assert offered == {f"shoot {value}" for value in shots}


def test_a_group_may_be_all_leaders_which_keep_their_values():
    game = game_at([["L", "L", 8], [3, 4, 6]], "play 4 5", "draw deck", "stop")
    assert game.view(1).tunnel == [4, 5]
    assert {name for name in legal_names(game) if "shoot" in name} == {"shoot 3", "shoot 6"}


def test_numbered_cards_are_spent_before_leaders():
    assert game_at([[3, 4, 5, "L"], [1]], "play 3 4 5").view(0).hand == ["L"]


def test_leaders_can_be_placed_by_name():
    game = game_at([[3, 4, 5, "L"], [1]], "play 3 L4 5")
    assert (game.view(0).hand, game.view(1).tunnel) == ([4], [3, 4, 5])
    assert game.position()["tunnel_leaders"] == [4]
    assert game_at([[8, 5, "L"], [1]], "shoot L8", tunnel=[8]).view(0).hand == [5, 8]


@pytest.mark.parametrize(
    ("move", "why"), [("play L3 L4", "places 2 leader"), ("play L3 4", "needs 1 numbered 4")]
)
def test_placed_leaders_must_match_the_hand(move, why):
    game = game_at([[3, 8, "L"], [1]])
    with pytest.raises(IllegalActionError, match=why):
        game.step(move)
    assert game.view(0).hand == [3, 8, "L"]


def test_a_pass_may_follow_a_shot():
    game = game_at([[4, 8], [1]], "shoot 4", "pass", "draw deck", "draw deck", tunnel=[4, 4])
    assert (game.to_move, game.view(0).hand, game.view(0).tunnel) == (1, [3, 8, 8], [])


def test_the_cell_is_refilled_from_the_top_after_both_draws():
    game = game_at([[3, 5], [1]], "play 3", "draw 2")
    assert game.view(0).cell == [2, 6, 7, 7]
    game.step("draw 7")
    assert (game.view(0).cell, game.position()["deck"]) == ([2, 3, 6, 7, 8], [1, 6, 4])


def test_an_escaped_player_draws_nothing_and_is_skipped():
    hands = [[3], [1, 1], [5, 8], [4, 4]]
    game = game_at(hands, "play 3", options=ONE_ROUND)
    assert (game.to_move, game.view(1).deck_size, game.view(1).tunnel) == (1, 5, [3])
    for move in ("play 1", "play 5", "play 4"):
        for step in (move, "draw deck", "stop"):
            game.step(step)
    assert game.to_move == 1


def test_an_escape_by_a_shot_leaves_the_longer_group():
    game = game_at([[5], [1, 1], [5, 8], [4, 4]], "shoot 5", tunnel=[3, 4])
    assert (game.to_move, game.view(1).tunnel, game.view(1).phase) == (1, [3, 4, 5], "turn")


@pytest.mark.parametrize(("players", "escapes"), [(2, 1), (3, 1), (4, 2), (5, 2)])
def test_escapes_that_end_a_round(players, escapes):
    game = game_at([[5]] * players, *["play 5"] * escapes, options=ONE_ROUND)
    assert game.is_over
    assert game.scores == [0] * escapes + [1] * (players - escapes)


def test_escapes_to_end_is_an_option():
    options = {"rounds": 1, "escapes_to_end": 3}
    assert not game_at([[5]] * 4, "play 5", "play 5", options=options).is_over
    assert game_at([[5]] * 4, "play 5", "play 5", "play 5", options=options).is_over


def test_the_turn_that_takes_the_last_card_is_finished():
    game = game_at([[3, 5], [1, "L"]], "play 3", "draw deck", deck=[4], options=ONE_ROUND)
    assert legal_names(game) == {"draw 2", "draw 6", "draw 7", "stop"}
    game.step("draw 6")
    assert (game.is_over, game.scores, game.legal_actions()) == (True, [3, 2], [])


def test_one_card_left_in_the_deck_is_not_yet_daybreak():
    game = game_at([[3, 5], [1]], "play 3", "draw 6", "stop", deck=[4, 4], options=ONE_ROUND)
    assert (game.is_over, game.to_move) == (False, 1)


def test_points_add_up_and_a_new_round_starts_clean():
    game = game_at([[3, 4], [1, "L"]], "play 3 4", round=2, scores=[7, 1], to_move=0)
    view = game.view(0)
    assert (game.scores, view.round, view.hand_sizes) == ([7, 3], 3, [12, 12])
    assert (view.tunnel, view.played, view.known) == ([], [], [[], []])


def test_equal_totals_share_the_win():
    game = game_at([[3], [1, 1]], "play 3", round=3, scores=[6, 4], to_move=0)
    assert "seats 0 and 1 share the win" in str(game)


def test_a_leader_cannot_stand_for_a_value_that_is_not_in_the_pack():
    options = {"highest_value": 3, "hand_size": 2, "cell_size": 1}
    game = game_at([["L"], [1]], cell=[2], deck=[1], tunnel=[3], options=options)
    assert legal_names(game) == {"play 1", "play 2", "play 3", "shoot 2", "shoot 3", "pass"}


def test_the_largest_set_can_be_played():
    options = {"copies": 14, "leaders": 2, "rounds": 1}
    hands = [[5] * 14 + ["L", "L"], [1]]
    game = game_at(hands, tunnel=[4] * 14, deck=[1], options=options)
    assert legal_names(game) == {"pass", "shoot 4", *("play" + " 5" * n for n in (13, 14, 15))}
    game = game_at([[5] * 16, [1]], 124, tunnel=[4] * 15, options={"copies": 16, "leaders": 0})
    assert game.scores == [0, 1]


@pytest.mark.parametrize(
    ("opener", "scores", "seat"),
    [
        ("rotate", [9, 0, 0], 1),
        ("most_points", [9, 0, 0], 0),
        ("fewest_points", [9, 0, 0], 2),
        ("fewest_points", [0, 9, 0], 0),
        ("most_points", [3, 0, 2], 2),  # seats 0 and 2 tie on 3, and the count starts at seat 1
        ("fewest_points", [2, 0, 1], 1),
    ],
)
def test_who_opens_a_later_round(opener, scores, seat):
    # The round adds 0, 2 and 1 points.
    table = {"hands": [[3], [1, 8], [5]], "cell": [2, 2, 5, 6, 7], "deck": [4], "scores": scores}
    game = Game.from_position({**table, "to_move": 0}, opener=opener)
    game.step("play 3")
    assert (game.scores, game.to_move) == ([scores[0], scores[1] + 2, scores[2] + 1], seat)
    assert game.view(seat).observation[OBSERVATION_SLICES["opener"]].argmax() == 0
    later = {key: game.position()[key] for key in ("hands", "cell", "deck", "round", "scores")}
    assert Game.from_position(later, opener=opener).to_move == seat
    assert Game(3, opener=opener).to_move == 0
