"""What a new user meets first: the notice of a long compile, and `help()`."""

import inspect
import io
import sys
from types import SimpleNamespace

import pytest

import jailbreak_env
from jailbreak_env import Batch, Game, View, hunt, records, wrappers
from jailbreak_env.support import notice


@pytest.mark.parametrize(
    ("place", "pieces", "lines"),
    [
        ("terminal", [(0, 0.9)], 0),
        ("terminal", [(0, 0.6), (1, 0.6), (1, 3)], 1),
        ("terminal", [(0, 0.6), (60, 0.6)], 0),
        ("terminal", [(0, 2), (60, 2)], 2),
        ("notebook", [(0, 2)], 1),
        ("pipe", [(0, 2)], 0),
    ],
)
def test_a_wait_of_over_a_second_gets_one_line(place, pieces, lines, monkeypatch):
    """Each piece is a pause and then some work, in seconds of a clock that the test moves."""
    clock, timers, out, err = [0.0], [], io.StringIO(), io.StringIO()

    def timer(seconds, ring):
        timers.append((seconds, ring))
        return SimpleNamespace(start=lambda: None, cancel=timers.clear)

    monkeypatch.setattr(notice, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(notice, "threading", SimpleNamespace(Timer=timer))
    monkeypatch.setattr("rich.console._is_jupyter", lambda: place == "notebook")
    monkeypatch.setattr(sys, "stdout", out)
    monkeypatch.setattr(sys, "stderr", err)
    err.isatty = lambda: place == "terminal"
    slow = notice.SlowWorkNotice("wait")
    for pause, work in pieces:
        clock[0] += pause
        with slow.during_work(), slow.during_work():
            clock[0] += work
            ((seconds, ring),) = timers
            if seconds <= work:
                ring()
    shown, other = (out, err) if place == "notebook" else (err, out)
    assert (shown.getvalue(), other.getvalue()) == ("wait\n" * lines, "")


@pytest.mark.parametrize("package", [jailbreak_env, hunt])
def test_help_lists_every_rule_option(package):
    for documented in (package.env, package.Batch, package.Game):
        section = inspect.getdoc(documented).partition("Rule options:")[2]
        listed = [line.split(":")[0].strip() for line in section.splitlines() if line[4:5].strip()]
        assert listed == list(package.Game().options)


def test_help_explains_every_argument():
    modules = (jailbreak_env, hunt, records, wrappers)
    public = [getattr(module, name) for module in modules for name in module.__all__]
    for kind in (Batch, Game, View, records.Record):
        public += [getattr(kind, name) for name in dir(kind) if not name.startswith("_")]
    for each in public:
        if inspect.isroutine(each) or each in (Batch, Game, records.Record):
            for name in set(inspect.signature(each).parameters) - {"self"}:
                assert f"{name}:" in inspect.getdoc(each), (each, name)
