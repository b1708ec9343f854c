"""A run's result as versioned JSON: writing it, and checking one that is read."""

import os
import shlex
from typing import Annotated, Any, Literal

import msgspec

from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import read_json
from jailbreak_experiments.tournament.entrants import Identity
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.plan import Plan
from jailbreak_experiments.tournament.summary import SECTIONS, summarise

FORMAT, VERSION = "jailbreak-arena", 1
MOST_BYTES = 64 << 20

Document = dict[str, Any]
Number = Annotated[float, msgspec.Meta(gt=-1e12, lt=1e12)]
Interval = tuple[Number, Number]


class _Table(msgspec.Struct):
    num_players: int


class _Row(msgspec.Struct):
    policy: str
    entrant: int
    players: int


class _Pair(_Row):
    other_policy: str
    other_entrant: int


class _Seat(msgspec.Struct):
    seat: int
    win_share: Number
    win_share_ci: Interval
    mean_points: Number
    mean_points_ci: Interval | None


class _Result(_Row):
    win_share: Number
    win_share_ci: Interval
    mean_points: Number
    mean_points_ci: Interval | None
    margin: Number
    margin_ci: Interval | None
    fair_share: Number
    games: int
    truncated_games: int
    by_seat: list[_Seat]
    forfeits: int = 0
    first_fault: str | None = None


class _Comparison(_Pair):
    field: list[int]
    win_share_gain: Number
    win_share_gain_ci: Interval
    margin_gain: Number
    margin_gain_ci: Interval | None
    verdict: str


class _CrossPlay(_Pair):
    win_share: Number
    win_share_ci: Interval
    margin: Number
    margin_ci: Interval | None


class _Rating(_Row):
    rating: Number
    rating_ci: Interval
    anchor: bool


class _Timing(_Row):
    seconds_per_decision: Number | None


class _Run(msgspec.Struct):
    """What a result must hold. Keys with a default came after the first release."""

    command: str | None
    release: str
    game: str
    environment: str
    design: Literal["duel", "pairings", "field", "mixed"]
    entrants: Annotated[list[Identity], msgspec.Meta(min_length=2)]
    tables: Annotated[list[_Table], msgspec.Meta(min_length=1)]
    deals: int
    seed: int
    tallies: list[str]
    results: list[_Result]
    comparisons: list[_Comparison]
    cross_play: list[_CrossPlay]
    ratings: list[_Rating]
    timing: list[_Timing]
    time_limit: Number | None = None
    on_fault: Literal["raise", "forfeit"] = "raise"
    stop_early: bool = False
    most_deals: int = 0


def make_document(plan: Plan, outcomes: Outcomes) -> Document:
    return {
        "format": FORMAT,
        "version": VERSION,
        "command": command_line(plan),
        **outcomes.plan.describe(),
        "most_deals": plan.deals,
        "tallies": outcomes.tallies,
        **summarise(outcomes),
    }


def command_line(plan: Plan) -> str | None:
    """The command that repeats a run, unless an entrant was a Python object."""
    sources = [entrant.source or "" for entrant in plan.entrants[: plan.listed]]
    if not all(sources) or not isinstance(plan.network, str | None):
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
    words += ["--network", plan.network] if plan.network else []
    words += ["--time-limit", str(plan.time_limit)] if plan.time_limit else []
    words += ["--on-fault", "forfeit"] if plan.forfeits else []
    words += ["--stop-early"] if plan.stop_early else []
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
        msgspec.convert(document, _Run)
        for name in document["tallies"]:
            msgspec.convert([row.get(name) for row in document["results"]], list[Number])
        _check_references(document)
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    return document


def _check_references(document: Document) -> None:
    sizes = [table["num_players"] for table in document["tables"]]
    if {row["players"] for row in document["results"]} != set(sizes):
        raise ValueError("its results are not those of its tables")
    if not set(sizes) <= set(find_spec(document["game"]).table_sizes):
        raise ValueError(f"its game has no tables of {brief(sizes)}")
    for section in SECTIONS:
        for row in document[section]:
            named = [row["entrant"], row.get("other_entrant", 0)]
            if any(entrant not in range(len(document["entrants"])) for entrant in named):
                raise ValueError(f"{section} refers to an entrant that is not listed")
    rows = {(row["players"], row["entrant"]) for row in document["results"]}
    for row in document["comparisons"]:
        if not {(row["players"], row[key]) for key in ("entrant", "other_entrant")} <= rows:
            raise ValueError("it compares an entrant that has no result")
    if any(len(row["by_seat"]) != row["players"] for row in document["results"]):
        raise ValueError("by_seat does not have one entry for each seat")
