"""The one loop in which policies play."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.game_array import Games
from jailbreak_env.engine.moves import WrongAnswerError, check_actions, check_answer, list_answers
from jailbreak_env.engine.observations import NONE
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.rewards import Payoff, Reward
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels import loops
from jailbreak_env.kernels.chance import SEAT, derive_seed, derive_seeds
from jailbreak_env.kernels.compile import EntryPoints
from jailbreak_env.kernels.loops import ASKED, ASKED_LAST, CALLER, MOVED, NEVER_ASKED
from jailbreak_env.support.copies import OwnsMemory, zeroed
from jailbreak_env.support.errors import FAULTS, IllegalActionError

_relay = EntryPoints(loops.relay)
_FAULTED = object()  # in place of the answer for a game that was forfeited


class Referee(Protocol):
    """Watches the players, who go by their index. Without one, a policy's error just passes on."""

    def clock(self, players: Sequence[int], seconds: float, decisions: int) -> None:
        """These players took that long. An error raised here counts as their fault."""

    def fault(self, player: int, row: int, error: BaseException) -> None:
        """A player raised or answered wrongly. Raise to stop, or return to forfeit that game."""


class Seats(OwnsMemory):
    """Who plays each seat of some games. `seating[game, seat]` indexes `players`, or is CALLER.

    A mixture is one player with several members, and any other player is its own only member. It
    is the members who are asked, and a `place` is an index among them.
    """

    def __init__(
        self, games: Games, players: Sequence[Player], referee: Referee | None = None
    ) -> None:
        self.games = games
        self.referee = referee
        self.seating = np.full((len(games), games.num_players), CALLER, np.int64)
        self._playing = self.seating.copy()  # the same, as places among the members
        self._members: list[Player] = []
        self._owners: list[int] = []  # each member's index among the players
        self._seated: dict[tuple[int, int], Player] = {}  # what `new_game` made, by game and seat
        self._waiting = np.zeros(len(games), np.int64)  # this and the next two: for `loops.relay`
        self._scratch = np.zeros((3, loops.BLOCK), np.int64)
        self._views = zeroed((min(len(games), loops.BLOCK),), games.states.dtype)
        self.set_players(players)
        if referee is not None:
            self.play()  # nobody is seated yet, so this only loads the kernel, off the clock

    def set_players(self, players: Sequence[Player]) -> None:
        """They take over from the next `fill`. Games in progress keep the members they have."""
        owned = [
            (owner, member)
            for owner, player in enumerate(players)
            for member in player.members or [player]
        ]
        places = {(owner, id(member.policy)): place for place, (owner, member) in enumerate(owned)}
        # A former member that still has a seat stays on, after the new ones.
        new_places = np.full(len(self._members) + 1, CALLER, np.int64)
        for old in np.unique(self._playing[self._playing != CALLER]).tolist():
            owner = self._owners[old]
            member = self._members[old]
            if (owner, id(member.policy)) not in places:
                places[owner, id(member.policy)] = len(owned)
                owned.append((owner, member))
            new_places[old] = places[owner, id(member.policy)]
        self.players = list(players)
        self._playing = new_places[self._playing]
        self._owners = [owner for owner, _ in owned]
        self._members = [member for _, member in owned]

        # CALLER is -1, so the last entry of each of these three arrays is the caller's.
        first_members = [self._owners.index(owner) for owner in range(len(players))]
        self._first_members = np.array([*first_members, CALLER])
        # A seat gets the first member of its player whose bound is above a uniform draw.
        self._bounds = np.array([*(bound for each in players for bound in each.bounds), 1.0])
        # A member is asked from Python, or is the baseline of that number in the game's kernel.
        kinds = [ASKED if each.baseline < 0 else each.baseline for each in self._members]
        self._kinds = np.array([*kinds, NEVER_ASKED], np.int64)

        self._baseline_owners = sorted({owner for owner, member in owned if member.baseline >= 0})
        self._remembering = [place for place, each in enumerate(self._members) if each.remembers]
        self._choosers = np.zeros((len(owned), 2), np.int64)  # addresses, or 0 for no chooser
        # A referee has to time and blame each player, so under one all are asked from Python.
        self._choosing = [
            (place, each.policy)
            for place, each in enumerate(self._members)
            if each.has_chooser and self.referee is None
        ]

    def fill(self, rows: np.ndarray, seating: Any) -> None:
        """Seat the players at games that have just begun."""
        self.seating[rows] = seating
        self._playing[rows] = self._first_members[self.seating.take(rows, axis=0)]
        if len(self._bounds) > len(self._first_members):  # some player is a mixture
            loops.draw_members(rows, self.games.policy_seeds, self._bounds, self._playing)
        for place in self._remembering:
            for index, seat in np.argwhere(self._playing[rows] == place).tolist():
                self._start_game(place, int(rows[index]), seat)

    def play(
        self, rows: np.ndarray = NONE, actions: np.ndarray = NONE, last: int | None = None
    ) -> int:
        """Play every game to its end or to a CALLER's turn, and count the policies' decisions.

        First the caller's own `actions` are made in `rows`, as by `Games.step`; both are contiguous
        int64. The player `last` is asked only when no other can move, for the largest batches.
        """
        kinds = self._kinds
        if last is not None:
            is_last = (np.array([*self._owners, CALLER]) == last) & (kinds == ASKED)
            kinds = np.where(is_last, ASKED_LAST, kinds)
        for place, policy in self._choosing:  # anew, since `deterministic` may have changed
            self._choosers[place] = policy.compiled_chooser().addresses(self._views)
        return self._run(kinds, CALLER, rows, actions, False)[0]

    def steps(self) -> Iterator[np.ndarray]:
        """`play`, pausing whenever some games have made one move each. Yields their rows."""
        kinds = np.minimum(self._kinds, ASKED)  # the baselines too are asked
        place = CALLER
        while True:
            moved, place, rows = self._run(kinds, place, NONE, NONE, True)
            if not moved:
                return
            yield rows

    def _run(
        self, kinds: np.ndarray, place: int, rows: np.ndarray, actions: np.ndarray, once: bool
    ) -> tuple[int, int, np.ndarray]:
        """Make a member's moves, and ask those after it until none is left, or just `once`.

        Returns the number of decisions, and the last member to move with its rows.
        """
        games = self.games
        referee = self.referee
        waiting = self._waiting
        decisions = 0
        choosers = np.zeros_like(self._choosers) if once else self._choosers
        round_log = games.round_log
        relay = _relay[games.spec, games.log.events is None, round_log is None]
        while True:
            started = time.perf_counter() if referee else 0
            outcome, following, count, in_kernel = relay(
                games.arrays(),
                self._playing,
                kinds,
                choosers,
                place,
                rows,
                actions,
                waiting,
                self._scratch,
                self._views,
            )
            decisions += in_kernel
            if referee and in_kernel:
                referee.clock(self._baseline_owners, time.perf_counter() - started, in_kernel)
            if round_log is not None:
                games.payoff.pay_logged(round_log, games.rewards)
            if outcome != MOVED:
                self._recover(outcome, place, rows, actions)
                place = following
                actions = NONE
            elif not count or (once and decisions):
                return decisions, place, rows
            else:
                place = following
                rows = waiting[:count].copy() if once else waiting[:count]
                actions = self._ask(place, rows)
                decisions += count

    def _recover(self, outcome: int, place: int, rows: np.ndarray, actions: np.ndarray) -> None:
        """Do what `loops.relay` could not: grow the log, or deal with an illegal action."""
        if outcome == loops.LOG_FULL:
            self.games.log.make_room()
        elif place == CALLER:
            self.games.step(rows, actions)
        elif not self.games.try_step(rows, actions):
            self._step_singly(place, rows, actions)

    def _start_game(self, place: int, row: int, seat: int) -> None:
        seed = derive_seed(int(self.games.policy_seeds[row]), SEAT, seat) >> 1  # fits an int64
        try:
            self._seated[row, seat] = self._members[place].new_game(seat, seed)
        except FAULTS as error:
            self._fault(place, row, error, seat)

    def _ask(self, place: int, rows: np.ndarray) -> np.ndarray:
        """A member's actions for these games; or none, if its answers had to be made one by one."""
        member = self._members[place]
        views = self.games.views(rows, member.reads_history)
        if member.remembers or not member.batched:
            answers = self._ask_singly(place, rows, views)
        else:
            try:
                ask = member.policy.act_batch
                answers = self._timed(place, ask, views, len(rows)) if self.referee else ask(views)
            except FAULTS as error:
                answers = self._find_faults(place, rows, views, error)
        try:
            return check_actions(answers, len(rows))
        except (ValueError, TypeError):
            pass
        self._step_singly(place, rows, answers)
        return NONE

    def _find_faults(
        self, place: int, rows: np.ndarray, views: Views, error: BaseException
    ) -> list[Any]:
        """Find the games that made a batch fail. If none fails alone, the first takes the blame."""
        if self.referee is None or isinstance(error, ConnectionError):
            raise error
        answers = self._ask_singly(place, rows, views) if len(rows) > 1 else [None]
        if not any(answer is _FAULTED for answer in answers):
            answers[0] = self._fault(place, rows[0], error)
        return answers

    def _ask_singly(self, place: int, rows: np.ndarray, views: Views) -> list[Any]:
        answers = []
        member = self._members[place]
        for index, row in enumerate(rows.tolist()):
            view = views.at(index)
            seated = self._seated[row, view.seat] if member.remembers else member
            try:
                if seated.batched:
                    alone = views if len(rows) == 1 else views[index : index + 1]
                    answers += list_answers(self._timed(place, seated.decide, alone, 1), 1)
                else:
                    answers.append(self._timed(place, seated.policy.act, view, 1))
            except FAULTS as error:
                answers.append(self._fault(place, row, error))
        return answers

    def _timed(self, place: int, method: Any, argument: Any, decisions: int) -> Any:
        if self.referee is None:
            return method(argument)
        started = time.perf_counter()
        answer = method(argument)
        self.referee.clock([self._owners[place]], time.perf_counter() - started, decisions)
        return answer

    def _step_singly(self, place: int, rows: np.ndarray, answers: Any) -> None:
        """The slow way, for answers among which are names or faults."""
        games = self.games
        moves = []
        try:
            answers = list_answers(answers, len(rows))
        except WrongAnswerError as error:
            answers = [error] * len(rows)
        for row, answer in zip(rows.tolist(), answers, strict=True):
            try:
                if answer is not _FAULTED:
                    moves.append((row, *check_answer(games.spec, games.states, answer, row)))
            except WrongAnswerError as error:
                self._fault(place, row, error)
        games.try_step(*np.array(moves, np.int64).reshape(-1, 3).T.copy())

    def _fault(self, place: int, row: int, error: BaseException, seat: int | None = None) -> Any:
        # A server that cannot be reached is not the fault of the policy that depends on it.
        if self.referee is not None and not isinstance(error, ConnectionError):
            self.referee.fault(self._owners[place], int(row), error)
            if not self.games.states["is_over"][row]:
                self.games.forfeit(row, seat)
            return _FAULTED
        if isinstance(error, WrongAnswerError):
            raise IllegalActionError(f"policy {self._members[place].name} {error}") from None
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
    reward: Reward = "margin",
) -> Seats:
    """Deal a game from each seed and seat the players, ready for `play` or `steps`.

    A seed decides a game's cards, and the policies' random choices. Games with one seed differ in
    those choices if their `rotations` do. With `starts`, the games go on from those, whose cards
    they keep. The log is kept if a player reads it, or with `keep_log`. `reward` is what adds up in
    `games.rewards`.
    """
    seeds = np.asarray(seeds, np.uint64)
    keep_log = keep_log or any(player.reads_history for player in players)
    spec = players[0].spec
    games = Games(spec, len(seeds), options, Payoff(spec, reward), keep_log)
    if starts is None:
        games.start(games.rows, seeds)
    else:
        games.load(games.rows, starts, seeds)
    if rotations is not None:
        games.policy_seeds[:] = derive_seeds(games.policy_seeds, rotations)
    seats = Seats(games, players, referee(games) if referee else None)
    seats.fill(games.rows, seating)
    return seats
