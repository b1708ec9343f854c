"""Playing in the terminal and in a notebook."""

import io
import json

import pytest

import jailbreak_agents
from jailbreak_env import Game, action_name, records
from jailbreak_experiments import play
from jailbreak_experiments.cli import main
from recorded import POSITION


@pytest.fixture
def sit(tmp_path, monkeypatch, capsys):
    """Type lines at `jailbreak play`, and get its output and the game that it recorded."""
    monkeypatch.chdir(tmp_path)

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
        games = list(records.read("games.jsonl")) if status != 1 else []
        return output.out + output.err, games[-1] if games else None

    return run


@pytest.mark.parametrize(
    ("lines", "moves"),
    [
        (["345", "7", "no"], ["play 3 4 5", "draw 7", "stop"]),
        (["3 4 5", "deck", "take 6"], ["play 3 4 5", "draw deck", "draw 6"]),
        ([" PLAY 5-4-3 ", "D"], ["play 3 4 5", "draw deck"]),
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


def test_the_hint_is_the_champions_move_and_other_hands_stay_hidden(sit):
    output, _ = sit(["hint", "quit", "3"])
    advice = jailbreak_agents.load("champion").act(Game.from_position(POSITION).view(0))
    assert f"Hint from champion: {action_name(advice)}" in output
    assert "3 5 7 L" in output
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


def test_opponents_sit_from_the_left_and_the_seed_repeats_the_game(sit):
    games = [sit(["#1"] * 300, "greedy", "random", "--seat", "1", position=None)[1] for _ in "ab"]
    assert games[0] == games[1]
    assert (games[0].players, games[0].end) == (["random", "person", "greedy"], "finished")


def test_hunt_is_played_with_its_own_baseline(sit):
    output, record = sit(["hint", "p", *"h" * 200], "--game", "hunt", position=None)
    assert "Hint from always-hunt: hunt" in output
    assert (record.moves[:3], record.end) == (["pass", "hunt", "hunt"], "finished")


def test_ctrl_c_leaves_cleanly_and_keeps_the_record(sit, monkeypatch):
    lines = ["345"]

    def interrupt(_prompt):
        if lines:
            return lines.pop()
        raise KeyboardInterrupt

    monkeypatch.setattr("builtins.input", interrupt)
    output, record = sit([], "greedy", status=130)
    assert "You left the game." in output
    assert (record.moves, record.end) == (["play 3 4 5"], "unfinished")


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


def test_a_game_is_won_by_clicking(tmp_path):
    def steady(_observation, mask):
        return mask.argmax()

    path = tmp_path / "games.jsonl"
    widget = play(steady, position=POSITION, rounds=1, hint=steady, record=path)
    legal = [action_name(action) for action in Game.from_position(POSITION).legal_actions()]
    assert list(buttons(widget)) == [*legal, "Hint", "New game"]
    assert "1 1 8 8" not in shown(widget)
    buttons(widget)["Hint"].click()
    assert "Hint from steady: play 1" in shown(widget)

    (entry,) = (part for part in parts(widget) if type(part).__name__ == "Text")
    entry.value = "<b>"
    assert "&lt;b&gt;&#x27; is not a move" in shown(widget)
    entry.value = "345"
    for label in ("draw 7", "stop"):
        buttons(widget)[label].click()
    assert "Seat 1 played 1 1" in shown(widget)
    last = buttons(widget)["play 7 7"]
    last.click()
    last.click()
    assert "You win!" in shown(widget)
    assert list(buttons(widget)) == ["Hint", "New game"]
    (record,) = records.read(path)
    assert (record.players, record.scores) == (["person", "steady"], [0, 4])

    buttons(widget)["New game"].click()
    assert list(buttons(widget))[:-2] == legal


def test_a_failing_opponent_is_named_in_the_widget():
    widget = play(lambda _observation, _mask: 175, position=POSITION)
    for label in ("play 3", "draw 7", "stop"):
        buttons(widget)[label].click()
    assert "it chose 175, which is not a legal action" in shown(widget)
