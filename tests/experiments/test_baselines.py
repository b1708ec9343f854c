"""The command that makes the table of baselines, with tiny budgets."""

import importlib
from pathlib import Path

import pytest

from jailbreak_experiments.evaluation.result import Evaluation


@pytest.mark.slow
def test_it_makes_the_table_and_a_second_call_changes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    monkeypatch.chdir(tmp_path)
    baselines = importlib.import_module("baselines")
    assert not {"search-v0", "master-v0", "master-v1"} & set(baselines.OPPONENTS)
    monkeypatch.setattr(baselines, "OPPONENTS", ["champion-v1"])

    def outputs():
        baselines.main(["--seconds", "0.01", "--seeds", "1", "--deals", "1"])
        return {path.name: path.read_bytes() for path in Path("docs/baselines").iterdir()}

    first = outputs()
    methods = Evaluation.load("docs/baselines/methods.json")
    assert len({row["runs"][0]["digest"] for row in methods.results}) == 6
    assert all("cpu_seconds" in point for point in methods.curves)
    assert first["methods.svg"].count(b"<polyline") == 6
    table = first["table.md"].decode()
    assert table.index("Deep Monte Carlo") < table.index("champion-v1")
    assert outputs() == first
