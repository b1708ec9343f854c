"""`jailbreak train`, `selfplay` and `exploit`, as a user runs them."""

import errno
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.distributed import TCPStore

import jailbreak_agents
from jailbreak_env import Game
from jailbreak_experiments import arena
from jailbreak_experiments.cli import main

pytestmark = pytest.mark.slow

SMALL = [
    "--players",
    "2",
    "--games",
    "16",
    "--rollout",
    "16",
    "--layers",
    "16",
    "--eval-deals",
    "4",
]
DATA = Path(__file__).parents[1] / "data"
TRAINERS = ["train", "selfplay"]


def jailbreak(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    return stopped.value.code


def checkpoints(run):
    return sorted(run.glob("checkpoints/[0-9]*"))


def description(run):
    return json.loads((checkpoints(run)[-1] / "checkpoint.json").read_text())


def weights(run):
    return (checkpoints(run)[-1] / "weights.safetensors").read_bytes()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def endless():
    """Starts a process that trains, and returns it once it has written that many checkpoints."""
    processes = []

    def start(trainer, run, checkpoint_count):
        command = [sys.executable, "-m", "jailbreak_experiments", trainer, *SMALL, "--resume"]
        command += ["--out", str(run), "--steps", "1000000000", "--eval-every", "256"]
        processes.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        while len(checkpoints(run)) < checkpoint_count:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        return process

    yield start
    for process in processes:
        process.kill()


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "first"
    assert (
        jailbreak("train", "--players", 2, "--steps", 100_000, "--eval-deals", 40, "--out", run)
        == 0
    )
    return run


def test_the_first_run_learns_and_leaves_what_the_manual_lists(first):
    assert arena(first, "greedy", deals=500, progress=False).results[0]["win_share"] >= 0.9
    assert arena(first, "heuristic", deals=200, progress=False).results[0]["win_share"] > 0.25

    saved = description(first)
    assert (saved["version"], saved["environment"]) == (1, "jailbreak_env/Jailbreak-v0")
    assert (saved["seed"], saved["options"][0]["copies"]) == (0, 5)
    assert saved["evaluations"][0]["win_share"] < 0.2
    assert Image.open(first / "curve.png").format == "PNG"
    board = EventAccumulator(str(first / "tensorboard")).Reload()
    logged = board.Scalars("eval against champion-v0/win_share_2p")
    curve = [row["win_share"] for row in saved["evaluations"]]
    assert [point.value for point in logged] == pytest.approx(curve) and curve[-1] > curve[0]
    assert board.Scalars("train/value_loss")

    ours = jailbreak_agents.load(first)
    theirs = jailbreak_agents.load(first / "model.zip", allow_pickle=True)
    game = Game(2, seed=4)
    while not game.is_over:
        view = game.view(game.to_move)
        assert ours.act(view) == theirs.act(view)
        game.step(ours.act(view))


def test_selfplay_learns_at_mixed_tables(tmp_path):
    flags = ["--players", "2,3", "-o", "rounds=1", "--eval-deals", 4]
    assert jailbreak("selfplay", *flags, "--steps", 100_000, "--out", tmp_path) == 0
    result = arena(tmp_path, "greedy", players=3, deals=100, progress=False)
    assert result.results[0]["win_share"] > 0.55


def test_exploit_breaks_greedy(tmp_path, capsys):
    flags = ["--deals", 200, "--search-deals", 0, "--eval-deals", 4]
    assert jailbreak("exploit", "greedy", *flags, "--steps", 100_000, "--out", tmp_path) == 0
    report = json.loads((tmp_path / "exploit.json").read_text())
    released = json.loads((DATA / "exploit-v1.json").read_text())
    (gain,) = report["gains"]
    assert report.keys() >= released.keys() and gain.keys() >= released["gains"][0].keys()
    assert 0.25 < gain["win_share_gain_ci"][0] < gain["win_share_gain"] <= 0.5
    assert gain["margin_ci"][0] > 0
    assert "lower bound" in capsys.readouterr().out


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_version_1_run_resumes(trainer, tmp_path, capsys):
    stored = shutil.copytree(DATA / f"checkpoint-v1-{trainer}", tmp_path / "checkpoints" / "16384")
    assert jailbreak(trainer, "--resume", "--steps", 16385, "--out", tmp_path) == 0
    later = json.loads((stored.parent / "000000018432" / "checkpoint.json").read_text())
    assert [row["steps"] for row in later["evaluations"]] == [0, 16384, 18432]
    assert {row["opponent"] for row in later["evaluations"]} == {"greedy"}
    for file in ("weights.safetensors", "optimizer.safetensors"):  # its own network and optimizer
        assert load_file(checkpoints(tmp_path)[0] / file).keys() == load_file(stored / file).keys()

    shutil.rmtree(stored.parent)
    shutil.copytree(DATA / f"checkpoint-v1-{trainer}", stored)
    save_file({"0.exp_avg": np.zeros(3)}, stored / "optimizer.safetensors")
    assert jailbreak(trainer, "--resume", "--steps", 20000, "--out", tmp_path) == 1
    assert "optimizer state does not fit" in capsys.readouterr().err


def test_a_last_batch_of_one_is_refused(tmp_path, capsys):
    assert (
        jailbreak("train", "--games", 5, "--rollout", 5, "--batch-size", 8, "--out", tmp_path) == 1
    )
    assert "last batch of one" in capsys.readouterr().err


def test_a_warm_start_begins_as_its_source(tmp_path, capsys):
    flags = ["--warm-start", "champion", "--steps", 1, "--deals", 4, "--search-deals", 0]
    flags += ["--out", tmp_path]
    assert jailbreak("exploit", "heuristic", *SMALL, *flags) == 1
    assert "leave out --layers" in capsys.readouterr().err
    assert jailbreak("exploit", "heuristic", *SMALL, "--layers", "192,192", *flags) == 0
    assert "proves nothing" in capsys.readouterr().out
    view = Game(2, seed=0).view(0)
    started = jailbreak_agents.load(checkpoints(tmp_path)[0]).assess(view)
    assert (started[0] == jailbreak_agents.load("champion").assess(view)[0]).all()


@pytest.mark.parametrize(
    "trainer",
    [["train", "--snapshot-every", 256], ["train", "--opponents", "greedy"], ["selfplay"]],
)
def test_a_run_reproduces_resumes_and_is_never_overwritten(trainer, tmp_path, capsys):
    run, twin = tmp_path / "run", tmp_path / "twin"
    for folder in (run, twin):
        assert jailbreak(*trainer, *SMALL, "--steps", 512, "--out", folder) == 0
    assert weights(run) == weights(twin)

    before = contents(run)
    assert jailbreak(*trainer, *SMALL, "--out", run) == 1
    assert "--resume" in capsys.readouterr().err
    assert jailbreak(*trainer, "--resume", "--seed", 9, "--out", run) == 1
    assert "seed = 0" in capsys.readouterr().err
    assert contents(run) == before

    def adam_steps(folder):
        state = load_file(checkpoints(folder)[-1] / "optimizer.safetensors")
        return max(value for name, value in state.items() if name.endswith(".step"))

    assert jailbreak(trainer[0], "--resume", "--steps", 1024, "--out", run) == 0
    assert [row["steps"] for row in description(run)["evaluations"]] == [0, 256, 512, 768, 1024]
    assert adam_steps(run) == 2 * adam_steps(twin)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_kill_then_ctrl_c(trainer, endless, tmp_path, capsys):
    process = endless(trainer, tmp_path, 2)
    assert jailbreak(trainer, "--resume", "--out", tmp_path) == 1
    assert "another process" in capsys.readouterr().err
    time.sleep(random.Random(trainer).random())
    process.kill()
    process.communicate()
    assert jailbreak_agents.load(tmp_path).act(Game(2, seed=0).view(0)) >= 0

    killed_at = description(tmp_path)["steps"]
    process = endless(trainer, tmp_path, len(checkpoints(tmp_path)) + 1)
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]
    assert process.returncode == 130
    assert f"Resuming at {killed_at:,}" in errors
    assert "--resume" in errors
    assert "Traceback" not in errors
    assert description(tmp_path)["steps"] > killed_at


