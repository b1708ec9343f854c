"""The record format: writing, reading and refusing."""

import copy
import dataclasses
import io
import json
import multiprocessing
import pickle
import random
import time
from pathlib import Path

import gymnasium
import pytest

import jailbreak_env
from jailbreak_env import Game, action_id, hunt, records
from jailbreak_env.records import Record
from jailbreak_env.records.storage import append, read_last, read_one, update
from playing import ENV_ID, random_options, steady_action
from recorded import MOVES, POSITION, SHORT, eager_record, full_disk, short_record, write_lines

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
    with pytest.warns(UserWarning, match="was moved to"):
        records.write(path, (dataclasses.replace(each, seed=99) for each in records.read(path)))
    assert list(records.read(f"{path}.old1")) == originals
    assert list(map(tables, records.read(path))) == list(map(tables, originals))


def test_any_name_survives_the_file(path):
    record = short_record(["Łukasz\u2028", "runs/\udcff"])
    records.write(path, [record])
    assert list(records.read(path)) == [record]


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


@pytest.mark.parametrize("cut", [1, 40, -1, "zeros"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_torn_line_costs_its_own_game_and_is_reported(place, cut, path):
    named = [{**SHORT, "players": [name, "{"]} for name in "ab"]
    lines = [json.dumps(line) for line in named]
    lines.insert(place, "\0" * 9 if cut == "zeros" else json.dumps(SHORT)[:cut])
    path.write_text("\n".join(lines))
    with pytest.warns(UserWarning, match=f"games.jsonl, line {place + 1} is cut short"):
        env = jailbreak_env.env(2, record=path)
        env.reset(seed=0)
        env.step(env.game.legal_actions()[0])
        env.close()
        assert [record.players[:1] for record in records.read(path)] == [["a"], ["b"], []]
        assert read_one(path, 2) == read_one(path, -2) == list(records.read(path))[1]


@pytest.mark.parametrize("room", [0, 50])
def test_a_full_disk_keeps_the_games_so_far(room, path):
    records.write(path, [short_record()])
    before, env = path.read_bytes(), jailbreak_env.env(2, rounds=1, record=path)
    env.reset(options={"position": POSITION})
    for move in MOVES[:-1]:
        env.step(move)
    with pytest.raises(OSError, match=r"games\.jsonl"), full_disk(len(before) + room):
        env.step(MOVES[-1])
    assert path.read_bytes() == before


def test_processes_that_share_a_file_lose_no_game_even_if_appends_are_not_atomic(path, monkeypatch):
    """As on Windows, where an append is a seek to the end and then a write."""

    class Unsafe(io.FileIO):
        def write(self, line):
            self.seek(0, io.SEEK_END)
            time.sleep(0.001)
            return super().write(line)

    def play(name):
        for _ in range(20):
            append(path, short_record([name, name]))

    path.touch()
    short_record()  # loads the kernels once for all
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda file, *_mode, **_more: Unsafe(file, "r+"))
        forking = multiprocessing.get_context("fork")
        writers = [forking.Process(target=play, args=[name]) for name in "abc"]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
    assert sorted(record.players[0] for record in records.read(path)) == sorted("abc" * 20)
    assert list(path.parent.iterdir()) == [path]


def test_a_game_that_goes_on_takes_its_own_place_and_no_others(path):
    start = Game.from_position(POSITION, rounds=1)
    early, middle, late = (Record.from_moves(start, MOVES[:made]) for made in (1, 3, 5))
    assert read_last(path, 2) == []
    for _ in range(2):
        update(path, None, early)
    update(path, early, middle)
    with pytest.raises(OSError), full_disk(path.stat().st_size + 5):
        update(path, middle, late)
    assert list(records.read(path)) == [early, middle]
    append(path, short_record())
    update(path, middle, late)
    assert list(records.read(path)) == [early, short_record(), late]
    update(path, late, early)
    assert read_last(path, 2) == [short_record(), early]


def test_a_record_displays_its_table_with_names_as_text():
    shown = short_record(["<b>Ada", "Bo"])._repr_html_()
    assert "<svg" in shown and "7 moves" in shown and "Ada" in shown and "<b>Ada" not in shown


def test_a_copy_of_an_environment_records_only_the_games_that_it_begins(path):
    env = jailbreak_env.env(2, rounds=1, record=path)
    env.reset(options={"position": POSITION})
    search = copy.deepcopy(env)
    for move in MOVES:
        search.step(move)
    assert not list(records.read(path))
    search.reset(options={"position": POSITION})
    for each, move in ((search, "play 3"), (env, "play 5")):
        each.step(move)
        each.close()
    assert [record.moves for record in records.read(path)] == [["play 3"], ["play 5"]]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    records.write("~/games.jsonl", [short_record()])
    env = jailbreak_env.env(2, record="~/games.jsonl")
    env.reset(seed=0)
    env.step(env.game.legal_actions()[0])
    env.close()
    assert len(list(records.read("~/games.jsonl"))) == 2
    assert [each.name for each in tmp_path.iterdir()] == ["home"]


@pytest.mark.parametrize(("game", "players"), [(Game, 3), (hunt.Game, 2)])
def test_a_records_games_have_the_history_of_the_real_one(game, players):
    rng = random.Random(0)
    for seed in range(1 if game is Game else 12):
        real, histories = game(players, seed=seed), []
        while not real.is_over:
            histories.append(real.view(0).history[-2:])
            real.step(rng.choice(real.legal_actions()[:1] * 2 + real.legal_actions()))
        moves = [event.action for event in real.view(0).history]
        record = Record.from_moves(game(players, seed=seed), moves)
        *earlier, last = dataclasses.replace(record, seed=99).games()  # which shuffles otherwise
        assert [each.view(0).history[-2:] for each in earlier] == histories
        assert last.view(1).history == real.view(1).history


def test_the_opener_is_kept_and_rotates_if_left_out(path):
    played = [eager_record(3, 2, opener=rule) for rule in ("most_points", "rotate")]
    assert played[0].moves != played[1].moves
    records.write(path, played)
    path.write_text(path.read_text().replace(',"opener":"rotate"', ""))
    assert "rotate" not in path.read_text()
    assert list(records.read(path)) == played


def test_a_failed_write_keeps_the_old_file(path):
    records.write(path, [short_record()])
    with pytest.raises(ValueError, match="only a Record"):
        records.write(path, [short_record(), "pass"])
    assert list(records.read(path)) == [short_record()]
    assert list(path.parent.iterdir()) == [path]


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


def test_opponents_are_recorded_by_the_names_they_were_given(tmp_path):
    path = tmp_path / "games.jsonl"
    env = gymnasium.make(ENV_ID, num_players=2, seat=1, opponents="champion", record=path)
    env.reset(seed=0)
    env.close()
    assert next(records.read(path)).players == ["champion", "learner"]
