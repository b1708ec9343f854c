"""The Gymnasium vector environment, which `gymnasium.make_vec` returns."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from jailbreak_env.adapters.rendering import RENDER_MODES, render
from jailbreak_env.engine.solo import Solo
from jailbreak_env.support.errors import brief, check_choice, check_seed

_MODES = {
    spelling: mode
    for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)
    for spelling in (mode.value, mode.name.lower())
}


class SoloVectorEnv(VectorEnv):
    """Many learners and their opponents, stepped together. Takes what `SoloEnv` takes."""

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        on_illegal: str = "forfeit",
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        spelling = getattr(autoreset_mode, "value", autoreset_mode)
        mode = _MODES[check_choice("autoreset_mode", spelling, _MODES)]
        self._same_step = mode is AutoresetMode.SAME_STEP
        self.metadata = {"autoreset_mode": mode, "render_modes": RENDER_MODES, "render_fps": 2}
        self.render_mode = check_choice("render_mode", render_mode, [None, *RENDER_MODES])
        self._solo = Solo(num_envs, on_illegal=on_illegal, **options)
        self.num_envs = len(self._solo.seats)
        self.single_observation_space = self._solo.spec.observation_space()
        self.single_action_space = spaces.Discrete(self._solo.spec.num_actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def action_masks(self) -> np.ndarray:
        self._solo.check_started()
        return self._observe()[1]["action_mask"].astype(bool)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Game `i` is dealt from `seed + i`, or from `seed[i]` if it is a list."""
        if options not in (None, {}):
            raise ValueError(f"a vector environment takes no reset options, not {brief(options)}")
        if isinstance(seed, list | tuple):
            if len(seed) != self.num_envs:
                raise ValueError(f"seed must list {self.num_envs} seeds, not {brief(seed)}")
            seeds = np.array([check_seed(each) for each in seed], np.uint64)
            self._solo.start(self._solo.tables.rows, seeds)
        else:
            self._solo.reset(seed)
            super().reset(seed=None if seed is None else int(seed))
        return self._observe()

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        solo = self._solo
        waiting = solo.ended
        rewards = solo.step(actions)
        ended, truncated = solo.ended & ~waiting, solo.truncated & ~waiting
        final = self._final_infos(ended) if self._same_step and ended.any() else {}
        solo.restart(np.flatnonzero(ended if self._same_step else waiting))
        observations, infos = self._observe()
        return observations, rewards, ended & ~truncated, truncated, {**infos, **final}

    def render(self) -> Any:
        self._solo.check_started()
        if self.render_mode is None:
            return None
        tables, seats = self._solo.tables, enumerate(self._solo.seats.tolist())
        return tuple(render(tables.game(row), seat, self.render_mode) for row, seat in seats)

    def _observe(self) -> tuple[np.ndarray, dict[str, Any]]:
        observations, masks = self._solo.observe()
        infos = {"action_mask": masks, **self._solo.facts()}
        return observations, infos | {f"_{name}": np.ones(self.num_envs, bool) for name in infos}

    def _final_infos(self, ended: np.ndarray) -> dict[str, Any]:
        observations, infos = self._observe()
        final = np.full(self.num_envs, None, object)
        for row in np.flatnonzero(ended):
            final[row] = observations[row]
        for name in [name for name in infos if not name.startswith("_")]:
            infos[name][~ended] = 0
            infos[f"_{name}"] = ended.copy()
        return {
            "final_obs": final,
            "_final_obs": ended.copy(),
            "final_info": infos,
            "_final_info": ended.copy(),
        }
