"""The games that self-play learns from: all table sizes as one batch, in a network's terms."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from jailbreak_agents.algorithms.learner_settings import LearnerSettings
from jailbreak_agents.features.encoding import MIRRORED_HANDS
from jailbreak_agents.features.prospects import round_rewards
from jailbreak_agents.networks.inputs import NO_HISTORY, Design, Moves, input_arrays
from jailbreak_agents.networks.modules import Inputs, as_inputs
from jailbreak_env.engine.batch import Batch
from jailbreak_env.engine.observations import whole_table
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.rewards import Reward
from jailbreak_env.engine.solo import Solo
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.one_am.encoding import HIDDEN
from jailbreak_env.one_am.state import VALUES


class Decisions(NamedTuple):
    """The decision that each game waits for."""

    inputs: Inputs  # of the network
    moves: Moves  # the legal ones, with their actions as the game numbers them
    seats: np.ndarray  # [games]: who is to move
    state: Tensor | None  # [games, size]: the true state, if the settings need it


class Feedback(NamedTuple):
    """What one move in each game brought about."""

    rewards: np.ndarray  # [games, seats]
    terminated: np.ndarray  # [games]: the episode has ended
    truncated: np.ndarray  # [games]: it was cut short


class TrainingGames:
    """Games that advance together, and restart when they end.

    Args:
        settings: The table sizes, which share the games evenly, and the rules.
        design: What the network reads. If it values moves, each round is an episode of its own.
        opponent: Plays all seats but the learner's, which is then shown as seat 0. With None, the
            learner plays every seat.
        seed: Decides the deals.
        device: Where the tensors are put.
        reward: The user's own function, if the settings name one.
    """

    def __init__(
        self,
        settings: LearnerSettings,
        design: Design,
        opponent: Player | None,
        seed: int,
        device: torch.device,
        reward: Reward | None = None,
    ) -> None:
        self.design = design
        self._settings = settings
        self._device = device
        self._rows = np.array_split(np.arange(settings.games), len(settings.players))
        self._groups: list[_EverySeat | _OneSeat | _ByRound] = []  # one for each table size
        for players, rows in zip(settings.players, self._rows, strict=True):
            arguments = {
                "game": settings.game,
                "reward": settings.reward if reward is None else reward,
                "history": design.history,
                **settings.table(players),
            }
            group_seed = derive_seed(seed, players)
            group: _EverySeat | _OneSeat
            if opponent is None:
                group = _EverySeat(len(rows), group_seed, settings.needs_state, arguments)
            else:
                group = _OneSeat(len(rows), group_seed, settings.needs_state, arguments, opponent)
            if design.scores_are_values:
                self._groups.append(_ByRound(group, settings, players))
            else:
                self._groups.append(group)

    def observe(self) -> Decisions:
        """The decision that each game waits for."""
        seen = _concatenate([group.observe() for group in self._groups])
        arrays, moves = input_arrays(self.design, seen.observations, seen.masks, seen.histories)
        state = None
        if self._settings.needs_state:
            mirrored = _mirror_like(seen.states, arrays["observation"])
            state = torch.from_numpy(mirrored).to(self._device)
        return Decisions(as_inputs(arrays, self._device), moves, seen.seats, state)

    def step(self, actions: np.ndarray) -> Feedback:
        """Make a move in each game, given `[games]` actions as the game numbers them."""
        games = len(actions)
        rewards = np.zeros((games, max(self._settings.players)), np.float32)
        terminated = np.zeros(games, bool)
        truncated = np.zeros(games, bool)
        for group, rows in zip(self._groups, self._rows, strict=True):
            feedback = group.step(actions[rows])
            seats = feedback.rewards.shape[1]
            rewards[rows, :seats] = feedback.rewards
            terminated[rows] = feedback.terminated
            truncated[rows] = feedback.truncated
        return Feedback(rewards, terminated, truncated)


class _Seen(NamedTuple):
    """The movers' arrays as an environment gives them, in memory that its next step may reuse."""

    observations: np.ndarray
    masks: np.ndarray
    histories: np.ndarray  # empty unless asked for
    states: np.ndarray  # likewise
    seats: np.ndarray


_NO_STATES = np.zeros((0, 0), np.float32)


def _concatenate(groups: list[_Seen]) -> _Seen:
    if len(groups) == 1:
        return groups[0]
    return _Seen(*(np.concatenate(arrays) for arrays in zip(*groups, strict=True)))


