"""Many games whose seats are played by policies: the engine under opponents and the arena."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.game import refusal
from jailbreak_env.engine.policy import Baseline, Policy, decide
from jailbreak_env.engine.rewards import Payoff
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import Views, copy_states
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import POLICIES, derive_seeds
from jailbreak_env.support.errors import IllegalActionError, as_integer, brief, check_integer

MOST_GAMES = 10_000_000
CALLER = -1  # in a seating: a seat that no policy plays


def consecutive_seeds(first: int, count: int) -> np.ndarray:
    return np.uint64(first) + np.arange(count, dtype=np.uint64)


def check_actions(actions: Any, count: int) -> np.ndarray:
    """`count` action ids as a fresh int64 array, whatever their range."""
    if isinstance(actions, list | tuple):
        # NumPy would quietly turn a bool among integers into 0 or 1, and mixed integers to floats.
        numbers = [action if type(action) is int else as_integer(action) for action in actions]
        for index, number in enumerate(numbers):
            if number is None or not -(2**63) <= number < 2**63:
                why = "not an integer id" if number is None else "out of range"
                raise IllegalActionError(f"game {index}: {brief(actions[index])} is {why}")
        actions = np.array(numbers, np.int64)
    array = np.asarray(actions)
    if array.dtype.kind not in "iu":
        raise IllegalActionError(f"actions must be integer ids, not of dtype {array.dtype}")
    if array.shape != (count,):
        raise IllegalActionError(f"actions must have shape ({count},), not {array.shape}")
    return array.astype(np.int64)


class Tables:
    """Games with the same options. `rewards` adds up until its reader clears it."""

    def __init__(
        self, spec: GameSpec, count: int, options: Mapping[str, Any], payoff: Payoff | None = None
    ) -> None:
        count = check_integer("num_envs", count, 1, MOST_GAMES)
        self.spec = spec
        self.options = spec.check_options(options)
        self.payoff = payoff or Payoff(spec)
        self.rows = np.arange(count)
        self.states = np.repeat(spec.blank_state(self.options), count)
        self.rewards = np.zeros((count, self.options["num_players"]))
        # Counts each game's decisions from a random start, and seeds the policy that makes them.
        self.luck = np.zeros(count, np.uint64)

    def start(self, rows: np.ndarray, seeds: np.ndarray) -> None:
        loops.start_games(self.states, rows, seeds)
        self.luck[rows] = derive_seeds(seeds, POLICIES)
        self.rewards[rows] = 0

    def game(self, row: int) -> Any:
        """A copy of one game."""
        states = copy_states(self.states[row : row + 1])
        return self.spec.game_type._wrap(self.spec, states, self.options)

    def views(self, rows: np.ndarray) -> Views:
        states, seeds = np.zeros(len(rows), self.states.dtype), np.empty(len(rows), np.uint64)
        loops.conceal_rows(self.states, rows, self.luck, states, seeds)
        return Views(self.spec, states, self.options, seeds)

    def refusal(self, row: int, action: Any) -> IllegalActionError:
        prefix = f"game {row}: " if len(self.states) > 1 else ""
        return refusal(self.spec, self.states[row], action, prefix)

    def screen(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Raise for an action that must be refused, and flag those that forfeit their game."""
        illegal = np.empty(len(rows), bool)
        if loops.flag_illegal(self.states, rows, actions, illegal):
            refused = illegal & ((actions < 0) | (actions >= self.spec.num_actions))
            first = np.argmax(refused if refused.any() else illegal)
            error = self.refusal(rows[first], actions[first])
            if refused.any() or not self.payoff.forfeits:
                raise error
            self.payoff.warn_once(error)
        return illegal

    def step(self, rows: np.ndarray, actions: Any) -> None:
        """Move these games, or none of them if an action is illegal."""
        actions = check_actions(actions, len(rows))
        illegal = np.empty(len(rows), bool)
        if loops.flag_illegal(self.states, rows, actions, illegal):
            raise self.refusal(rows[illegal][0], actions[illegal][0])
        value, for_win = self.spec.point_value, self.payoff.for_win
        loops.step_rows(self.states, rows, actions, value, for_win, self.rewards, self.luck)

    def play(self, policies: Sequence[Policy], seating: np.ndarray) -> int:
        """Play every game to its end or to a CALLER's turn, and count the decisions.

        `seating[game, seat]` indexes `policies`.
        """
        compiled = [
            self.spec.baselines.index(policy.name) if type(policy) is Baseline else -1
            for policy in policies
        ]
        baselines = np.array([*compiled, -1])[seating]
        others = [index for index, which in enumerate(compiled) if which < 0]
        value, for_win = self.spec.point_value, self.payoff.for_win
        decisions = 0
        while True:
            if len(others) < len(policies):
                decisions += loops.play_baselines(
                    self.states, baselines, value, for_win, self.rewards, self.luck
                )
            before = decisions
            for index in others:
                movers = seating[self.rows, self.states["to_move"]]
                rows = np.flatnonzero((movers == index) & ~self.states["is_over"])
                if len(rows):
                    self._consult(policies[index], rows)
                    decisions += len(rows)
            if decisions == before:
                return decisions

    def _consult(self, policy: Policy, rows: np.ndarray) -> None:
        actions = decide(policy, self.views(rows))
        try:
            self.step(rows, actions)
        except IllegalActionError as error:
            raise IllegalActionError(f"policy {type(policy).__name__}, {error}") from None


def win_shares(spec: GameSpec, scores: np.ndarray) -> np.ndarray:
    """Each seat's share of the win, from final `[games, seats]` scores."""
    merit = scores * np.sign(spec.point_value)
    best = merit == merit.max(axis=1, keepdims=True)
    return best / best.sum(axis=1, keepdims=True)
