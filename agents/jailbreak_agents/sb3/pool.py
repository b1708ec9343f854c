"""Self-play for Stable-Baselines3: one learner, against frozen snapshots of its past."""

import numpy as np

from jailbreak_agents.sb3.vec_env import JailbreakVecEnv
from jailbreak_env.engine.games import CALLER
from jailbreak_env.engine.policy import Policy
from jailbreak_env.engine.solo import Solo
from jailbreak_env.kernels.chance import SEAT, derive_seeds


class PoolSolo(Solo):
    """Each game draws a snapshot for each opponent's seat, and keeps it to its end."""

    lineups: np.ndarray

    def _take_seats(self, rows: np.ndarray, seeds: np.ndarray) -> None:
        super()._take_seats(rows, seeds)
        draws = derive_seeds(derive_seeds(seeds, SEAT)[:, None], np.arange(self.players))
        self.lineups[rows] = draws.reshape(len(rows), self.players) % len(self._policies)
        self.lineups[rows, self.seats[rows]] = CALLER

    def _seating(self) -> np.ndarray:
        return self.lineups


class PoolVecEnv(JailbreakVecEnv):
    _engine = PoolSolo
    _solo: PoolSolo

    def open_pool(self, size: int) -> None:
        self._size, self._added = size, 0
        self._solo._policies = []
        self._solo.lineups = np.zeros((self.num_envs, self._solo.players), np.int64)

    def add_snapshot(self, policy: Policy) -> None:
        """Once the pool is full, the newcomer takes over from the oldest, in its games too."""
        slot = self._added % self._size
        self._solo._policies[slot : slot + 1] = [policy]
        self._added += 1
