"""Playing a chunk: who is seated, who is at fault, how long each takes, and its limits."""

import collections
import contextlib
import dataclasses
import json
import signal
import threading
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.program import Program
from jailbreak_env.engine.game_array import Games
from jailbreak_env.engine.play import WrongAnswerError, deal
from jailbreak_env.engine.policy import Baseline, Player, as_player
from jailbreak_env.engine.rewards import offenders_of
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.records.record import logged_moves
from jailbreak_env.support.errors import describe_exception
from jailbreak_experiments.tournament import isolation
from jailbreak_experiments.tournament.schedule import DICE_STREAM, Chunk, Schedule, rotated

LONGEST_FAULT = 300  # characters kept of a fault that only forfeits
AGAIN_SECONDS = 0.05  # between alarms, if the first did not stop the policy

# What a chunk yields: the arrays of `blank_sheet`, and
#   conduct           as JSON, a `Conduct` for each entrant of the match
#   checksum          of all moves, if a resumed run has to compare them
#   logged, lengths   every game's moves end to end, if the schedule keeps them
Scoresheet = dict[str, np.ndarray]


@dataclasses.dataclass
class Conduct:
    """What is known of an entrant's play beside its scores."""

    seconds: float = 0
    decisions: float = 0  # those that were timed
    first_fault: str = ""
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def add(self, more: "Conduct") -> None:
        self.seconds += more.seconds
        self.decisions += more.decisions
        self.first_fault = self.first_fault or more.first_fault
        self.counts.update(more.counts)


class PolicyError(ValueError):
    """A policy raised, chose an illegal move, or ran out of time.

    `policy` is its name, `seed` the run's seed, `deal` the deal's number, and `position` the table
    that it faced, which `Game.from_position(position, **options)` restores.
    """

    def __init__(
        self,
        policy: str,
        problem: str,
        seed: int,
        deal: int,
        position: dict[str, Any],
        options: dict[str, Any],
    ) -> None:
        super().__init__(policy, problem, seed, deal, position, options)  # so that it pickles
        self.policy, self.seed, self.deal, self.position = policy, seed, deal, position
        self.options, self._problem = options, problem

    def __str__(self) -> str:
        return (
            f"policy {self.policy} {self._problem}\n"
            f"This was deal {self.deal} of seed {self.seed}. "
            "Game.from_position(position, **options) restores the decision:\n"
            f"options = {self.options}\nposition = {json.dumps(self.position)}"
        )


class Referee:
    """For games of the run with this seed. `deals` has the number of each row's deal."""

    def __init__(
        self,
        games: Games,
        players: Sequence[Player],
        seed: int,
        deals: np.ndarray,
        forfeits: bool = False,
    ) -> None:
        self._games, self._players, self._seed, self._deals = games, players, seed, deals
        self._forfeits = forfeits
        self._warm = [all(m.baseline >= 0 for m in each.members or [each]) for each in players]
        self.conduct = [Conduct() for _ in players]

    def clock(self, players: Sequence[int], seconds: float, decisions: int) -> None:
        for player in players:
            if self._warm[player]:  # a first call may have to load or compile something
                self.conduct[player].seconds += seconds
                self.conduct[player].decisions += decisions
            self._warm[player] = True

    def fault(self, player: int, row: int, error: BaseException) -> None:
        cause = None if isinstance(error, WrongAnswerError) else error
        problem, deal = describe_exception(cause) if cause else str(error), int(self._deals[row])
        if not self._forfeits:
            game = self._games.game(row)
            place = self._seed, deal, game.position(), game.options
            raise PolicyError(self._players[player].name, problem, *place) from cause
        if not self.conduct[player].first_fault:
            self.conduct[player].first_fault = f"in deal {deal}, {problem}"[:LONGEST_FAULT]


def is_opaque(entrant: Entrant) -> bool:
    """Whether only its play can show that it is still the same policy."""
    networks = (isolation.users_network(each.policy) for each in entrant.members or [entrant])
    return entrant.digest is None or any(network is not None for network in networks)


