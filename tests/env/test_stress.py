"""A short run of tests/stress.py. Bounds checks are set on import, so it needs its own process."""

import subprocess
import sys
from pathlib import Path

import pytest

from jailbreak_env.engine.spec import GAMES

pytestmark = pytest.mark.slow


def test_random_variants_keep_their_invariants_and_bounds():
    command = [sys.executable, Path(__file__).parents[1] / "stress.py", "--decisions", "100000"]
    output = subprocess.run(command, capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    lines = [line.partition(" decisions")[0] for line in output.stdout.splitlines()]
    assert lines == [f"{game}: 100,000" for game in GAMES]
