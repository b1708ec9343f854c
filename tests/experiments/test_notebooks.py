"""The notebooks run from top to bottom, with less training and fewer deals."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from jailbreak_experiments import play

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parents[2] / "experiments" / "notebooks"
SMALLER = {"SEEDS": 2, "STEPS": 16_384, "DEALS": 20, "SECONDS": 0.01}
EXPECTED = {
    "1-tour.ipynb": ["<svg", "takes 2 to 4 cards", "<iframe", "jupyter.widget-view"],
    "2-train.ipynb": [
        "16,384 decisions: wins",
        "image/png",
        "<iframe",
        "plain with seed 2",
        "plain-2",
    ],
    "4-guess-the-hidden-hand.ipynb": ["counting cards", "<table", "<svg", "plain minus guessing"],
    "3-write-a-policy.ipynb": ["<table", "Collector", "'greedy': 0", "<iframe"],
}


@pytest.mark.parametrize(
    "name", sorted({*EXPECTED, *(path.name for path in FOLDER.glob("*.ipynb"))})
)
def test_a_notebook_runs_and_shows_its_results(name, tmp_path):
    notebook = nbformat.read(FOLDER / name, as_version=4)
    for cell in notebook.cells:
        assert not cell.get("outputs"), "stored outputs go stale: clear them"
        for constant, value in SMALLER.items():
            cell.source = re.sub(rf"(?m)^{constant} = \S+", f"{constant} = {value}", cell.source)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    for text in EXPECTED[name]:
        assert text in str(outputs)


def test_the_tours_widget_cell_runs_alone_in_a_fresh_kernel_and_offers_the_game(tmp_path):
    widget = play(record=tmp_path / "runs" / "played.jsonl")
    _table, choices, *_ = widget.children
    choices.children[0].click()

    notebook = nbformat.read(FOLDER / "1-tour.ipynb", as_version=4)
    notebook.cells = [cell for cell in notebook.cells if "play()" in cell.source]
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert "Continue my last game" in str(notebook.metadata.widgets)
