"""Playing one chunk: its deals, through every rotation of the seats."""

import contextlib
import time
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from jailbreak_env.engine.game import refusal
from jailbreak_env.engine.games import Tables
from jailbreak_env.engine.policy import Baseline, Policy, decide
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import derive_seed, derive_seeds
from jailbreak_env.support.errors import IllegalActionError, as_integer
from jailbreak_experiments.tournament.faults import PolicyError, describe_exception
from jailbreak_experiments.tournament.isolation import isolated
from jailbreak_experiments.tournament.plan import CHUNKS, Chunk, Plan

# What a chunk yields, by name:
#   scores, and each of the game's tallies   [deal, rotation, seat]
#   truncated                                [deal, rotation]
#   clock                                    [entrant, (seconds, decisions)]
#   moves, lengths                           every game's actions end to end, if the plan keeps them
Outcome = dict[str, np.ndarray]


def play_chunk(plan: Plan, chunk: Chunk) -> Outcome:
    lineup = plan.matches[chunk.match].lineup
    policies = {index: plan.entrants[index].policy for index in lineup}
    setting: Any = contextlib.nullcontext(policies)
    if not all(plan.entrants[index].is_compiled for index in lineup):
        setting = isolated(policies, derive_seed(plan.seed, CHUNKS, chunk.start))
    with setting as policies:
        return _Sitting(plan, chunk, policies).play()


class _Sitting:
    """`Tables.play` with a referee, who times each policy and says which one is at fault."""

    def __init__(self, plan: Plan, chunk: Chunk, policies: Mapping[int, Policy]) -> None:
        self.plan, self.chunk, self.policies = plan, chunk, policies
        match = plan.matches[chunk.match]
        self.players = match.players
        self.tables = tables = Tables(
            plan.spec, (chunk.stop - chunk.start) * match.players, match.options
        )
        deals, rotations = np.divmod(tables.rows, match.players)
        tables.start(tables.rows, plan.deal_seeds(chunk.start, chunk.stop)[deals])
        # Rotations share the cards, but not the policies' dice.
        tables.luck[:] = derive_seeds(tables.luck, rotations)
        self.seating = match.seating[rotations]
        self.clock = np.zeros((len(plan.entrants), 2))
        self.warm: set[int] = set()
        self.steps: list[tuple[np.ndarray, np.ndarray]] = []

    def play(self) -> Outcome:
        tables = self.tables
        which = np.full(len(self.plan.entrants), -1)
        for index, policy in self.policies.items():
            if type(policy) is Baseline:
                which[index] = tables.spec.baselines.index(policy.name)
        compiled, baselines = np.flatnonzero(which >= 0), which[self.seating]
        consulted = [index for index in self.policies if which[index] < 0]
        if len(compiled):
            self._play_baselines(tables.states[:0], baselines)  # loads the kernel, off the clock
        while not tables.states["is_over"].all():
            if self.plan.keep_moves:
                # The kernel keeps no moves. Asked a step at a time, baselines make the same ones,
                # and by playing on as far as it does they leave the others the same batches.
                while sum(map(self._serve, compiled.tolist())):
                    pass
            elif len(compiled):
                started = time.perf_counter()
                decisions = self._play_baselines(tables.states, baselines)
                self.clock[compiled] += time.perf_counter() - started, decisions
            for index in consulted:
                self._serve(index)
        return self._outcome()

    def _serve(self, entrant: int) -> int:
        """Make one move in each game that waits for this entrant, and count them."""
        states = self.tables.states
        movers = self.seating[self.tables.rows, states["to_move"]]
        rows = np.flatnonzero((movers == entrant) & ~states["is_over"])
        if len(rows):
            self._consult(entrant, rows)
        return len(rows)

    def _play_baselines(self, states: np.ndarray, baselines: np.ndarray) -> int:
        tables = self.tables
        return loops.play_baselines(
            states, baselines, tables.spec.point_value, False, tables.rewards, tables.luck
        )

    def _consult(self, entrant: int, rows: np.ndarray) -> None:
        policy, views = self.policies[entrant], self.tables.views(rows)
        batched = hasattr(policy, "act_batch")
        actions: Any = []
        started = time.perf_counter()
        try:
            if batched:
                actions = decide(policy, views)
            else:
                for view in views:
                    actions.append(policy.act(view))
        except (Exception, SystemExit) as error:
            row = self._first_to_raise(policy, rows) if batched else rows[len(actions)]
            raise self._fault(entrant, row, describe_exception(error)) from error
        if entrant in self.warm:  # a first call may have to load or compile something
            self.clock[entrant] += time.perf_counter() - started, len(rows)
        self.warm.add(entrant)
        try:
            self.tables.step(rows, actions)
        except (ValueError, TypeError, OverflowError) as error:
            self._blame(entrant, rows, actions, error)
        if self.plan.keep_moves:
            self.steps.append((rows, np.array(actions, np.int16)))

    def _first_to_raise(self, policy: Policy, rows: np.ndarray) -> int:
        """The game that made a batch fail, or the first if none fails alone."""
        for row in rows:
            try:
                decide(policy, self.tables.views(np.array([row])))
            except (Exception, SystemExit):
                return row
        return rows[0]

    def _blame(self, entrant: int, rows: np.ndarray, actions: Any, error: Exception) -> NoReturn:
        listed = isinstance(actions, list | tuple) or getattr(actions, "ndim", 0) == 1
        if listed and len(actions) == len(rows) and isinstance(error, IllegalActionError):
            for row, action in zip(rows, actions, strict=True):
                if as_integer(action) not in self.tables.game(row).legal_actions():
                    why = refusal(self.plan.spec, self.tables.states[row], action)
                    raise self._fault(entrant, row, f"made an illegal move: {why}") from None
        raise self._fault(entrant, rows[0], f"did not give one action a view: {error}") from None

    def _fault(self, entrant: int, row: int, problem: str) -> PolicyError:
        name, deal = self.plan.entrants[entrant].name, self.chunk.start + int(row) // self.players
        game = self.tables.game(row)
        return PolicyError(name, problem, self.plan.seed, deal, game.position(), game.options)

    def _outcome(self) -> Outcome:
        states, shape = self.tables.states, (-1, self.players, self.players)
        outcome = {
            "scores": states["scores"][:, : self.players].reshape(shape).copy(),
            "truncated": states["truncated"].reshape(shape[:2]).copy(),
            "clock": self.clock,
        }
        for name, rates in self.plan.spec.tallies(states).items():
            outcome[name] = rates.astype(float).reshape(shape)
        if self.plan.keep_moves:
            rows, moves = map(np.concatenate, zip(*self.steps, strict=True))
            outcome["moves"] = moves[np.argsort(rows, kind="stable")]
            outcome["lengths"] = np.bincount(rows, minlength=len(states))
        return outcome
