"""The arena, and how any schedule is run."""

import collections
import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.rewards import NOBODY
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.records.record import from_ids, to_line
from jailbreak_env.support.errors import brief, check_flag, check_integer, check_seed
from jailbreak_env.support.files import PathLike, locked, user_path
from jailbreak_env.support.outputs import RECORDS, output_file, save_each
from jailbreak_env.support.progress import Progress
from jailbreak_experiments.tournament.journal import Journal
from jailbreak_experiments.tournament.outcomes import Outcomes, Scoresheet
from jailbreak_experiments.tournament.result import ArenaResult, make_result
from jailbreak_experiments.tournament.schedule import (
    MOST_DEALS,
    MOST_ENTRANTS,
    Chunk,
    Conditions,
    Schedule,
    seat_entrants,
    table_sizes,
)
from jailbreak_experiments.tournament.summary import is_decided
from jailbreak_experiments.tournament.workers import play_chunks


class RecordsNotSavedError(OSError):
    """The games were played, and `result` has their figures."""

    result: ArenaResult


def arena(
    *entrants: Any,
    players: int | Sequence[int] | None = None,
    deals: int = 1000,
    seed: int | None = 0,
    game: str = MAIN_GAME,
    against: Any = None,
    mixed: bool = False,
    names: Sequence[str] | None = None,
    record: PathLike | None = None,
    stop_early: bool = False,
    **options: Any,
) -> ArenaResult:
    """Play policies against each other, every deal from every seat, and measure them.

    An entrant is anything that `jailbreak_agents.load` takes, an object with `act(view)`, or a
    function of observation and mask. With two, one of the first sits among copies of the second.
    With more, so does every pair, and they are rated.

    Args:
        players: a table size, or several; 2 unless the table is mixed.
        deals: how many; each is played once for each rotation of the seats.
        seed: decides the cards and the policies' dice.
        against: the one opponent that each entrant meets, instead of all pairings.
        mixed: seat the entrants at one table, in the order given.
        names: what to call the entrants, and then `against`.
        record: a file for every game's moves, which `jailbreak_env.records` reads.
        stop_early: end once every comparison is decided; `deals` is then the most to play.
        options: rule options, such as `rounds=1`, and any of the following.

    Keyword Args:
        network: your torch class, its "module:attr" or a list of them, for runs that trained one.
        allow_pickle: accept Stable-Baselines3 zips, which can run any code.
        time_limit: seconds for each decision.
        on_fault: "forfeit" makes a fault lose that game, instead of stopping the run.
        workers: how many processes play. The results do not depend on it.
        cluster: the address of a Dask scheduler whose workers play.
        resume: a folder that keeps finished games. The same call, with or without more entrants,
            goes on from them.
        progress: show a bar, if in a terminal or a notebook; it does unless this is False.

    Raises:
        PolicyError: a policy raised, chose an illegal move, or ran out of time.
        ConnectionError: a policy could not reach its server. This never forfeits a game.
        OSError: `record` could not be written. The error's `result` has the figures.
    """
    spec, conditions = find_spec(game), Conditions.take(options)
    deals, seed = check_integer("deals", deals, 1, MOST_DEALS), check_seed(seed)
    stop_early = check_flag("stop_early", stop_early)
    if check_flag("mixed", mixed) and against is not None:
        raise ValueError("a mixed table names every seat, so it cannot be played against a field")
    given = [*entrants] if against is None else [*entrants, against]
    if not 2 <= len(given) <= MOST_ENTRANTS:
        raise ValueError(
            f"the arena takes 2 to {MOST_ENTRANTS} policies, not {len(given)}; "
            f"a good second one is {spec.yardstick}"
        )
    if names is not None and (not isinstance(names, list | tuple) or len(names) != len(given)):
        raise ValueError(f"give one name for each of the {len(given)} policies, not {brief(names)}")
    sizes = table_sizes(players, options.pop("num_players", None), len(given) if mixed else None)
    tables = [spec.check_options({**options, "num_players": size}) for size in sizes]
    listed = [conditions.resolve(each, spec, names and names[k]) for k, each in enumerate(given)]

    design = "pairings" if against is None else "field"
    if mixed or len(given) == 2:
        design = "mixed" if mixed else "duel"
    seated, matches = seat_entrants(spec, design, listed, tables)
    schedule = Schedule(
        *(spec, design, seated, len(listed), matches, deals, seed, conditions),
        stop_early=stop_early,
        growing=stop_early,
        keep_moves=record is not None,
    )
    if record is None:
        return make_result(schedule, run_schedule(schedule), options)
    with _Recording(schedule, record) as recording:
        result = make_result(schedule, run_schedule(schedule, recording.add), options)
        try:
            save_each((record, recording.save))
        except OSError as error:
            unsaved = RecordsNotSavedError(str(error))
            unsaved.result = result
            raise unsaved from None
    return result


