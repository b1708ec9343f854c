"""`Batch`: many games, every seat, one compiled call a step."""

import dataclasses
import functools
import itertools
import operator
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from jailbreak_env.engine.games import Tables, check_actions, consecutive_seeds
from jailbreak_env.engine.rewards import Payoff
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.engine.view import whole_table
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import NEXT_GAME, derive_seeds
from jailbreak_env.support.errors import ResetNeededError, check_flag, check_integer, check_seed


@dataclasses.dataclass(slots=True)
class Step:
    """One row a game. Where a game ended, the first three fields and `state` show the next."""

    observation: np.ndarray  # float32 [games, size], of the seat to move
    action_mask: np.ndarray  # int8 [games, actions]
    to_move: np.ndarray  # int64 [games]
    rewards: np.ndarray  # float32 [games, seats], for the move just made
    terminated: np.ndarray  # bool [games]
    truncated: np.ndarray  # bool [games]
    scores: np.ndarray  # int32 [games, seats] after the move: final where the game ended
    illegal_action: np.ndarray  # bool [games]: the game was forfeited
    state: np.ndarray | None = None  # float32 [games, size], with `full_state=True`


# The arrays that the kernel writes, in its order: all but `state`.
_outputs = operator.attrgetter(*(field.name for field in dataclasses.fields(Step)[:-1]))


class Batch:
    """Games that advance together, one decision each a step, and restart when they end.

    Game `i` is first dealt from `seed + i`. `threads` never changes the results. With
    `reuse_buffers`, each step overwrites the arrays of the one before.
    """

    def __init__(
        self,
        num_envs: int,
        *,
        seed: int | None = None,
        reward: str = "margin",
        on_illegal: str = "raise",
        full_state: bool = False,
        reuse_buffers: bool = False,
        threads: int = 1,
        game: str = MAIN_GAME,
        **options: Any,
    ) -> None:
        self._spec = find_spec(game)
        self._tables = Tables(self._spec, num_envs, options, Payoff(self._spec, reward, on_illegal))
        self._seed = check_seed(seed)
        self._full_state = check_flag("full_state", full_state)
        self._reuse_buffers = check_flag("reuse_buffers", reuse_buffers)
        threads = min(check_integer("threads", threads, 1, 1024), self.num_envs)
        edges = [self.num_envs * part // threads for part in range(threads + 1)]
        self._parts = [slice(low, high) for low, high in itertools.pairwise(edges)]
        self._step: Step | None = None

    @property
    def num_envs(self) -> int:
        return len(self._tables.states)

    @property
    def num_players(self) -> int:
        return self._tables.options["num_players"]

    def game(self, index: int) -> Any:
        """A copy of one of the games in progress."""
        self._check_started()
        return self._tables.game(check_integer("index", index, 0, self.num_envs - 1))

    def reset(self, seed: int | None = None) -> Step:
        """Start new games: from `seed` if given, else the next in each row's sequence."""
        tables = self._tables
        if seed is None and self._step is not None:
            seeds = derive_seeds(tables.states["seed"], NEXT_GAME)
        else:
            seeds = consecutive_seeds(
                self._seed if seed is None else check_seed(seed), self.num_envs
            )
        tables.start(tables.rows, seeds)
        step = self._buffers()
        for array in _outputs(step):
            array.fill(0)
        records = self._spec.observation.records(step.observation)
        loops.observe_movers(tables.states, records, step.action_mask)
        step.to_move[:] = tables.states["to_move"]
        return self._finish(step)

    def step(self, actions: Any) -> Step:
        """Make one move in every game. If any is refused, no game moves."""
        self._check_started()
        tables, actions = self._tables, check_actions(actions, self.num_envs)
        step = self._buffers()
        # The kernel validates too, but only its own part, and it cannot forfeit.
        if len(self._parts) > 1 or tables.payoff.forfeits:
            for row in np.flatnonzero(tables.screen(tables.rows, actions)).tolist():
                step.rewards[row] = tables.payoff.forfeit(tables.states[row])
        own, *others = self._parts
        pool = _thread_pool(os.getpid(), len(others)) if others else None
        jobs = [pool.submit(self._advance, step, actions, part) for part in others] if pool else []
        if (row := self._advance(step, actions, own)) >= 0:
            raise tables.refusal(row, actions[row])
        for job in jobs:
            job.result()
        return self._finish(step)

    def _advance(self, step: Step, actions: np.ndarray, part: slice) -> int:
        outputs = [array[part] for array in _outputs(step)]
        return loops.step_batch(
            self._tables.states[part],
            actions[part],
            self._spec.point_value,
            self._tables.payoff.for_win,
            self._spec.observation.records(outputs[0]),
            *outputs,
        )

    def _buffers(self) -> Step:
        """A step whose arrays are yet to be written."""
        if self._reuse_buffers and self._step is not None:
            return Step(*_outputs(self._step))
        games, seats = self.num_envs, self.num_players
        return Step(
            observation=np.empty((games, self._spec.observation.size), np.float32),
            action_mask=np.empty((games, self._spec.num_actions), np.int8),
            to_move=np.empty(games, np.int64),
            rewards=np.empty((games, seats), np.float32),
            terminated=np.empty(games, bool),
            truncated=np.empty(games, bool),
            scores=np.empty((games, seats), np.int32),
            illegal_action=np.empty(games, bool),
        )

    def _finish(self, step: Step) -> Step:
        if self._full_state:
            step.state = whole_table(self._spec, self._tables.states, step.observation)
        # A copy of the fields, so that rebinding one cannot hand the kernel a wrong buffer.
        self._step = Step(*_outputs(step)) if self._reuse_buffers else step
        return step

    def _check_started(self) -> None:
        if self._step is None:
            raise ResetNeededError("call reset() before using the batch")


@functools.cache
def _thread_pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool without its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="jailbreak-batch")
