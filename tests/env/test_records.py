"""The record format: writing, reading, refusing, and arrays."""

import dataclasses
import json
import pickle
import random
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import jailbreak_env
from jailbreak_env import Game, action_id, records
from jailbreak_env.records import Record
from playing import ENV_ID, random_options, steady_action
from recorded import MOVES, POSITION, SHORT, eager_record, short_record, write_lines

STORED = Path(__file__).parents[1] / "data" / "record-v1.jsonl"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "games.jsonl"


def tables(record):
    return [game.position() | {"seed": 0} for game in record.games()]


def test_a_stored_file_still_reads():
    dealt, from_position = records.read(STORED)
    assert dealt == eager_record(2, seed=0, rounds=2)
    assert (from_position.moves, from_position.scores) == (MOVES, [0, 3])
    assert from_position.players == ["person", "greedy"]


def test_the_deals_and_not_the_seed_decide_a_replay(path):
    rng = random.Random(0)
    options = [random_options(rng) for _ in range(15)]
    originals = [eager_record(each.pop("num_players"), 7, **each) for each in options]
    records.write(path, originals)
    assert list(records.read(path)) == originals
    records.write(path, (dataclasses.replace(record, seed=99) for record in originals))
    assert list(map(tables, records.read(path))) == list(map(tables, originals))


def test_a_placed_leader_survives_the_file(path):
    record = Record.from_moves(Game.from_position(POSITION), ["PLAY l5"])
    records.write(path, [record])
    (record,) = records.read(path)
    assert record.moves == ["play L5"]
    assert list(record.games())[-1].view(0).hand == [3, 5, 7]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_typed_and_windows_files_read_as_clean_ones(encoding, path):
    position = {**POSITION, "hands": [["3", 5.0, " 7", "l"], [8, 1, 8, 1]]}
    typed = {
        "version": "1",
        "options": {"rounds": "1", "pass_on_empty_tunnel": "False"},
        "position": position,
        "moves": ["Play 5,4,3", " DRAW  7", "Stop", "play11", "draw Deck", "stop ", "play 77"],
        "result": {"scores": ["0", 3], "end": "Finished"},
    }
    path.write_bytes(f"\r\n {json.dumps(typed)} \r\n\r\n{json.dumps(typed)}".encode(encoding))
    first, second = records.read(path)
    assert first == second
    assert (first.moves, first.scores, first.end) == (MOVES, [0, 3], "finished")
    assert tables(first) == tables(short_record())

    file = path.with_suffix(".json")
    file.write_bytes(json.dumps(position, indent=1).replace("\n", "\r\n").encode(encoding))
    assert Game.from_position(file).position() == Game.from_position(POSITION).position()
    assert Game.from_position(str(file)).position() == Game.from_position(POSITION).position()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"moves": [*MOVES[:3], "play 8"]}, r"move 4 \('play 8'\).* takes 2 to 4 cards, not 1"),
        ({"moves": ["fold"]}, r"move 1 \('fold'\).* is not a move"),
        ({"moves": [*MOVES, "pass"]}, "move 8 .*the game is over"),
        ({"moves": [137]}, "move 1 must be a name"),
        ({"moves": "pass"}, "moves must be a list"),
        ({"moves": None}, "it has no 'moves'"),
        ({"version": 2}, "has version 2, and .* reads version 1"),
        ({"version": True}, "has version True"),
        ({"game": "poker"}, "game must be one of"),
        ({"results": {}}, "unknown key 'results'"),
        ({"options": {"round": 1}}, "unknown option 'round'"),
        ({"players": ["one"]}, "each of the 2 seats"),
        ({"position": None}, "the first deal is missing"),
        ({"options": {"rounds": 2}}, "move 7 shuffles, but no deal is left"),
        ({"options": {"rounds": 2}, "deals": [POSITION]}, r"deal 1: hands\[0\] has 4 cards"),
        ({"options": {"rounds": 2}, "deals": [[]]}, "deal 1: it must be an object"),
        ({"deals": [POSITION]}, "before deal 1 is reached"),
        ({"result": {"scores": [0, 2]}}, r"the moves give \[0, 3\]"),
        ({"result": {"end": "unfinished"}}, "the moves leave the game finished"),
        ({"moves": [], "result": {"end": "finished"}}, "the moves leave the game unfinished"),
    ],
)
def test_a_wrong_record_names_its_game_and_the_reason(changes, message, path):
    games = records.read(write_lines(path, SHORT, {**SHORT, **changes}))
    assert next(games).scores == [0, 3]
    with pytest.raises(ValueError, match=rf"games.jsonl, game 2 \(line 2\): .*{message}"):
        next(games)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[" * 100_000, "deeper than the limit of 16"),
        (b" " * (1 << 20) + b"{}", "limit of 1,048,576"),
        (json.dumps(SHORT, indent=1).encode(), "must be on one line"),
        (json.dumps(SHORT).encode()[:-9], "not valid JSON"),
        (b'{"players": ["Ren\xe9"]}', "not UTF-8"),
        (b"[1]", "is a JSON object"),
    ],
    ids=["deep", "long", "indented", "cut", "latin-1", "list"],
)
def test_a_file_that_is_not_of_records_is_refused(content, message, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        list(records.read(path))
    with pytest.raises(ValueError, match="will not add to"):
        jailbreak_env.env(record=path)
    assert path.read_bytes() == content


def test_a_failed_write_keeps_the_old_file(path):
    records.write(path, [short_record()])
    with pytest.raises(ValueError, match="only a Record"):
        records.write(path, [short_record(), "pass"])
    assert list(records.read(path)) == [short_record()]
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("reward", ["margin", "win"])
@pytest.mark.parametrize("game", ["one_am", "hunt"])
def test_arrays_hold_what_the_recorded_env_showed_and_paid(game, reward, path):
    env, rng = jailbreak_env.env(3, game=game, reward=reward, record=path), random.Random(0)
    rows = []
    for number in range(3):
        env.reset(seed=number)
        while not env.game.is_over:
            seen, seat = env.observe(env.agent_selection), env.game.to_move
            action = rng.choice(env.game.legal_actions())
            rows.append([seen["observation"], seen["action_mask"], action, 0.0, seat, number])
            env.step(action)
            for row in rows:
                row[3] += env.rewards[f"player_{row[4]}"] * (row[5] == number)
    batches = list(records.arrays(path, reward=reward, batch_size=50))
    assert {len(batch["actions"]) for batch in batches[:-1]} == {50}
    names = ("observations", "masks", "actions", "returns", "seats", "games")
    for name, expected in zip(names, zip(*rows, strict=True), strict=True):
        found = np.concatenate([batch[name] for batch in batches])
        np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=name)


