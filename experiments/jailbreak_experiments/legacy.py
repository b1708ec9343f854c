"""Reading what earlier releases stored, as if this one had."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

# Release 0.1.0 had no such settings, and played so.
LATER_SETTINGS = {"time_limit": None, "on_fault": "raise", "stop_early": False}


def resume_folder(
    stored: dict[str, Any], current: set[str | None], lineups: Callable[..., Any]
) -> dict[str, Any]:
    """Version 1 of `run.json` listed no matches, and most of its digests are no longer made.

    `current` has the digests of the entrants now, and `lineups` is the arena's function.
    """
    if stored["version"] != 1:
        return stored
    entrants = [{"digest": None} | each for each in stored["entrants"]]
    entrants = [each | ({} if each["digest"] in current else {"digest": None}) for each in entrants]
    sizes, count = [table["num_players"] for table in stored["tables"]], len(entrants)
    if stored["design"] == "jailbreak-score-v1":  # the last two entrants are its opponents
        pairs = [(one, other) for one in range(count - 2) for other in (count - 2, count - 1)]
        seated = [(one, *[other] * (size - 1)) for one, other in pairs for size in sizes]
    else:
        design = "field" if stored["design"] == "duel" else stored["design"]  # it went one way
        seated = [lineup for size in sizes for lineup in lineups(design, count, size)]
    matches = [{"lineup": lineup, "joined": 1} for lineup in seated]
    return LATER_SETTINGS | stored | {"entrants": entrants, "matches": matches}


def scoresheet(arrays: dict[str, np.ndarray], lineup: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Until release 0.2.0, one copy of a policy played all its seats in a chunk."""
    if "conduct" in arrays:
        return arrays
    clock, faults = arrays["clock"].tolist(), arrays.get("faults", [""] * len(arrays["clock"]))
    conduct = [
        {"seconds": clock[each][0], "decisions": clock[each][1], "first_fault": str(faults[each])}
        for each in dict.fromkeys(lineup)
    ]
    return arrays | {"conduct": np.array(json.dumps(conduct)), "one_copy": np.array(True)}


def arena_result(stored: dict[str, Any]) -> dict[str, Any]:
    """In version 1, a duel went one way, and points counted forfeited games as far as they got."""
    if stored["version"] != 1:
        return stored
    document = stored | {"version": 2}
    # Added at the end, so that the JSON still opens with its format.
    for key, value in (LATER_SETTINGS | {"most_deals": stored["deals"], "warnings": []}).items():
        document.setdefault(key, value)
    if stored["design"] == "duel" and any(table["num_players"] > 2 for table in stored["tables"]):
        document["design"] = "field"
    if any(row.get("forfeits") for row in stored["results"]):
        warning = "This result is of an earlier release, whose points count forfeited games too."
        document["warnings"] = [*document["warnings"], warning]
    return document


def evaluation(stored: dict[str, Any]) -> dict[str, Any]:
    """Version 1 knew only `jailbreak-score-v1`."""
    if stored["version"] != 1:
        return stored
    results = [row | {"official": False} for row in stored["results"]]
    warnings = [f"Not official: {stored['protocol']} is superseded.", *stored["warnings"]]
    later = {"version": 2, "command": None, "repeat": False}
    return stored | later | {"results": results, "warnings": warnings}
