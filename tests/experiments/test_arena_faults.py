"""Policies and checkpoints that go wrong."""

import collections
import concurrent.futures
import contextlib
import json
import re
import shlex
import shutil
import signal
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from scipy import stats

from arena_tools import csv_rows, first_legal, jailbreak
from jailbreak_agents import LanguageModel
from jailbreak_agents.entrants.program import Program
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env import Game, IllegalActionError, records
from jailbreak_experiments import ArenaResult, PolicyError, arena
from released_runs import Moody


class Fragile:
    def act(self, view):
        if view.hand.count("L") == 2 and view.round == 2:
            raise KeyError("two leaders")
        return view.legal_actions()[0]


class FragileInBatches(Fragile):
    def act_batch(self, views):
        return [self.act(view) for view in views]


@pytest.mark.parametrize("policy", [Fragile(), FragileInBatches()])
def test_an_exception_comes_with_what_reproduces_it(policy):
    with pytest.raises(PolicyError, match=r"mine raised KeyError.*faults.py, line \d+") as caught:
        arena("greedy", policy, deals=640, seed=7, names=["greedy", "mine"], cell_size=3)
    fault = caught.value
    assert (fault.policy, fault.seed) == ("mine", 7)
    assert isinstance(fault.__cause__, KeyError)
    assert f"deal {fault.deal} of seed 7" in str(fault)
    printed = json.loads(str(fault).partition("position = ")[2])
    game = Game.from_position(printed, **fault.options)
    assert game.options["cell_size"] == 3
    with pytest.raises(KeyError, match="two leaders"):
        policy.act(game.view(game.to_move))


def test_an_illegal_move_comes_with_its_position():
    class Passer:
        def act(self, view):
            return 156 if view.round == 3 else view.legal_actions()[0]

    with pytest.raises(PolicyError, match="Passer made an illegal move: 'pass'") as caught:
        arena(Passer(), "greedy", deals=200)
    game = Game.from_position(caught.value.position)
    assert game.position()["round"] == 3
    with pytest.raises(IllegalActionError):
        game.step("pass")


@pytest.mark.parametrize("answer", [None, 1.0, True, "nonsense", -1, 176, 10**30, [0], np.zeros(2)])
def test_answers_that_are_not_actions(answer):
    with pytest.raises(PolicyError, match="<lambda> made an illegal move"):
        arena(lambda observation, mask: answer, "greedy", deals=4)


@pytest.mark.parametrize("answer", [None, [], np.zeros((1, 1), int), 3])
def test_batches_of_the_wrong_shape(answer):
    class Batched(Fragile):
        def act_batch(self, views):
            return answer

    with pytest.raises(PolicyError, match="Batched did not give one action a view"):
        arena(Batched(), "greedy", deals=4)


def test_a_policy_that_exits_is_a_fault():
    with pytest.raises(PolicyError, match="raised SystemExit"):
        arena(first_legal, lambda observation, mask: sys.exit(0), deals=2)


def test_damaged_and_foreign_checkpoints(tmp_path, capsys):
    def refusal(path, *words):
        assert jailbreak("arena", path, "random", "--deals", 2, *words) == 1
        return capsys.readouterr().err

    folder = shutil.copytree(resolve("champion").checkpoint, tmp_path / "net")
    assert "another game" in refusal(folder, "--game", "hunt")
    description, weights = folder / "checkpoint.json", folder / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:1000])
    assert "truncated" in refusal(folder)
    description.write_text(description.read_text().replace("Jailbreak-v0", "Jailbreak-v9"))
    assert "another environment version" in refusal(folder)
    (tmp_path / "model.zip").write_bytes(b"PK")
    assert "--allow-pickle" in refusal(tmp_path / "model.zip")


def test_an_sb3_zip_plays_when_allowed(tmp_path):
    import gymnasium
    from sb3_contrib import MaskablePPO

    env = gymnasium.make("jailbreak_env/Jailbreak-v0", num_players=2)
    MaskablePPO("MlpPolicy", env, seed=0, device="cpu").save(tmp_path / "model.zip")
    result = arena(tmp_path / "model.zip", "heuristic", deals=4, rounds=1, allow_pickle=True)
    assert result.results[0]["margin"] < 0


class Quitter:
    """In round 2, it raises from seat 0, and answers with no move from seat 1."""

    def act(self, view):
        if view.round == 2 and view.seat < 2:
            return 1 // view.seat and "no such move"
        return view.legal_actions()[0]