class Dealer:
    """Plays chunks in this process. Close it to stop the outside programs that it started.

    Whoever saw one game of a deal would know hidden cards in the next. So a policy that could
    remember gets a new copy, or another process, for each place in the lineup in each rotation.
    """

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._match = schedule, -1
        self._programs = isolation.Programs()  # of that match; they go on to its other deals
        self.close = self._programs.close

    def play(self, chunk: Chunk) -> Scoresheet:
        schedule, match = self._schedule, self._schedule.matches[chunk.match]
        policies = [schedule.entrants[entrant].policy for entrant in match.lineup]
        apart = [isolation.is_copied(policy) and not schedule.one_copy for policy in policies]
        # For each place in the lineup, the place whose copy of the policy plays it.
        owners = [k if apart[k] else match.lineup.index(one) for k, one in enumerate(match.lineup)]
        # Copies play one rotation after another, so that few of a large model exist at a time.
        rotations = match.rotations(chunk.start, chunk.stop)
        passes = np.hsplit(rotations, match.games_a_deal if any(apart) else 1)
        played, conduct = [], {entrant: Conduct() for entrant in match.entrants}
        for number, some in enumerate(passes):
            with contextlib.ExitStack() as stack:
                seated = {(number, place): policies[place] for place in owners}
                copies = list(seated.values())
                if not all(map(isolation.is_compiled, policies)):
                    stack.enter_context(isolation.one_at_a_time)
                    if chunk.match != self._match:
                        self.close()
                        self._match = chunk.match
                    stream = (DICE_STREAM, chunk.start, *[number] * any(apart))
                    dice = derive_seed(schedule.seed, *stream)
                    copies = stack.enter_context(isolation.isolated(seated, dice, self._programs))
                played.append(self._play_pass(chunk, some, owners, copies, conduct))
        notes = json.dumps([vars(each) for each in conduct.values()])
        return self._scoresheet(chunk, played) | {"conduct": np.array(notes)}

    def _play_pass(
        self,
        chunk: Chunk,
        rotations: np.ndarray,
        owners: list[int],
        copies: list[Any],
        conduct: Mapping[int, Conduct],
    ) -> Games:
        """Play the games at `rotations[deal, game]`, and add to what is known of each entrant."""
        schedule, match = self._schedule, self._schedule.matches[chunk.match]
        places, seating = np.unique(owners, return_inverse=True)
        seated = [(match.lineup[place], copy) for place, copy in zip(places, copies, strict=True)]
        players = [self._seat(one, policy, conduct[one].counts) for one, policy in seated]
        counted = [_counts(policy) for policy in copies]
        deals = np.arange(len(rotations)).repeat(rotations.shape[1])
        judged = players, schedule.seed, match.first_deal + chunk.start + deals, schedule.forfeits
        seats = deal(
            players,
            match.options,
            schedule.deal_seeds(chunk)[deals],
            rotated(seating)[rotations.ravel()],
            rotations=rotations.ravel(),
            referee=lambda games: Referee(games, *judged),
            keep_log=self._keeps_log(chunk),
        )
        seats.play(last=0 if schedule.ration else None)
        referee: Any = seats.referee
        for (entrant, policy), noted, before in zip(seated, referee.conduct, counted, strict=True):
            noted.counts = _counts(policy)
            noted.counts.subtract(before)
            conduct[entrant].add(noted)
        return seats.games

    def _seat(self, entrant: int, policy: Any, counts: collections.Counter[str]) -> Player:
        """Limits bind the entrants that were listed, and not the opponents that measure them."""
        schedule, seconds = self._schedule, self._schedule.conditions.time_limit
        spec, name = schedule.spec, schedule.entrants[entrant].name
        player, is_bound = as_player(policy, spec, name=name), entrant < schedule.listed
        if is_bound and seconds and isinstance(policy, Program):
            policy.time_limit = seconds  # it knows not to count its own start
        elif is_bound and seconds and not isolation.is_compiled(policy):
            player = as_player(Limited(player, seconds), spec, name=name)
        if is_bound and schedule.ration:
            player = as_player(Rationed(player, schedule.ration, counts), spec, name=name)
        return player

    def _keeps_log(self, chunk: Chunk) -> bool:
        """For records, or because a resumed run would play this match again and compare."""
        schedule = self._schedule
        entrants = (schedule.entrants[each] for each in schedule.matches[chunk.match].entrants)
        is_checked = schedule.conditions.resume is not None and any(map(is_opaque, entrants))
        return schedule.keep_moves or is_checked

    def _scoresheet(self, chunk: Chunk, played: list[Games]) -> Scoresheet:
        schedule, parts = self._schedule, [self._figures(games) for games in played]
        sheet = {
            name: np.stack([part[name] for part in parts], axis=1).reshape(
                chunk.stop - chunk.start, -1, *first.shape[1:]
            )
            for name, first in parts[0].items()
        }
        if self._keeps_log(chunk):
            logs = (games.log.of(row) for row in range(len(played[0])) for games in played)
            moves = [logged_moves(schedule.spec, events) for events in logs]
            sheet["checksum"] = np.array(zlib.crc32(np.concatenate(moves).astype("<i8").tobytes()))
            if schedule.keep_moves:
                sheet |= {"logged": np.concatenate(moves), "lengths": np.array([*map(len, moves)])}
        return sheet

    def _figures(self, games: Games) -> dict[str, np.ndarray]:
        spec, states = games.spec, games.states
        figures = {name: rates.astype(float) for name, rates in spec.tallies(states).items()}
        figures |= {"scores": states["scores"][:, : games.num_players]}
        if self._schedule.forfeits:
            figures["offenders"] = offenders_of(states)
            figures["paid"] = games.rewards / abs(spec.point_value)
        return figures | {"truncated": states["truncated"]}


