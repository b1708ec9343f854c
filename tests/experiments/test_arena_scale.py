"""Workers, a cluster, and runs that are cut short."""

import concurrent.futures
import contextlib
import errno
import io
import json
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from arena_tools import SLOW_BOT, csv_rows, figures, first_legal, jailbreak, wait_for
from jailbreak_agents.networks.checkpoint import Checkpoint
from jailbreak_agents.networks.inputs import Design
from jailbreak_env.one_am.game import SPEC
from jailbreak_experiments import PolicyError, arena
from jailbreak_experiments.tournament import workers
from released_runs import Moody

pytestmark = pytest.mark.slow

SHORT = {"rounds": 1, "deals": 24}


@pytest.fixture
def bot(tmp_path, monkeypatch):
    """`module:attr` in the current folder, under a name that no other test has imported."""
    name = f"bot_{tmp_path.name}"
    (tmp_path / f"{name}.py").write_text(SLOW_BOT.format(folder=str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    return f"{name}:act"


def busy_process(folder):
    return int(wait_for(lambda: next(folder.glob("pid-*"), None)).name.removeprefix("pid-"))


def test_results_do_not_depend_on_workers(bot, tmp_path):
    entrants = (bot, Moody(), "champion")
    here = arena(*entrants, against="greedy", record="here.jsonl", **SHORT)
    main = sys.modules["__main__"]
    with concurrent.futures.ThreadPoolExecutor() as threads:  # two runs at once
        other = threads.submit(arena, bot, "champion", stop_early=True, workers=2, rounds=1)
        spread = arena(*entrants, against="greedy", record="spread.jsonl", workers=2, **SHORT)
    assert sys.modules["__main__"] is main
    assert other.result().results == arena(bot, "champion", stop_early=True, rounds=1).results
    assert (here.results, here.comparisons) == (spread.results, spread.comparisons)
    assert (tmp_path / "here.jsonl").read_bytes() == (tmp_path / "spread.jsonl").read_bytes()


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_chunks_do_not_repeat_a_policys_dice(library):
    import torch

    rolls = []

    class Roller:
        def __init__(self):
            self.dice = np.random.default_rng(0) if library == "numpy" else torch.Generator()

        def act(self, view):
            if library == "numpy":
                rolls.append(self.dice.random())
            else:
                rolls.append(torch.rand(1, generator=self.dice, dtype=float).item())
            return view.legal_actions()[0]

    arena(Roller(), "greedy", **SHORT)
    assert len(set(rolls)) == len(rolls) > 200


def test_the_callers_generators_are_left_as_they_were():
    dice = np.random.default_rng(3)
    before = random.getstate(), np.random.get_state()[1].tolist()
    arena(lambda observation, mask: dice.choice(np.flatnonzero(mask)), Moody(), deals=2)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert dice.random() == np.random.default_rng(3).random()


def test_a_policy_that_cannot_be_copied_plays_on_one_worker():
    policy = Moody()
    policy.lock = threading.Lock()
    assert arena(policy, "greedy", deals=2).results[0]["games"] == 4
    with pytest.raises(ValueError, match="Moody cannot be sent to other processes"):
        arena(policy, "greedy", workers=2, **SHORT)


def test_a_policy_that_closes_what_it_holds_is_not_closed_by_a_copy(tmp_path):
    class Logging:
        log = io.StringIO()

        def __init__(self):
            self.log = (tmp_path / "log").open("w")

        def __del__(self):
            self.log.close()

        def act(self, view):
            self.log.write(".")
            return view.legal_actions()[0]

    assert arena(Logging(), "greedy", deals=8, rounds=1).results[0]["games"] == 16


def test_a_fault_in_a_worker_keeps_its_position():
    with pytest.raises(PolicyError, match="ZeroDivisionError") as caught:
        arena(lambda observation, mask: 1 // 0, "greedy", workers=2, **SHORT)
    assert len(caught.value.position["hands"]) == 2


def test_a_killed_worker_loses_nothing(bot, tmp_path):
    expected = arena(bot, "greedy", **SHORT).results
    (tmp_path / "slow").touch()
    with concurrent.futures.ThreadPoolExecutor() as thread:
        run = thread.submit(arena, bot, "greedy", workers=2, **SHORT)
        os.kill(busy_process(tmp_path), signal.SIGKILL)
        (tmp_path / "slow").unlink()
        assert run.result().results == expected


def test_a_policy_that_always_kills_its_worker_ends_the_run(monkeypatch):
    monkeypatch.setattr(workers, "MOST_DEATHS", 1)
    with pytest.raises(ChildProcessError, match="a policy may be crashing"):
        arena(lambda observation, mask: os._exit(1), "greedy", workers=2, **SHORT)


def test_a_killed_run_resumes(bot, tmp_path):
    words = ["arena", f"{bot}@digest=v1", "greedy", "--deals", "64", "-o", "rounds=1"]
    assert jailbreak(*words, "--json", "whole.json", "--csv", "whole.csv") == 0
    (tmp_path / "slow").touch()
    words += ["--resume", "chunks", "--json", "resumed.json", "--csv", "resumed.csv"]
    with subprocess.Popen([sys.executable, "-m", "jailbreak_experiments", *words]) as run:
        wait_for(lambda: len(list(tmp_path.glob("chunks/*.npz"))) >= 3)
        run.kill()
    (tmp_path / "slow").unlink()
    damaged, *kept = sorted(tmp_path.glob("chunks/*.npz"))
    assert len(kept) < 31
    damaged.write_bytes(damaged.read_bytes()[:300])
    files = [path.stat().st_ino for path in kept]

    assert jailbreak(*words) == 0
    assert [path.stat().st_ino for path in kept] == files
    assert figures(tmp_path / "resumed.json") == figures(tmp_path / "whole.json")
    assert csv_rows(tmp_path / "resumed.csv") == csv_rows(tmp_path / "whole.csv")


def test_a_full_disk_keeps_the_finished_chunks(tmp_path, monkeypatch):
    room, real = iter(range(4)), os.fsync

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        arena("heuristic", "greedy", resume=tmp_path, **SHORT)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", *[".npz"] * 3]
    resumed = arena("heuristic", "greedy", resume=tmp_path, **SHORT)
    assert resumed.results == arena("heuristic", "greedy", **SHORT).results


def test_chunks_of_another_run_are_refused(bot, tmp_path):
    arena(bot, "greedy", resume="chunks", **SHORT)
    with pytest.raises(ValueError, match=r"differs in its seed \(0, not 1\)"):
        arena(bot, "greedy", resume="chunks", seed=1, **SHORT)
    with pytest.raises(ValueError, match="neither an empty folder"):
        arena(bot, "greedy", resume=tmp_path, **SHORT)
    with pytest.raises(ValueError, match="differs in its entrants"):
        arena(bot, "random", resume="chunks", **SHORT)


def test_memory_grows_only_by_the_results_of_each_deal():
    def peak(deals):
        tracemalloc.start()
        try:
            arena("random", "random", deals=deals, rounds=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(10)
    assert (peak(60_000) - peak(20_000)) / 40_000 < 200  # bytes; two states alone take 700


@contextlib.contextmanager
def dask_process(folder, *words):
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    words = [*words, *local, "--scheduler-file", str(folder / "scheduler.json")]
    elsewhere = folder / "elsewhere"  # where the user's module cannot be imported
    elsewhere.mkdir(exist_ok=True)
    process = subprocess.Popen(
        [sys.executable, "-m", "dask", *words],
        cwd=elsewhere,
        env={**os.environ, "DASK_TEMPORARY_DIRECTORY": str(elsewhere)},
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def test_a_cluster_that_loses_its_workers(bot, tmp_path, monkeypatch):
    def address():
        with contextlib.suppress(OSError, ValueError):
            return json.loads((tmp_path / "scheduler.json").read_text())["address"]

    expected = arena(bot, "champion", **SHORT).results
    (tmp_path / "slow").touch()
    monkeypatch.setattr(workers, "NEXT_WORKER_SECONDS", 300)
    with concurrent.futures.ThreadPoolExecutor() as thread, contextlib.ExitStack() as cluster:
        cluster.enter_context(dask_process(tmp_path, "scheduler", "--port", "0"))
        scheduler = wait_for(address)
        assert scheduler.startswith("tcp://127.0.0.1:")
        worker = ("worker", "--no-nanny", "--nthreads", "2")
        doomed = cluster.enter_context(dask_process(tmp_path, *worker))
        run = thread.submit(arena, bot, "champion", cluster=scheduler, **SHORT)
        assert busy_process(tmp_path) == doomed.pid
        doomed.kill()
        (tmp_path / "slow").unlink()
        last = cluster.enter_context(dask_process(tmp_path, *worker))
        assert run.result(timeout=300).results == expected
        Path("own_reward.py").write_text("def cards(end):\n    return -end.hands.sum(axis=2)\n")
        paid = {"reward": "own_reward:cards", **SHORT}
        there = arena("greedy", "random", cluster=scheduler, **paid)
        assert there.results == arena("greedy", "random", **paid).results
        with pytest.raises(PolicyError, match="ZeroDivisionError"):
            arena(lambda observation, mask: 1 // 0, "greedy", cluster=scheduler, **SHORT)
        monkeypatch.setattr(workers, "NEXT_WORKER_SECONDS", 0.2)
        with pytest.raises(ConnectionError, match="has had no worker"):
            arena(lambda observation, mask: os._exit(1), "greedy", cluster=scheduler, **SHORT)
        assert last.wait() == 1


def test_an_address_with_no_scheduler(monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match="no Dask scheduler answers at 127"):
            arena("greedy", "greedy", cluster=f"127.0.0.1:{silent.getsockname()[1]}")


class Sampler:
    """Its moves depend on the order in which it is asked."""

    def act(self, view):
        legal = view.legal_actions()
        return legal[view.sample_game().position()["seed"] % len(legal)]


@pytest.mark.parametrize("players", [2, 3])
def test_unseeded_sampling_repeats_with_or_without_a_record(players, tmp_path):
    def points(**options):
        result = arena(Sampler(), "random", players=players, deals=6, rounds=1, **options)
        return [row["mean_points"] for row in result.results]

    assert points() == points() == points(record=tmp_path / "games.jsonl")


NETWORK = """
import torch

SIGN = {sign}

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.zeros(176))

    def forward(self, inputs):
        count = len(inputs["observation"])
        return SIGN * self.logits.expand(count, -1), torch.zeros(count)
"""


def test_a_run_with_the_users_own_network(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("own_net.py").write_text(NETWORK.format(sign=-1))
    weights = {"logits": np.arange(176, dtype=np.float32)}  # with that sign, the first legal move
    Checkpoint(SPEC, Design(module="own_net:Net"), weights, {}).save(tmp_path / "run")
    network, words = ["--network", "own_net:Net"], ["arena", "run", "greedy", "--deals", 4]
    assert jailbreak(*words) == 1
    assert "--network own_net:Net" in capsys.readouterr().err
    assert jailbreak(*words, *network, "--workers", 2, "--resume", "c", "--json", "a.json") == 0
    expected = arena(first_legal, "greedy", deals=4, names=["run", "greedy"]).results
    assert figures(Path("a.json"))["results"] == expected
    assert "--network own_net:Net" in figures(Path("a.json"))["command"]
    assert jailbreak("evaluate", "run", *network, "--deals", 1, "--players", 2) == 0
    assert jailbreak("study", "endings", "--policy", "run", *network, "--deals", 2) == 0
    sys.modules["own_net"].SIGN = 1
    assert jailbreak(*words, *network, "--resume", "c") == 1
    assert "run has changed" in capsys.readouterr().err
