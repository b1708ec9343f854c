"""Playing chunks, so that nothing that can remember meets a deal twice."""

import collections
import contextlib
import json
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_agents.programs import Program
from jailbreak_agents.registry import Entrant
from jailbreak_env.engine.game_array import Games
from jailbreak_env.engine.play import deal
from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.engine.rewards import offenders_of
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.records.record import logged_moves
from jailbreak_experiments.tournament.isolation import (
    is_compiled,
    is_copied,
    isolated,
    one_at_a_time,
    users_network,
)
from jailbreak_experiments.tournament.outcomes import Conduct, Scoresheet
from jailbreak_experiments.tournament.referee import Limited, Rationed, Referee
from jailbreak_experiments.tournament.schedule import DICE_STREAM, Chunk, Schedule


def is_opaque(entrant: Entrant) -> bool:
    """Whether only its play can show that it is still the same policy."""
    networks = (users_network(each.policy) for each in entrant.members or [entrant])
    return entrant.digest is None or any(network is not None for network in networks)


class Dealer:
    """Plays chunks in this process. Close it to stop the outside programs that it started.

    Whoever saw one game of a deal would know hidden cards in the next. So a policy that could
    remember gets a new copy, or another process, for each place in the lineup in each rotation.
    """

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._match = schedule, -1
        self._programs: dict[Any, Program] = {}  # of that match; they go on to its other deals

    def close(self) -> None:
        while self._programs:
            self._programs.popitem()[1].close()

    def play(self, chunk: Chunk) -> Scoresheet:
        schedule, match = self._schedule, self._schedule.matches[chunk.match]
        policies = [schedule.entrants[entrant].policy for entrant in match.lineup]
        apart = [is_copied(policy) and not schedule.one_copy for policy in policies]
        # For each place in the lineup, the place whose copy of the policy plays it.
        owners = [k if apart[k] else match.lineup.index(one) for k, one in enumerate(match.lineup)]
        # Copies play one rotation after another, so that few of a large model exist at a time.
        rotations = match.rotations(chunk.start, chunk.stop)
        passes = np.hsplit(rotations, match.games_a_deal if any(apart) else 1)
        played, conduct = [], {entrant: Conduct() for entrant in match.entrants}
        for number, some in enumerate(passes):
            with contextlib.ExitStack() as stack:
                seated = {(number, place): policies[place] for place in owners}
                if not all(map(is_compiled, policies)):
                    stack.enter_context(one_at_a_time)
                    if chunk.match != self._match:
                        self.close()
                        self._match = chunk.match
                    stream = (DICE_STREAM, chunk.start, *[number] * any(apart))
                    dice = derive_seed(schedule.seed, *stream)
                    seated = stack.enter_context(isolated(seated, dice, self._programs))
                copies = {place: policy for (_, place), policy in seated.items()}
                played.append(self._play_pass(chunk, some, owners, copies, conduct))
        notes = json.dumps([vars(each) for each in conduct.values()])
        return self._scoresheet(chunk, played) | {"conduct": np.array(notes)}

    def _play_pass(
        self,
        chunk: Chunk,
        rotations: np.ndarray,
        owners: list[int],
        copies: Mapping[int, Any],
        conduct: Mapping[int, Conduct],
    ) -> Games:
        """Play the games at `rotations[deal, game]`, and add to what is known of each entrant."""
        schedule, match = self._schedule, self._schedule.matches[chunk.match]
        seated = [(match.lineup[place], policy) for place, policy in copies.items()]
        players = [self._seat(one, policy, conduct[one].counts) for one, policy in seated]
        counted = [_counts(policy) for _, policy in seated]
        deals = np.arange(len(rotations)).repeat(rotations.shape[1])
        numbers = match.first_deal + chunk.start + deals
        seats = deal(
            players,
            match.options,
            schedule.deal_seeds(chunk)[deals],
            np.searchsorted(list(copies), owners)[match.places[rotations.ravel()]],
            rotations=rotations.ravel(),
            referee=lambda games: Referee(
                games, players, schedule.seed, numbers, schedule.forfeits
            ),
            keep_log=schedule.keep_moves or self._is_checked(chunk),
        )
        seats.play(last=0 if schedule.ration else None)
        referee: Any = seats.referee
        for index, (entrant, policy) in enumerate(seated):
            counts = _counts(policy)
            counts.subtract(counted[index])
            seconds, decisions = referee.times[index]
            conduct[entrant].add(Conduct(seconds, decisions, referee.first_faults[index], counts))
        return seats.games

    def _seat(self, entrant: int, policy: Any, counts: collections.Counter[str]) -> Player:
        """Limits bind the entrants that were listed, and not the opponents that measure them."""
        schedule, seconds = self._schedule, self._schedule.conditions.time_limit
        spec, name = schedule.spec, schedule.entrants[entrant].name
        player, is_bound = as_player(policy, spec, name=name), entrant < schedule.listed
        if is_bound and seconds and isinstance(policy, Program):
            policy.time_limit = seconds  # it knows not to count its own start
        elif is_bound and seconds and not is_compiled(policy):
            player = as_player(Limited(player, seconds), spec, name=name)
        if is_bound and schedule.ration:
            player = as_player(Rationed(player, schedule.ration, counts), spec, name=name)
        return player

    def _is_checked(self, chunk: Chunk) -> bool:
        """Whether a resumed run would play this match again, to compare the moves."""
        schedule = self._schedule
        entrants = (schedule.entrants[each] for each in schedule.matches[chunk.match].entrants)
        return schedule.conditions.resume is not None and any(map(is_opaque, entrants))

    def _scoresheet(self, chunk: Chunk, played: list[Games]) -> Scoresheet:
        schedule, parts = self._schedule, [self._figures(games) for games in played]
        sheet = {
            name: np.stack([part[name] for part in parts], axis=1).reshape(
                chunk.stop - chunk.start, -1, *first.shape[1:]
            )
            for name, first in parts[0].items()
        }
        if schedule.keep_moves or self._is_checked(chunk):
            logs = (games.log.of(row) for row in range(len(played[0])) for games in played)
            moves = [logged_moves(schedule.spec, events) for events in logs]
            sheet["checksum"] = np.array(zlib.crc32(np.concatenate(moves).astype("<i8").tobytes()))
            if schedule.keep_moves:
                sheet |= {"logged": np.concatenate(moves), "lengths": np.array([*map(len, moves)])}
        return sheet

    def _figures(self, games: Games) -> dict[str, np.ndarray]:
        spec, states = games.spec, games.states
        figures = {name: rates.astype(float) for name, rates in spec.tallies(states).items()}
        figures |= {"scores": states["scores"][:, : games.num_players]}
        if self._schedule.forfeits:
            figures["offenders"] = offenders_of(states)
            figures["paid"] = games.rewards / abs(spec.point_value)
        return figures | {"truncated": states["truncated"]}


def _counts(policy: Any) -> collections.Counter[str]:
    """What a policy counts of itself in `counts`, such as a language model's invalid replies."""
    found = getattr(policy, "counts", None)
    items = found.items() if isinstance(found, Mapping) else ()
    return collections.Counter({k: n for k, n in items if isinstance(k, str) and type(n) is int})