def test_arrays_read_no_further_than_their_batch_and_leave_out_unfinished_games(path):
    write_lines(path, SHORT, "not a record")
    batch = next(records.arrays(path, batch_size=7))
    assert batch["returns"].tolist() == [0.25, 0.25, 0.25, -0.25, -0.25, -0.25, 0.25]
    write_lines(path, {**SHORT, "moves": MOVES[:2]}, SHORT)
    with pytest.warns(UserWarning, match="1 game.* left out"):
        (batch,) = records.arrays(path)
    assert batch["games"].tolist() == [1] * 7


@pytest.mark.filterwarnings("ignore:.*forfeited")
def test_the_env_adds_finished_abandoned_and_forfeited_games(path):
    path.write_text(json.dumps(SHORT))  # with no newline at its end
    env = jailbreak_env.env(2, rounds=1, on_illegal="forfeit", record=path)
    for moves in (MOVES, [], ["play L3"], ["play 3", "pass"], ["play 5"]):
        env.reset(options={"position": POSITION})
        for move in moves:
            env.step(move)
        env = pickle.loads(pickle.dumps(env))
    env.close()
    env.close()
    assert [(record.moves, record.end) for record in records.read(path)] == [
        (MOVES, "finished"),
        (MOVES, "finished"),
        (["play L3"], "unfinished"),
        (["play 3"], "forfeited"),
        (["play 5"], "unfinished"),
    ]


def test_recording_does_not_change_a_gymnasium_game(path):
    def episodes(**options):
        env = gymnasium.make(ENV_ID, num_players=3, opponents=["greedy", "random"], **options)
        for seed in (0, None):
            (observation, info), over = env.reset(seed=seed), False
            while not over:
                action = steady_action(observation, info["action_mask"])
                observation, _, over, _, info = env.step(action)
            yield env.game.position(), info["seat"]

    plain = list(episodes())
    assert list(episodes(record=path)) == plain
    for record, (position, seat) in zip(records.read(path), plain, strict=True):
        assert list(record.games())[-1].position() == position
        assert (record.players * 2)[seat : seat + 3] == ["learner", "greedy", "random"]


@pytest.mark.filterwarnings("ignore:.*forfeited")
def test_the_gymnasium_env_records_positions_and_forfeits(path):
    env = gymnasium.make(ENV_ID, num_players=2, record=path)
    for moves in (["play 3", "pass"], ["play 5"]):
        env.reset(options={"position": POSITION})
        for move in moves:
            env.step(action_id(move))
    env.close()
    forfeited, left = records.read(path)
    assert (forfeited.moves, forfeited.end) == (["play 3"], "forfeited")
    assert (left.position["hands"], left.end) == (POSITION["hands"], "unfinished")


def test_arrays_take_one_record_but_not_several_paths():
    assert len(next(records.arrays(short_record()))["actions"]) == len(MOVES)
    with pytest.raises(ValueError, match="one file's path"):
        next(records.arrays([STORED, STORED]))


def test_opponents_are_recorded_by_the_names_they_were_given(tmp_path):
    path = tmp_path / "games.jsonl"
    env = gymnasium.make(ENV_ID, num_players=2, seat=1, opponents="champion", record=path)
    env.reset(seed=0)
    env.close()
    assert next(records.read(path)).players == ["champion", "learner"]
