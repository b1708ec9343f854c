"""`jailbreak record`"""

import json
import random
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import jailbreak_agents
from jailbreak_env import action_name, records
from jailbreak_experiments import cli
from recorded import SHORT, full_disk, write_lines


class Dice:
    def act(self, view):
        return random.choice(view.legal_actions())


class Placer:
    """Plays a leader in place of a card that it holds, whenever it can."""

    def act(self, view):
        for name in map(action_name, view.legal_actions()):
            if len(name) == len("play 5") and name.startswith("play") and "L" in view.hand:
                return name.replace(" ", " L")
        return view.legal_actions()[0]


class Peeking:
    def __init__(self):
        self.seats = set()

    def act(self, view):
        self.seats.add(view.seat)
        assert len(self.seats) == 1
        return view.legal_actions()[0]


class Tiring:
    games = 0

    def new_game(self, seat, seed):
        Tiring.games += 1
        return Dice() if Tiring.games <= 4 else lambda *_: {}["tired"]


@pytest.fixture
def record(tmp_path, monkeypatch, capsys):
    """Runs the command, and returns its status and what it said."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "bots", types.SimpleNamespace(**globals()))

    def run(line):
        with pytest.raises(SystemExit) as stop:
            cli.main(["record", *line.split()])
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("flags", "first", "other"),
    [("-o rounds=1", "champion", "heuristic"), ("--game hunt", "always-hunt", "random")],
)
def test_the_named_policies_play_distinct_games_from_every_seat(record, flags, first, other):
    said = record(f"{first} {other} --players 3 --games 15 --out a.jsonl {flags}")
    assert said == (0, "Saved 15 games in a.jsonl\n")
    games, policy = list(records.read("a.jsonl")), jailbreak_agents.load(first)
    assert len({json.dumps(game.deals[0]) for game in games}) == len(games) == 15
    assert {game.end for game in games} == {"finished"}
    assert [game.players.index(first) for game in games] == 5 * [0, 1, 2]
    assert all(game.players.count(other) == 2 for game in games)
    for game in games[:3]:
        *tables, last = game.games()
        for table, event in zip(tables, last.view(0).history, strict=True):
            if game.players[table.to_move] == first:
                assert event.action == policy.act(table.view(table.to_move))


def test_a_seed_repeats_even_a_policys_own_dice(record, tmp_path):
    for name, seed in zip("abc", (1, 1, 2), strict=True):
        record(f"bots:Dice --games 6 -o rounds=1 --seed {seed} --out {name}")
    first, same, other = ((tmp_path / name).read_text().splitlines() for name in "abc")
    assert first == same
    assert not set(first) & set(other)


def test_stored_games_are_added_to_only_on_request_and_on_new_deals(record, tmp_path):
    record("random --games 9 --out whole")
    record("random --games 3")
    status, said = record("random --games 6")
    assert status == 1 and "already holds 3 game(s): give --append" in said
    assert "after the 3 that it held" in record("random --games 6 --append")[1]
    assert (tmp_path / "games.jsonl").read_text() == (tmp_path / "whole").read_text()


def test_a_placed_leader_is_stored(record):
    assert record("bots:Placer --games 4 -o rounds=1")[0] == 0
    placed = 0
    for game in records.read("games.jsonl"):
        for table, after, move in zip(game.games(), [*game.games()][1:], game.moves, strict=False):
            answer = Placer().act(view := table.view(table.to_move))
            if isinstance(answer, str) and int(answer[-1]) in view.hand:
                placed += 1
                assert move == answer
                assert after.view(view.seat).hand.count("L") == view.hand.count("L") - 1
    assert placed


def test_no_copy_of_a_policy_sees_two_hands_of_a_deal(record):
    assert record("bots:Peeking --players 3 --games 1 -o rounds=1")[0] == 0


def test_two_runs_at_once_repeat_no_deal(record, tmp_path):
    def run(_number):
        with pytest.raises(SystemExit, match="0"):
            cli.main(["record", "random", "--games", "30", "--append"])

    record("random --games 60 --out whole")
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, range(2)))
    assert (tmp_path / "games.jsonl").read_text() == (tmp_path / "whole").read_text()


def test_rules_that_a_policy_never_learned_are_pointed_out(record):
    assert "never with hand_size=5" in record("champion --games 1 -o hand_size=5")[1]


def test_a_policys_fault_is_named_and_the_games_before_it_are_kept(record):
    status, said = record("bots:Tiring random --games 9 -o rounds=1")
    assert status == 1
    assert "policy bots:Tiring raised KeyError" in said and "test_record_command.py" in said
    assert "4 of 9 games saved" in said
    assert len(list(records.read("games.jsonl"))) == 4


def test_a_stop_keeps_every_finished_game_and_append_fills_the_gaps(record, monkeypatch):
    record("random --games 4 -o rounds=1 --out whole")
    whole = list(records.read("whole"))
    longest = max(whole, key=lambda game: len(game.moves))
    assert longest != whole[-1]  # so the stop leaves a gap

    def play_until_one_is_left(seats):
        for _ in seats.steps():
            if seats.games.states["is_over"].sum() == 3:
                raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("jailbreak_env.engine.play.Seats.play", play_until_one_is_left)
        assert "3 of 4 games saved" in record("random --games 4 -o rounds=1")[1]
    finished = [game for game in whole if game != longest]
    assert list(records.read("games.jsonl")) == finished
    record("random --games 1 -o rounds=1 --append")
    assert list(records.read("games.jsonl")) == [*finished, longest]


def test_a_full_disk_is_a_failure_that_keeps_whole_games(record, tmp_path):
    record("random --games 3 --out whole")  # and no kernel is left to be cached
    with full_disk((tmp_path / "whole").stat().st_size + 100):
        status, said = record("random --games 9")
    assert status == 1 and "3 of 9 games saved" in said and "No room" in said
    assert (tmp_path / "games.jsonl").read_text() == (tmp_path / "whole").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("random --games 0", "games must be"),
        ("random --seed -1", "seed must be"),
        ("random --players 9", "num_players must be"),
        ("random --players 3 --preset tiny", "the preset or options seat 2"),
        ("random greedy random --players 2", "do not fit"),
        ("greedy --game hunt", "does not play Hunt"),
        ("random --out .", "is a folder"),
        ("random --out notes --append", "not of records"),
        ("random --out kept", "already holds"),
    ],
)
def test_bad_input_is_refused_and_changes_no_file(record, tmp_path, line, message):
    write_lines(tmp_path / "notes", "milk")
    write_lines(tmp_path / "kept", SHORT)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    status, said = record(line)
    assert status == 1 and message in said
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
