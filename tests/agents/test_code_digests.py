"""The digest of a user's class changes with its code, and with nothing else."""

import itertools
import runpy

import pytest

from jailbreak_agents.code_digests import code_digest, is_same_code

SOURCE = """
import functools
import math

SLOPE = 0.1
CONFIG = {"floor": 0, "seed": 0}
calls = 0

def leaky(x):
    return max(x, SLOPE * x, CONFIG["floor"])

class Base:
    def scale(self, x, by=2):
        return round(x * by, ndigits=3)

class Net(Base):
    depth = 3
    log = []

    def __init__(self):
        super(Net, self).__init__()

    @functools.cache
    def forward(self, x):
        global calls
        calls += 1
        self.log.append(x)
        if x in {"a", "b"}:
            return math.sqrt(2)
        return [leaky(self.scale(x)) for _ in range(self.depth)]

made = Net
"""


@pytest.fixture
def from_file(tmp_path):
    paths = (tmp_path / f"net{number}.py" for number in itertools.count())

    def define(source):
        path = next(paths)
        path.write_text(source)
        return runpy.run_path(str(path))["made"]

    return define


def from_prompt(source):
    names = {"__name__": "__main__"}
    exec(source, names)
    return names["made"]


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("Net", "Renamed", True),
        ("made = Net", "class made(Net): pass", True),
        ("import math", "\n\n# moved down\nmath = __import__('math')", True),
        ("        global", '        """Explained."""\n        global', True),
        ("    depth", '    """Explained."""\n    depth', True),
        ("made = Net", "made = Net; Net().forward(1)", True),
        ('"seed": 0', '"seed": 1', True),
        ('"floor": 0', '"floor": 1', False),
        ("sqrt(2)", "sqrt(3)", False),
        ("x in", "x not in", False),
        ("x * by", "x + by", False),
        ("by=2", "by=4", False),
        ("ndigits", "digits", False),
        ("depth = 3", "depth = 4", False),
        ("max(", "min(", False),
        ("SLOPE = 0.1", "SLOPE = 0.2", False),
    ],
)
def test_only_an_edit_of_the_code_changes_it(old, new, is_same, from_file):
    assert old in SOURCE
    for first, second in itertools.product([from_file, from_prompt], repeat=2):
        digests = code_digest(first(SOURCE)), code_digest(second(SOURCE.replace(old, new)))
        assert is_same_code(*digests) == is_same


def test_a_digest_from_another_version_of_python_still_holds(from_file):
    assert is_same_code(code_digest(from_file(SOURCE)), "code:0000000000000000:847bd86877ca5322")


def test_a_file_that_is_edited_after_its_import_does_not_speak_for_the_class(from_file, tmp_path):
    running = from_file(SOURCE)
    edited = SOURCE.replace("sqrt(2)", "sqrt(30)")
    (tmp_path / "net0.py").write_text(edited)
    assert not is_same_code(code_digest(running), code_digest(from_file(edited)))
    assert is_same_code(code_digest(running), code_digest(from_file(SOURCE)))


def test_a_declared_digest_is_taken_at_its_word():
    stored = code_digest(from_prompt(SOURCE))
    assert is_same_code(code_digest(type("Vouched", (), {"digest": stored})), stored)
    assert code_digest(type("Versioned", (), {"digest": "v1"})) == "v1"
