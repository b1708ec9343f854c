"""The base of the policies whose kernels read this game's state, and so can play no other."""

import hashlib
from collections.abc import Sequence

import numpy as np

from jailbreak_env.engine.policy import BatchPolicy
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.one_am.game import SPEC


class OneAmPolicy(BatchPolicy):
    @property
    def digest(self) -> str:
        """A SHA-256 of all but the seed that decides this policy's play."""
        return hashlib.sha256(" ".join(map(str, self._settings())).encode()).hexdigest()

    def check_game(self, spec: GameSpec) -> None:
        if spec is not SPEC:
            raise ValueError(
                f"{type(self).__name__.lower()} plays {SPEC.title}, not {spec.title}, "
                f"whose baselines are {', '.join(spec.baselines)}"
            )

    def act_batch(self, views: Views | Sequence[BaseView] | BaseView) -> np.ndarray:
        return self._choose(self._checked(views))

    def _settings(self) -> tuple[object, ...]:
        """The released name, which stands for the frozen code, then the weights and budgets."""
        raise NotImplementedError

    def _choose(self, views: Views) -> np.ndarray:
        raise NotImplementedError
