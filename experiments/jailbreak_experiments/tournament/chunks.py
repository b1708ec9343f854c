"""Playing one chunk: its deals, through every rotation of the seats."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.games import Games
from jailbreak_env.engine.play import Seats, WrongAnswerError
from jailbreak_env.engine.player import as_player
from jailbreak_env.kernels.chance import derive_seed, derive_seeds
from jailbreak_env.support.blame import describe_exception
from jailbreak_experiments.tournament.faults import PolicyError
from jailbreak_experiments.tournament.isolation import isolated
from jailbreak_experiments.tournament.plan import CHUNKS, Chunk, Plan

# What a chunk yields, by name:
#   scores, and each of the game's tallies   [deal, rotation, seat]
#   truncated                                [deal, rotation]
#   clock                                    [entrant, (seconds, decisions)]
#   moves, lengths                           every game's actions end to end, if the plan keeps them
Outcome = dict[str, np.ndarray]


def play_chunk(plan: Plan, chunk: Chunk) -> Outcome:
    match = plan.matches[chunk.match]
    policies = {index: plan.entrants[index].policy for index in match.lineup}
    setting: Any = contextlib.nullcontext(policies)
    if not all(plan.entrants[index].is_compiled for index in policies):
        setting = isolated(policies, derive_seed(plan.seed, CHUNKS, chunk.start))
    with setting as policies:
        players = [as_player(policy, plan.spec) for policy in policies.values()]
        keep_log = plan.keep_moves or any(player.reads_history for player in players)
        count = (chunk.stop - chunk.start) * match.players
        games = Games(plan.spec, count, match.options, keep_log=keep_log)
        deals, rotations = np.divmod(games.rows, match.players)
        games.start(games.rows, plan.deal_seeds(chunk.start, chunk.stop)[deals])
        # Rotations share the cards, but not the policies' dice.
        games.policy_seeds[:] = derive_seeds(games.policy_seeds, rotations)

        referee = _Referee(plan, chunk, games, list(policies))
        places = np.zeros(len(plan.entrants), np.int64)
        places[list(policies)] = np.arange(len(policies))
        seats = Seats(games, players, referee)
        seats.fill(games.rows, places[match.seating[rotations]])
        seats.play()
    return {**_outcome(plan, games), "clock": referee.times}


class _Referee:
    """Times each entrant, and says which one is at fault."""

    def __init__(self, plan: Plan, chunk: Chunk, games: Games, entrants: list[int]) -> None:
        self._plan, self._chunk, self._games, self._entrants = plan, chunk, games, entrants
        self.times = np.zeros((len(plan.entrants), 2))
        self._warm = {index for index in entrants if plan.entrants[index].is_compiled}

    def clock(self, players: Sequence[int], seconds: float, decisions: int) -> None:
        for entrant in (self._entrants[player] for player in players):
            if entrant in self._warm:  # a first call may have to load or compile something
                self.times[entrant] += seconds, decisions
            self._warm.add(entrant)

    def fault(self, player: int, row: int, error: BaseException) -> None:
        raised = not isinstance(error, WrongAnswerError)
        game = self._games.game(row)
        raise PolicyError(
            self._plan.entrants[self._entrants[player]].name,
            describe_exception(error) if raised else str(error),
            self._plan.seed,
            self._chunk.start + row // game.num_players,
            game.position(),
            game.options,
        ) from (error if raised else None)


def _outcome(plan: Plan, games: Games) -> Outcome:
    states, shape = games.states, (-1, games.num_players, games.num_players)
    outcome = {
        "scores": states["scores"][:, : games.num_players].reshape(shape).copy(),
        "truncated": states["truncated"].reshape(shape[:2]).copy(),
    }
    for name, rates in plan.spec.tallies(states).items():
        outcome[name] = rates.astype(float).reshape(shape)
    if plan.keep_moves:
        moves = [games.log.of(row)["action"] for row in games.rows]
        outcome["moves"] = np.concatenate(moves).astype(np.int16)
        outcome["lengths"] = games.log.lengths
    return outcome
