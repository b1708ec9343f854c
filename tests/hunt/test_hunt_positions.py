import json

import numpy as np
import pytest

from hunt_games import moments, played
from jailbreak_env import hunt

START = {"hands": ["3C", "4C"], "reserve": ["5C", "6C"]}


@pytest.mark.parametrize("players", [2, 3, 10])
def test_a_position_restores_any_moment_and_all_that_follows(players):
    for seed in range(4):
        end = None
        for game in moments(players, seed):
            restored = hunt.Game.from_position(json.loads(json.dumps(game.position())))
            assert (restored.position(), restored.scores) == (game.position(), game.scores)
            assert restored.legal_actions() == game.legal_actions()
            assert np.array_equal(restored.view(1).observation, game.view(1).observation)
            end = game.copy()
            for each in (end, restored):
                while not each.is_over:
                    each.step("hunt")
            assert restored.position() == end.position()


def test_a_truncated_game_is_restored_as_truncated():
    position = played("pp", **START, max_hunts=1).position()
    assert hunt.Game.from_position(position, max_hunts=1).truncated


def test_cards_may_be_spelt_as_people_write_them():
    game = hunt.Game.from_position({"hands": [" qh", "T♦"], "reserve": ["a♠️"], "to_move": "1"})
    position = game.position()
    assert (position["hands"], position["reserve"]) == (["QH", "10D"], ["AS"])
    assert (position["opener"], len(position["out"])) == (1, 49)


def test_piles_may_be_text():
    typed = {"hands": "qh, T♦", "reserve": "A♠️10c2D", "prisons": ["3C 4C", ["5C6C"]], "out": None}
    position = hunt.Game.from_position(typed | {"phase": "Turn", "dealt_at": "1 1"}).position()
    assert (position["hands"], position["reserve"]) == (["QH", "10D"], ["AS", "10C", "2D"])
    assert position["prisons"] == [["3C", "4C"], ["5C", "6C"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"deck": []}, "unknown position key 'deck'"),
        ({"hands": ["3C"]}, "2 to 10 hands, not 1"),
        ({"hands": 2}, "hands must be a list"),
        ({"reserve": "5C 6"}, "'6' in reserve is not a card"),
        ({"hands": ["3C", "1C"]}, "'1C' in hands is not a card"),
        ({"hands": ["3C", ["4C"]]}, "in hands is not a card"),
        ({"hands": ["3C", None]}, "seat 1 has yet to move"),
        ({"reserve": [None]}, "None in reserve is not a card"),
        ({"reserve": ["3C"]}, "lists 3C 2 times"),
        ({"reserve": []}, "already over"),
        ({"reserve": ["5C"] * 200}, "the limit is"),
        ({"prisons": [[]]}, "one entry for each of 2 seats"),
        ({"pot": ["7C", None], "opener": 0, "to_move": 1}, "both a face-down card and"),
        ({"hands": [None, "4C"], "pot": ["JD", None], "opener": 0, "to_move": 1}, "goes to prison"),
        ({"hands": [None, None, None, "4C"], "opener": 0, "to_move": 3}, "two red jacks"),
        ({"to_move": 2}, "to_move must be an integer from 0 to 1"),
        ({"opener": True}, "opener must be an integer"),
        ({"hunts": 10_000}, "hunts must be an integer from 0 to 9999"),
        ({"shuffles": 32_767}, "shuffles must be an integer"),
        ({"phase": "draw"}, "phase must be one of"),
        ({"phase": "over"}, "the reserve is not empty"),
        ({"phase": "over", "reserve": [], "pot": ["7C", None]}, "the pot is not empty"),
        ({"phase": "truncated"}, "only after max_hunts"),
        ({"freed_at": ["5C"]}, "must map cards to shuffles"),
        ({"freed_at": {"5C": 2}}, "from 1 to 1"),
        ({"freed_at": {"7C": 1}, "prisons": [["7C"], []]}, "face up"),
        ({"shuffles": 2, "freed_at": {"3C": 2}, "dealt_at": [1, 1]}, r"dealt_at\[0\]"),
        ({"out_at": [1]}, "out_at must have 48 entries"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_an_impossible_position_is_refused_with_its_cause(change, message):
    with pytest.raises(ValueError, match=message):
        hunt.Game.from_position(START | change)


def test_a_position_must_be_whole_and_fit_the_options():
    with pytest.raises(ValueError, match="a mapping with hands and reserve"):
        hunt.Game.from_position([])
    with pytest.raises(ValueError, match="no 'reserve'"):
        hunt.Game.from_position({"hands": ["3C", "4C"]})
    with pytest.raises(ValueError, match="num_players is 3, but there are 2 hands"):
        hunt.Game.from_position(START, num_players=3)
