"""`exec:COMMAND`, with small shell scripts as the programs."""

import copy
import json
import multiprocessing
import os
import pickle
import select
import shlex
import signal
import sys
from pathlib import Path

import pytest

import jailbreak_agents
from jailbreak_env import Game, IllegalActionError, action_id, action_name, hunt
from jailbreak_experiments import arena

pytestmark = pytest.mark.slow

RECIPES = Path(__file__).parents[2] / "experiments" / "recipes"
EXAMPLE = f"exec:perl {shlex.quote(str(RECIPES / 'program.pl'))}"
TABLE = {"hands": [[3, 4, 4, "L"], [1, 8]], "cell": [2, 2, 6, 7, 7], "deck": [8, 3], "tunnel": [5]}
# Keeps each request, and answers with its first legal action.
FIRST = r"""
echo $$ >> starts
exec perl -ne 'BEGIN { $| = 1 } open LOG, ">>requests"; print LOG; close LOG;
               print /"legal_actions":\[(\d+)/, "\n"'
"""


@pytest.fixture
def view():
    return Game.from_position(TABLE).view(0)


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        Path("my bot.sh").write_text(text)
        return jailbreak_agents.load("exec:sh 'my bot.sh'", seed=0)

    return load


def lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


class Witness:
    """A named pipe that a script holds open. It ends when every one of its processes has."""

    HOLD = "exec 9> witness; echo >&9\n"

    def __init__(self):
        os.mkfifo("witness")
        self.pipe = os.open("witness", os.O_RDONLY | os.O_NONBLOCK)

    def hears(self):
        return os.read(self.pipe, 1) if select.select([self.pipe], [], [], 30)[0] else None


def test_a_request_has_what_the_seat_knows_and_nothing_else(script):
    program, game = script(FIRST), Game.from_position(TABLE | {"deck": [8, 3, 1, 1], "to_move": 1})
    for move in ("play 1", "draw deck", "stop"):
        game.step(move)
    for each in (game, game.view(0).sample_game(1)):
        assert program.act(each.view(0)) == game.legal_actions()[0]
    request, twin = lines("requests")
    assert request == twin
    assert request["legal_moves"] == list(map(action_name, request["legal_actions"]))
    assert request["observation"] == game.view(0).observation.tolist()
    assert request["text"] == str(game.view(0))
    assert request["history"][1] == {
        **{"seat": 1, "action": 165, "move": "draw deck", "drawn": None, "leaders": []},
        **{"refill": [], "hand_size": 2, "ends_round": False, "text": "seat 1 drew from the deck"},
    }
    facts = {
        **{"protocol": 1, "game": "one_am", "game_id": None, "seat": 0, "to_move": 0},
        **{"hand": [3, 4, 4, "L"], "hand_sizes": [4, 2], "known": [[], []], "deck_size": 3},
        **{"cell": [2, 2, 6, 7, 7], "tunnel": [1], "played": game.view(0).played, "phase": "turn"},
        **{"round": 1, "scores": [0, 0], "is_over": False, "num_players": 2},
        "options": game.options,
    }
    assert {key: request[key] for key in facts} == facts
    others = {"legal_actions", "legal_moves", "observation", "text", "history", "seed"}
    assert set(request) == {*facts, *others}


def test_it_plays_hunt(script):
    game = hunt.Game(seed=0)
    game.step("hunt")
    view = game.view(game.to_move)
    assert script(FIRST).act(view) == view.legal_actions()[0]
    (request,) = lines("requests")
    assert (request["game"], request["pot"], request["odds"]) == ("hunt", view.pot, view.odds)
    assert request["history"][0]["text"] == str(view.history[0])


def test_a_program_can_tell_its_games_apart(script):
    program = script(FIRST)
    arena(program, "greedy", "random", players=2, deals=2, rounds=1, hand_size=3, progress=False)
    games = {}
    for request in lines("requests"):
        games.setdefault(request["game_id"], []).append(request)
    assert len(games) > len(lines("starts")) > 1
    for requests in games.values():
        assert len({request["seat"] for request in requests}) == 1
        lengths = [len(request["history"]) for request in requests]
        assert lengths == sorted(set(lengths))


@pytest.mark.parametrize(
    ("answer", "move"),
    [
        (r"156\n", action_id("pass")),
        (r" Play 4 3 \r\n", action_id("play 3 4")),
        (r'"shoot 4"\n', action_id("shoot 4")),
        (r"play 4 L4\n", "play 4 L4"),
    ],
)
def test_an_answer_is_an_id_or_a_name(script, view, answer, move):
    assert script(f"read line; printf '{answer}'").act(view) == move


