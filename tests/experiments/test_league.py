"""The recipe of a league."""

import runpy
from pathlib import Path

import numpy as np
import pytest

RECIPE = Path(__file__).parents[2] / "experiments" / "recipes" / "league.py"


def test_the_equilibrium_of_a_lopsided_cycle():
    # In such a cycle, each row's weight is the stake between the other two.
    stakes = np.array([[0, 0.1, -0.2], [-0.1, 0, 0.3], [0.2, -0.3, 0]])
    weights = runpy.run_path(str(RECIPE))["equilibrium"](0.5 + stakes)
    assert weights == pytest.approx([3 / 6, 2 / 6, 1 / 6])


@pytest.mark.slow
def test_a_league_grows_by_a_response_each_generation(tmp_path, capsys):
    words = ["--generations", "2", "--steps", "1", "--deals", "4", "--out", str(tmp_path)]
    result = runpy.run_path(str(RECIPE))["main"](words)
    assert result.matrix().shape == (4, 4)
    assert capsys.readouterr().out.splitlines()[0] == "100% heuristic"