class QuitterInBatches(Quitter):
    def act_batch(self, views):
        return [self.act(view) for view in views]


@pytest.mark.parametrize("policy", [Quitter(), QuitterInBatches()])
def test_a_forfeit_is_scored_as_an_environment_pays_it(policy, tmp_path):
    run = {"players": 3, "deals": 4, "on_fault": "forfeit", "names": ["quitter", "heuristic"]}
    run |= {"against": "heuristic", "resume": tmp_path / "c"}
    result = arena(policy, record=tmp_path / "games.jsonl", **run)
    result.save_csv(tmp_path / "games.csv")
    rows, paid = csv_rows(tmp_path / "games.csv"), []
    for row, record in zip(rows, records.read(tmp_path / "games.jsonl"), strict=True):
        seat = int(row["rotation"])
        assert record.end == ("forfeited" if seat < 2 else "finished")
        assert [row[f"forfeited_{k}"] for k in range(3)] == [
            str(+(k == seat < 2)) for k in range(3)
        ]
        if seat < 2:
            assert [float(row[f"win_share_{k}"]) for k in range(3)] == [
                (k != seat) / 2 for k in range(3)
            ]
        lead = (sum(record.scores) - record.scores[seat]) / 2 - record.scores[seat]
        paid.append(lead - (seat < 2) * 2 * 59)  # all 59 cards, in each of the two rounds left
    quitter, heuristic = result.results
    assert (quitter["forfeits"], heuristic["forfeits"], heuristic["first_fault"]) == (8, 0, None)
    assert quitter["margin"] == pytest.approx(np.mean(paid))
    points = [int(row["points_2"]) for row in rows if row["rotation"] == "2"]  # those played out
    over_deals = stats.ttest_1samp(points, 0).confidence_interval()
    assert quitter["mean_points"] == pytest.approx(np.mean(points))
    assert quitter["mean_points_ci"] == pytest.approx(list(over_deals))
    by_seat = [seat["mean_points"] for seat in quitter["by_seat"]]
    assert by_seat == [None, None, np.mean(points)]
    assert quitter["win_share"] + 2 * heuristic["win_share"] == pytest.approx(1)

    result.save_json(tmp_path / "result.json")
    shown = " ".join(str(ArenaResult.load(tmp_path / "result.json")).split())
    assert re.search(r"quitter forfeited 8 games.* in deal \d, ", shown)
    policy.digest = "unchanged"
    assert arena(policy, **run).results == result.results


def test_a_forfeit_in_hunt_and_before_the_first_move(tmp_path):
    class Unready:
        def new_game(self, seat, seed):
            raise OSError("no model")

    result = arena(Unready(), against="odds", game="hunt", players=3, deals=2, on_fault="forfeit")
    assert [(row["win_share"], row["forfeits"]) for row in result.results] == [(0, 6), (0.5, 0)]
    assert result.results[0]["margin"] == -2 * result.results[1]["margin"] < 0
    result.save_json(tmp_path / "result.json")
    rows = ArenaResult.load(tmp_path / "result.json").results
    assert [(row["mean_points"], row["mean_points_ci"]) for row in rows] == [(None, None)] * 2


def stubborn(observation, mask):
    while True:
        with contextlib.suppress(Exception):
            threading.Event().wait()


def test_a_policy_that_hangs_is_stopped():
    with pytest.raises(PolicyError, match=r"stubborn .* time limit of 0.5 s .*faults.py, line"):
        arena(stubborn, "greedy", deals=1, time_limit=0.5)  # long enough to reach its code
    result = arena(stubborn, "greedy", deals=2, time_limit=0.01, on_fault="forfeit")
    assert result.results[0]["forfeits"] == 4
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_off_the_main_thread_a_late_answer_is_refused():
    def slow(observation, mask):
        time.sleep(0.02)
        return first_legal(observation, mask)

    with (
        concurrent.futures.ThreadPoolExecutor() as thread,
        pytest.raises(PolicyError, match="limit"),
    ):
        thread.submit(arena, slow, "greedy", deals=1, time_limit=0.01).result()


def test_a_limit_that_is_kept_changes_nothing():
    run = {"deals": 3, "rounds": 1, "players": 3}
    limited = arena(Moody(), "heuristic", time_limit=600, **run)
    assert limited.results == arena(Moody(), "heuristic", **run).results