@pytest.mark.parametrize(
    ("fault", "kind", "message"),
    [
        ("read line; echo oops >&2; exit 3", ChildProcessError, r"status 3.*\n.*oops"),
        ("exit 0", ChildProcessError, "status 0 without answering"),
        ("kill -SEGV $$", ChildProcessError, "status 139"),
        ("read line; exec sleep 60 >&-", ChildProcessError, "closed its output"),
        (
            "read line; printf 156; sleep 60",
            TimeoutError,
            "time limit, after 1 s. Does it end each",
        ),
        ("read line; echo 175", IllegalActionError, "answered '175'.*illegal"),
        ("read line; echo play L3 L4", IllegalActionError, "answered 'play L3 L4'"),
        ("read line; echo -1", IllegalActionError, "answered '-1'"),
        (r"read line; printf '\377\n'", IllegalActionError, "is not a move"),
        (r"read line; printf '156\n156\n'", ChildProcessError, "only one line"),
        ("echo 156; sleep 60", ChildProcessError, "after it has read"),
        ("cat /dev/zero", ChildProcessError, "flooded"),
        ("yes >&2", ChildProcessError, "1,048,576 bytes to standard error"),
    ],
)
def test_a_fault_is_named_and_the_next_request_starts_anew(
    script, view, monkeypatch, fault, kind, message
):
    monkeypatch.setattr("jailbreak_agents.entrants.program.START_SECONDS", 0)
    program = script(f"if [ ! -e failed ]; then touch failed; {fault}; exit; fi\n{FIRST}")
    program.time_limit = 1 if kind is TimeoutError else 60
    with pytest.raises(kind, match=message):
        program.act(view)
    program.time_limit = None
    assert program.act(view) == view.legal_actions()[0]


def test_a_program_that_never_reads_times_out_even_if_the_request_overfills_its_pipe(
    script, monkeypatch
):
    monkeypatch.setattr("jailbreak_agents.entrants.program.START_SECONDS", 0.1)
    game, random = Game(5, seed=0, rounds=20), jailbreak_agents.load("random", seed=0)
    for _ in range(700):  # over 64 KB of history
        game.step(random.act(game.view(game.to_move)))
    view, program = game.view(game.to_move), script("sleep 60")
    program.time_limit = 0.1
    with pytest.raises(TimeoutError, match="without ever reading"):
        program.act(view)
    assert script(FIRST).act(view) == view.legal_actions()[0]


@pytest.mark.parametrize("start", ["sleep 0.3; read line", "read line; sleep 0.3"])
def test_start_up_lasts_until_the_first_answer_and_is_granted_again_after_a_fault(
    script, view, start
):
    program = script(f"{start}; echo pass; read line; sleep 60; echo pass")
    program.time_limit = 0.05
    for _ in range(2):
        assert program.act(view) == action_id("pass")
        with pytest.raises(TimeoutError, match=r"after 0\.05 s"):
            program.act(view)


def test_a_program_that_never_answers_is_given_time_to_start_only_once(script, view, monkeypatch):
    monkeypatch.setattr("jailbreak_agents.entrants.program.START_SECONDS", 0.2)
    program = script("cat > /dev/null")
    program.time_limit = 0.1
    for seconds in ("0.3", "0.1"):
        with pytest.raises(TimeoutError, match=f"after {seconds} s"):
            program.act(view)


def test_copies_share_a_process_that_starts_late_and_other_entrants_do_not(script, view):
    program = script(FIRST)
    copies = [copy.deepcopy(program), pickle.loads(pickle.dumps(program)), program.new_game(0, 1)]
    assert not Path("starts").exists()
    for each in copies:
        each.act(view)
    assert len(lines("starts")) == 1
    script(FIRST).act(view)
    program.another().act(view)
    assert len(lines("starts")) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
@pytest.mark.parametrize("end", ["close", "drop", "kill"])
def test_no_process_is_left_behind(script, view, end):
    program = script(f"{Witness.HOLD}sleep 60 &\n(setsid sleep 60 &)\nread line; echo pass; wait")
    witness, forking = Witness(), multiprocessing.get_context("fork")
    if end == "kill":

        def work(program):
            program.act(view)
            os.kill(os.getpid(), signal.SIGKILL)

        worker = forking.Process(target=work, args=[program])
        worker.start()
        worker.join()
        assert worker.exitcode == -signal.SIGKILL
    else:
        program.act(view)
    assert witness.hears() == b"\n"
    if end == "close":
        program.close()
    elif end == "drop":
        del program
    assert witness.hears() == b""


def test_a_forked_process_starts_its_own_program(script, view):
    program = script(FIRST)
    program.act(view)
    worker = multiprocessing.get_context("fork").Process(target=program.act, args=[view])
    worker.start()
    worker.join()
    program.act(view)
    assert (worker.exitcode, len(lines("starts")), len(lines("requests"))) == (0, 2, 3)


def test_no_shell_reads_the_command(script, view):
    script('printf "%s\\n" "$@" > words; read line; echo pass; read end; touch ended')
    program = jailbreak_agents.load("exec:sh 'my bot.sh' $HOME ; *.sh > out")
    program.act(view)
    program.close()
    assert Path("words").read_text().split() == ["$HOME", ";", "*.sh", ">", "out"]
    assert Path("ended").exists()  # it was given time to finish
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("exec: ", "needs a command"),
        ("exec:bot.py", "cannot run 'bot.py'"),
        ("exec:sh 'bot", "No closing quotation"),
        ("exec:sh " + "x" * 1000, "at most 1000"),
        (Path("exec:sh"), "unknown policy"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_command_is_refused_when_it_is_loaded(source, message):
    with pytest.raises(ValueError, match=message):
        jailbreak_agents.load(source)


def test_the_example_plays_as_it_says():
    table = TABLE | {"hands": [[1, 1, 1, 4, 7], [2, 3, 4]], "deck": [8, 3, 5]}
    game, program = Game.from_position(table, rounds=1), jailbreak_agents.load(EXAMPLE)
    moves = []
    while not game.is_over:
        moves.append(action_name(program.act(game.view(game.to_move))))
        game.step(moves[-1])
    assert moves == ["shoot 4", "play 1 1 1", "draw 7", "stop", "play 2 3 4"]
