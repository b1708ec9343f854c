"""Reading what earlier releases stored, as if this one had."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

# Release 0.1.0 had no such settings, and played so.
LATER_SETTINGS: dict[str, Any] = {"time_limit": None, "on_fault": "raise", "stop_early": False}


def resume_folder(
    stored: dict[str, Any],
    entrants: Sequence[dict[str, Any]],
    lineups: Callable[[str, int, int], list[tuple[int, ...]]],
) -> dict[str, Any]:
    """Version 1 of `run.json` listed no matches, and most of its digests are no longer made.

    `entrants` describes those of the run that resumes it, and `lineups` is the arena's function.
    """
    if stored["version"] != 1:
        return stored
    sizes = [table["num_players"] for table in stored["tables"]]
    count = len(stored["entrants"])
    if stored["design"] == "jailbreak-score-v1":  # the last two entrants are its opponents
        pairs = [(one, other) for one in range(count - 2) for other in (count - 2, count - 1)]
        seated = [(one, *[other] * (size - 1)) for one, other in pairs for size in sizes]
    else:
        design = "field" if stored["design"] == "duel" else stored["design"]  # it went one way
        seated = [lineup for size in sizes for lineup in lineups(design, count, size)]
    today = {
        "version": 2,
        "entrants": [each | {"digest": _digest(each, entrants)} for each in stored["entrants"]],
        "matches": [{"lineup": lineup, "joined": 1} for lineup in seated],
    }
    return _with_defaults(stored | today, LATER_SETTINGS)


def _digest(stored: dict[str, Any], entrants: Sequence[dict[str, Any]]) -> str | None:
    """Today's digest of a stored entrant, where its own digest or its file's hash shows that."""
    for now in entrants:
        same = (stored.get(key) == now[key] for key in ("digest", "sha256") if now[key])
        if stored["source"] == now["source"] and any(same):
            return now["digest"]
    return None


def _with_defaults(stored: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """They are added at the end, so that the JSON still opens with its format."""
    return stored | {key: value for key, value in defaults.items() if key not in stored}


def scoresheet(arrays: dict[str, np.ndarray], lineup: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Until release 0.2.0, a chunk had times and faults for every entrant, and no counts."""
    if "conduct" in arrays:
        return arrays
    clock = arrays["clock"].tolist()
    faults = arrays.get("faults", [""] * len(clock))
    conduct = [
        {"seconds": clock[each][0], "decisions": clock[each][1], "first_fault": str(faults[each])}
        for each in dict.fromkeys(lineup)
    ]
    return arrays | {"conduct": np.array(json.dumps(conduct))}


def arena_result(stored: dict[str, Any]) -> dict[str, Any]:
    """In version 1, a duel went one way, and points counted forfeited games as far as they got."""
    if stored["version"] != 1:
        return stored
    later = {**LATER_SETTINGS, "most_deals": stored["deals"], "warnings": [], "reward": None}
    document = _with_defaults(stored | {"version": 2}, later)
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


def scored_identities(stored: Mapping[str, Any], opponents: Collection[str]) -> list[str]:
    """What an evaluation's seed was tied to, up to release 0.3.0: each digest, or else the name.

    `stored` is the `run.json` of its resume folder, which ends with the protocol's `opponents`.
    """
    try:
        entrants = stored["entrants"][: -len(opponents)]
        return [str(each.get("digest") or each["name"]) for each in entrants]
    except (KeyError, TypeError, AttributeError):  # opening the folder reports the damage
        return []