def _mirror_like(states: np.ndarray, observations: np.ndarray) -> np.ndarray:
    """True states, mirrored in the games whose observations the network gets mirrored.

    A state begins with the observation. The mirror takes only lopsided hands, so it has been
    applied exactly where the two differ.
    """
    size = observations.shape[1]
    rows = np.flatnonzero((states[:, :size] != observations).any(axis=1))
    states = states.copy()
    if len(rows) == 0:
        return states
    hidden = states[rows, size:]
    hands = hidden[:, HIDDEN.slices["hands"]]
    hands[:] = hands[:, MIRRORED_HANDS]
    # A card of the deck is given as its value / 8. A leader is 9 / 8, and no card is 0.
    deck = hidden[:, HIDDEN.slices["deck"]]
    is_numbered = (deck > 0) & (deck <= 1)
    deck[:] = np.where(is_numbered, (VALUES + 1) / VALUES - deck, deck)
    states[rows, :size] = observations[rows]
    states[rows, size:] = hidden
    return states


class _EverySeat:
    """Games of one table size, in which the learner plays every seat."""

    def __init__(self, games: int, seed: int, full_state: bool, arguments: dict[str, Any]) -> None:
        self._batch = Batch(games, full_state=full_state, reuse_buffers=True, **arguments)
        self._step = self._batch.reset(seed)
        self._has_history = arguments["history"] > 0

    @property
    def totals(self) -> np.ndarray:
        """`[games, seats]` points after the last step, before any restart."""
        return self._step.scores

    def observe(self) -> _Seen:
        step = self._step
        histories = step.history if self._has_history else NO_HISTORY
        states = _NO_STATES if step.state is None else step.state
        return _Seen(step.observation, step.action_mask, histories, states, step.to_move)

    def step(self, actions: np.ndarray) -> Feedback:
        self._step = self._batch.step(actions)
        return Feedback(self._step.rewards, self._step.terminated, self._step.truncated)


class _OneSeat:
    """Games of one table size against an opponent. Seats are counted from the learner's."""

    def __init__(
        self, games: int, seed: int, full_state: bool, arguments: dict[str, Any], opponent: Player
    ) -> None:
        self._solo = Solo(games, opponents=opponent, **arguments)
        self._solo.reset(seed)
        self._full_state = full_state
        self.totals = np.zeros((games, self._solo.games.num_players), np.int64)  # as `_EverySeat`

    def observe(self) -> _Seen:
        solo = self._solo
        observations, masks = solo.observe()
        histories = NO_HISTORY
        if solo.history:
            histories = observations["history"]
            observations = observations["observation"]
        states = _NO_STATES
        if self._full_state:
            states = whole_table(solo.spec, solo.games.states, observations)
        return _Seen(observations, masks, histories, states, np.zeros(len(masks), np.int64))

    def step(self, actions: np.ndarray) -> Feedback:
        solo = self._solo
        rewards = solo.step(actions)
        ended = solo.ended
        truncated = solo.truncated
        players = solo.games.num_players
        seats = (solo.learners[:, None] + np.arange(players)) % players
        self.totals = np.take_along_axis(solo.games.states["scores"], seats, axis=1)
        solo.restart(np.flatnonzero(ended))
        return Feedback(rewards[:, None], ended & ~truncated, truncated)


class _ByRound:
    """Makes each round of some games an episode, which pays what `round_rewards` says."""

    def __init__(
        self, games: _EverySeat | _OneSeat, settings: LearnerSettings, players: int
    ) -> None:
        self._games = games
        self._for_win = settings.reward == "win"
        self._rounds = settings.spec.check_options(settings.table(players))["rounds"]
        self._totals_before = np.zeros_like(games.totals)  # as each game's round began
        self._rounds_played = np.zeros(len(games.totals), np.int64)

    def observe(self) -> _Seen:
        return self._games.observe()

    def step(self, actions: np.ndarray) -> Feedback:
        feedback = self._games.step(actions)
        before = self._totals_before
        after = self._games.totals
        ended = (after != before).any(axis=1)  # every round gives somebody points
        self._rounds_played += ended

        rewards = np.zeros_like(feedback.rewards)
        if ended.any():
            rounds_left = np.where(feedback.terminated, 0, self._rounds - self._rounds_played)
            earned = round_rewards(before[ended], after[ended], rounds_left[ended], self._for_win)
            rewards[ended] = earned[:, : rewards.shape[1]]

        restarted = feedback.terminated | feedback.truncated
        self._totals_before = np.where(restarted[:, None], 0, after)
        self._rounds_played[restarted] = 0
        return Feedback(rewards, ended, feedback.truncated & ~ended)
