"""The arena: from its arguments to a schedule, and from the games to a result and records."""

import collections
import contextlib
import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jailbreak_agents.entrants.names import BUILT_IN, input_files
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env.engine.rewards import NOBODY
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.records.record import from_ids, to_line
from jailbreak_env.support.errors import brief, check_flag, check_integer, check_seed
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import check_outputs, output_file, save_each
from jailbreak_experiments.tournament import schedule as plan
from jailbreak_experiments.tournament.dealer import Scoresheet
from jailbreak_experiments.tournament.outcomes import Outcomes
from jailbreak_experiments.tournament.result import ArenaResult
from jailbreak_experiments.tournament.run import run_schedule
from jailbreak_experiments.tournament.schedule import CONDITIONS, Chunk, Conditions, Match, Schedule
from jailbreak_experiments.tournament.summary import summarise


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
    function of observation and mask. Each sits among copies of each other one, and three or more
    are also rated.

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
    spec = find_spec(game)
    conditions = Conditions(**{name: options.pop(name) for name in CONDITIONS if name in options})
    deals, seed = check_integer("deals", deals, 1, plan.MOST_DEALS), check_seed(seed)
    stop_early = check_flag("stop_early", stop_early)
    if check_flag("mixed", mixed) and against is not None:
        raise ValueError("a mixed table names every seat, so it cannot be played against a field")
    given = [*entrants] if against is None else [*entrants, against]
    if not 2 <= len(given) <= plan.MOST_ENTRANTS:
        raise ValueError(
            f"the arena takes 2 to {plan.MOST_ENTRANTS} policies, not {len(given)}; "
            f"a good second one is {spec.yardstick}"
        )
    if names is not None and (not isinstance(names, list | tuple) or len(names) != len(given)):
        raise ValueError(f"give one name for each of the {len(given)} policies, not {brief(names)}")
    sizes = _table_sizes(players, options.pop("num_players", None), len(given) if mixed else None)
    tables = [spec.check_options({**options, "num_players": size}) for size in sizes]
    listed = [conditions.resolve(each, spec, names and names[k]) for k, each in enumerate(given)]

    if mixed:
        design = "mixed"
    elif len(given) == 2 and (against is None or sizes == [2]):  # two seats have one direction
        design = "duel"
    else:
        design = "pairings" if against is None else "field"
    seated = tuple(listed)
    if design == "pairings" and plan.find_anchor(spec, listed) is None:  # ratings need one
        seated += (resolve(BUILT_IN + spec.yardstick),)
    matches = tuple(
        Match(lineup, table)
        for table in tables
        for lineup in plan.lineups(design, len(seated), table["num_players"])
    )
    schedule = Schedule(
        *(spec, design, seated, len(listed), matches, deals, seed, conditions),
        stop_early=stop_early,
        growing=stop_early,
        keep_moves=record is not None,
    )
    if record is None:
        return _result(schedule, run_schedule(schedule), options)
    check_outputs(record, inputs=input_files(*given))
    with _Recording(schedule, record) as recording:
        result = _result(schedule, run_schedule(schedule, recording.add), options)
        try:
            save_each((record, recording.save))
        except OSError as error:
            unsaved = RecordsNotSavedError(str(error))
            unsaved.result = result
            raise unsaved from None
    return result


def _table_sizes(players: Any, from_options: Any, seats_named: int | None) -> list[Any]:
    if players is None:
        players = (seats_named or 2) if from_options is None else from_options
    sizes = plan.table_sizes(players)
    if from_options is not None and sizes != [from_options]:
        raise ValueError(
            f"players is {brief(players)}, but the options set num_players={brief(from_options)}"
        )
    if seats_named is not None and sizes != [seats_named]:
        raise ValueError(
            f"a mixed table has a seat for each of its {seats_named} policies, "
            f"but players is {brief(players)}"
        )
    return sizes


def _result(schedule: Schedule, outcomes: Outcomes, options: Iterable[str]) -> ArenaResult:
    """`outcomes` may end before `schedule` does. `options` are the rule options that were given."""
    listed = list(schedule.measured)
    words = ["--against", listed.pop().source or ""] if schedule.design == "field" else []
    words += ["--mixed"] if schedule.design == "mixed" else []
    words += ["--game", schedule.spec.name] if schedule.spec.name != MAIN_GAME else []
    for name in options:
        words += ["--option", f"{name}={schedule.matches[0].options[name]}".lower()]
    document = {
        "format": ArenaResult.FORMAT,
        "version": ArenaResult.VERSION,
        "command": schedule.command("arena", listed, words),
        **outcomes.schedule.describe(),
        "most_deals": schedule.deals,
        "tallies": outcomes.tallies,
        "warnings": schedule.warnings(),
        **summarise(outcomes, looks=len(schedule.stages())),
    }
    return ArenaResult(document, outcomes)


class _Recording(contextlib.ExitStack):
    """Writes games as they come. If that fails, the run goes on, and only `save` raises."""

    def __init__(self, schedule: Schedule, path: PathLike) -> None:
        super().__init__()
        self._schedule, self._draft = schedule, self.enter_context(output_file(path))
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
