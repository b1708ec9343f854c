"""A worked position for each special card and each ruling."""

import pytest

from hunt_games import PLAIN, cards_of, played
from hunt_oracle import PACK
from jailbreak_env import IllegalActionError, hunt

SPARE = "3D 4D 5D 6D 7D 8D 9D"


def prisons(game):
    return game.position()["prisons"]


@pytest.mark.parametrize("players", range(2, 11))
def test_the_deal(players):
    game = hunt.Game(players, seed=players)
    position = game.position()
    assert cards_of(position) == sorted(PACK)
    assert (len(position["hands"]), len(position["reserve"])) == (players, 52 - players)
    assert (game.to_move, game.scores, game.legal_actions()) == (0, [0] * players, [0, 1])


def test_the_highest_card_takes_the_pot_in_the_order_turned_and_its_hunter_opens():
    game = played("hphh", hands="9C 5C 4C KC", reserve=SPARE, opener=2)
    assert prisons(game) == [["4C", "9C", "5C"], [], [], []]
    # New cards go to the hunters in turn order; seat 3 passed, and keeps its king.
    assert game.position()["hands"] == ["4D", "5D", "3D", "KC"]
    assert game.to_move == 0


def test_a_lone_hunter_takes_their_own_card():
    game = played("php", hands="AS 3C KC", reserve=SPARE)
    assert (prisons(game), game.to_move) == ([[], ["3C"], []], 1)


@pytest.mark.parametrize(
    ("lower", "higher"), [("2S", "3C"), ("10S", "JC"), ("KS", "AH"), ("AD", "AC"), ("AH", "AS")]
)
def test_aces_are_high_and_black_aces_higher(lower, higher):
    assert prisons(played("hh", hands=[lower, higher], reserve=SPARE)) == [[], [lower, higher]]


def test_a_tie_is_broken_again_and_again_among_those_still_tied():
    game = played("hhhh", hands="9C 4C 9H 9S", reserve="QC 3C QH 5C 6C " + SPARE)
    assert prisons(game)[3] == ["9C", "4C", "9H", "9S", "QC", "3C", "QH", "5C", "6C"]
    assert game.position()["hands"] == ["3D", "4D", "5D", "6D"]


@pytest.mark.parametrize("aces", ["AC AS", "AD AH"])
def test_aces_of_one_colour_tie(aces):
    game = played("hh", hands=aces, reserve=SPARE)
    assert prisons(game) == [[], [*aces.split(), "3D", "4D"]]


def test_a_red_jack_has_no_power_in_a_tie_break():
    game = played("hh", hands="9C 9H", reserve="JH 10C " + SPARE, prisons=[["3C"], []])
    assert prisons(game) == [["3C", "9C", "9H", "JH", "10C"], []]


def test_aces_have_no_power_in_a_tie_break():
    game = played("hh", hands="9C 9H", reserve="AS AH " + SPARE, prisons=[["3C"], []])
    assert prisons(game) == [["3C"], ["9C", "9H", "AS", "AH", "3D", "4D"]]


def test_the_first_tied_in_turn_order_wins_if_the_reserve_cannot_serve_all():
    game = played("hhhh", hands="9C 9H 3C 9S", reserve="KC QC", opener=2)
    assert prisons(game) == [[], [], [], ["3C", "9S", "9C", "9H"]]
    assert game.position()["hands"] == [None, None, "KC", "QC"]
    assert game.is_over


def test_a_seat_that_lost_a_tie_break_does_not_win_when_the_reserve_runs_short():
    game = played("hhh", hands="9C 9H 9S", reserve="3C KC KH 4C")
    assert prisons(game) == [[], ["9C", "9H", "9S", "3C", "KC", "KH"], []]


def test_a_reserve_that_just_serves_the_tie_is_used():
    game = played("hh", hands="9C 9H", reserve="3C 4C")
    assert (game.scores, game.is_over) == ([0, 4], True)


def test_when_everyone_passes_a_card_goes_out_of_play_and_the_opener_moves_on():
    game = played("ppp", hands="3C 4C 5C", reserve="KC QC", opener=2)
    position = game.position()
    assert (position["hands"], position["reserve"]) == (["3C", "4C", "5C"], ["QC"])
    assert (position["out"][-1], game.to_move) == ("KC", 0)


def test_a_table_that_always_passes_ends_in_a_shared_win():
    game = hunt.Game(3, seed=0)
    for _ in range(3 * 49):
        game.step("pass")
    assert (game.is_over, game.truncated, game.scores) == (True, False, [0, 0, 0])
    assert "seats 0 and 1 and 2 share the win" in str(game)


def test_a_red_ace_gives_away_half_rounded_down_from_the_top_and_stays_in_the_pot():
    pile = PLAIN[:15]
    game = played("h", hands="2C AH 2S", reserve=SPARE, prisons=[["JC"], pile, []], opener=1)
    assert prisons(game) == [
        ["JC", pile[13], pile[11], pile[9]],
        pile[:8],
        [pile[14], pile[12], pile[10], pile[8]],
    ]
    assert game.position()["pot"] == [None, "AH", None]


