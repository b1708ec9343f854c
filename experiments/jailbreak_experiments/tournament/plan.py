"""Who sits with whom, on which deals, and how that work is cut into chunks."""

import dataclasses
import itertools
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jailbreak_env import __version__
from jailbreak_env.engine.spec import GameSpec, find_spec
from jailbreak_env.kernels.chance import derive_seed, derive_seeds
from jailbreak_env.support.errors import (
    as_integer,
    brief,
    check_choice,
    check_flag,
    check_integer,
    check_seed,
)
from jailbreak_experiments.tournament.entrants import Entrant, enter

MOST_DEALS, MOST_ENTRANTS = 10_000_000, 64
LONGEST_TIME_LIMIT = 86_400  # seconds
DEFAULT_PLAYERS = 2
# Streams of a run's seed. The trainers use low numbers, so seed 0 here is not their seed 0.
DEALS, CHUNKS = 101, 102


@dataclasses.dataclass(frozen=True)
class Match:
    """One table. `lineup` names an entrant for each seat, and moves one seat on each rotation."""

    lineup: tuple[int, ...]
    options: Mapping[str, Any]

    @property
    def players(self) -> int:
        return len(self.lineup)

    @property
    def seating(self) -> np.ndarray:
        """The entrant at `[rotation, seat]`."""
        return np.array([np.roll(self.lineup, turn) for turn in range(self.players)])


class Chunk(NamedTuple):
    """Some consecutive deals of one match."""

    match: int
    start: int
    stop: int


