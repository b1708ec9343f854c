"""The games that the studies need: self-play seen round by round, and one policy among another."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env.engine.moves import WrongAnswerError, check_answer, list_answers
from jailbreak_env.engine.play import Seats
from jailbreak_env.engine.policy import BatchPolicy, Player
from jailbreak_env.engine.rewards import win_shares
from jailbreak_env.engine.view import Views
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.one_am.state import LEADER
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import check_seed
from jailbreak_env.support.progress import Progress
from jailbreak_experiments.collection import deal_blocks
from jailbreak_experiments.reports.table import one_line
from jailbreak_experiments.tournament.run import run_schedule
from jailbreak_experiments.tournament.schedule import DEAL_STREAM, POLICY_STREAM, Match, Schedule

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
    """Plays the games of the studies, all on the arena's deals for one seed.

    Args:
        entrants: the policies to study, from weakest to strongest.
        seed: decides the cards and the policies' random choices.
    """

    def __init__(self, entrants: Sequence[Entrant], seed: int) -> None:
        self.entrants = [resolve(each, SPEC, name=one_line(each.name)) for each in entrants]
        if len({each.name for each in entrants}) < len(entrants):
            raise ValueError("a study takes each policy once")
        self.seed = check_seed(seed)
        self.strongest = self.entrants[-1]
        self._played: dict[tuple[object, ...], Rounds] = {}  # for studies that need the same games

    def self_play(self, entrant: Entrant, deals: int, **options: Any) -> Rounds:
        """Play each deal once with one policy in every seat. Rotating would add nothing.

        Args:
            entrant: the policy.
            deals: how many.
            options: rule options.

        Returns:
            How each round began and ended.
        """
        options = SPEC.check_options(options)
        key = (entrant.name, deals, *options.values())
        if key in self._played:
            return self._played[key]
        numbers = np.split(np.arange(deals), range(BATCH, deals, BATCH))
        streams = (DEAL_STREAM, POLICY_STREAM)
        blocks = deal_blocks([entrant], SPEC, options, self.seed, streams, numbers, rotate=False)
        bar = Progress(f"games of {entrant.name}, {options['num_players']} players", deals)
        parts = []
        with contextlib.closing(blocks), bar:
            for seats, seeds in blocks:
                parts.append(_observe(seats, options["rounds"]))
                bar.advance(len(seeds))
        self._played[key] = Rounds(*map(np.concatenate, zip(*parts, strict=True)))
        return self._played[key]

    def among(
        self, one: Entrant, others: Entrant, deals: int, **options: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Play one seat of a policy among copies of another, as the arena does.

        Args:
            one: the policy that sits alone.
            others: the policy in the other seats.
            deals: how many. Each is played from every seat.
            options: rule options, with `num_players`.

        Returns:
            The lone policy's win share and its margin, each at `[deal]`.
        """
        match = Match((0, *[1] * (options["num_players"] - 1)), SPEC.check_options(options))
        played = run_schedule(Schedule(SPEC, "field", (one, others), 2, (match,), deals, self.seed))
        return played.by_deal("win_share", 0, [0]), played.by_deal("margin", 0, [0])


def _observe(seats: Seats, count: int) -> Rounds:
    """Play games of so many rounds, and note how each round begins and ends."""
    states = seats.games.states
    size = seats.games.num_players
    leaders = np.zeros((len(states), count, size), np.int16)
    points = np.zeros_like(leaders)
    rounds = states["round"].copy()  # before each step, counted from 1
    leaders[:, 0] = states["hands"][:, :size, LEADER]
    for rows in seats.steps():
        before = rounds[rows]
        dealt = states["round"][rows] != before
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
        self.player = player
        self.phase = phase
        self.actions = actions
        if player.remembers:  # having this method would cost any other player its batches
            self.new_game = self._for_one_game

    def act_batch(self, views: Views) -> Any:
        states = copy_array(views.states)
        forbidden = np.zeros(64 * states["legal"].shape[1], bool)
        forbidden[self.actions] = True
        words = np.packbits(forbidden, bitorder="little").view("<i8")
        rows = np.flatnonzero(states["phase"] == self.phase)
        states["legal"][rows] &= ~words
        masked = Views(views.spec, states, views.options, views.seeds, views.log)
        answers = list_answers(self.player.decide(masked), len(views))
        for row in rows.tolist():  # the real game would accept a forbidden move
            action, _ = check_answer(views.spec, views.states, answers[row], row)
            if forbidden[action]:
                raise WrongAnswerError(
                    f"chose '{views.spec.action_names[action]}', which this study forbids. "
                    "It needs a policy that chooses among legal_actions()"
                )
        return answers

    def _for_one_game(self, seat: int, seed: int) -> "Denied":
        return Denied(self.player.new_game(seat, seed), self.phase, self.actions)
