"""`Batch`: many games, every seat, one compiled call a step."""

import dataclasses
import functools
import itertools
import operator
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.game_array import Games, row_seeds
from jailbreak_env.engine.log import NO_LOG, EventLog, as_bytes, check_window, joined
from jailbreak_env.engine.moves import check_actions
from jailbreak_env.engine.observations import movers, observe_seats, whole_table
from jailbreak_env.engine.own_reward import RoundLog
from jailbreak_env.engine.rewards import Payoff, Reward
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import NEXT_GAME, derive_seeds
from jailbreak_env.kernels.compile import EntryPoints
from jailbreak_env.support.copies import OwnsMemory
from jailbreak_env.support.errors import (
    NoHistoryError,
    ResetNeededError,
    brief,
    check_flag,
    check_integer,
)

GAMES_PER_THREAD = 8192  # with fewer, waking a thread costs more than the thread saves

_step_batch = EntryPoints(loops.step_batch)


@dataclasses.dataclass(slots=True)
class Step:
    """What `Batch.reset` and `Batch.step` return, with one row for each of n games.

    Where a game has ended, `observation`, `action_mask`, `to_move`, `state` and `history` already
    show the next game. Hunt has other widths.

    Attributes:
        observation: float32 `[n, 200]`, of the seat to move. See `OBSERVATION_SLICES`.
        action_mask: int8 `[n, 176]`, with a 1 for each legal action.
        to_move: int64 `[n]`, the seat whose decision is next.
        rewards: float32 `[n, players]`, for the move just made.
        terminated: bool `[n]`, whether that move ended the game.
        truncated: bool `[n]`, whether a limit on its length ended the game.
        scores: int32 `[n, players]`, after that move: final where the game ended.
        illegal_action: bool `[n]`, whether that move forfeited the game.
        state: float32 `[n, 369]` with `full_state=True`, or else None. See `STATE_SLICES`.
    """

    observation: np.ndarray
    action_mask: np.ndarray
    to_move: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    scores: np.ndarray
    illegal_action: np.ndarray
    state: np.ndarray | None = None

    @property
    def history(self) -> np.ndarray:
        """float32 `[n, history, 40]`, of the seat to move. Only with `history=`."""
        raise NoHistoryError


@dataclasses.dataclass(slots=True)
class StepWithHistory(Step):
    """The `Step` of a batch that keeps a history."""

    history: np.ndarray = dataclasses.field(kw_only=True)


# The arrays that the kernel writes, in its order: all but `state`.
_outputs = operator.attrgetter(*(field.name for field in dataclasses.fields(Step)[:-1]))


