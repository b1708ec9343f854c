"""Self-play for Stable-Baselines3: one learner, against frozen snapshots of its past."""

from typing import Any

import numpy as np

from jailbreak_agents.sb3.vec_env import JailbreakVecEnv
from jailbreak_env.engine.play import CALLER
from jailbreak_env.engine.policy import Policy, as_player
from jailbreak_env.engine.solo import Solo
from jailbreak_env.kernels.chance import SEAT, derive_seeds


class PoolSolo(Solo):
    """Each game draws a snapshot for each opponent's seat, and keeps it to its end."""

    def seating(self, rows: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        draws = derive_seeds(derive_seeds(seeds, SEAT)[:, None], np.arange(self.games.num_players))
        seating = (draws.reshape(len(rows), -1) % len(self.seats.players)).astype(np.int64)
        seating[np.arange(len(rows)), self.learners[rows]] = CALLER
        return seating


class PoolVecEnv(JailbreakVecEnv):
    _engine = PoolSolo

    def __init__(self, num_envs: int, size: int, **options: Any) -> None:
        super().__init__(num_envs, **options)
        self._size, self._added = size, 0

    def add_snapshot(self, policy: Policy) -> None:
        """Once the pool is full, the newcomer takes over from the oldest, in its games too."""
        slot, players = self._added % self._size, self._solo.seats.players
        players[slot : slot + 1] = [as_player(policy, self._solo.spec)]
        self._solo.seats.set_players(players)
        self._added += 1
