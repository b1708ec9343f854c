"""Beliefs about the hidden hands, learned from self-play, and worlds that are drawn by them."""

import dataclasses
import functools
from pathlib import Path
from typing import Self

import numpy as np

from jailbreak_agents import legacy
from jailbreak_agents.networks.checkpoint import read_tensors
from jailbreak_agents.networks.trained import weights_digest
from jailbreak_agents.search.evidence import gather
from jailbreak_agents.search.metropolis import draw_worlds
from jailbreak_env.engine.log import EventLog


@dataclasses.dataclass(frozen=True)
class Beliefs:
    """Hands that fit what their seats did. `experiments/fit_beliefs.py` fits the weights.

    The log-odds of a hand over a uniform deal are bilinear: in the `evidence` about its seat, and
    in the hand's own features.
    """

    by_value: np.ndarray  # [ON_VALUE, LEVELS]
    by_hand: np.ndarray  # [ON_HAND, the rest of HAND]
    reads_history = True

    @property
    def settings(self) -> tuple[object, ...]:
        return legacy.BELIEFS_DIGEST_PREFIX, weights_digest("beliefs", vars(self))

    def slopes(self, on_values: np.ndarray, on_hands: np.ndarray) -> np.ndarray:
        """From the evidence about seats, the log-odds that each feature of HAND adds."""
        by_value = (on_values @ self.by_value).reshape(*on_hands.shape[:-1], -1)
        return np.concatenate([by_value, on_hands @ self.by_hand], axis=-1)

    def worlds(self, view: np.ndarray, log: EventLog, seeds: np.ndarray) -> np.ndarray:
        *evidence, passed_up = gather(view, log.of(0))
        return draw_worlds(view, self.slopes(*evidence), passed_up, seeds)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**read_tensors(path))


@functools.cache
def shipped_beliefs() -> Beliefs:
    """Those that were fitted to the self-play of `champion-v1`."""
    return Beliefs.read(Path(__file__).parents[1] / "weights" / "beliefs-v1.safetensors")
