"""Playing a chunk: seating the entrants, and noting the result of each game."""

import collections
import contextlib
import functools
import json
from collections.abc import Iterator, Mapping

import numpy as np

from jailbreak_agents.entrants.program import Program
from jailbreak_env.engine.game_array import Games
from jailbreak_env.engine.play import deal
from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.engine.rewards import Payoff, margins, offenders_of
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.records.record import logged_moves
from jailbreak_experiments.tournament import isolation
from jailbreak_experiments.tournament.limits import Limited, Rationed
from jailbreak_experiments.tournament.referee import Conduct, Referee
from jailbreak_experiments.tournament.schedule import POLICY_STREAM, Chunk, Schedule, rotated

# What a chunk yields: the arrays of `blank_sheet`, and
#   conduct           as JSON, a `Conduct` for each entrant of the match
#   logged, lengths   every game's moves end to end, if the schedule keeps them
Scoresheet = dict[str, np.ndarray]


class Dealer:
    """Plays chunks in this process. Close it to stop the outside programs that it started.

    Whoever saw one game of a deal would know hidden cards in the next. So a policy that could
    remember gets a new copy, or another process, for each place in the lineup in each rotation.
    """

    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        self._programs = isolation.Programs()  # they go on to the other deals of their match
        self._programs_match: int | None = None

    def close(self) -> None:
        self._programs.close()

    def play(self, chunk: Chunk) -> Scoresheet:
        match = self._schedule.matches[chunk.match]
        policies = [self._schedule.entrants[entrant].policy for entrant in match.lineup]
        is_copied = [isolation.is_copied(policy) for policy in policies]
        # For each place in the lineup, the place whose copy of the policy plays it.
        owners = [
            place if is_copied[place] else match.lineup.index(entrant)
            for place, entrant in enumerate(match.lineup)
        ]
        # A pass is the games that are played side by side: all of them, unless a policy has to be
        # copied. Then it is one rotation, so that few copies of a large model exist at a time.
        rotations = match.rotations(chunk.start, chunk.stop)
        passes = np.hsplit(rotations, match.games_a_deal if any(is_copied) else 1)
        conduct = {entrant: Conduct() for entrant in match.entrants}
        played = []
        for number, pass_rotations in enumerate(passes):
            stream = [chunk.start, number] if any(is_copied) else [chunk.start]
            seated = {(number, place): policies[place] for place in owners}
            with self._isolated(chunk.match, seated, stream) as copies:
                played.append(self._play_pass(chunk, pass_rotations, owners, copies, conduct))
        sheet = self._scoresheet(chunk, played)
        sheet["conduct"] = np.array(json.dumps([vars(each) for each in conduct.values()]))
        return sheet

    @contextlib.contextmanager
    def _isolated(
        self, match: int, seated: Mapping[tuple[int, int], object], stream: list[int]
    ) -> Iterator[list[object]]:
        """The policies as they play one pass, with their random generators seeded by `stream`."""
        if all(map(isolation.is_compiled, seated.values())):
            yield list(seated.values())
            return
        with isolation.one_at_a_time:
            if match != self._programs_match:
                self._programs.close()
                self._programs_match = match
            seed = derive_seed(self._schedule.seed, POLICY_STREAM, *stream)
            with isolation.isolated(seated, seed, self._programs) as copies:
                yield copies

    def _play_pass(
        self,
        chunk: Chunk,
        rotations: np.ndarray,
        owners: list[int],
        copies: list[object],
        conduct: Mapping[int, Conduct],
    ) -> Games:
        """Play the games at `rotations[deal, game]`, and add to what is known of each entrant."""
        schedule = self._schedule
        match = schedule.matches[chunk.match]
        places, seating = np.unique(owners, return_inverse=True)
        entrants = [match.lineup[place] for place in places]
        players = [
            self._player(entrant, policy, conduct[entrant].counts)
            for entrant, policy in zip(entrants, copies, strict=True)
        ]
        counts_before = [_counts(policy) for policy in copies]
        deals = np.arange(len(rotations)).repeat(rotations.shape[1])  # of each game, in the chunk
        make_referee = functools.partial(
            Referee,
            players=players,
            seed=schedule.seed,
            deals=match.first_deal + chunk.start + deals,
            forfeits=schedule.forfeits,
        )
        seats = deal(
            players,
            match.options,
            schedule.deal_seeds(chunk)[deals],
            rotated(seating)[rotations.ravel()],
            rotations=rotations.ravel(),
            referee=make_referee,
            keep_log=schedule.keep_moves,
            reward=schedule.reward.rule if schedule.reward else "margin",
        )
        # A rationed policy, which leads the lineup, is slow. Asked last, it gets larger batches.
        seats.play(last=0 if schedule.ration else None)
        assert isinstance(seats.referee, Referee)
        for index, noted in enumerate(seats.referee.conduct):
            noted.counts = _counts(copies[index])
            noted.counts.subtract(counts_before[index])
            conduct[entrants[index]].add(noted)
        return seats.games

    def _player(self, entrant: int, policy: object, counts: collections.Counter[str]) -> Player:
        """With its limits, which bind the measured entrants and not their opponents."""
        schedule = self._schedule
        name = schedule.entrants[entrant].name
        player = as_player(policy, schedule.spec, name=name)
        if entrant >= schedule.num_measured:
            return player
        seconds = schedule.conditions.time_limit
        if seconds and isinstance(policy, Program):
            policy.time_limit = seconds  # it knows not to count its own start
        elif seconds and not isolation.is_compiled(policy):
            player = as_player(Limited(player, seconds), schedule.spec, name=name)
        if schedule.ration:
            player = as_player(Rationed(player, schedule.ration, counts), schedule.spec, name=name)
        return player

    def _scoresheet(self, chunk: Chunk, passes: list[Games]) -> Scoresheet:
        parts = [self._figures(games) for games in passes]
        sheet = {}
        for name, first in parts[0].items():
            values = np.stack([part[name] for part in parts], axis=1)
            sheet[name] = values.reshape(chunk.stop - chunk.start, -1, *first.shape[1:])
        if self._schedule.keep_moves:
            logs = (games.log.of(row) for row in range(len(passes[0])) for games in passes)
            moves = [logged_moves(self._schedule.spec, events) for events in logs]
            sheet["logged"] = np.concatenate(moves)
            sheet["lengths"] = np.array([len(game) for game in moves])
        return sheet

    def _figures(self, games: Games) -> dict[str, np.ndarray]:
        """The arrays of `blank_sheet`, with a row for each game."""
        spec = games.spec
        states = games.states
        figures = {name: rates.astype(float) for name, rates in spec.tallies(states).items()}
        figures["scores"] = states["scores"][:, : games.num_players]
        figures["truncated"] = states["truncated"]
        if self._schedule.reward:
            figures["reward"] = games.rewards
        if self._schedule.forfeits:
            figures["offenders"] = offenders_of(states)
            figures["paid"] = margins(spec, figures["scores"])
            for row in np.flatnonzero(states["forfeited"]):
                penalty = Payoff(spec).forfeit(states[row].copy())
                figures["paid"][row] += penalty / abs(spec.point_value)
        return figures


def _counts(policy: object) -> collections.Counter[str]:
    """What a policy counts of itself in `counts`, such as a language model's invalid replies."""
    found = getattr(policy, "counts", None)
    items = found.items() if isinstance(found, Mapping) else ()
    return collections.Counter(
        {name: count for name, count in items if isinstance(name, str) and type(count) is int}
    )
