"""Who sits with whom, on which deals and under what conditions, and how that work is cut up.

entrant   a policy that takes part. Most code knows it by its place in `Schedule.entrants`.
lineup    the entrant in each seat of one table.
match     a lineup, with its rule options.
deal      the cards of a game. Each match plays each deal once in every rotation.
rotation  how many seats the lineup has moved on, so that every entrant gets every hand.
chunk     some consecutive deals of one match: what a worker plays, and a resume folder stores.
design    which lineups there are. In a "duel" of two and in the "pairings" of more, each entrant
          sits alone among copies of each other one. In a "field", each sits among copies of the
          last. A "mixed" table seats them all together.
"""

import dataclasses
import itertools
import math
import numbers
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.networks.checkpoint import as_list
from jailbreak_env import __version__
from jailbreak_env.engine.policy import Baseline
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels.chance import derive_seed, derive_seeds
from jailbreak_env.support.errors import as_integer, brief, check_choice, check_flag, check_integer
from jailbreak_env.support.files import PathLike
from jailbreak_experiments.tournament.isolation import is_compiled, is_copied
from jailbreak_experiments.tournament.reward import MeasuredReward

MOST_DEALS = 10_000_000
MOST_ENTRANTS = 64
MOST_WORKERS = 512
LONGEST_TIME_LIMIT = 86_400  # seconds
ENOUGH_GAMES = 48  # at a time, to hide the engine's overhead from a policy that is asked singly
# Users' random choices are seeded chunk by chunk, so a change to these changes their games.
LARGE_CHUNK = 1024  # deals
SMALL_CHUNK = 256  # deals, at most
USUAL_CHUNKS = 32  # in a match, so that there is work for many workers
MOST_JOINED_FOR_MIXTURE = 4
# Streams of a run's seed. The trainers use low numbers, so seed 0 here is not their seed 0.
DEAL_STREAM = 101
POLICY_STREAM = 102
ALL_PAIRS = ("duel", "pairings")  # the designs in which each policy sits among each other one
DESIGNS = (*ALL_PAIRS, "field", "mixed")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Conditions:
    """The arguments that `arena`, `evaluate` and their commands share. `arena` describes them."""

    network: object = None
    allow_pickle: bool = False
    time_limit: float | None = None
    on_fault: str = "raise"
    workers: int = 1
    cluster: str | None = None
    resume: PathLike | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        check_choice("on_fault", self.on_fault, ("raise", "forfeit"))
        check_flag("progress", self.progress)
        check_integer("workers", self.workers, 1, MOST_WORKERS)
        limit = self.time_limit
        is_number = isinstance(limit, numbers.Real) and not isinstance(limit, bool)
        if limit is not None and not (is_number and 0 < limit <= LONGEST_TIME_LIMIT):
            raise ValueError(
                f"time_limit must be above 0 and at most {LONGEST_TIME_LIMIT:,} seconds, "
                f"not {brief(limit)}"
            )
        if self.cluster is not None and not (isinstance(self.cluster, str) and self.cluster):
            raise ValueError(f"cluster is a Dask scheduler's address, not {brief(self.cluster)}")
        if self.cluster is not None and self.workers > 1:
            raise ValueError("give workers or cluster, not both: a cluster brings its own workers")

    def resolve(self, given: object, spec: GameSpec, name: str | None = None) -> Entrant:
        return resolve(given, spec, name=name, allow_pickle=self.allow_pickle, network=self.network)


CONDITIONS = [field.name for field in dataclasses.fields(Conditions)]


@dataclasses.dataclass(frozen=True)
class Match:
    """One table. `lineup` names an entrant for each seat, and moves one seat on each rotation."""

    lineup: tuple[int, ...]
    options: Mapping[str, Any]
    first_deal: int = 0  # matches that differ in this play other deals
    one_rotation: bool = False  # deal n is played only once, in rotation n modulo the seats
    joined: int | None = None  # fixes `Schedule.joined`, as a resume folder has to

    @property
    def players(self) -> int:
        return len(self.lineup)

    @property
    def entrants(self) -> list[int]:
        return list(dict.fromkeys(self.lineup))

    @property
    def games_a_deal(self) -> int:
        return 1 if self.one_rotation else self.players

    def rotations(self, start: int, stop: int) -> np.ndarray:
        """The rotation of each game of some deals, at `[deal, game]`."""
        if self.one_rotation:
            return np.arange(start, stop)[:, None] % self.players
        return np.broadcast_to(np.arange(self.players), (stop - start, self.players))

    @property
    def seating(self) -> np.ndarray:
        """The entrant at `[rotation, seat]`."""
        return rotated(self.lineup)