class Batch(OwnsMemory):
    """Games that advance together, one decision each a step, and restart when they end.

    Args:
        num_envs: How many games.
        seed: One integer, or a list with each game's own. By default the system supplies one.
        reward: "margin" pays each round's points, and "win" pays only the end of the game. Or your
            own function, from a `RoundEnd` to `[rounds, players]`.
        on_illegal: "raise" refuses an illegal action, and "forfeit" makes the mover lose the game.
        full_state: Whether each step has `state`, which includes the hidden cards.
        reuse_buffers: Whether each step overwrites the arrays of the one before, which is faster.
        threads: The most threads to use, one for each 8,192 games. It never changes the results.
        history: How many past events each step has in `history`.
        game: "one_am", or "hunt", which has other sizes and rule options.
        **options: The rule options.
    """

    def __init__(
        self,
        num_envs: int,
        *,
        seed: int | Sequence[int] | None = None,
        reward: Reward = "margin",
        on_illegal: str = "raise",
        full_state: bool = False,
        reuse_buffers: bool = False,
        threads: int = 1,
        history: int | None = None,
        game: str = MAIN_GAME,
        **options: Any,
    ) -> None:
        self._spec = spec = find_spec(game)
        self._history = check_window(history)
        payoff = Payoff(spec, reward, on_illegal)
        self._games = Games(spec, num_envs, options, payoff, keep_log=self._history > 0)
        self._seeds = row_seeds(seed, self.num_envs)
        self._full_state = check_flag("full_state", full_state)
        self._reuse_buffers = check_flag("reuse_buffers", reuse_buffers)
        threads = min(check_integer("threads", threads, 1, 1024), os.cpu_count() or 1)
        threads = max(min(threads, self.num_envs // GAMES_PER_THREAD), 1)
        edges = [self.num_envs * part // threads for part in range(threads + 1)]
        self._parts = [slice(low, high) for low, high in itertools.pairwise(edges)]
        self._origins: np.ndarray | None = None  # the states that rows return to, if not dealt
        self._origins_log = NO_LOG
        self._kept: tuple[np.ndarray, ...] = ()  # the arrays that are reused
        self._started = False

    @classmethod
    def from_games(cls, games: Iterable[BaseGame], **arguments: Any) -> Self:
        """A batch whose rows start from copies of these games, and return to them when they end.

        Args:
            games: Unfinished games with the same rule options.
            **arguments: Those of `Batch`, such as `reward` and `history`. Its `seed`, by default
                0, decides only the random bits in `views().seeds`.

        Returns:
            A batch with one row for each game, to be started with `reset()`.
        """
        origins = _check_origins(games)
        history = check_window(arguments.get("history"))
        states = joined([game.states for game in origins])
        log = EventLog.joined([game.log for game in origins]) if history else NO_LOG
        return cls._from_states(origins[0], states, log, **arguments)

    @classmethod
    def _from_states(
        cls, like: BaseGame | BaseView, states: np.ndarray, log: EventLog, /, **arguments: Any
    ) -> Self:
        """`from_games` for playable states with the options of `like`, which are not checked.

        `log` has a row for each state, or one for all. If it is kept, so is the games' history.
        """
        given = {"game": like.spec.name, **like.options}
        for name, value in given.items():
            if arguments.get(name, value) != value:
                raise ValueError(f"{name} comes from the games, in which it is {value!r}")
        batch = cls(len(states), **{"seed": 0, **arguments, **given})
        batch._origins = states
        batch._origins_log = log
        if log.is_kept or batch._history:
            log.check_kept()
            batch._games.log = EventLog.empty(like.spec, len(states))
        return batch

    @property
    def num_envs(self) -> int:
        """How many games there are."""
        return len(self._games)

    @property
    def num_players(self) -> int:
        """How many seats each game has."""
        return self._games.num_players

    def game(self, index: int) -> Any:
        """Copy one of the games in progress.

        Args:
            index: Its row.

        Returns:
            A `Game`, whose moves do not change the batch.
        """
        self._check_started()
        return self._games.game(check_integer("index", index, 0, self.num_envs - 1))

    def views(self, rows: Any = None) -> Views:
        """What the seats to move may know, for a policy's `act_batch`.

        Args:
            rows: Which games: indices, a slice, or a bool for each. By default all.

        Returns:
            `Views`, with one view for each of those games.
        """
        self._check_started()
        try:
            chosen = self._games.rows[slice(None) if rows is None else rows]
        except (IndexError, ValueError, TypeError):
            chosen = None
        if chosen is None or np.ndim(chosen) != 1:
            raise ValueError(
                f"rows must list games from 0 to {self.num_envs - 1}, or be a bool for each, "
                f"not {brief(rows)}"
            )
        return self._games.views(np.array(chosen))

    def reset(self, seed: int | Sequence[int] | None = None) -> Step:
        """Start a new game in every row.

        Args:
            seed: One integer, or a list with each row's own. Without one, each row deals the next
                game of its sequence.

        Returns:
            A `Step` with the first decisions, and no rewards.
        """
        games = self._games
        if self._started and self._origins is None:
            self._seeds = derive_seeds(games.states["seed"], NEXT_GAME)
        self._seeds = row_seeds(seed, self.num_envs, self._seeds)
        step = self._buffers()
        self._started = True
        for array in _outputs(step):
            array.fill(0)
        self._restart(step, games.rows)
        step.scores[:] = games.states["scores"][:, : self.num_players]
        return self._finish(step)

    def step(self, actions: Any) -> Step:
        """Make one move in every game. If any is refused, no game moves.

        Args:
            actions: Integer ids `[num_envs]`, each for the seat to move in its game.

        Returns:
            A `Step` with the rewards for these moves, and the next decisions.
        """
        self._check_started()
        actions = check_actions(actions, self.num_envs)
        step = self._buffers()
        try:
            self._move(step, actions)
        except BaseException as error:
            self._started = not self._games.payoff.is_spoilt_by(error)
            raise
        if self._origins is not None:
            ended = np.flatnonzero(step.terminated | step.truncated)
            if len(ended):
                self._restart(step, ended)
        return self._finish(step)

    def _move(self, step: Step, actions: np.ndarray) -> None:
        games = self._games
        games.log.make_room()
        # The kernel validates too, but only its own part, and it cannot forfeit.
        if len(self._parts) > 1 or games.payoff.forfeits:
            forfeited = np.flatnonzero(games.screen(games.rows, actions))
            step.rewards[forfeited] = games.rewards[forfeited]
            games.rewards[forfeited] = 0
        own, *others = self._parts
        jobs = [
            _thread_pool(os.getpid(), len(others)).submit(self._advance, step, actions, part)
            for part in others
        ]
        round_logs = [self._advance(step, actions, own), *(job.result() for job in jobs)]
        if games.round_log is not None:  # the user's function runs in the caller's thread alone
            for part, round_log in zip(self._parts, round_logs, strict=True):
                games.payoff.pay_logged(round_log, step.rewards[part])

    def _advance(self, step: Step, actions: np.ndarray, part: slice) -> RoundLog | None:
        """Move one thread's games. With a reward function, return the rounds that ended."""
        games = self._games
        outputs = [array[part] for array in _outputs(step)]
        log = games.log.take(part)
        round_log = None
        if games.round_log is not None:
            round_log = games.round_log[0][part], np.zeros(1, np.int64)
        step_batch = _step_batch[self._spec, log.events is None, round_log is None]
        refused = step_batch(
            games.states[part],
            actions[part],
            self._spec.point_value,
            games.payoff.for_win,
            games.policy_seeds[part],
            log.events,
            log.lengths,
            round_log,
            self._spec.observation.structs(outputs[0]),
            *outputs,
        )
        if refused >= 0:
            raise games.refusal(refused, actions[refused])
        return round_log

    def _restart(self, step: Step, rows: np.ndarray) -> None:
        games = self._games
        seeds = self._seeds[rows]
        if self._origins is None:
            games.start(rows, seeds)
        else:
            log = self._origins_log
            log = log.take(rows) if log.is_kept and len(log.lengths) > 1 else log
            games.put(rows, as_bytes(self._origins)[rows], log, seeds)
            self._seeds[rows] = derive_seeds(seeds, NEXT_GAME)
        step.to_move[rows] = seats = movers(games.states)[rows]
        seen = observe_seats(self._spec, games.states, rows, seats)
        step.observation[rows], step.action_mask[rows] = seen

    def _buffers(self) -> Step:
        """A step whose arrays are yet to be written."""
        games = self.num_envs
        seats = self.num_players
        spec = self._spec
        arrays = self._kept or (
            np.empty((games, spec.observation.size), np.float32),
            np.empty((games, spec.num_actions), np.int8),
            np.empty(games, np.int64),
            np.empty((games, seats), np.float32),
            np.empty(games, bool),
            np.empty(games, bool),
            np.empty((games, seats), np.int32),
            np.empty(games, bool),
            np.empty((games, self._history, spec.history.size), np.float32),
        )
        self._kept = arrays if self._reuse_buffers else ()
        *outputs, history = arrays
        return StepWithHistory(*outputs, history=history) if self._history else Step(*outputs)

    def _finish(self, step: Step) -> Step:
        games = self._games
        spec = self._spec
        if self._full_state:
            step.state = whole_table(spec, games.states, step.observation)
        if self._history:
            games.log.observe(
                spec, games.states, games.rows, step.to_move, self._history, step.history
            )
        return step

    def _check_started(self) -> None:
        if not self._started:
            raise ResetNeededError("call reset() before using the batch")


def _check_origins(games: Any) -> list[BaseGame]:
    listed = list(games) if isinstance(games, Iterable) else []
    if not listed:
        raise ValueError(f"from_games takes a list of one Game or more, not {brief(games)}")
    for index, game in enumerate(listed):
        if not isinstance(game, BaseGame):
            hint = "; view.sample_game() makes one" if hasattr(game, "sample_game") else ""
            raise ValueError(f"game {index} is a {type(game).__name__}, not a Game{hint}")
        if game.is_over:
            raise ValueError(f"game {index} is already over")
        if game.spec is not listed[0].spec:
            raise ValueError(f"game {index} is of {game.spec.title}, and game 0 is not")
        for name, value in listed[0].options.items() - game.options.items():
            raise ValueError(f"game {index} has {name}={game.options[name]}, and game 0 {value}")
    return listed


@functools.cache
def _thread_pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool without its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="jailbreak-batch")