PROGRAM = """
import json, os, sys, time
with open(sys.argv[1], "a") as started:
    print(os.getpid(), file=started)
for line in sys.stdin:
    request = json.loads(line)
    if sys.argv[2] == "hang" and request["seat"] == 1:
        time.sleep(3600)
    print(request["legal_actions"][0], flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mood", "flags", "forfeits", "most_starts"),
    [("fine", ["--workers", 2], 0, 4), ("hang", ["--time-limit", 1, "--deals", 1], 1, 2)],
)
def test_an_outside_program_leaves_no_process(mood, flags, forfeits, most_starts, tmp_path):
    (tmp_path / "bot.py").write_text(PROGRAM)
    bot = "exec:" + shlex.join(
        [sys.executable, str(tmp_path / "bot.py"), str(tmp_path / "ids"), mood]
    )
    words = ["--deals", 8, "-o", "rounds=1", "--on-fault", "forfeit", "--json", tmp_path / "r.json"]
    assert jailbreak("arena", bot, "greedy", *words, *flags) == 0
    assert ArenaResult.load(tmp_path / "r.json").results[0]["forfeits"] == forfeits
    started = [int(word) for word in (tmp_path / "ids").read_text().split()]
    assert 1 <= len(started) <= most_starts
    assert not any(map(psutil.pid_exists, started))


SPY = """
import json, os, sys
with open(os.path.join(sys.argv[1], f"log-{os.getpid()}"), "w") as log:
    for line in sys.stdin:
        request = json.loads(line)
        if all(event["seat"] != request["seat"] for event in request["history"]):
            print(json.dumps(request["hand"]), file=log, flush=True)
        print(request["legal_actions"][0], flush=True)
"""


class Relay:
    def __init__(self, program):
        self.program = program

    def act(self, view):
        return self.program.act(view)


@pytest.mark.slow
def test_no_process_of_a_program_meets_a_deal_twice(tmp_path):
    (tmp_path / "spy.py").write_text(SPY)
    command = shlex.join([sys.executable, "-S", str(tmp_path / "spy.py"), str(tmp_path)])
    path = tmp_path / "games.jsonl"
    with pytest.warns(UserWarning, match="duplicates"):
        run = {"against": f"exec:{command}", "players": 3, "deals": 4, "rounds": 1}
        arena(Relay(Program(command)), record=path, **run)
    games = list(records.read(path))
    deal_of = {json.dumps(hand): game.seed for game in games for hand in game.deals[0]["hands"]}
    logs = [log.read_text().splitlines() for log in tmp_path.glob("log-*")]
    assert len(logs) == 9
    assert all(sorted(deal_of[hand] for hand in log) == sorted({*deal_of.values()}) for log in logs)


def test_a_server_that_fails_forfeits_nothing_and_the_run_resumes(tmp_path):
    patience = [400]

    def remote(observation, mask):
        patience[0] -= 1
        if patience[0] < 0:
            raise ConnectionRefusedError("the server is down")
        return first_legal(observation, mask)

    remote.digest = "v1"
    run = {"deals": 20, "rounds": 1, "on_fault": "forfeit"}
    with pytest.raises(ConnectionError, match="the server is down"):
        arena(remote, "greedy", resume=tmp_path, **run)
    assert any(tmp_path.glob("*.npz"))
    patience[0] = 10**9
    resumed = arena(remote, "greedy", resume=tmp_path, **run).results
    assert (resumed, resumed[0]["forfeits"]) == (arena(remote, "greedy", **run).results, 0)


def test_results_carry_what_a_policy_counts(tmp_path):
    class Counting:
        digest = "v1"

        def __init__(self):
            self.counts = collections.Counter(replies=1000)  # from before this run

        def act(self, view):
            self.counts.update(replies=1)
            return view.legal_actions()[0]

    run = {"players": 3, "deals": 5, "rounds": 1, "resume": tmp_path / "chunks"}
    rows = arena("greedy", Counting(), record=tmp_path / "games.jsonl", **run).results
    moves = sum(
        record.players[game.to_move] == "Counting"
        for record in records.read(tmp_path / "games.jsonl")
        for game in list(record.games())[:-1]
    )
    assert [row.get("counts") for row in rows] == [None, {"replies": moves}]
    assert arena("greedy", Counting(), **run).results == rows


def test_a_language_model_is_not_timed_for_its_server():
    model = LanguageModel(lambda conversations: pytest.fail("it was asked"))
    with pytest.raises(ValueError, match="a time limit would blame"):
        arena(model, "greedy", time_limit=5)
