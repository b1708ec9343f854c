"""Running a plan from start to result."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Sequence
from typing import Any

from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.support.errors import brief, check_flag, check_integer
from jailbreak_experiments.outputs import check_writable
from jailbreak_experiments.progress import progress_bar
from jailbreak_experiments.tournament.exports import write_records
from jailbreak_experiments.tournament.games import Games
from jailbreak_experiments.tournament.journal import Journal
from jailbreak_experiments.tournament.plan import Chunk, Plan, make_plan
from jailbreak_experiments.tournament.result import ArenaResult
from jailbreak_experiments.tournament.workers import play_here, play_on_cluster, play_on_pool

MOST_WORKERS = 512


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
        options: rule options, such as `rounds=1`.

    Raises:
        PolicyError: a policy raised, or chose an illegal move.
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
    )
    return ArenaResult._of(
        run_plan(
            plan, workers=workers, cluster=cluster, resume=resume, record=record, progress=progress
        )
    )


def run_plan(
    plan: Plan,
    *,
    workers: int = 1,
    cluster: str | None = None,
    resume: str | os.PathLike[str] | None = None,
    record: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Games:
    workers = check_integer("workers", workers, 1, MOST_WORKERS)
    check_flag("progress", progress)
    if cluster is not None and not (isinstance(cluster, str) and cluster):
        raise ValueError(f"cluster is a Dask scheduler's address, not {brief(cluster)}")
    if cluster is not None and workers > 1:
        raise ValueError("give workers or cluster, not both: a cluster brings its own workers")
    if record is None:
        journal = None if resume is None else Journal(resume, plan)
        return _play(plan, journal, workers, cluster, progress)
    check_writable(record)
    plan = dataclasses.replace(plan, keep_moves=True)
    # The moves wait on disk: chunks finish in any order, and records are written in one.
    with tempfile.TemporaryDirectory(prefix="jailbreak-arena-") as scratch:
        journal = Journal(scratch if resume is None else resume, plan)
        games = _play(plan, journal, workers, cluster, progress)
        write_records(journal, record, progress)
    return games


def _play(
    plan: Plan, journal: Journal | None, workers: int, cluster: str | None, progress: bool
) -> Games:
    def games_in(chunk: Chunk) -> int:
        return (chunk.stop - chunk.start) * plan.matches[chunk.match].players

    games, left = Games(plan), []
    for chunk in plan.chunks():
        if journal and (outcome := journal.read(chunk)):
            games.add(chunk, outcome)
        else:
            left.append(chunk)

    if cluster is not None and left:
        played = play_on_cluster(plan, left, cluster)
    elif workers > 1 and len(left) > 1:
        played = play_on_pool(plan, left, workers)
    else:
        played = play_here(plan, left)
    done = plan.games - sum(map(games_in, left))
    with progress_bar("games", plan.games, done, progress) as advance, contextlib.closing(played):
        for chunk, outcome in played:
            if journal:
                journal.write(chunk, outcome)
            games.add(chunk, outcome)
            advance(games_in(chunk))
    return games
