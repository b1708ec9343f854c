"""Playing in the terminal and in a notebook."""

import hashlib
import io
import json
import os
import random
import re
import signal
import sys

import pytest

from jailbreak_agents import Mixture
from jailbreak_agents.advice import ADVISER
from jailbreak_agents.ladder.names import LATEST_CHAMPION
from jailbreak_env import Game, action_name, records
from jailbreak_experiments import Replay, play
from jailbreak_experiments.cli import main
from recorded import POSITION, full_disk


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sit(tmp_path, monkeypatch, capsys):
    """Type lines at `jailbreak play`, and get its output and the game that it recorded."""

    def run(lines, *arguments, position=POSITION, status=0):
        if position:
            (tmp_path / "position.json").write_text(json.dumps(position))
            arguments += ("--position", "position.json")
        if lines is not None:
            monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        with pytest.raises(SystemExit) as ended:
            main(["play", "--seed", "0", "--record", "games.jsonl", *arguments])
        output = capsys.readouterr()
        assert ended.value.code == status, output.err
        games = list(records.read("games.jsonl")) if os.access("games.jsonl", os.R_OK) else []
        return output.out + output.err, games[-1] if games else None

    return run


@pytest.mark.parametrize(
    ("lines", "moves"),
    [
        (["345", "7", "no"], ["play 3 4 5", "draw 7", "stop"]),
        (["3 4 5", "deck", "take 6"], ["play 3 4 5", "draw deck", "draw 6"]),
        ([" PLAY 5-4-3 ", "D"], ["play 3 4 5", "draw deck"]),
        (
            ["3", "take the 7 from the cell", "draw from the deck"],
            ["play 3", "draw 7", "draw deck"],
        ),
        (["3 l 5"], ["play 3 L4 5"]),
        (["3L5"], ["play 3 L4 5"]),
        (["5, leader, 7"], ["play 5 L6 7"]),
        (["5 L5"], ["play 5 L5"]),
        (["s3", "p"], ["shoot 3", "pass"]),
        (["shoot L3"], ["shoot L3"]),
        (["", "help", "table", "#1", "# 2"], ["play 1", "draw 2"]),
    ],
)
def test_moves_are_typed_naturally_or_chosen_from_the_list(sit, lines, moves):
    _, record = sit(lines, "greedy", position={**POSITION, "tunnel": [1, 2]})
    assert record.moves[: len(moves)] == moves


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("pass", "You cannot pass: passing is not allowed on an empty tunnel."),
        ("3456", "an empty tunnel takes 1 to 3 cards, not 4"),
        ("88", "the hand does not hold those cards"),
        ("37", "is not a group"),
        ("3 L 7", "is neither a set nor a run"),
        ("5 L", "as in 5 L5 or 5 L6"),
        ("shoot l", "Say what the leader stands for"),
        ("deck", "drawing comes after a play or a pass"),
        ("#0", "The list runs from #1 to #"),
        ("\x1b[2J[bold]", r"'\x1b[2J[bold]' is not a move"),
        ("1" * 10_000, "at most 200 characters"),
    ],
    ids=lambda text: text[:12],
)
def test_a_refused_move_gives_its_reason_and_costs_nothing(sit, line, reason):
    output, record = sit([line, "3"], "greedy")
    assert reason in output
    assert "\x1b" not in output
    assert record.moves == ["play 3"]


def test_the_defaults_are_the_champion_and_the_adviser_and_other_hands_stay_hidden(sit):
    output, _ = sit(
        ["hint", "quit", "3"], position={**POSITION, "hands": [[3, 5, "L"], [1, 1, 8, 8]]}
    )
    assert f"Seat 1: {LATEST_CHAMPION}" in output
    assert f"Hint from {ADVISER}: play 3 L4 5" in output
    assert "3 5 L" in output
    assert "1 1 8 8" not in output
    assert "You left the game." in output


@pytest.mark.parametrize(
    ("hands", "lines", "outcome"),
    [([[3], [1]], ["3"], "You win!"), ([[3, 5], [1]], ["3", "6", "stop"], "You lose.")],
)
def test_the_end_names_the_winner(sit, hands, lines, outcome):
    output, record = sit(lines, "greedy", "-o", "rounds=1", position={**POSITION, "hands": hands})
    assert outcome in output
    assert record.end == "finished"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "players", "digest"),
    [
        ("greedy", ["person", "greedy"], "21f626ade769"),
        ("greedy random --seat 1", ["random", "person", "greedy"], "ff7cc37bdb24"),
        ("random --game hunt", ["person", "random"], "1cbfaf969970"),
    ],
)
def test_a_seed_gives_the_game_that_it_gave_in_release_0_1(sit, table, players, digest):
    arguments = [*table.split(), "--seed", "3", "--hint", "random"]
    output, record = sit(["hint", "#1"] * 400, *arguments, position=None)
    assert (record.players, record.end) == (players, "finished")
    assert hashlib.sha256(" ".join(record.moves).encode()).hexdigest()[:12] == digest
    assert ("Review your decisions?" in output) == ("hunt" not in table)


