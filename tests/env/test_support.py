"""Files that are written whole, outputs that lose nothing, progress, signals and users' faults."""

import io
import os
import signal
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from jailbreak_env import Game
from jailbreak_env.support import files, outputs, signals
from jailbreak_env.support.errors import users_code
from jailbreak_env.support.outputs import check_outputs, output_file, write_output
from jailbreak_env.support.progress import Progress


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture
def held_open(monkeypatch):
    """As on Windows, a file cannot be replaced or moved the next `held_open[name]` times."""
    refusals, replace = {}, Path.replace

    def refuse(source, target):
        for name in (source.name, target.name):
            if refusals.get(name):
                refusals[name] -= 1
                raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse)
    monkeypatch.setattr(files.time, "sleep", lambda _seconds: None)
    return refusals


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    with files.atomic_file(tmp_path / "out") as file:
        assert isinstance(file, io.BufferedIOBase)  # what Stable-Baselines3 asks of a file
        file.write(b"whole")
        assert not (tmp_path / "out").exists()
    with pytest.raises(KeyboardInterrupt), files.atomic_file(tmp_path / "out") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"out": "whole"}


def test_a_folder_appears_whole_and_replaces_none(tmp_path):
    with files.atomic_folder(tmp_path / "out") as folder:
        (folder / "a").write_text("first")
        assert not (tmp_path / "out").exists()
    with pytest.raises(OSError), files.atomic_folder(tmp_path / "out") as folder:
        (folder / "a").write_text("second")
    assert contents(tmp_path / "out") == {"a": "first"} and len(list(tmp_path.iterdir())) == 1


def test_any_file_in_the_way_moves_aside_unless_it_is_empty_or_the_same(tmp_path):
    (tmp_path / "r").touch()
    write_output(tmp_path / "r", "1")
    write_output(tmp_path / "r", "1")
    for number in (2, 3):
        with pytest.warns(UserWarning, match=f"moved to .*r.old{number - 1}"):
            write_output(tmp_path / "r", str(number))
    assert contents(tmp_path) == {"r.old1": "1", "r.old2": "2", "r": "3"}


@pytest.mark.parametrize("name", ["a.svg", "a.png"])
def test_a_picture_moves_aside_too(tmp_path, name):
    Game(seed=0).picture().save(tmp_path / name)
    first = (tmp_path / name).read_bytes()
    with pytest.warns(UserWarning, match="moved to"):
        Game(seed=1).picture().save(tmp_path / name)
    assert (tmp_path / f"{name}.old1").read_bytes() == first != (tmp_path / name).read_bytes()


def test_an_output_is_neither_an_input_nor_another_output(tmp_path):
    (tmp_path / "in").write_text("games")
    (tmp_path / "link").symlink_to(tmp_path / "in")
    (tmp_path / "hard").hardlink_to(tmp_path / "in")
    for name in ("in", "link", "hard"):
        with pytest.raises(ValueError, match="is also an input"):
            check_outputs(None, tmp_path / name, inputs=[tmp_path / "in"])
    with pytest.raises(ValueError, match="two outputs name the same file"):
        check_outputs(tmp_path / "new", tmp_path / "folder" / ".." / "new")


def test_a_file_that_is_open_for_a_moment_is_waited_for(tmp_path, held_open):
    held_open["r"] = 3
    files.write_atomically(tmp_path / "r", "new")
    assert contents(tmp_path) == {"r": "new"}


def test_work_is_kept_if_its_place_stays_open(tmp_path, held_open):
    (tmp_path / "r").write_text("earlier")
    held_open["r"] = 100
    with pytest.raises(OSError, match=r"r was not saved.* is in .*r\.new1"):
        outputs.save_each((tmp_path / "r", lambda path: write_output(path, "work")))
    assert contents(tmp_path) == {"r": "earlier", "r.new1": "work"}


def test_a_file_that_appears_during_the_work_moves_aside(tmp_path):
    with pytest.warns(UserWarning, match="moved to"), output_file(tmp_path / "s") as file:
        file.write(b"work")
        (tmp_path / "s").write_text("notes")
    assert contents(tmp_path) == {"s": "work", "s.old1": "notes"}


def test_a_folder_that_cannot_be_written_is_tried_once(tmp_path, monkeypatch):
    tries = []

    def refuse(path, *_flags):
        tries.append(path)
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"cannot write .* denied"):
        patch.setattr(os, "open", refuse)
        check_outputs(tmp_path / "new" / "r")
    assert len(tries) == 1


def test_a_lock_keeps_others_out_and_leaves_no_file(tmp_path):
    with files.locked(tmp_path / "a"), pytest.raises(ValueError, match="in use"):
        files.locked(tmp_path / "a", busy="in use").__enter__()
    assert contents(tmp_path) == {}


def test_progress_in_a_log_is_its_lines_alone(capsys):
    for wanted in (True, False):
        with Progress("games", 10, wanted=wanted) as bar:
            bar.advance(3)
            bar.say("[bold]a\x1b")
    assert capsys.readouterr() == ("", "[bold]a\\x1b\n")


def test_progress_in_a_terminal_has_a_bar_and_every_line(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with Progress("games", 10, done=2) as bar:
        bar.advance(3)
        bar.say("[bold]first")
    shown = capsys.readouterr().err
    assert "5/10" in shown and "[bold]first\n" in shown


@pytest.mark.slow
def test_a_saved_notebook_has_every_line_and_no_trace_of_the_bar():
    code = """
from jailbreak_env.support.progress import Progress
with Progress("games", 18) as bar:
    for number in range(18):
        bar.advance(1)
        bar.say(str(number))
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    bar, *lines = nbclient.execute(notebook).cells[0].outputs
    assert bar.data == {"text/html": "", "text/plain": ""} and "widgets" not in notebook.metadata
    assert "".join(each.text for each in lines).split() == [str(number) for number in range(18)]


def test_progress_as_html_is_taken_away():
    shown = []
    with Progress("<games>", 2000, done=1000, show=shown.append):
        assert "1,000/2,000 &lt;games&gt;" in shown[0]
    assert shown[-1] == ""


def test_a_stop_waits_for_the_block_until_a_later_ctrl_c(monkeypatch):
    with signals.stop_requests() as received:
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGINT)  # an echo of the first
        assert received == [signal.SIGTERM]
        monkeypatch.setattr(signals, "ECHO_SECONDS", -1)
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_users_fault_is_reported_once_with_its_line():
    report = r"^my bot raised SystemExit: 0 \(.*test_support\.py, line \d+\)$"
    with pytest.raises(ValueError, match=report), users_code("the run"), users_code("my bot"):
        sys.exit(0)
    with pytest.raises(ValueError, match=r"^num_players"), users_code("it", among_ours=True):
        Game(num_players=1)
