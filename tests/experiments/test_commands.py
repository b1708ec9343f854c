"""What every command shares: errors, tracebacks, signals and paths."""

import json
import signal
import sys

import pytest

import jailbreak_env
from jailbreak_experiments.cli import main

BOTS = """\
import os, signal, sys

def leaves(observation, mask):
    sys.exit(0)

def fails(observation, mask):
    return int("many")

def is_stopped(observation, mask):
    os.kill(os.getpid(), signal.SIGTERM)
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    (tmp_path / "shared_bots.py").write_text(BOTS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "shared_bots", raising=False)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(("bot", "line"), [("leaves", 4), ("fails", 7)])
@pytest.mark.parametrize(
    "template",
    [
        "arena {} greedy --deals 1",
        "play {} --seat 1",
        "record {} --games 1 --out games.jsonl",
        "train --opponents {} --steps 1 --games 4",
    ],
)
def test_a_fault_in_a_users_code_fails_the_command_and_shows_its_line(command, template, bot, line):
    status, _, errors = command(template.format(f"shared_bots:{bot}"))
    assert status == 1 and f"shared_bots.py, line {line})" in errors and "Traceback" not in errors


def test_a_traceback_is_shown_on_request(command):
    for line in ("--traceback arena nobody greedy", "arena nobody greedy --traceback"):
        status, _, errors = command(line)
        assert status == 1 and errors.startswith("Traceback") and "Error: " in errors


def test_sigterm_unwinds_the_command_and_is_in_its_status(command):
    assert command("arena shared_bots:is_stopped greedy --deals 1")[0] == 128 + signal.SIGTERM
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_an_output_may_start_at_home_and_be_a_link(command, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "link.json").symlink_to(tmp_path / "real.json")
    assert command("arena greedy random --deals 1 --json=~/link.json")[0] == 0
    assert (tmp_path / "home" / "link.json").is_symlink() and not (tmp_path / "~").exists()
    assert "jailbreak-arena" in (tmp_path / "real.json").read_text()


def test_another_command_keeps_the_earlier_outputs(command, tmp_path):
    line = "arena greedy random --json out/r.json --html out/r.html --csv out/r.csv --deals "
    for deals, files in (("2", 3), ("3", 6)):
        assert command(line + deals)[0] == 0
        assert len(list((tmp_path / "out").iterdir())) == files
    assert json.loads((tmp_path / "out" / "r.json.old1").read_text())["deals"] == 2


@pytest.mark.parametrize(
    "line",
    [
        *(f"arena shared_bots:fails greedy --{flag}" for flag in ("json", "html", "csv", "record")),
        *(f"evaluate shared_bots:fails --{flag}" for flag in ("json", "html", "csv", "latex")),
        *("record shared_bots:fails --out", "play shared_bots:fails --record"),
        *("replay shared_bots.py --html", "replay absent.jsonl --policy shared_bots:fails --gif"),
        "arena --load shared_bots.py --html",
        "arena greedy random --network shared_bots:Net --json",
    ],
)
def test_an_input_is_refused_as_an_output_before_any_work(command, tmp_path, line):
    status, _, errors = command(f"{line} shared_bots.py")
    assert status == 1 and ("is also an input" in errors or "will not add to" in errors)
    assert (tmp_path / "shared_bots.py").read_text() == BOTS


def test_the_version(command):
    assert command("--version")[:2] == (0, f"jailbreak {jailbreak_env.__version__}\n")
