"""A native Stable-Baselines3 VecEnv."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from jailbreak_env.adapters.spaces import learner_space
from jailbreak_env.engine.game_array import row_seeds
from jailbreak_env.engine.rewards import MASK_ADVICE
from jailbreak_env.engine.solo import Solo, observation_at
from jailbreak_env.support.copies import OwnsMemory
from jailbreak_env.support.errors import IllegalActionError


class JailbreakVecEnv(OwnsMemory, VecEnv):
    """Many learners and their opponents, stepped in one call. A game that ends restarts at once.

    Takes `opponents`, `seat`, `history`, `reward`, `on_illegal`, `game` and the rule options. The
    info of a game that ended has `terminal_observation`, `episode`, `seat`, `score` and
    `illegal_action`.
    """

    render_mode = None

    def __init__(self, num_envs: int, *, seed: Any = None, **options: Any) -> None:
        self._solo = Solo(num_envs, seed, **options)
        spec = self._solo.spec
        observations = learner_space(spec, self._solo.history)
        super().__init__(num_envs, observations, spaces.Discrete(spec.num_actions))
        self._next_seeds: list[int] | None = None
        self._returns, self._lengths = np.zeros(num_envs), np.zeros(num_envs, int)

    def seed(self, seed: Any = None) -> list[int]:
        """Seed the next reset, and return each game's seed.

        One seed is hashed with the row, so that seeds 0 and 1 share no game. A list gives each row
        its own. None draws one from NumPy, as every VecEnv does, so `set_random_seed` decides it.
        """
        seed = np.random.randint(2**32, dtype=np.int64) if seed is None else seed
        self._next_seeds = row_seeds(seed, self.num_envs).tolist()
        return list(self._next_seeds)

    def reset(self) -> Any:
        """Deal new games, and return the learners' observations."""
        if any(self._options):
            self._reset_options()
            raise ValueError("JailbreakVecEnv takes no reset options")
        self._solo.reset(self._next_seeds)
        self._next_seeds = None
        self._returns[:] = self._lengths[:] = 0
        observations, self._masks = self._solo.observe()
        return observations

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        solo = self._solo
        try:
            rewards = solo.step(self._actions)
        except IllegalActionError as error:
            if not solo.started:  # there is no game, or the fault was an opponent's
                raise
            raise IllegalActionError(f"{error}. {MASK_ADVICE}") from None
        self._returns += rewards
        self._lengths += 1
        ended = solo.ended
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if ended.any():
            rows = np.flatnonzero(ended)
            facts = {**solo.facts(), "TimeLimit.truncated": solo.truncated}
            final = solo.observe(rows)[0]
            for place, row in enumerate(rows.tolist()):
                infos[row] = {name: values.item(row) for name, values in facts.items()}
                infos[row]["terminal_observation"] = observation_at(final, place)
                infos[row]["episode"] = {"r": self._returns.item(row), "l": self._lengths.item(row)}
            self._returns[rows] = self._lengths[rows] = 0
            solo.restart(rows)
        observations, self._masks = solo.observe()
        return observations, rewards.astype(np.float32), ended, infos

    def action_masks(self) -> np.ndarray:
        """Each game's legal actions as bools, which MaskablePPO asks for."""
        self._solo.check_started()
        return self._masks.astype(bool)

    def set_opponents(self, opponents: Any) -> None:
        """They take over as each row starts its next game. A model plays as it is at this call."""
        self._solo.set_opponents(opponents)

    def env_method(
        self, method_name: str, *_args: Any, indices: VecEnvIndices = None, **_kwargs: Any
    ) -> list[Any]:
        if method_name != "action_masks":
            raise AttributeError(f"the games have no method {method_name!r}, only 'action_masks'")
        masks = self.action_masks()
        return list(masks if indices is None else masks[list(self._get_indices(indices))])

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise AttributeError(f"the games share one engine, so {attr_name!r} cannot be set on them")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """As if by Monitor: the infos hold the true returns, whatever a wrapper does to rewards."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def close(self) -> None:
        pass
