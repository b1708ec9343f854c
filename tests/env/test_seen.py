"""`View.from_position`: a table typed by someone who sees one hand."""

import json

import pytest

import jailbreak_agents
from jailbreak_env import PRESETS, Game, View

PLAYED = [1, 1, 1, 2, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 8, "L"]
TABLE = {
    "hands": [[3, 4, "L"], 6],
    "deck": 9,
    "cell": [2, 2, 5, 6, 7],
    "tunnel": [5, 6],
    "played": PLAYED,
}


def facts(view):
    return view.seat, str(view), view.observation.tolist(), view.legal_actions()


def test_the_listed_seat_moves_and_the_rest_is_unseen():
    view = View.from_position(TABLE | {"hands": [6, [3, 4, "L"]], "known": [[7], []]})
    assert (view.seat, view.to_move, view.hand) == (1, 1, [3, 4, "L"])
    assert (view.hand_sizes, view.deck_size, view.played) == ([6, 3], 9, PLAYED)
    deals = [view.sample_game(seed).position() for seed in range(20)]
    assert len({str(deal["hands"][0]) for deal in deals}) > 10
    for deal in deals:
        assert 7 in deal["hands"][0]
        unseen = sorted(deal["hands"][0] + deal["deck"])
        assert unseen == [1, 1, 2, 2, 3, 3, 4, 5, 5, 6, 6, 7, 7, 8, 8]


@pytest.mark.parametrize(
    "options", [{"num_players": 2}, {"num_players": 5, "rounds": 2}, dict(PRESETS["tiny"])], ids=str
)
def test_every_view_of_a_real_game_can_be_typed(options):
    game, policy, turn = Game(seed=3, **options), jailbreak_agents.load("greedy", seed=0), 0
    while not game.is_over:
        turn += 1
        view, position = game.view(turn % game.num_players), game.position()
        hands = [view.hand if seat == view.seat else n for seat, n in enumerate(view.hand_sizes)]
        del position["seed"]
        typed = position | {"hands": hands, "deck": view.deck_size, "played": view.played}
        again = View.from_position(typed, **options)
        assert facts(again)[2:] == facts(view)[2:]
        assert str(view).startswith(str(again))  # but for the last move
        game.step(policy.act(game.view(game.to_move)))


@pytest.mark.parametrize(
    "change",
    [
        {"hands": [["l", " 4", 3.0], "6"], "deck": 9.0},
        {"hands": ["3 4 leader", 6], "cell": "7, 6,5; 2 2", "tunnel": "6 5"},
        {"hands": ["L34", 6], "cell": "22567", "tunnel": 56, "scores": "0, 0"},
        {"hands": ["3l4", "6"], "tunnel": "5-6", "played": ["111", [2, 3], "3 4", *PLAYED[7:]]},
        {"known": None, "round": None, "phase": " Turn ", "played": ["L4", *PLAYED[:-1]]},
    ],
    ids=str,
)
def test_a_table_as_people_type_it(change):
    assert facts(View.from_position(TABLE | change)) == facts(View.from_position(TABLE))


@pytest.mark.parametrize(
    ("hands", "seat", "hand"),
    [
        (["3", 8], 0, [3]),
        ([7, "34"], 1, [3, 4]),
        (["L4", 7], 0, [4, "L"]),
        (["6", "348"], 1, [3, 4, 8]),
    ],
)
def test_a_hand_as_text_is_told_from_a_count(hands, seat, hand):
    view = View.from_position(TABLE | {"hands": hands})
    assert (view.seat, view.hand) == (seat, hand)


def test_a_whole_position_is_typed_in_the_same_way():
    typed = {"hands": ["34L", "1"], "cell": "22567", "deck": "8 3 1", "tunnel": "5 L6"}
    game = Game.from_position(typed | {"phase": "After shot", "scores": "2 7", "seed": None})
    position = game.position()
    assert (position["hands"], position["deck"]) == ([[3, 4, "L"], [1]], [8, 3, 1])
    assert (position["tunnel"], position["tunnel_leaders"]) == ([5, 6], [6])
    assert (position["phase"], position["scores"]) == ("after_shot", [2, 7])
    with pytest.raises(ValueError, match="deck must be a list"):  # a count, and not a 1 and a 3
        Game.from_position(typed | {"deck": 13})


