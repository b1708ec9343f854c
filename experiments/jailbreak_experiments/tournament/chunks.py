"""Playing one chunk: its deals, through every rotation of the seats."""

import contextlib
from typing import Any

import numpy as np

from jailbreak_agents.programs import Program
from jailbreak_env.engine.games import Games
from jailbreak_env.engine.play import Seats
from jailbreak_env.engine.policy import Player, as_player
from jailbreak_env.engine.rewards import offenders_of
from jailbreak_env.kernels.chance import derive_seed, derive_seeds
from jailbreak_experiments.tournament.isolation import isolated
from jailbreak_experiments.tournament.outcomes import Outcome
from jailbreak_experiments.tournament.plan import CHUNKS, Chunk, Plan, deal_seeds
from jailbreak_experiments.tournament.referee import Referee
from jailbreak_experiments.tournament.time_limit import Limited


def play_chunk(plan: Plan, chunk: Chunk) -> Outcome:
    match = plan.matches[chunk.match]
    policies = {index: plan.entrants[index].policy for index in match.lineup}
    setting: Any = contextlib.nullcontext(policies)
    if not all(plan.entrants[index].is_compiled for index in policies):
        setting = isolated(policies, derive_seed(plan.seed, CHUNKS, chunk.start))
    with setting as policies:
        players = [_seat(plan, index, policy) for index, policy in policies.items()]
        keep_log = plan.keep_moves or any(p.reads_history or p.remembers for p in players)
        games = Games(plan.spec, plan.games_in(chunk), match.options, keep_log=keep_log)
        deals, rotations = np.divmod(games.rows, match.players)
        games.start(games.rows, deal_seeds(plan.seed, chunk.start, chunk.stop)[deals])
        # Rotations share the cards, but not the policies' dice.
        games.policy_seeds[:] = derive_seeds(games.policy_seeds, rotations)

        referee = Referee(games, players, plan.seed, chunk.start + deals, plan.forfeits)
        places = np.zeros(len(plan.entrants), np.int64)  # of each entrant among the players
        places[list(policies)] = np.arange(len(policies))
        seats = Seats(games, players, referee)
        seats.fill(games.rows, places[match.seating[rotations]])
        seats.play()

    outcome = _outcome(plan, games) | {"clock": np.zeros((len(plan.entrants), 2))}
    outcome["clock"][list(policies)] = referee.times
    if plan.forfeits:
        faults = dict(zip(policies, referee.first_faults, strict=True))
        outcome["faults"] = np.array([faults.get(index, "") for index in range(len(places))])
    return outcome


def _seat(plan: Plan, index: int, policy: Any) -> Player:
    """The time limit binds the entrants that were listed, and not a benchmark's opponents."""
    entrant = plan.entrants[index]
    if plan.time_limit and index < plan.listed and not entrant.is_compiled:
        if isinstance(policy, Program):
            policy.time_limit = plan.time_limit  # it knows not to count its own start
        else:
            policy = Limited(as_player(policy, plan.spec, name=entrant.name), plan.time_limit)
    return as_player(policy, plan.spec, name=entrant.name)


def _outcome(plan: Plan, games: Games) -> Outcome:
    states, shape = games.states, (-1, games.num_players, games.num_players)
    outcome = {
        "scores": states["scores"][:, : games.num_players].reshape(shape).copy(),
        "truncated": states["truncated"].reshape(shape[:2]).copy(),
    }
    for name, rates in plan.spec.tallies(states).items():
        outcome[name] = rates.astype(float).reshape(shape)
    if plan.forfeits:
        outcome["offenders"] = offenders_of(states).reshape(shape[:2])
        outcome["paid"] = games.rewards.reshape(shape) / abs(plan.spec.point_value)
    if plan.keep_moves:
        moves = [games.log.of(row)["action"] for row in range(len(games))]
        outcome["moves"] = np.concatenate(moves).astype(np.int16)
        outcome["lengths"] = games.log.lengths
    return outcome