def test_a_rounds_final_table_and_an_escape_are_shown(sit):
    hands = [[3], [1], [8, 8]]
    options = ["-o", "escapes_to_end=2"]
    output, _ = sit(["3"], "greedy", *options, position={**POSITION, "hands": hands})
    told = ["You played 3 and escaped\n", "points by seat: 0, 0, 2", "is over", "Round 2 of 3"]
    places = [output.index(words) for words in told]
    assert places == sorted(places)


def test_the_review_is_of_the_persons_own_decisions(sit):
    position = {**POSITION, "hands": [[3, 4, 5], [8]]}
    output, _ = sit(["3", "deck", "stop", "y"], "greedy", "-o", "rounds=1", position=position)
    assert re.search("Review of seat 0: .* in 3 decisions", output)
    assert "1 0 3 4 5 play 3 play 3 4 5" in " ".join(output.split())


def test_hunt_is_played_with_its_own_baseline(sit):
    output, record = sit(["hint", "p", *"h" * 200], "--game", "hunt", position=None)
    assert "Hint from always-hunt: hunt" in output
    assert (record.moves[:3], record.end) == (["pass", "hunt", "hunt"], "finished")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_keeps_the_game_even_if_it_comes_twice(sit, monkeypatch, stop):
    lines, interrupted, write = ["345"], [], records.Record.from_moves

    def interrupt(_prompt):
        if lines:
            return lines.pop()
        interrupted.append(stop)
        signal.raise_signal(stop)

    def write_under_fire(*arguments):
        if interrupted:
            signal.raise_signal(stop)
        return write(*arguments)

    monkeypatch.setattr("builtins.input", interrupt)
    monkeypatch.setattr(records.Record, "from_moves", write_under_fire)
    output, record = sit([], "greedy", status=128 + stop)
    assert "You left the game." in output
    assert (record.moves, record.end) == (["play 3 4 5"], "unfinished")


def test_it_says_that_it_saved_only_what_it_did(sit, monkeypatch):
    def no_room(path, *_records):
        raise OSError(f"no room for another game in {path}")

    assert "is the last one in" not in sit(["quit"], "greedy")[0]
    assert re.search("is the last one in .*games.jsonl", sit(["3"], "greedy")[0])
    monkeypatch.setattr("jailbreak_experiments.human.saving.update", no_room)
    position = {**POSITION, "hands": [[3], [1]]}
    output, _ = sit(["3"], "greedy", "-o", "rounds=1", position=position, status=1)
    assert "You win!" in output
    assert "no room" in output
    assert "is the last one in" not in output


def test_a_policy_that_exits_is_an_error_and_the_game_is_kept(sit, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "quitter.py").write_text("import sys\ndef bot(seen, mask):\n    sys.exit(0)\n")
    output, _ = sit(["3", "deck", "stop"], "quitter:bot", status=1)
    assert "policy quitter:bot raised SystemExit: 0" in output
    assert "quitter.py, line 3" in output
    assert len(next(records.read("games.jsonl")).moves) == 3


def test_an_outside_program_plays_and_is_stopped(sit, tmp_path):
    (tmp_path / "bot.py").write_text(
        "import json, os, sys\nopen('pid', 'w').write(str(os.getpid()))\n"
        "for line in sys.stdin: print(json.loads(line)['legal_actions'][0], flush=True)\n"
    )
    _, record = sit(["3", "deck", "stop"], f"exec:{sys.executable} bot.py", "--hint", "greedy")
    assert record.moves[3] == "play 1"
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_narrow_encoding_stops_neither_a_name_nor_a_stray_byte(sit, monkeypatch):
    screen = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr("sys.stdout", screen)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("Ł\nh\n".encode()), "cp1252"))
    sit(None, "--game", "hunt", "--record", "Łukasz.jsonl", position=None)
    screen.flush()
    assert rb"\u0141ukasz.jsonl" in screen.buffer.getvalue()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chess"], "unknown policy 'chess'"),
        (["greedy", "random", "--players", "5"], "or 4 of them, not 2"),
        (["--seat", "2"], "seat must be an integer from 0 to 1"),
        (["champion", "--game", "hunt"], "another game"),
        (["--position", "missing.json"], "missing.json"),
    ],
)
def test_a_bad_table_is_refused_before_anything_is_written(sit, tmp_path, arguments, message):
    assert message in sit([], *arguments, position=None, status=1)[0]
    assert not list(tmp_path.iterdir())


