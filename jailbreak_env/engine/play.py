"""The one loop in which policies play."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.games import Games
from jailbreak_env.engine.moves import check_actions, read_move, refusal
from jailbreak_env.engine.observations import legal_actions
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import SEAT, derive_seed, derive_seeds
from jailbreak_env.support.copies import OwnsMemory
from jailbreak_env.support.errors import IllegalActionError, brief

CALLER = -1  # in a seating: a seat that no policy plays
_FAULTED = object()  # in place of the answer for a game that was forfeited


class WrongAnswerError(IllegalActionError):
    """A policy answered, but not with a legal move."""


class Referee(Protocol):
    """Watches the players, who go by their index. Without one, a policy's error just passes on."""

    def clock(self, players: Sequence[int], seconds: float, decisions: int) -> None:
        """These players took that long. An error raised here counts as their fault."""

    def fault(self, player: int, row: int, error: BaseException) -> None:
        """A player raised or answered wrongly. Raise to stop, or return to forfeit that game."""


class Seats(OwnsMemory):
    """Who plays each seat of some games. `seating[game, seat]` indexes `players`, or is CALLER."""

    def __init__(
        self, games: Games, players: Sequence[Player], referee: Referee | None = None
    ) -> None:
        self.games, self.referee = games, referee
        self.seating = np.full((len(games), games.num_players), CALLER)
        self.baselines = np.full_like(self.seating, -1)  # the one that plays each seat, if any
        self._waiting = np.zeros(len(games), np.int64)
        self._own: dict[tuple[int, int], Player] = {}  # what `new_game` made, by game and seat
        self.set_players(players)

    def set_players(self, players: Sequence[Player]) -> None:
        """A policy with `new_game` takes over from the next `fill`, and any other at once."""
        self.players = list(players)
        self._baseline_of = np.array([*(player.baseline for player in players), -1])
        self.baselines[:] = self._baseline_of[self.seating]
        self._compiled = np.flatnonzero(self._baseline_of[:-1] >= 0).tolist()
        self._asked = np.flatnonzero(self._baseline_of[:-1] < 0).tolist()

    def fill(self, rows: np.ndarray, seating: Any) -> None:
        """Seat the players at games that have just begun."""
        self.seating[rows] = seating
        self.baselines[rows] = self._baseline_of[self.seating[rows]]
        for index, player in enumerate(self.players):
            if player.remembers:
                for place, seat in np.argwhere(self.seating[rows] == index).tolist():
                    self._introduce(index, int(rows[place]), seat)

    def play(self) -> int:
        """Play every game to its end or to a CALLER's turn, and count the decisions.

        Stored results depend on this order: the baselines as far as they can go, then one decision
        of each other player in turn.
        """
        decisions = 0
        while True:
            decisions += self._play_baselines() if self._compiled else 0
            before = decisions
            for index in self._asked:
                decisions += len(self._serve(index))
            if decisions == before:
                return decisions

    def steps(self) -> Iterator[np.ndarray]:
        """`play`, pausing whenever some games have made one move each. Yields their rows."""
        moved = True
        while moved:
            moved = False
            for index in range(len(self.players)):
                if len(rows := self._serve(index)):
                    moved = True
                    yield rows.copy()

    def _introduce(self, index: int, row: int, seat: int) -> None:
        seed = derive_seed(int(self.games.policy_seeds[row]), SEAT, seat) >> 1  # fits an int64
        try:
            self._own[row, seat] = self.players[index].new_game(seat, seed)
        except (Exception, SystemExit) as error:
            self._fault(index, row, error, seat)

    def _play_baselines(self) -> int:
        if self.referee is None:
            return self.games.play_baselines(self.baselines)
        self.games.play_baselines(self.baselines[:0])  # loads the kernel, off the clock
        started = time.perf_counter()
        decisions = self.games.play_baselines(self.baselines)
        self.referee.clock(self._compiled, time.perf_counter() - started, decisions)
        return decisions

    def _serve(self, index: int) -> np.ndarray:
        """Make one move in each game that waits for this player, and return their rows."""
        games, player = self.games, self.players[index]
        rows = self._waiting[: loops.waiting_for(games.states, self.seating, index, self._waiting)]
        if len(rows):
            views = games.views(rows, player.reads_history or player.remembers)
            together = player.batched and not player.remembers
            answers = (self._ask_together if together else self._ask_singly)(index, rows, views)
            try:
                moved = games.try_step(rows, check_actions(answers, len(rows)))
            except (ValueError, TypeError):
                moved = False
            if not moved:
                self._step_singly(index, rows, answers)
        return rows

    def _ask_together(self, index: int, rows: np.ndarray, views: Views) -> Any:
        try:
            return self._timed(index, self.players[index].policy.act_batch, views, len(rows))
        except (Exception, SystemExit) as error:
            if self.referee is None:
                raise
            failure = error
        # Find the games that made the batch fail. If none fails alone, the first takes the blame.
        answers = self._ask_singly(index, rows, views) if len(rows) > 1 else [None]
        if not any(answer is _FAULTED for answer in answers):
            answers[0] = self._fault(index, rows[0], failure)
        return answers

    def _ask_singly(self, index: int, rows: np.ndarray, views: Views) -> list[Any]:
        answers, player = [], self.players[index]
        for place, row in enumerate(rows.tolist()):
            view = views[place]
            seated = self._own[row, view.seat] if player.remembers else player
            try:
                if seated.batched:
                    alone = views[place : place + 1]
                    answers += _listed(self._timed(index, seated.policy.act_batch, alone, 1), 1)
                else:
                    answers.append(self._timed(index, seated.policy.act, view, 1))
            except (Exception, SystemExit) as error:
                answers.append(self._fault(index, row, error))
        return answers

    def _timed(self, index: int, method: Any, argument: Any, decisions: int) -> Any:
        if self.referee is None:
            return method(argument)
        started = time.perf_counter()
        answer = method(argument)
        self.referee.clock([index], time.perf_counter() - started, decisions)
        return answer

    def _step_singly(self, index: int, rows: np.ndarray, answers: Any) -> None:
        """The slow way, for answers among which are names or faults."""
        try:
            answers = _listed(answers, len(rows))
        except WrongAnswerError as error:
            answers = [self._fault(index, row, error) for row in rows.tolist()]
        moves = []
        for row, answer in zip(rows.tolist(), answers, strict=True):
            try:
                if answer is not _FAULTED:
                    moves.append((row, *self._legal_move(row, answer)))
            except IllegalActionError as error:
                self._fault(index, row, WrongAnswerError(f"made an illegal move: {error}"))
        self.games.try_step(*np.array(moves, np.int64).reshape(-1, 3).T.copy())

    def _legal_move(self, row: int, answer: Any) -> tuple[int, int]:
        spec, states = self.games.spec, self.games.states
        action, detail = read_move(spec, states, answer, row)
        if action not in legal_actions(states[row]):
            raise refusal(spec, states[row], action)
        return action, detail

    def _fault(self, index: int, row: int, error: BaseException, seat: int | None = None) -> Any:
        if self.referee is not None:
            self.referee.fault(index, int(row), error)
            if not self.games.states["is_over"][row]:
                self.games.forfeit(row, seat)
            return _FAULTED
        if isinstance(error, WrongAnswerError):
            raise IllegalActionError(f"policy {self.players[index].name} {error}") from None
        raise error