@dataclasses.dataclass(frozen=True)
class Plan:
    spec: GameSpec
    design: str  # duel, pairings, field or mixed; or the name of an evaluation's protocol
    entrants: tuple[Entrant, ...]
    listed: int  # how many entrants were asked for; one more may be there to anchor the ratings
    matches: tuple[Match, ...]
    deals: int
    seed: int
    options: Mapping[str, Any]  # as given
    network: Any = None  # as given: the user's class for its runs, or "module:attr"
    time_limit: float | None = None
    on_fault: str = "raise"
    stop_early: bool = False
    growing: bool = False  # cut the deals so that the first N are played alike, whatever follows
    keep_moves: bool = False

    def __post_init__(self) -> None:
        check_choice("on_fault", self.on_fault, ("raise", "forfeit"))
        check_flag("stop_early", self.stop_early)
        limit: Any = self.time_limit
        is_number = isinstance(limit, numbers.Real) and not isinstance(limit, bool)
        if limit is not None and not (is_number and 0 < limit <= LONGEST_TIME_LIMIT):
            raise ValueError(
                f"time_limit must be above 0 and at most {LONGEST_TIME_LIMIT:,} seconds, "
                f"not {brief(limit)}"
            )

    @property
    def table_sizes(self) -> list[int]:
        return list(dict.fromkeys(match.players for match in self.matches))

    @property
    def forfeits(self) -> bool:
        return self.on_fault == "forfeit"

    @property
    def games(self) -> int:
        return self.deals * sum(match.players for match in self.matches)

    def chunks(self) -> Iterator[Chunk]:
        """The cut depends on the plan alone, never on who does the work.

        Small chunks let a slow policy show progress and spread over workers. Large ones let a
        network evaluate many decisions at once.
        """
        for first, last in itertools.pairwise([0, *self.stages()]):
            for index, match in enumerate(self.matches):
                size = 256 if self.growing else min(max(self.deals // 32, 2), 256)
                if all(self.entrants[entrant].is_compiled for entrant in match.lineup):
                    size = 1024
                for start in range(first, last, size):
                    yield Chunk(index, start, min(start + size, last))

    def stages(self) -> Iterator[int]:
        """The numbers of deals at which every match is equally far, so that a run may stop."""
        deals = 0
        while self.growing and (deals := deals + max(deals // 8, 2)) < self.deals:
            yield deals
        yield self.deals

    def games_in(self, chunk: Chunk) -> int:
        return (chunk.stop - chunk.start) * self.matches[chunk.match].players

    def close(self) -> None:
        """Stop the outside programs that this process started."""
        for entrant in self.entrants:
            entrant.close()

    def describe(self) -> dict[str, Any]:
        """All that decides the results."""
        tables = {match.players: dict(match.options) for match in self.matches}
        return {
            "release": __version__,
            "game": self.spec.name,
            "environment": self.spec.env_id,
            "design": self.design,
            "entrants": [entrant.describe() for entrant in self.entrants],
            "tables": list(tables.values()),
            "deals": self.deals,
            "seed": self.seed,
            "time_limit": self.time_limit and float(self.time_limit),
            "on_fault": self.on_fault,
            "stop_early": bool(self.stop_early),
        }


def deal_seeds(seed: int, start: int, stop: int) -> np.ndarray:
    """Every match of a run plays the same deals, which is what pairs the comparisons."""
    return derive_seeds(derive_seed(seed, DEALS), np.arange(start, stop))


def make_plan(
    given: Sequence[Any],
    *,
    game: str,
    players: Any,
    deals: int,
    seed: int | None,
    options: Mapping[str, Any],
    against: Any = None,
    mixed: bool = False,
    names: Sequence[str] | None = None,
    allow_pickle: bool = False,
    network: Any = None,
    time_limit: float | None = None,
    on_fault: str = "raise",
    stop_early: bool = False,
) -> Plan:
    spec = find_spec(game)
    deals, seed = check_integer("deals", deals, 1, MOST_DEALS), check_seed(seed)
    if check_flag("mixed", mixed) and against is not None:
        raise ValueError("a mixed table names every seat, so it cannot be played against a field")
    given = [*given] if against is None else [*given, against]
    if not 2 <= len(given) <= MOST_ENTRANTS:
        raise ValueError(
            f"the arena takes 2 to {MOST_ENTRANTS} policies, not {len(given)}; "
            f"a good second one is {spec.yardstick}"
        )
    if names is not None and (not isinstance(names, list | tuple) or len(names) != len(given)):
        raise ValueError(f"give one name for each of the {len(given)} policies, not {brief(names)}")

    options = dict(options)
    sizes = table_sizes(players, options.pop("num_players", None), len(given) if mixed else None)
    tables = [spec.check_options({**options, "num_players": size}) for size in sizes]
    entrants = [
        enter(policy, spec, None if names is None else names[index], allow_pickle, network)
        for index, policy in enumerate(given)
    ]

    design = "pairings" if against is None else "field"
    if mixed or len(given) == 2:
        design = "mixed" if mixed else "duel"
    if design == "pairings" and find_anchor(spec, entrants) is None:
        entrants.append(enter(spec.yardstick, spec))
    matches = tuple(
        Match(lineup, table)
        for table in tables
        for lineup in _lineups(design, len(entrants), table["num_players"])
    )
    return Plan(
        *(spec, design, tuple(entrants), len(given), matches, deals, seed, options),
        network=network,
        time_limit=time_limit,
        on_fault=on_fault,
        stop_early=stop_early,
        growing=stop_early,
    )


def find_anchor(spec: GameSpec, entrants: Sequence[Entrant]) -> int | None:
    """The entrant that is the game's yardstick, whatever it is called."""
    for index, entrant in enumerate(entrants):
        if entrant.is_compiled and getattr(entrant.policy, "name", None) == spec.yardstick:
            return index
    return None


def table_sizes(
    players: Any, from_options: Any = None, seats_named: int | None = None
) -> list[Any]:
    if players is None:
        players = from_options if from_options is not None else seats_named or DEFAULT_PLAYERS
    sizes = list(players) if isinstance(players, list | tuple | range) else [players]
    counts = [as_integer(size) for size in sizes]
    if not sizes or None in counts or len(set(counts)) < len(counts):
        raise ValueError(
            f"players must be a table size or a list of different ones, not {brief(players)}"
        )
    if from_options is not None and counts != [from_options]:
        raise ValueError(
            f"players is {brief(players)}, but the options set num_players={brief(from_options)}"
        )
    if seats_named is not None and counts != [seats_named]:
        raise ValueError(
            f"a mixed table has a seat for each of its {seats_named} policies, "
            f"but players is {brief(players)}"
        )
    return counts


def _lineups(design: str, count: int, players: int) -> list[tuple[int, ...]]:
    if design == "mixed":
        return [tuple(range(count))]
    pairs: Any = [(one, count - 1) for one in range(count - 1)]
    if design == "pairings":
        # With two seats, A against B is already B against A.
        pick = itertools.combinations if players == 2 else itertools.permutations
        pairs = pick(range(count), 2)
    return [(one, *[other] * (players - 1)) for one, other in pairs]
