"""Damage for valid inputs. Input that is random throughout never gets past the first check."""

import collections
import copy
import os

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

# FUZZ_EXAMPLES=20000 makes a long run, with fresh randomness.
SETTINGS = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 200)),
    derandomize="FUZZ_EXAMPLES" not in os.environ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

EDGES = [-1, 127, 128, 255, 256, 2**15, 2**31, 2**63, 2**64, 10**400, 1e308, float("nan"), 2.0]
WORDS = ["", "L", "3", "over", "draw", "pass", "one_am", "hunt", "JH", "\x00", "\ud800", "\x1b[2J"]
SCALARS = st.integers(0, 17) | st.sampled_from([None, True, False, *EDGES, *WORDS]) | st.text()
VALUES = SCALARS | st.lists(SCALARS, max_size=4) | st.sampled_from([{}, [[]], [{}], {"a": [1]}])


def fuzz(inputs, is_accepted):
    """Try a reader on many inputs. One that refused them all, or none, would prove nothing."""
    outcomes = collections.Counter()

    @SETTINGS
    @given(inputs)
    def attempt(value):
        outcomes[is_accepted(value)] += 1

    attempt()
    assert outcomes.keys() == {True, False}, outcomes


@st.composite
def damaged(draw, documents):
    """One of some JSON documents, with up to three parts replaced, dropped, repeated or moved."""
    root = [copy.deepcopy(documents[draw(st.integers(0, len(documents) - 1))])]
    for _ in range(draw(st.integers(1, 3))):
        parent, key = root, 0
        while isinstance(child := parent[key], dict | list) and child:
            if draw(st.integers(0, 30 if parent is root else 4)) == 4:
                break
            parent = child
            key = draw(
                st.sampled_from(list(child if isinstance(child, dict) else range(len(child))))
            )
        way = "replace" if parent is root else draw(st.sampled_from(["replace", "drop", "copy"]))
        if way == "replace":
            parent[key] = copy.deepcopy(draw(VALUES))
        elif way == "drop":
            del parent[key]
        elif isinstance(parent, list):
            parent.insert(draw(st.integers(0, len(parent))), copy.deepcopy(parent[key]))
        else:
            parent[draw(st.sampled_from(list(parent)))] = copy.deepcopy(parent[key])
    return root[0]


@st.composite
def spliced(draw, content):
    """Bytes with one stretch cut out or overwritten, most often near the start."""
    start = draw(st.integers(0, min(len(content), 600)) | st.integers(0, len(content)))
    length = draw(st.sampled_from([0, 1, 1, 4, len(content)]))
    filling = st.binary(max_size=4) | st.sampled_from(
        [b"[" * 3000, b"9" * 5000, b"\xff\xfe", b"\n"]
    )
    return content[:start] + draw(filling) + content[start + length :]


def check_message(error):
    """One line, short enough to read, that cannot drive a terminal."""
    message = str(error)
    assert 10 < len(message) < 1500 and message.isprintable(), message