def deal(
    players: Sequence[Player],
    options: Mapping[str, Any],
    seeds: Any,
    seating: Any,
    *,
    rotations: Any = None,
    starts: Sequence[BaseGame] | None = None,
    referee: Callable[[Games], Referee] | None = None,
    keep_log: bool = False,
) -> Seats:
    """Deal a game from each seed and seat the players, ready for `play` or `steps`.

    Games with one seed share their cards, and their dice too unless `rotations` differ. With
    `starts`, the games go on from those, and the seeds give only the dice. The log is kept if a
    player reads it, or with `keep_log`.
    """
    seeds = np.asarray(seeds, np.uint64)
    keep_log = keep_log or any(player.reads_history or player.remembers for player in players)
    games = Games(players[0].spec, len(seeds), options, keep_log=keep_log)
    if starts is None:
        games.start(games.rows, seeds)
    else:
        games.load(games.rows, starts, seeds)
    if rotations is not None:
        games.policy_seeds[:] = derive_seeds(games.policy_seeds, rotations)
    seats = Seats(games, players, referee(games) if referee else None)
    seats.fill(games.rows, seating)
    return seats


def _listed(answers: Any, count: int) -> list[Any]:
    listed = answers.tolist() if hasattr(answers, "tolist") else answers
    if not isinstance(listed, list | tuple) or len(listed) != count:
        raise WrongAnswerError(
            f"did not give one action a view: it gave {brief(answers)} for {count} view(s)"
        )
    return list(listed)
