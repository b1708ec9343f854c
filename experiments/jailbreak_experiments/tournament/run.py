"""Running a plan from start to result."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.support.errors import check_flag
from jailbreak_experiments.outputs import Output, check_writable, save_each
from jailbreak_experiments.progress import progress_bar
from jailbreak_experiments.tournament.document import make_document
from jailbreak_experiments.tournament.journal import Journal
from jailbreak_experiments.tournament.outcomes import Outcome, Outcomes
from jailbreak_experiments.tournament.plan import Chunk, Plan, make_plan
from jailbreak_experiments.tournament.recording import Recording
from jailbreak_experiments.tournament.result import ArenaResult
from jailbreak_experiments.tournament.summary import is_decided
from jailbreak_experiments.tournament.workers import Workers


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
    allow_pickle: bool = False,
    workers: int = 1,
    cluster: str | None = None,
    resume: str | os.PathLike[str] | None = None,
    record: str | os.PathLike[str] | None = None,
    progress: bool = True,
    network: Any = None,
    time_limit: float | None = None,
    on_fault: str = "raise",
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
        allow_pickle: accept Stable-Baselines3 zips, which can run any code.
        workers: how many processes play. The results do not depend on it.
        cluster: the address of a Dask scheduler whose workers play.
        resume: a folder that keeps finished chunks; the same call goes on from them.
        record: a file for every game's moves, which `jailbreak_env.records` reads.
        progress: show a bar, if in a terminal or a notebook.
        network: your torch class, or its "module:attr", for runs that trained it.
        time_limit: seconds for each decision.
        on_fault: "forfeit" makes a fault lose that game, instead of stopping the run.
        stop_early: end once every comparison is decided; `deals` is then the most to play.
        options: rule options, such as `rounds=1`.

    Raises:
        PolicyError: a policy raised, chose an illegal move, or ran out of time.
        OSError: `record` could not be written. The error's `result` has the figures.
    """
    plan = make_plan(
        entrants,
        game=game,
        players=players,
        deals=deals,
        seed=seed,
        options=options,
        against=against,
        mixed=mixed,
        names=names,
        allow_pickle=allow_pickle,
        network=network,
        time_limit=time_limit,
        on_fault=on_fault,
        stop_early=stop_early,
    )
    return run_arena(plan, Workers(workers, cluster), resume, record, progress)


def run_arena(
    plan: Plan, workers: Workers, resume: Output, record: Output, progress: bool = True
) -> ArenaResult:
    if record is None:
        return _result(plan, run_plan(plan, workers, resume, progress))
    check_writable(records=record)
    plan = dataclasses.replace(plan, keep_moves=True)
    with Recording(plan, record) as recording:
        result = _result(plan, run_plan(plan, workers, resume, progress, recording.add))
        try:
            save_each((record, lambda _: recording.save()))
        except OSError as error:
            unsaved = RecordsNotSavedError(str(error))
            unsaved.result = result
            raise unsaved from None
    return result


def _result(plan: Plan, outcomes: Outcomes) -> ArenaResult:
    return ArenaResult(make_document(plan, outcomes), outcomes)


def run_plan(
    plan: Plan,
    workers: Workers,
    resume: Output = None,
    progress: bool = True,
    on_chunk: Callable[[Chunk, Outcome], None] = lambda _chunk, _outcome: None,
) -> Outcomes:
    """Take the chunks in the plan's order, so that an early stop does not depend on the workers."""
    check_flag("progress", progress)
    journal = None if resume is None else Journal(resume, plan)
    chunks, outcomes = list(plan.chunks()), Outcomes(plan)
    kept = {chunk for chunk in chunks if journal and journal.read(chunk)}
    looks = set(plan.stages() if plan.stop_early else ())
    with (
        contextlib.closing(plan),
        contextlib.closing(workers.play(plan, [c for c in chunks if c not in kept])) as played,
        progress_bar("games", plan.games, sum(map(plan.games_in, kept)), progress) as advance,
    ):
        for chunk in chunks:
            outcome = journal.read(chunk) if journal and chunk in kept else next(played)
            if outcome is None:
                raise OSError(f"a finished chunk has gone from {resume}")
            if chunk not in kept:
                advance(plan.games_in(chunk))
                if journal:
                    journal.write(chunk, outcome)
            outcomes.add(chunk, outcome)
            on_chunk(chunk, outcome)
            is_look = chunk.stop in looks and chunk.match == len(plan.matches) - 1
            if is_look and is_decided(so_far := outcomes.first(chunk.stop)):
                return so_far
    return outcomes
