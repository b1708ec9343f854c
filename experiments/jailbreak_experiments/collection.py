"""Playing games to keep or to study them: each on a deal of its own, a block at a time."""

import contextlib
import functools
import itertools
import warnings
from collections.abc import Callable, Container, Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_env.engine.play import Seats, deal
from jailbreak_env.engine.policy import as_player
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels.chance import derive_seed, derive_seeds
from jailbreak_env.records import storage
from jailbreak_env.records.record import Record, from_ids, logged_moves
from jailbreak_env.support.errors import check_integer, check_seed
from jailbreak_env.support.files import PathLike, locked, real_path
from jailbreak_env.support.progress import Progress
from jailbreak_experiments.tournament.isolation import Programs, is_copied, isolated
from jailbreak_experiments.tournament.referee import Referee

# Streams of the seed that no trainer, arena or score draws on, so that no test deal is data.
STREAMS = 201, 202
SMALLEST_BLOCK = 4
LARGEST_BLOCK = 1024
MOST_GAMES = 10**12


def record_games(
    entrants: Sequence[Entrant],
    out: PathLike,
    spec: GameSpec,
    options: Mapping[str, Any],
    *,
    games: int,
    seed: int,
    append: bool = False,
) -> int:
    """Play games into a file of records. A run that stops keeps the games that it finished.

    Args:
        entrants: the policies. The last fills the seats that are left, and all move on one seat
            with each game.
        out: the file of records.
        spec: the game.
        options: its rule options, with `num_players`.
        games: how many, each on a deal of its own.
        seed: decides the cards and the policies' random choices.
        append: add to a file that has games, with the first deals that it lacks.

    Returns:
        How many games the file held before.
    """
    games = check_integer("games", games, 1, MOST_GAMES)
    seed = check_seed(seed)
    options = spec.check_options(options)
    size = options["num_players"]
    if len(entrants) > size:
        raise ValueError(f"{len(entrants)} policies do not fit at a table of {size}")
    storage.check_appendable(out)
    with Progress("games", games) as bar, _turn_to_deal(out, seed, bar.say):
        stored = list(storage.seeds(out))
        kept = len(stored)
        if kept and not append:
            raise ValueError(
                f"{out} already holds {kept:,} game(s): give --append, or another --out"
            )
        for sentence in filter(None, (entrant.unlearned(options) for entrant in entrants)):
            warnings.warn(sentence, stacklevel=2)
        names = [entrant.name for entrant in entrants]
        names += names[-1:] * (size - len(names))
        deals = _new_deals(seed, set(stored))
        blocks = deal_blocks(entrants, spec, options, seed, STREAMS, _blocks(deals, games))
        added = 0
        try:
            for seats, seeds in blocks:
                try:
                    seats.play()
                finally:
                    with storage.appending(out) as add:
                        for record in _finished_games(seats, seeds, names):
                            add(record)
                            added += 1
                bar.move_to(added)
        except BaseException:
            bar.say(f"Stopped with {added:,} of {games:,} games saved in {out}. --append goes on.")
            raise
        finally:
            blocks.close()
    return kept


@contextlib.contextmanager
def _turn_to_deal(out: PathLike, seed: int, say: Callable[[str], None]) -> Iterator[None]:
    """Two runs with one seed and one file would play the same deals, so the later one waits."""
    name = Path(f"{real_path(out)}.{seed}")
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(name, busy=f"Another run adds to {out} with seed {seed}."))
        except ValueError as busy:
            say(f"{busy} Waiting for it to end; with another --seed, both could play at once.")
            stack.enter_context(locked(name))
        yield


def _finished_games(seats: Seats, seeds: Sequence[int], names: Sequence[str]) -> Iterator[Record]:
    games = seats.games
    for row in np.flatnonzero(games.states["is_over"]).tolist():
        moves = logged_moves(games.spec, games.log.of(row))
        players = [names[place] for place in seats.seating[row]]
        yield from_ids(games.spec, games.options, seeds[row], moves, players)


def _new_deals(seed: int, stored_seeds: Container[int | None]) -> Iterator[int]:
    """The numbers of the deals that a file lacks. A stop can leave gaps among those that it has."""
    for first in itertools.count(0, LARGEST_BLOCK):
        deals = first + np.arange(LARGEST_BLOCK)
        seeds = _deal_seeds(seed, STREAMS[0], deals)
        for number, deal_seed in zip(deals.tolist(), seeds.tolist(), strict=True):
            if deal_seed not in stored_seeds:
                yield number


def _deal_seeds(seed: int, stream: int, deals: np.ndarray) -> np.ndarray:
    return derive_seeds(derive_seed(seed, stream), deals)


def _blocks(deals: Iterator[int], count: int) -> Iterator[np.ndarray]:
    """The deals' numbers. Blocks start small and grow, so that slow policies soon have games."""
    done = 0
    while done < count:
        size = min(max(done // 2, SMALLEST_BLOCK), LARGEST_BLOCK, count - done)
        yield np.fromiter(deals, np.int64, size)
        done += size


def deal_blocks(
    entrants: Sequence[Entrant],
    spec: GameSpec,
    options: Mapping[str, Any],
    seed: int,
    streams: tuple[int, int],
    blocks: Iterable[np.ndarray],
    rotate: bool = True,
) -> Generator[tuple[Seats, list[int]], None, None]:
    """For each block of deals' numbers: the games, ready to play, and their seeds. Close it.

    `streams` are those of the seed for the deals and for the policies' random choices.
    """
    size = options["num_players"]
    lineup = list(entrants)
    if is_copied(lineup[-1].policy):  # one that can remember must not see two hands of a deal
        lineup += lineup[-1:] * (size - len(lineup))
    policies = dict(enumerate(entrant.policy for entrant in lineup))
    with contextlib.closing(Programs()) as programs:
        for deals in blocks:
            seeds = _deal_seeds(seed, streams[0], deals)
            places = (np.arange(size) - rotate * deals[:, None]) % size
            seating = np.minimum(places, len(lineup) - 1)
            with isolated(policies, derive_seed(seed, streams[1], deals[0]), programs) as copies:
                players = [as_player(copies[k], spec, name=lineup[k].name) for k in policies]
                referee = functools.partial(Referee, players=players, seed=seed, deals=deals)
                seats = deal(players, options, seeds, seating, referee=referee, keep_log=True)
                yield seats, seeds.tolist()