def run_schedule(
    schedule: Schedule, on_chunk: Callable[[Chunk, Scoresheet], None] | None = None
) -> Outcomes:
    """Take the chunks in their order, so that an early stop does not depend on the workers."""
    with contextlib.ExitStack() as stack:
        journal, resume = None, schedule.conditions.resume
        if resume is not None:
            if (folder := user_path(resume)).is_file():
                raise ValueError(f"{folder} is neither an empty folder nor an arena's chunks")
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder / "run", busy=f"another run is using {folder}"))
            journal = Journal(folder, schedule)
            schedule = journal.schedule
        chunks, outcomes = list(schedule.chunks()), Outcomes(schedule)
        kept = journal.finished if journal else set()
        played = play_chunks(schedule, [chunk for chunk in chunks if chunk not in kept])
        stack.callback(played.close)
        total, done = (sum(map(schedule.games_in, some)) for some in (chunks, kept))
        bar = stack.enter_context(Progress("games", total, done, schedule.conditions.progress))
        looks = set(schedule.stages() if schedule.stop_early else ())
        for chunk in chunks:
            sheet = journal.read(chunk) if journal and chunk in kept else next(played)
            if sheet is None:
                raise OSError(f"a finished chunk has gone from {resume}")
            if chunk not in kept:
                bar.advance(schedule.games_in(chunk))
                if journal:
                    journal.write(chunk, sheet)
            outcomes.add(chunk, sheet)
            if on_chunk:
                on_chunk(chunk, sheet)
            is_look = chunk.stop in looks and chunk.match == len(schedule.matches) - 1
            if is_look and is_decided(so_far := outcomes.first(chunk.stop)):
                return so_far
    return outcomes


class _Recording(contextlib.ExitStack):
    """Writes games as they come. If that fails, the run goes on, and only `save` raises."""

    def __init__(self, schedule: Schedule, path: PathLike) -> None:
        super().__init__()
        self._schedule, self._draft = schedule, self.enter_context(output_file(path, RECORDS))
        self._failure: OSError | None = None
        self._counts: collections.Counter[str] = collections.Counter()

    def add(self, chunk: Chunk, sheet: Scoresheet) -> None:
        try:
            if self._failure is None:
                self._draft.writelines(self._lines(chunk, sheet))
        except OSError as error:
            self._failure = error
            with contextlib.suppress(OSError):
                self.__exit__(OSError, error, None)  # gives back the room that the draft took

    def save(self, path: PathLike) -> None:
        if self._failure is not None:
            raise self._failure
        self.close()
        if repeats := self._counts["repeats"]:
            warnings.warn(
                f"{repeats:,} of the {self._counts['games']:,} games in {path} are duplicates: "
                "the same deal, played the same way from another rotation of the seats. Split "
                "training and test data by deal, or use `jailbreak record`, whose games differ",
                stacklevel=2,
            )

    def _lines(self, chunk: Chunk, sheet: Scoresheet) -> Iterator[bytes]:
        schedule, match = self._schedule, self._schedule.matches[chunk.match]
        names = [[schedule.entrants[each].name for each in seated] for seated in match.seating]
        moves = iter(np.split(sheet["logged"], np.cumsum(sheet["lengths"])))
        forfeited = sheet.get("offenders", np.full(sheet["truncated"].shape, NOBODY)) != NOBODY
        for deal, seed in enumerate(schedule.deal_seeds(chunk).tolist()):
            games = list(itertools.islice(moves, match.players))
            distinct = {logged.tobytes() for logged in games}
            self._counts.update(games=len(games), repeats=len(games) - len(distinct))
            for logged, players, lost in zip(games, names, forfeited[deal], strict=True):
                yield to_line(from_ids(schedule.spec, match.options, seed, logged, players, lost))