@pytest.mark.parametrize(("held", "sizes"), [(11, [12, 4]), (12, [12, 5]), (13, [7, 11])])
def test_a_red_ace_at_the_edge_of_twelve(held, sizes):
    game = played("h", hands="AD 2C", reserve=SPARE, prisons=[PLAIN[:held], PLAIN[20:25]])
    assert [len(pile) for pile in prisons(game)] == sizes


def test_a_red_ace_takes_in_turn_from_the_left_and_skips_empty_prisons():
    own, many = PLAIN[:8], PLAIN[10:15]
    game = played(
        "h", hands="2C 2H AD 2S", reserve=SPARE, prisons=[[], many, own, ["JC"]], opener=2
    )
    assert prisons(game) == [[], many[:2], [*own, "JC", many[4], many[3], many[2]], []]


def test_a_red_ace_stops_when_the_others_have_none():
    game = played("h", hands="AH 2C 2S", reserve=SPARE, prisons=[[], ["3C", "4C"], ["5C"]])
    assert prisons(game) == [["4C", "5C", "3C"], [], []]


def test_special_cards_do_nothing_until_they_are_turned():
    game = played("pph", hands="AH JD 3C", reserve="JH AD 4C", prisons=[["5C"], ["6C"], ["7C"]])
    assert prisons(game) == [["5C"], ["6C"], ["7C", "3C"]]


def test_a_red_jack_frees_the_convicts_and_is_not_in_the_pot():
    game = played("h", hands="JH 3C", reserve=SPARE, prisons=[["KC", "2S"], []])
    assert sorted(game.position()["reserve"]) == sorted([*SPARE.split(), "KC", "2S"])
    assert (prisons(game), game.position()["pot"]) == ([["JH"], []], [None, None])
    game.step("hunt")
    assert prisons(game) == [["JH"], ["3C"]]


def test_a_red_jack_shuffles_the_reserve():
    orders = {
        tuple(
            played("h", hands="JH 3C", reserve="4C 5C", prisons=[["6C"], []], seed=seed).position()[
                "reserve"
            ]
        )
        for seed in range(60)
    }
    assert len(orders) == 6


def test_with_only_a_red_jack_turned_nobody_wins_and_no_card_goes_out():
    game = played("pph", hands="3C 4C JD", reserve=SPARE)
    assert (game.to_move, game.view(0).out_size, game.view(0).reserve_size) == (1, 42, 6)
    assert game.view(0).has_card == [True] * 3


def test_a_red_ace_can_take_a_red_jack_turned_in_the_same_hunt():
    assert prisons(played("hh", hands="JH AH 3C", reserve=SPARE)) == [[], ["JH"], []]


def test_freed_convicts_keep_the_game_going():
    assert played("hp", hands="3C 4C", reserve="5C", prisons=[["6C"], []]).is_over
    assert not played("hp", hands="JD 4C", reserve="5C", prisons=[["6C"], []]).is_over


@pytest.mark.parametrize(
    ("card", "worth"),
    [
        ("KS", 1),
        ("AS", 1),
        ("JH", 1),
        ("JD", 4),
        ("7D", 4),
        ("AH", 3),
        ("AD", 6),
        ("2C", 5),
        ("2D", 8),
    ],
)
def test_bonuses_add_up_and_face_down_cards_score_nothing(card, worth):
    hands = [card, "2H"]
    game = played("hp", hands=hands, reserve="2S")
    assert (game.is_over, game.scores) == (True, [worth, 0])


def test_the_limit_truncates_a_game_that_the_rules_have_not_ended():
    game = played("hhhh", hands="3C 4C", reserve=SPARE, max_hunts=2)
    assert (game.is_over, game.truncated, game.legal_actions()) == (True, True, [])
    assert "no winner" in str(game)


def test_an_empty_reserve_at_the_limit_is_a_real_ending():
    game = played("hh", hands="3C 4C", reserve="5C 6C", max_hunts=1)
    assert (game.is_over, game.truncated) == (True, False)


@pytest.mark.parametrize("action", [2, -1, True, 1.0, None, "fold", "", [1]])
def test_a_bad_action_is_refused_and_changes_nothing(action):
    game = hunt.Game(2, seed=0)
    before = game.position()
    with pytest.raises(IllegalActionError, match="Legal moves for seat 0: pass, hunt"):
        game.step(action)
    assert game.position() == before


def test_no_move_follows_the_end():
    with pytest.raises(IllegalActionError, match="the game is over"):
        played("hhh", hands="3C 4C", reserve="5C")


def test_action_names():
    assert [hunt.action_name(0), hunt.action_name(1), hunt.action_id(" Hunt")] == [
        "pass",
        "hunt",
        1,
    ]
    with pytest.raises(ValueError, match="from 0 to 1"):
        hunt.action_name(2)
    with pytest.raises(ValueError, match="not a move"):
        hunt.action_id(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_players": 1}, "num_players must be an integer from 2 to 10"),
        ({"num_players": 11}, "num_players must be an integer from 2 to 10"),
        ({"max_hunts": 0}, "max_hunts must be an integer from 1 to 10000"),
        ({"rounds": 3}, "unknown option 'rounds'"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        hunt.Game(**options)