def test_a_file_from_windows(tmp_path):
    (tmp_path / "table.json").write_text(json.dumps(TABLE, indent=1), "utf-16", newline="\r\n")
    for path in (tmp_path / "table.json", str(tmp_path / "table.json")):
        assert facts(View.from_position(path)) == facts(View.from_position(TABLE))


@pytest.mark.parametrize(
    "change",
    [
        {"tunnel": "4 L5 6"},
        {"tunnel": "4L6"},
        {"tunnel": [4, "L", 6]},
        {"tunnel": [4, 5, 6], "tunnel_leaders": [5]},
    ],
    ids=str,
)
def test_a_leader_in_the_tunnel(change):
    assert "Tunnel: 4 L5 6\n" in str(View.from_position(TABLE | change))


def test_a_new_round_needs_no_played():
    hand = [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6]
    view = View.from_position({"hands": [hand, 12, 12], "deck": 18, "cell": "7 7 8 8 L"})
    assert (view.played, view.tunnel, view.num_players) == ([], [], 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"deck": 10}, r"43 cards \(hands 9, cell 5, deck 10, played 19\).*42: 1 too many"),
        ({"played": None}, "17 too few.*played has every card"),
        ({"played": PLAYED[:9] + PLAYED[10:12] + PLAYED[13:]}, "include the tunnel's cards"),
        ({"hands": [["L", "L", 4], 6]}, "3 leaders, but the pack has 2"),
        ({"known": [[], [1, 1, 1]]}, "6 cards of value 1, but the pack has 5"),
        ({"known": [[], [1, 1, 2, 2, 3, 3, 5]]}, r"known\[1\] lists 7 cards.*only 6"),
        ({"known": [[8], []]}, r"known\[0\] lists a card that is not in hands\[0\]"),
        ({"hands": [3, 6]}, "one seat, not of 0"),
        ({"hands": ["34", "7"]}, "one seat, not of 0"),
        ({"hands": [[34, "L"], 6]}, r"a card in hands\[0\].*not 34"),
        ({"tunnel": "56L"}, "as in L4 5 6 or 5 6 L7"),
        ({"tunnel": "4 L6"}, "neither a set nor a run"),
        ({"scores": "0 -1"}, r"scores\[1\]"),
        ({"hands": [[3, 4, "L"], [6]]}, "one seat, not of 2"),
        ({"hands": [[3, 4, "L"], -6]}, r"hands\[1\].*from 0 to 128, not -6"),
        ({"hands": [[3, 4, "L"], True]}, r"hands\[1\].*not True"),
        ({"hands": [[3, 9, "L"], 6]}, r"a card in hands\[0\].*not 9"),
        ({"hands": [[3, 4, "L"], 0], "played": [*PLAYED, 1, 1, 2, 2, 3, 3]}, "already over"),
        ({"hands": [[3, 4, "L"], 1], "deck": 14}, "deck has 14 cards.*leaves only 13"),
        ({"hands": [[3, 4, "L"], 15], "deck": 0}, "daybreak"),
        ({"hands": [[3, 4, "L"]]}, "2 to 5 hands, not 1"),
        ({"deck": [1, 2]}, "deck is face down"),
        ({"deck": 10**30}, "deck must be an integer from 0 to 128"),
        ({"cell": [2, 2, 5, 6], "deck": 10}, "cell has 4 cards"),
        ({"tunnel": [5, 7]}, "neither a set nor a run"),
        ({"tunnel": [1, "L", 7]}, "neither a set nor a run"),
        ({"tunnel": [5, "L"]}, "what each leader in the tunnel stands for"),
        ({"tunnel": [2, 2, 2]}, r"played must include the tunnel's cards, but lacks \[2, 2\]"),
        ({"tunnel": "L5 L6"}, r"lacks \['L'\]"),
        ({"tunnel": "L5 6", "tunnel_leaders": [6]}, "the tunnel has leaders for"),
        ({"tunnel_leaders": [1]}, "not in the tunnel"),
        ({"to_move": 2}, "to_move must be an integer from 0 to 1"),
        ({"seed": 1}, "unknown position key 'seed'"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_table_that_cannot_exist_says_why(change, message):
    with pytest.raises(ValueError, match=message):
        View.from_position(TABLE | change)
