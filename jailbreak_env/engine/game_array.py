"""An array of games with their event log: what every interface for many games is built on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.log import NO_LOG, EventLog, as_bytes, joined
from jailbreak_env.engine.moves import check_actions, refusal
from jailbreak_env.engine.observations import INT64, NONE, UINT64
from jailbreak_env.engine.own_reward import RoundLog
from jailbreak_env.engine.rewards import Payoff
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import Views, make_game
from jailbreak_env.kernels import loops, seeing
from jailbreak_env.kernels.chance import POLICIES, ROWS, derive_seed, derive_seeds
from jailbreak_env.kernels.compile import EntryPoints
from jailbreak_env.support.copies import OwnsMemory, copy_array
from jailbreak_env.support.errors import IllegalActionError, brief, check_integer, check_seed

MOST_GAMES = 10_000_000

_conceal_rows = EntryPoints(seeing.conceal_rows)


def row_seeds(seed: Any, count: int, otherwise: np.ndarray | None = None) -> np.ndarray:
    """The seed of each row's first game, from one seed for all or from a list of one for each.

    One seed is hashed with the row, so that seeds 0 and 1 share no game. Where the seed or an entry
    is None, the row takes its entry of `otherwise`, or else a fresh seed.
    """
    if seed is None and otherwise is not None:
        return otherwise
    if not isinstance(seed, list | tuple | range) and not getattr(seed, "ndim", 0):
        return derive_seeds(derive_seed(check_seed(seed), ROWS), np.arange(count))
    if len(seed) != count:
        raise ValueError(f"seed must be one integer, or list {count} seeds, not {brief(seed)}")
    if otherwise is not None:
        seed = [old if new is None else new for new, old in zip(seed, otherwise, strict=True)]
    return np.array([check_seed(each) for each in seed], np.uint64)


class Games(OwnsMemory):
    """Games with the same options, one a row. Methods take `rows` as an int64 array."""

    round_log: RoundLog | None = None  # with a reward function

    def __init__(
        self,
        spec: GameSpec,
        count: int,
        options: Mapping[str, Any],
        payoff: Payoff | None = None,
        keep_log: bool = True,
    ) -> None:
        count = check_integer("num_envs", count, 1, MOST_GAMES)
        self.spec = spec
        self.options = spec.check_options(options)
        self.num_players: int = self.options["num_players"]
        self.payoff = payoff or Payoff(spec)
        self.rows = np.arange(count, dtype=np.int64)
        self.states = np.repeat(spec.blank_state(self.options), count)
        self.log = EventLog.empty(spec, count) if keep_log else NO_LOG
        self.log.make_room()  # or the first move would take the slow path, and compile it
        self.rewards = np.zeros((count, self.num_players))  # adds up until its reader clears it
        if self.payoff.function is not None:  # one kernel may play every game to its end
            self.round_log = self.payoff.round_log(count * self.options[str(spec.last_round_field)])
        # The policies' dice. Each game's entry starts at a value derived from its seed and rises
        # by one with every move, so a decision's random bits do not depend on the other games.
        self.policy_seeds = np.zeros(count, np.uint64)

    def __len__(self) -> int:
        return len(self.states)

    def arrays(self) -> tuple[Any, ...]:
        """The fields of `loops.GameArrays`, which Python would take as long to make as a move."""
        return (
            self.states,
            self.rewards,
            self.policy_seeds,
            self.log.events,
            self.log.lengths,
            self.round_log,
            self.spec.point_value,
            self.payoff.for_win,
        )

    def start(self, rows: np.ndarray, seeds: np.ndarray) -> None:
        """Deal new games."""
        loops.start_games(self.states, rows, seeds)
        self.log.clear(rows)
        self._begin(rows, seeds)

    def load(self, rows: np.ndarray, games: Sequence[BaseGame], seeds: np.ndarray) -> None:
        """Go on from copies of games with these options. `seeds` are for the policies' dice."""
        log = EventLog.joined([game.log for game in games]) if self.log.is_kept else NO_LOG
        self.put(rows, joined([game.states for game in games]), log, seeds)

    def put(self, rows: np.ndarray, states: np.ndarray, log: EventLog, seeds: np.ndarray) -> None:
        """`load`, from an array of states. `log` has a row for each, or one that they all share."""
        as_bytes(self.states)[rows] = as_bytes(states)
        self.log.put(rows, log)
        self._begin(rows, seeds)

    def _begin(self, rows: np.ndarray, seeds: np.ndarray) -> None:
        self.policy_seeds[rows] = derive_seeds(seeds, POLICIES)
        self.rewards[rows] = 0
        if self.round_log is not None:  # Ctrl-C may have left rounds of the old games unpaid
            self.round_log[1][0] = 0

    def game(self, row: int) -> Any:
        """A copy of one game."""
        states = copy_array(self.states[row : row + 1])
        return make_game(self.spec, states, self.options, self.log.copy_of(row))

    def views(self, rows: np.ndarray, with_history: bool = True) -> Views:
        """What the seat to move may know in each of these games."""
        rows = np.ascontiguousarray(rows, INT64)
        count = len(rows)
        dtype = self.states.dtype
        states = np.ndarray(count, dtype, bytearray(count * dtype.itemsize))  # as `zeroed` would
        seeds = np.empty(count, UINT64)
        _conceal_rows[self.spec](self.states, rows, self.policy_seeds, states, seeds)
        log = self.log.seen_by(self.states, rows) if with_history else NO_LOG
        return Views(self.spec, states, self.options, seeds, log)

    def try_step(self, rows: np.ndarray, actions: np.ndarray, details: np.ndarray = NONE) -> bool:
        """Move these games by as many int64 actions. If one is illegal, none moves: False."""
        outcome = loops.step_rows(self.arrays(), rows, actions, details)
        self.payoff.pay_logged(self.round_log, self.rewards)
        if outcome == loops.LOG_FULL:
            self.log.make_room()
            return self.try_step(rows, actions, details)
        return outcome != loops.REFUSED

    def step(self, rows: np.ndarray, actions: Any) -> None:
        """Move these games. An illegal action forfeits its game, or raises and none moves."""
        actions = check_actions(actions, len(rows))
        if not self.try_step(rows, actions):
            legal = ~self.screen(rows, actions)
            self.try_step(rows[legal], actions[legal])

    def screen(self, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Raise for an action that must be refused. Else forfeit and flag the illegal ones."""
        illegal = np.empty(len(rows), bool)
        if loops.flag_illegal(self.states, rows, actions, illegal):
            unknown = illegal & ((actions < 0) | (actions >= self.spec.num_actions))
            first = np.argmax(unknown if unknown.any() else illegal)
            error = self.refusal(rows[first], actions[first])
            if unknown.any():
                raise error
            self.payoff.refuse(error)
            for row in rows[illegal].tolist():
                self.forfeit(row)
        return illegal

    def forfeit(self, row: int, seat: int | None = None) -> None:
        """End a game against a seat, by default the one to move."""
        if seat is not None:
            self.states["to_move"][row] = seat
        self.rewards[row] += self.payoff.forfeit(self.states[row])

    def refusal(self, row: int, action: Any) -> IllegalActionError:
        prefix = f"game {row}: " if len(self.states) > 1 else ""
        return refusal(self.spec, self.states[row], action, prefix)
