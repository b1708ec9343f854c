"""Records and pictures of Hunt."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

from hunt_games import PLAIN, moments, played
from jailbreak_env import hunt, records
from jailbreak_env.records import Record

STORED = Path(__file__).parents[1] / "data" / "hunt-record-v1.jsonl"


def eager_record(players, seed, **options):
    start = hunt.Game(players, seed=seed, **options)
    game, moves = start.copy(), []
    while not game.is_over:
        moves.append("hunt")
        game.step("hunt")
    return Record.from_moves(start, moves)


def tables(record):
    return [(game.position() | {"seed": 0}, str(game)) for game in record.games()]


@pytest.mark.parametrize("players", [2, 3, 10])
def test_the_deals_and_not_the_seed_decide_a_replay(players, tmp_path):
    originals = [eager_record(players, seed) for seed in range(10)]
    records.write(tmp_path / "a.jsonl", [dataclasses.replace(r, seed=None) for r in originals])
    assert list(map(tables, records.read(tmp_path / "a.jsonl"))) == list(map(tables, originals))
    assert sum(len(record.deals) for record in originals) > 20


def test_a_stored_record_still_replays_and_its_seed_still_deals_it():
    (record,) = records.read(STORED)
    assert record == eager_record(3, seed=1)


def jack_then_tie(tmp_path, deal):
    """The last seat's red jack shuffles, and the same move breaks a tie from that reserve."""
    position = {"hands": ["9C", "9H", "JD"], "reserve": ["3C", "4C"], "prisons": [[], [], ["KC"]]}
    line = {"version": 1, "game": "hunt", "position": position, "deals": [deal]}
    (tmp_path / "a.jsonl").write_text(json.dumps(line | {"moves": ["hunt"] * 3}))
    return next(records.read(tmp_path / "a.jsonl"))


def test_a_recorded_shuffle_decides_the_tie_break_of_the_same_move(tmp_path):
    assert jack_then_tie(tmp_path, {"reserve": ["KC", "3C", "4C"]}).scores == [4, 0, 4]
    assert jack_then_tie(tmp_path, {"reserve": ["3C", "KC", "4C"]}).scores == [0, 4, 4]


@pytest.mark.parametrize(
    ("deal", "message"),
    [
        ({"reserve": ["3C", "4C"]}, "must hold KC"),
        ({"reserve": ["3C", "4C", "KC", "AS"]}, "cannot hold AS"),
        ({"reserve": ["3C", "4C", "KC", "KC"]}, "a card twice"),
        ({"hands": []}, "unknown key 'hands'"),
        ({}, "reserve must be a list"),
    ],
)
def test_a_deal_that_no_shuffle_gives_is_refused(tmp_path, deal, message):
    with pytest.raises(ValueError, match=f"deal 1: .*{message}"):
        jack_then_tie(tmp_path, deal)


def test_the_first_deal_must_hold_the_whole_pack():
    record = eager_record(2, seed=0)
    lost = record.deals[0]["reserve"].pop()
    with pytest.raises(ValueError, match=f"deal 1: it leaves out {lost}"):
        list(record.games())


def test_a_truncated_game_is_recorded_as_such_and_has_no_returns(tmp_path):
    records.write(tmp_path / "a.jsonl", [eager_record(2, 0, max_hunts=2), eager_record(2, 0)])
    short, whole = records.read(tmp_path / "a.jsonl")
    assert (short.end, whole.end) == ("truncated", "finished")
    with pytest.warns(UserWarning, match="1 game"):
        (batch,) = records.arrays(tmp_path / "a.jsonl")
    assert len(batch["actions"]) == len(whole.moves)
    assert batch["returns"][0] == pytest.approx((whole.scores[0] - whole.scores[1]) / 12)


def test_the_text_of_a_worked_position():
    game = played("hph", hands="9C 3C JD 5C", reserve="6C", prisons=[["2D"], [], ["KC", "QC"], []])
    assert str(game).splitlines() == [
        "Hunt 1: seat 3 to hunt or pass",
        "Pot:     9C",
        "Reserve: 3 cards, 44 out of play",
        "  Seat 0, 8 points: turned 9C, 1 convict (2D)",
        "  Seat 1, 0 points: passed, 0 convicts",
        "  Seat 2, 4 points: red jack, 1 convict (JD)",
        "> Seat 3, 0 points: 0 convicts",
        "Last move: seat 2 turned JD, which freed 2 convicts",
    ]


@pytest.mark.parametrize(
    ("moves", "hands", "told"),
    [
        ("hh", "9C 9H", "seat 1 turned 9H; seat 1 took 9C 9H and the tie-breaks 3D 4D"),
        ("pp", "9C 9H", "seat 1 passed; nobody won the hunt"),
        ("h", "AH 9H", "seat 0 turned AH and gave away 6 convicts"),
        ("ph", "9C AH", "seat 1 turned AH and took 12 convicts; seat 1 took AH"),
    ],
)
def test_the_last_move_is_told_with_what_followed(moves, hands, told):
    game = played(moves, hands=hands, reserve="3D 4D 5D 6D 7D", prisons=[PLAIN[:13], []])
    assert str(game).endswith(f"Last move: {told}")


@pytest.mark.parametrize("players", [2, 10])
def test_every_frame_of_a_game_has_one_size(players):
    env, frames = hunt.env(players, render_mode="rgb_array"), []
    for game in moments(players, seed=3):
        if len(frames) < 3 or game.is_over:
            frames.append(np.asarray(game.picture().image()))
    env.reset(seed=3)
    assert np.array_equal(env.render(), frames[0])
    assert len({frame.shape for frame in frames}) == 1
    assert len({frame.tobytes() for frame in frames}) == 4


def test_only_an_onlooker_who_asks_sees_the_face_down_cards():
    game = played(hands="QH KS", reserve="3C")
    assert ">Q<" not in game.picture(0).svg()
    assert ">Q<" in game.picture(all_hands=True).svg()
    assert "holds KS" in repr(game.picture(all_hands=True))