class Chunk(NamedTuple):
    """Some consecutive deals of one match."""

    match: int
    start: int
    stop: int


class Subject(NamedTuple):
    """What a result has a row for: one entrant, or a group whose runs are consecutive entrants."""

    name: str
    entrants: range
    is_group: bool = False


@dataclasses.dataclass(frozen=True)
class Schedule:
    """A whole run, settled: who plays in which matches, on how many deals, and how."""

    spec: GameSpec
    design: str  # duel, pairings, field or mixed; or the name of an evaluation's protocol
    entrants: tuple[Entrant, ...]
    num_measured: int  # these come first; the rest only oppose them, or anchor the ratings
    matches: tuple[Match, ...]
    deals: int
    seed: int
    conditions: Conditions = dataclasses.field(default_factory=Conditions)
    stop_early: bool = False
    # Chunks start small and grow, so that the first deals are played alike however many follow.
    growing: bool = False
    ration: int | None = None  # of decisions, for a measured entrant in a chunk; see `Rationed`
    keep_moves: bool = False
    reward: MeasuredReward | None = None
    groups: tuple[Subject, ...] = ()
    seed_drawn_for: int = 0  # only for a resume folder to store; see evaluation/official.py

    def __post_init__(self) -> None:
        if not self.conditions.time_limit:
            return
        for entrant in self.measured:
            policies = [each.policy for each in entrant.members or [entrant]]
            if any(getattr(policy, "waits_for_server", False) for policy in policies):
                raise ValueError(
                    f"a time limit would blame {entrant.name} for the delays of its server. "
                    "Limit its replies instead, as in llm:MODEL,max_tokens=N"
                )

    @property
    def measured(self) -> tuple[Entrant, ...]:
        return self.entrants[: self.num_measured]

    @property
    def table_sizes(self) -> list[int]:
        return list(dict.fromkeys(match.players for match in self.matches))

    @property
    def forfeits(self) -> bool:
        return self.conditions.on_fault == "forfeit"

    def subjects(self) -> list[Subject]:
        """The entrants in their order, with each group in the place of its runs."""
        grouped = {index for group in self.groups for index in group.entrants}
        alone = [
            Subject(entrant.name, range(index, index + 1))
            for index, entrant in enumerate(self.entrants)
            if index not in grouped
        ]
        return sorted([*alone, *self.groups], key=lambda subject: subject.entrants.start)

    def chunks(self) -> Iterator[Chunk]:
        """All chunks, in the order of play. They never depend on the number of workers.

        Matches are played one after another, so that few outside programs run at a time. If the
        chunks grow, each match first plays a small one, so that a faulty policy shows early.
        """
        stages = self.stages()
        # Every match reaches one of these numbers of deals before any match goes beyond it.
        ends = stages if self.stop_early else sorted({stages[0], self.deals})
        for first, last in itertools.pairwise([0, *ends]):
            cuts = [deals for deals in [0, *stages] if first <= deals <= last]
            for index, match in enumerate(self.matches):
                size = self._size(match)
                starts: list[int] = []
                for start, stop in itertools.pairwise(cuts):
                    starts += range(start, stop, size)
                edges = [*starts[:: self.joined(match)], last]
                for start, stop in itertools.pairwise(edges):
                    yield Chunk(index, start, stop)

    def stages(self) -> list[int]:
        """The numbers of deals after which the run may stop."""
        stages = []
        deals = 2
        while self.growing and deals < self.deals:
            stages.append(deals)
            deals += max(deals // 8, 2)
        return [*stages, self.deals]

    def joined(self, match: Match) -> int:
        """How many chunks of a match are played as one.

        Each copy of a policy, and each member of a mixture, gets only a part of a chunk's games.
        Larger chunks keep their batches large.
        """
        if match.joined:
            return match.joined
        entrants = [self.entrants[index] for index in match.entrants]
        copied = [each.player(self.spec) for each in entrants if is_copied(each.policy)]
        members = max(len(each.members) for each in entrants)
        parts = 1 if self.growing else min(members, MOST_JOINED_FOR_MIXTURE)
        if any(player.batched for player in copied):
            parts = max(parts, match.players)
        elif copied:
            parts = max(parts, min(match.players, math.ceil(ENOUGH_GAMES / self._size(match))))
        return max(parts, 1)

    def _size(self, match: Match) -> int:
        """The deals in a chunk. Few spread a slow policy over workers; many make large batches."""
        policies = [self.entrants[each].policy for each in match.lineup]
        if match.one_rotation or all(map(is_compiled, policies)):
            return LARGE_CHUNK
        if self.growing:
            return SMALL_CHUNK
        return min(max(self.deals // USUAL_CHUNKS, 2), SMALL_CHUNK)

    def games_in(self, chunks: Iterable[Chunk]) -> int:
        return sum((stop - start) * self.matches[k].games_a_deal for k, start, stop in chunks)

    def deal_seeds(self, chunk: Chunk) -> np.ndarray:
        """The matches of a run play the same deals, which is what pairs the comparisons."""
        numbers = self.matches[chunk.match].first_deal + np.arange(chunk.start, chunk.stop)
        return derive_seeds(derive_seed(self.seed, DEAL_STREAM), numbers)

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
            "time_limit": self.conditions.time_limit and float(self.conditions.time_limit),
            "on_fault": self.conditions.on_fault,
            "stop_early": self.stop_early,
            "reward": self.reward.describe() if self.reward else None,
        }

    def command(self, verb: str, entrants: Sequence[Entrant], words: Sequence[str]) -> str | None:
        """The line that repeats the run, unless an entrant or a network was a Python object."""
        limit = self.conditions.time_limit
        networks = as_list(self.conditions.network or None)
        texts = [*networks, *(entrant.source for entrant in self.measured)]
        if not all(isinstance(text, str) for text in texts):
            return None
        sources = (str(entrant.argument) for entrant in entrants)
        words = [*(f"./{text}" if text.startswith("-") else text for text in sources), *words]
        words += ["--players", ",".join(map(str, self.table_sizes))]
        words += ["--deals", str(self.deals), "--seed", str(self.seed)]
        words += [word for network in networks for word in ("--network", network)]
        words += ["--time-limit", str(limit)] if limit else []
        words += ["--on-fault", "forfeit"] if self.forfeits else []
        words += ["--stop-early"] if self.stop_early else []
        # It does not add --allow-pickle: whoever runs it has to decide that for themselves.
        return shlex.join(["jailbreak", verb, *words])

    def warnings(self) -> list[str]:
        """Which entrants play under rules that they never learned."""
        seated = ((index, match.options) for match in self.matches for index in match.entrants)
        found = (self.entrants[index].unlearned(options) for index, options in seated)
        return list(dict.fromkeys(filter(None, found)))


def rotated(seated: Sequence[int] | np.ndarray) -> np.ndarray:
    """Who sits at `[rotation, seat]`, if all move one seat on each time."""
    seats = np.arange(len(seated))
    return np.take(seated, seats - seats[:, None])


def lineups(design: str, count: int, players: int) -> list[tuple[int, ...]]:
    """The entrant in each seat of each match. A field is the last of the `count` entrants."""
    if design == "mixed":
        return [tuple(range(count))]
    if design == "field":
        pairs = [(one, count - 1) for one in range(count - 1)]
    elif players == 2:  # A against B is already B against A
        pairs = list(itertools.combinations(range(count), 2))
    else:
        pairs = list(itertools.permutations(range(count), 2))
    return [(one, *[other] * (players - 1)) for one, other in pairs]


def find_anchor(spec: GameSpec, entrants: Sequence[Entrant]) -> int | None:
    """The entrant that is the game's yardstick, whatever it is called."""
    for index, entrant in enumerate(entrants):
        if type(entrant.policy) is Baseline and entrant.policy.name == spec.yardstick:
            return index
    return None


def table_sizes(players: Any) -> list[Any]:
    sizes = list(players) if isinstance(players, list | tuple | range) else [players]
    counts = [as_integer(size) for size in sizes]
    if not sizes or None in counts or len(set(counts)) < len(counts):
        raise ValueError(
            f"players must be a table size or a list of different ones, not {brief(players)}"
        )
    return counts