def _counts(policy: Any) -> collections.Counter[str]:
    """What a policy counts of itself in `counts`, such as a language model's invalid replies."""
    found = getattr(policy, "counts", None)
    items = found.items() if isinstance(found, Mapping) else ()
    return collections.Counter({k: n for k, n in items if isinstance(k, str) and type(n) is int})


class Rationed:
    """A slow player, not asked forced moves. After `ration` others, `random` plays for it."""

    def __init__(self, player: Player, ration: int, counts: collections.Counter[str]) -> None:
        self._player, self._ration, self._counts = player, ration, counts
        if player.remembers:  # having this method would cost any other player its batches
            self.new_game = lambda *game: Rationed(player.new_game(*game), ration, counts)

    def act_batch(self, views: Views) -> list[Any]:
        answers = Baseline("random").act_batch(views).tolist()
        choices = np.flatnonzero(np.count_nonzero(views.action_mask, axis=1) > 1)
        asked = choices[: self._ration - self._counts["decisions_asked"]]
        if len(asked):
            for place, answer in zip(asked, self._player.decide(views[asked]), strict=True):
                answers[place] = answer
        self._counts.update(decisions_asked=len(asked), moves_by_random=len(choices) - len(asked))
        return answers


class Limited:
    """A player under a time limit. Having `new_game`, it is asked for one decision at a time."""

    def __init__(self, player: Player, seconds: float) -> None:
        self._player, self._seconds = player, seconds

    def new_game(self, seat: int, seed: int) -> "Limited":
        seated = _within(self._seconds, lambda: self._player.new_game(seat, seed))
        return Limited(seated, self._seconds)

    def act_batch(self, views: Views) -> Any:
        return _within(self._seconds, lambda: self._player.decide(views))


class _Alarm(BaseException):
    """Not an Exception, which the policy might catch."""


def _within(seconds: float, call: Callable[[], Any]) -> Any:
    """Time that Numba takes to compile or load a kernel is not the policy's, and does not count.

    Only a main thread on Unix can be interrupted. Elsewhere a late answer is refused when it comes.
    """
    compiling, started = event.TimingListener(), time.perf_counter()

    late = TimeoutError(f"it gave no answer within the time limit of {seconds:g} s")
    can_ring = (
        hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    )
    running = True

    def is_late() -> bool:
        excused = compiling.duration if compiling.done else 0
        return time.perf_counter() - started - excused > seconds

    def ring(_number: int, _frame: Any) -> None:
        if running and is_late() and not global_compiler_lock.is_locked():
            raise _Alarm

    with event.install_listener("numba:compiler_lock", compiling), contextlib.ExitStack() as undo:
        try:
            if can_ring:
                undo.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, ring))
                undo.callback(
                    signal.setitimer, signal.ITIMER_REAL, *signal.getitimer(signal.ITIMER_REAL)
                )
                signal.setitimer(signal.ITIMER_REAL, seconds, AGAIN_SECONDS)
            answer = call()
        except _Alarm as alarm:
            raise late.with_traceback(alarm.__traceback__) from None
        finally:
            running = False
    if is_late():
        raise late
    return answer
