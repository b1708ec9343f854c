"""The games that the self-play trainer learns from, and the advantages of their decisions."""

from typing import Any, NamedTuple

import numpy as np

from jailbreak_agents.training.settings import SelfPlaySettings
from jailbreak_env import Batch
from jailbreak_env.engine.observations import whole_table
from jailbreak_env.engine.solo import Solo
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.kernels.compile import kernel


class Turn(NamedTuple):
    """One row a game: the decision to make, and what the move before it brought."""

    observations: np.ndarray
    masks: np.ndarray
    hands: np.ndarray  # the other seats' cards, for the critic
    seats: np.ndarray
    rewards: np.ndarray  # [games, seats]
    ended: np.ndarray


class Games:
    """The games of all table sizes as one batch. Against `opponents`, only one seat is shown."""

    def __init__(self, settings: SelfPlaySettings, seed: int) -> None:
        self._spec, self._seats = settings.spec, max(settings.players)
        self._parts = np.array_split(np.arange(settings.games), len(settings.players))
        self._tables: list[Any] = []
        first = []
        for players, part in zip(settings.players, self._parts, strict=True):
            options = {"game": settings.game, "reward": settings.reward, **settings.table(players)}
            if settings.opponents:
                solo = Solo(len(part), opponents=settings.opponents, **options)
                solo.reset(derive_seed(seed, players))
                self._tables.append(solo)
                first.append(self._solo_turn(solo, np.zeros(len(part))))
            else:
                self._tables.append(Batch(len(part), full_state=True, **options))
                first.append(self._batch_turn(self._tables[-1].reset(derive_seed(seed, players))))
        self.turn = _joined(first)

    def step(self, actions: np.ndarray) -> Turn:
        self.turn = _joined(
            [
                self._solo_turn(table, table.step(actions[part]))
                if isinstance(table, Solo)
                else self._batch_turn(table.step(actions[part]))
                for table, part in zip(self._tables, self._parts, strict=True)
            ]
        )
        return self.turn

    def _batch_turn(self, step: Any) -> Turn:
        ended = step.terminated | step.truncated
        rewards, hands = self._padded(step.rewards), self._hands(step.state)
        return Turn(step.observation, step.action_mask, hands, step.to_move, rewards, ended)

    def _solo_turn(self, solo: Solo, rewards: np.ndarray) -> Turn:
        ended = solo.ended
        solo.restart(np.flatnonzero(ended))
        observations, masks = solo.observe()
        hands = self._hands(whole_table(self._spec, solo.games.states, observations))
        seats = np.zeros(len(ended), np.int64)
        return Turn(observations, masks, hands, seats, self._padded(rewards[:, None]), ended)

    def _hands(self, state: np.ndarray) -> np.ndarray:
        return state[:, self._spec.observation.size :][:, self._spec.hidden.slices["hands"]]

    def _padded(self, rewards: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(rewards), self._seats), np.float32)
        padded[:, : rewards.shape[1]] = rewards
        return padded


def _joined(turns: list[Turn]) -> Turn:
    return Turn(*map(np.concatenate, zip(*turns, strict=True)))


@kernel
def advantages_by_seat(
    seats: np.ndarray, values: np.ndarray, rewards: np.ndarray, ended: np.ndarray, decay: float
) -> tuple[np.ndarray, np.ndarray]:
    """Undiscounted GAE along each seat's own decisions. Arrays are `[steps, games]`.

    A decision is paid all that its seat receives until that seat decides again. Each seat's last
    decision in an unfinished game has no successor yet: it serves only as the bootstrap for the
    one before, and is flagged False in the second result.
    """
    steps, games, players = rewards.shape
    advantages = np.zeros((steps, games), np.float32)
    complete = np.zeros((steps, games), np.bool_)
    for game in range(games):
        ahead = np.full(players, np.nan)  # each seat's lambda-return from here on, if known
        for step in range(steps - 1, -1, -1):
            for seat in range(players):
                ahead[seat] = rewards[step, game, seat] + (0 if ended[step, game] else ahead[seat])
            seat, value = seats[step, game], values[step, game]
            if not np.isnan(ahead[seat]):
                complete[step, game] = True
                advantages[step, game] = ahead[seat] - value
            ahead[seat] = value + decay * advantages[step, game]
    return advantages, complete
