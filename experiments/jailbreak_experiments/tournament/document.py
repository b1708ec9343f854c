"""A result as JSON: what it holds, and the check that a file holds that."""

import os
import shlex
from typing import Any

from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import read_json
from jailbreak_experiments.tournament.games import Games
from jailbreak_experiments.tournament.plan import Plan
from jailbreak_experiments.tournament.summary import SECTIONS, summarise

FORMAT, VERSION = "jailbreak-arena", 1
MOST_BYTES = 64 << 20
LARGEST_NUMBER = 1e12

Document = dict[str, Any]


def make_document(games: Games) -> Document:
    return {
        "format": FORMAT,
        "version": VERSION,
        "command": command_line(games.plan),
        **games.plan.describe(),
        "tallies": games.tallies,
        **summarise(games),
    }


def command_line(plan: Plan) -> str | None:
    """The command that repeats a run, unless an entrant was a Python object."""
    sources = [entrant.source or "" for entrant in plan.entrants[: plan.listed]]
    if not all(sources):
        return None
    words = [f"./{source}" if source.startswith("-") else source for source in sources]
    if plan.design == "field":
        words.insert(-1, "--against")
    words += ["--mixed"] if plan.design == "mixed" else []
    words += ["--game", plan.spec.name] if plan.spec.name != MAIN_GAME else []
    words += ["--players", ",".join(map(str, plan.table_sizes))]
    for name in plan.options:
        words += ["--option", f"{name}={plan.matches[0].options[name]}".lower()]
    words += ["--deals", str(plan.deals), "--seed", str(plan.seed)]
    # It does not add --allow-pickle: whoever runs it has to decide that for themselves.
    return shlex.join(["jailbreak", "arena", *words])


def read_document(path: str | os.PathLike[str]) -> Document:
    document = read_json(path, MOST_BYTES)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not an arena's result")
    if type(version := document.get("version")) is not int or version != VERSION:
        raise ValueError(
            f"{path} has format version {brief(version)}, and this release reads version {VERSION}"
        )
    try:
        _check(document, _RUN, "")
        find_spec(document["game"])
        _check(document, _sections(document["tallies"]), "")
        _check_references(document)
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    return document


# In a shape, a type stands for a value, [shape] for a list, (shape, shape) for a pair, and _Maybe
# allows null.
class _Maybe:
    def __init__(self, shape: Any) -> None:
        self.shape = shape


_RUN = {
    **dict.fromkeys(("release", "game", "environment", "design"), str),
    "command": _Maybe(str),
    "entrants": [{"name": str, "source": _Maybe(str), "sha256": _Maybe(str)}],
    "tables": [{"num_players": int}],
    "deals": int,
    "seed": int,
    "tallies": [str],
}


def _sections(tallies: list[str]) -> dict[str, Any]:
    def shares(*names: str) -> dict[str, Any]:
        return dict.fromkeys(names, float) | {f"{name}_ci": (float, float) for name in names}

    def means(*names: str) -> dict[str, Any]:
        return shares(*names) | {f"{name}_ci": _Maybe((float, float)) for name in names}

    one = {"policy": str, "entrant": int, "players": int}
    two = one | {"other_policy": str, "other_entrant": int}
    counts = {"fair_share": float, "games": int, "truncated_games": int}
    seats = {"by_seat": [{"seat": int} | shares("win_share") | means("mean_points")]}
    gains = shares("win_share_gain") | means("margin_gain")
    return {
        "results": [
            one | shares("win_share", *tallies) | means("mean_points", "margin") | counts | seats
        ],
        "comparisons": [two | gains | {"field": [int], "verdict": str}],
        "cross_play": [two | shares("win_share") | means("margin")],
        "ratings": [one | shares("rating") | {"anchor": bool}],
        "timing": [one | {"seconds_per_decision": _Maybe(float)}],
    }


def _check(value: Any, shape: Any, place: str) -> None:
    if isinstance(shape, _Maybe):
        if value is not None:
            _check(value, shape.shape, place)
    elif isinstance(shape, dict) and isinstance(value, dict):
        for key, part in shape.items():
            where = f"{place}.{key}".lstrip(".")
            if key not in value:
                raise ValueError(f"{where} is missing")
            _check(value[key], part, where)
    elif isinstance(value, list) and (
        isinstance(shape, list) or (isinstance(shape, tuple) and len(value) == len(shape))
    ):
        for index, item in enumerate(value):
            _check(item, shape[0], f"{place}[{index}]")
    elif shape is float and type(value) in (int, float) and abs(value) < LARGEST_NUMBER:
        pass
    elif shape is float or type(value) is not shape:
        raise ValueError(f"{place} cannot be {brief(value)}")


def _check_references(document: Document) -> None:
    sizes = [table["num_players"] for table in document["tables"]]
    if not sizes or {row["players"] for row in document["results"]} != set(sizes):
        raise ValueError("its results are not those of its tables")
    if not set(sizes) <= set(find_spec(document["game"]).table_sizes):
        raise ValueError(f"its game has no tables of {brief(sizes)}")
    if document["design"] not in ("duel", "pairings", "field", "mixed"):
        raise ValueError(f"design cannot be {brief(document['design'])}")
    if len(document["entrants"]) < 2:
        raise ValueError("it has fewer than two entrants")
    for section in SECTIONS:
        for row in document[section]:
            named = [row["entrant"], row.get("other_entrant", 0)]
            if any(entrant not in range(len(document["entrants"])) for entrant in named):
                raise ValueError(f"{section} refers to an entrant that is not listed")
    if any(len(row["by_seat"]) != row["players"] for row in document["results"]):
        raise ValueError("by_seat does not have one entry for each seat")
