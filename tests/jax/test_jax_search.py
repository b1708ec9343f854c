"""The recipe that searches the JAX game with Mctx."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

RECIPE = Path(__file__).parents[2] / "experiments" / "recipes" / "mctx_search.py"


def test_a_tree_search_beats_random_play():
    command = [sys.executable, RECIPE, "--steps=16", "--deals=20"]
    printed = subprocess.run(command, check=True, capture_output=True).stdout
    assert float(printed.split()[-1].rstrip(b"%")) >= 85