@pytest.mark.parametrize("writes", range(3))
def test_a_full_disk_leaves_the_last_checkpoint(writes, tmp_path, monkeypatch, capsys):
    assert jailbreak("selfplay", *SMALL, "--steps", 256, "--out", tmp_path) == 0
    before, room = contents(tmp_path / "checkpoints"), iter(range(writes))

    def fsync(_descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    assert jailbreak("selfplay", "--resume", "--steps", 512, "--out", tmp_path) == 1
    assert "No space left" in capsys.readouterr().err
    assert contents(tmp_path / "checkpoints") == before


def test_two_ranks_train_one_network(tmp_path):
    # The ranks start as under torchrun, whose own store would listen on every interface.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port), "WORLD_SIZE": "2"}
    shared |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-m", "jailbreak_experiments", "selfplay", *SMALL, "--steps", "512"]
    ranks = [
        subprocess.Popen(
            [*command, "--out", tmp_path / folder], env={**os.environ, **shared, "RANK": str(rank)}
        )
        for rank, folder in enumerate(["two", "other-machine"])
    ]
    assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    assert not (tmp_path / "other-machine").exists()

    assert jailbreak("selfplay", *SMALL, "--steps", 256, "--out", tmp_path / "one") == 0
    # One update each, from the same games on rank 0: only rank 1's gradients can differ.
    assert [path.name.lstrip("0") for path in checkpoints(tmp_path / "two")] == ["", "512"]
    assert weights(tmp_path / "two") != weights(tmp_path / "one")


def test_flags_override_a_config_saved_on_windows(tmp_path):
    config = tmp_path / "run.toml"
    text = 'steps = "256"\r\nseed = 3\r\nBatch-Size = 64\r\n\r\n[options]\r\nrounds = 1\r\n'
    config.write_bytes(text.encode("utf-8-sig"))
    flags = [
        "--config",
        config,
        "--seed",
        4,
        "--eval-every",
        "1e6",
        "-o",
        "hand_size=9",
        "--out",
        tmp_path / "run",
    ]
    assert jailbreak("selfplay", *SMALL, *flags) == 0
    settings = description(tmp_path / "run")["settings"]
    assert (settings["steps"], settings["seed"], settings["batch_size"]) == (256, 4, 64)
    assert settings["eval_every"] == 1_000_000
    assert settings["options"] == {"rounds": 1, "hand_size": 9}


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--players", "6"], "num_players must be an integer from 2 to 5"),
        (["--players", "2", "-o", "num_players=3"], "--players differs from num_players=3"),
        (["--game", "hunt", "--preset", "tiny"], "has no presets"),
        (["--steps", "0"], "steps must be"),
        (["--learning-rate", "nan"], "learning_rate must be a number"),
        (["--opponents", "nobody"], "unknown policy 'nobody'"),
        (["--device", "abacus"], "device 'abacus' is not available"),
        (["-o", "colour=red"], "unknown option 'colour'"),
        (["--config", "absent.toml"], "absent.toml"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(trainer, flags, message, tmp_path, capsys):
    assert jailbreak(trainer, *flags, "--out", tmp_path / "run") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "sb3_contrib", None)
    assert jailbreak("train", "--out", tmp_path / "run") == 1
    assert 'pip install ".[train]"' in capsys.readouterr().err