def parts(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from parts(child)


def buttons(widget):
    return {part.description: part for part in parts(widget) if hasattr(part, "click")}


def shown(widget):
    return "\n".join(getattr(part, "value", "") for part in parts(widget))


def click(widget, *labels):
    for label in labels:
        buttons(widget)[label].click()


def boxes(widget):
    return [part for part in parts(widget) if hasattr(part, "continuous_update")]


def enter(widget, typed, box=0):
    entry = boxes(widget)[box]
    entry.value = typed
    entry._handle_custom_msg({"event": "submit"}, [])


def steady(_observation, mask):
    return mask.argmax()


CONTROLS = ["Hint", "New game", "Save"]
TAKE_7 = "take the 7 from the cell"


def test_a_game_is_won_by_clicking(tmp_path):
    path = tmp_path / "games.jsonl"
    widget = play(steady, position=POSITION, rounds=1, hint=steady, record=path)
    legal = list(buttons(widget))[: -len(CONTROLS)]
    actions = Game.from_position(POSITION).legal_actions()
    assert [label.replace("L", "") for label in legal] == list(map(action_name, actions))
    assert {"play L1", "play 3", "play 3 L3", "play 3 L4 5"} <= set(legal)
    enter(widget, "hint")
    assert "Hint from steady: play L1" in shown(widget)

    enter(widget, "help")
    assert "shoot 6, s6" in shown(widget)
    enter(widget, "<b>")
    assert "&lt;b&gt;&#x27; is not a move" in shown(widget)
    enter(widget, "345")
    click(widget, TAKE_7, "stop")
    assert "<p>You played 3 L4 5, then took 7 from the cell, then declined" in shown(widget)
    assert '<p class="new">Seat 1 played 1' in shown(widget)
    last = buttons(widget)["play 7 7"]
    last.click()
    last.click()
    assert "You win!" in shown(widget)
    assert list(buttons(widget)) == ["Review my moves", *CONTROLS]
    (record,) = records.read(path)
    assert (record.players, record.scores) == (["person", "steady"], [0, 4])
    assert record == widget.record == Replay(widget).record

    click(widget, "New game")
    assert list(buttons(widget)) == ["Keep this game", "Start a new game"]
    click(widget, "Keep this game")
    assert widget.record == record
    click(widget, "New game", "Start a new game")
    assert list(buttons(widget)) == [*legal, *CONTROLS]
    click(widget, "play 3")
    assert list(records.read(path)) == [record, widget.record]


def test_the_widgets_state_is_the_same_whatever_the_person_cannot_see():
    def state(theirs, deck, seed):
        position = {**POSITION, "hands": [[3, 5], theirs], "deck": deck}
        widget = play(steady, position=position, seed=seed, record=None)
        click(widget, "play 3", TAKE_7, "stop")
        return shown(widget), list(buttons(widget)), repr(widget)

    assert state([1, 4, 4], [8, 3, 1, 6, 4], 1) == state([1, 6, 8], [8, 5, 5, 1, 3], 2)


@pytest.mark.parametrize("table", [{}, {"position": POSITION}, {"game": "hunt", "seat": 1}])
def test_a_game_that_was_left_goes_on_as_if_it_never_had_been(table):
    def move(widget, count):
        for _ in range(count):
            enter(widget, "next" if "Next round" in buttons(widget) else "#2")

    settings = {"hint": "random", **table}
    whole = play(steady, seed=5, record=None, **settings)
    move(whole, 20)
    move(play(steady, seed=5, **settings), 8)
    assert "Continue my last game" not in buttons(play("random", **settings))
    again = play(steady, **settings)
    assert list(buttons(again)) == ["Continue my last game", "New game"]
    assert not boxes(again)
    click(again, "Continue my last game")
    move(again, 12)
    assert list(records.read("runs/played.jsonl")) == [whole.record]


@pytest.mark.parametrize("record", ["played.jsonl", None])
def test_a_cell_that_saves_in_another_file_still_continues(record):
    def cell():
        widget = play(steady, position=POSITION, record=record)
        widget.save("mine.jsonl")
        return widget

    click(cell(), "play 3", TAKE_7)
    again = cell()
    click(again, "Continue my last game", "stop")
    assert again.record.moves[:3] == ["play 3", "draw 7", "stop"]
    for path in filter(None, [record, "mine.jsonl"]):
        assert list(records.read(path)) == [again.record]


def test_a_finished_game_is_offered_for_review_when_the_cell_is_run_again(monkeypatch):
    def cell():
        return play(steady, position={**POSITION, "hands": [[3, 4, 5], [8]]}, rounds=1)

    def stop(*_arguments, **_settings):
        raise KeyboardInterrupt

    first = cell()
    click(first, "play 3", "draw from the deck", "stop")
    again = cell()
    assert list(buttons(again)) == ["Review my last game", "New game"]
    with monkeypatch.context() as patch:
        patch.setattr("jailbreak_experiments.replay.review.weigh", stop)
        click(again, "Review my last game")
    assert "Stopped." in shown(again)
    click(again, "Review my moves")
    assert "clear mistake" in shown(again)
    assert list(records.read("runs/played.jsonl")) == [first.record]


@pytest.mark.slow
def test_a_review_agrees_with_every_hint(monkeypatch):
    widget = play("greedy", num_players=3, rounds=1, seed=1)
    while widget.record.end == "unfinished":
        click(widget, "Hint")
        enter(widget, re.search(f"Hint from {ADVISER}: (.*?)<", shown(widget))[1])
    monkeypatch.delattr("jailbreak_experiments.replay.review.weigh")  # no move is in dispute
    review = Replay("runs/played.jsonl", seat=0, review=True).review
    assert review.decisions > 10
    assert not review.mistakes


def test_hunts_words_have_the_suits_of_its_cards():
    widget = play(game="hunt", seed=0, record=None)
    click(widget, "hunt")
    assert re.search(r"You turned \w+[♣♦♥♠]", shown(widget))
    assert not re.search(r"\b\w0?[CDHS]\b", widget.children[0].value)


def test_a_failed_save_loses_nothing_and_can_be_tried_again(tmp_path):
    widget = play(steady, position=POSITION, hint=steady, record="games.jsonl")
    click(widget, "play 3")
    with full_disk((tmp_path / "games.jsonl").stat().st_size):
        click(widget, TAKE_7)
        assert "Not saved" in shown(widget)
        click(widget, "New game")
        assert "will be lost" in shown(widget)
    assert next(records.read("games.jsonl")).moves == ["play 3"]
    click(widget, "Keep this game", "Save")
    assert list(records.read("games.jsonl")) == [widget.record]
    assert f"saved in {tmp_path / 'games.jsonl'}" in shown(widget)

    (tmp_path / "notes.txt").write_text("mine")
    boxes(widget)[1].value = "notes.txt"
    click(widget, "Save")
    assert "not of records" in shown(widget)
    enter(widget, "other.jsonl", box=1)
    assert "not of records" not in shown(widget)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert list(records.read("other.jsonl")) == [widget.record]


def test_an_opponent_that_never_learned_the_rules_is_marked():
    assert "never with copies=12" in shown(play(copies=12, record=None))


def test_a_failing_opponent_is_named_in_the_widget_and_can_be_asked_again():
    answers = ["stop", "draw deck", "play 1", 175]
    widget = play(lambda _observation, _mask: answers.pop(), position=POSITION)
    click(widget, "play 3", TAKE_7, "stop")
    assert "Policy &lt;lambda&gt; gave no legal move" in shown(widget)
    assert "8 8" not in shown(widget)  # as in a list of the moves that it had
    assert len(next(records.read("runs/played.jsonl")).moves) == 3
    click(widget, "Try again")
    assert widget.record.moves[3:] == ["play 1", "draw deck", "stop"]


def test_a_mixture_plays_and_advises():
    league = Mixture({"greedy": 1, "heuristic": 1})
    widget = play(league, hint=league, position=POSITION)
    click(widget, "play 3", TAKE_7, "stop", "Hint")
    assert "Hint from" in shown(widget)
    assert "would choose" in Replay(widget, policy=league)._repr_html_()


def test_each_seat_of_each_game_has_its_own_memory_and_the_callers_dice_are_left_alone():
    seated = []

    class Remembering:
        def new_game(self, seat, seed):
            seated.append(own := Remembering())
            own.seat, own.seen, own.draws = seat, [], []
            return own

        def act(self, view):
            self.seen.append((view.seat, len(view.history)))
            self.draws.append(random.random())
            return action_name(view.legal_actions()[0])

    before, policy = random.getstate(), Remembering()
    widget = play(policy, num_players=3, seat=2, hint=policy, seed=0)
    for label in ("Hint", "New game", "Hint"):
        buttons(widget)[label].click()
    assert [own.seat for own in seated] == [0, 1, 2] * 2
    assert [own.seen[0] for own in seated] == [(0, 0), (1, 3), (2, 6)] * 2
    assert all({seat for seat, _ in own.seen} == {own.seat} for own in seated)
    assert len({draw for own in seated for draw in own.draws}) == 14
    assert random.getstate() == before
