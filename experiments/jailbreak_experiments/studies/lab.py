"""The games that the studies are drawn from."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jailbreak_agents.registry import Entrant, resolve
from jailbreak_env.engine.play import deal
from jailbreak_env.engine.policy import BatchPolicy, Player, as_player
from jailbreak_env.engine.rewards import win_shares
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.one_am.state import LEADER
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import check_seed
from jailbreak_env.support.progress import Progress
from jailbreak_experiments.intervals import ERROR, mean_of, share_of
from jailbreak_experiments.reports.table import one_line
from jailbreak_experiments.tournament.isolation import is_copied, isolated
from jailbreak_experiments.tournament.referee import Referee
from jailbreak_experiments.tournament.run import run_schedule
from jailbreak_experiments.tournament.schedule import DICE_STREAM, Match, Schedule, deal_seeds

BATCH = 500  # games in play at a time


class Rounds(NamedTuple):
    """Games with one policy in every seat, observed round by round."""

    leaders: np.ndarray  # [deal, round, seat]: in the opening hand
    points: np.ndarray  # [deal, round, seat]
    daybreaks: np.ndarray  # [deal]: the share of its rounds that daybreak ended
    decisions: np.ndarray  # [deal]

    @property
    def wins(self) -> np.ndarray:
        """Each seat's share of the win, at `[deal, seat]`."""
        return win_shares(SPEC, self.points.sum(axis=1))


class Lab:
    """Policies from weakest to strongest. All play the arena's deals for this seed."""

    def __init__(self, entrants: Sequence[Entrant], seed: int) -> None:
        self.entrants = [resolve(each, SPEC, name=one_line(each.name)) for each in entrants]
        if len({each.name for each in entrants}) < len(entrants):
            raise ValueError("a study takes each policy once")
        self.seed, self.strongest = check_seed(seed), self.entrants[-1]
        self._played: dict[tuple[Any, ...], Rounds] = {}  # for studies that need the same games

    def self_play(self, entrant: Entrant, deals: int, **options: Any) -> Rounds:
        """One game for each deal. Rotating identical policies would add nothing."""
        options = SPEC.check_options(options)
        key, size = (entrant.name, deals, *options.values()), options["num_players"]
        if key in self._played:
            return self._played[key]
        # A policy that could remember gets a copy, or a process, for each seat.
        seats = dict.fromkeys(range(size if is_copied(entrant.policy) else 1), entrant.policy)
        parts, programs = [], dict[Any, Any]()
        with contextlib.ExitStack() as stack:
            stack.callback(lambda: [program.close() for program in programs.values()])
            bar = stack.enter_context(Progress(f"games of {entrant.name}, {size} players", deals))
            for start in range(0, deals, BATCH):
                stop = min(start + BATCH, deals)
                with isolated(seats, derive_seed(self.seed, DICE_STREAM, start), programs) as own:
                    players = [as_player(each, SPEC, name=entrant.name) for each in own.values()]
                    parts.append(self._observe(players, options, start, stop))
                bar.advance(stop - start)
        return self._played.setdefault(key, Rounds(*map(np.concatenate, zip(*parts, strict=True))))

    def duel(
        self, one: Entrant, among: Entrant, deals: int, error: float = ERROR, **options: Any
    ) -> dict[str, Any]:
        """The arena's figures for one seat among copies of another policy."""
        size = options["num_players"]
        match = Match((0, *[1] * (size - 1)), SPEC.check_options(options))
        played = run_schedule(Schedule(SPEC, "duel", (one, among), 2, (match,), deals, self.seed))
        return (
            {"policy": one.name, "players": size}
            | share_of(played.by_deal("win_share", 0, [0]), error=error).under("win_share")
            | mean_of(played.by_deal("margin", 0, [0])).under("margin")
        )

    def _observe(
        self, players: list[Player], options: Mapping[str, Any], start: int, stop: int
    ) -> Rounds:
        size = options["num_players"]
        seats = deal(
            *(players, options, deal_seeds(self.seed, start, stop), np.arange(size) % len(players)),
            referee=lambda games: Referee(games, players, self.seed, start + games.rows),
            keep_log=True,
        )
        states = seats.games.states
        leaders = np.zeros((len(states), options["rounds"], size), np.int16)
        points, rounds = np.zeros_like(leaders), states["round"].copy()
        leaders[:, 0] = states["hands"][:, :size, LEADER]
        for rows in seats.steps():
            before, dealt = rounds[rows], states["round"][rows] != rounds[rows]
            scored = states["is_over"][rows] | dealt
            points[rows[scored], before[scored] - 1] = states["points"][rows[scored], :size]
            leaders[rows[dealt], before[dealt]] = states["hands"][rows[dealt], :size, LEADER]
            rounds[rows] = states["round"][rows]
        daybreaks = states["daybreaks"] / states["rounds"]
        return Rounds(leaders, points, daybreaks, seats.games.log.lengths.astype(float))


class Denied(BatchPolicy):
    """A player that is shown some actions as illegal in one phase, and so picks among the rest."""

    def __init__(self, player: Player, phase: int, actions: Sequence[int]) -> None:
        super().__init__(0)
        self.player, self.phase, self.actions = player, phase, actions
        if player.remembers:  # having this method would cost any other player its batches
            self.new_game = self._for_one_game

    def act_batch(self, views: Views) -> Any:
        states = copy_array(views.states)
        forbidden = np.zeros(64 * states["legal"].shape[1], bool)
        forbidden[self.actions] = True
        words = np.packbits(forbidden, bitorder="little").view("<i8")
        states["legal"][states["phase"] == self.phase] &= ~words
        return self.player.decide(Views(views.spec, states, views.options, views.seeds, views.log))

    def _for_one_game(self, seat: int, seed: int) -> "Denied":
        return Denied(self.player.new_game(seat, seed), self.phase, self.actions)
