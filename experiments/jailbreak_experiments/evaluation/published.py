"""The ladder's published win shares, by table. `experiments/baselines.py` writes their file."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from jailbreak_experiments.reports.table import Row

FILE = Path(__file__).with_suffix(".json")


def by_table(results: Sequence[Row]) -> dict[str, dict[str, float]]:
    """The content of that file, from the results of the ladder's evaluation."""
    return {
        row["name"]: {_table(part): round(part["win_share"], 5) for part in row["parts"]}
        for row in results
    }


def scores_at(parts: Sequence[Row]) -> dict[str, float]:
    """Each policy's mean over the tables of these parts of a score, if it played them all."""
    tables = [_table(part) for part in parts]
    return {
        policy: fmean(shares[table] for table in tables)
        for policy, shares in _read().items()
        if all(table in shares for table in tables)
    }


def _table(part: Row) -> str:
    return f"{part['opponent']}, {part['players']} players"


@functools.cache
def _read() -> dict[str, dict[str, float]]:
    return json.loads(FILE.read_text(encoding="utf-8"))
