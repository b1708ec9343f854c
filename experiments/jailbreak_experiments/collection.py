"""Playing games in order to keep them: each on a deal of its own, a block at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.games import Games
from jailbreak_env.engine.play import Seats
from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.kernels.chance import derive_seed, derive_seeds
from jailbreak_env.records.record import Record, from_ids, logged_moves
from jailbreak_experiments.tournament.isolation import isolated
from jailbreak_experiments.tournament.referee import Referee

# Streams of the seed that no trainer, arena or benchmark draws on, so that no test deal is data.
DEALS, BLOCKS = 201, 202
SMALLEST_BLOCK, LARGEST_BLOCK = 4, 1024


def play_records(
    players: Sequence[Player], options: Mapping[str, Any], seed: int, deals: range
) -> Iterator[Record]:
    """The last player fills the seats that are left, and all move on one seat with each deal.

    Blocks start small and grow, so that slow policies soon have games on file.
    """
    done = 0
    while done < len(deals):
        size = min(max(done // 2, SMALLEST_BLOCK), LARGEST_BLOCK)
        yield from _play_block(players, options, seed, np.array(deals[done : done + size]))
        done += size


def _play_block(
    players: Sequence[Player], options: Mapping[str, Any], seed: int, deals: np.ndarray
) -> Iterator[Record]:
    spec, names = players[0].spec, [player.name for player in players]
    games = Games(spec, len(deals), options)
    seeds = derive_seeds(derive_seed(seed, DEALS), deals)
    games.start(games.rows, seeds)
    places = (np.arange(games.num_players) - deals[:, None]) % games.num_players
    seating = np.minimum(places, len(players) - 1)

    policies = {index: player.policy for index, player in enumerate(players)}
    with isolated(policies, derive_seed(seed, BLOCKS, deals[0])) as copies:
        players = [as_player(copies[index], spec, name=names[index]) for index in policies]
        seats = Seats(games, players, Referee(games, players, seed, deals))
        seats.fill(games.rows, seating)
        seats.play()
    for row, (deal_seed, seated) in enumerate(zip(seeds.tolist(), seating.tolist(), strict=True)):
        moves = logged_moves(spec, games.log.of(row))
        yield from_ids(spec, games.options, deal_seed, moves, [names[i] for i in seated])
