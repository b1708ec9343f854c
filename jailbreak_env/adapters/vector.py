"""The Gymnasium vector environment, which `gymnasium.make_vec` returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from jailbreak_env.adapters.common import RENDER_MODES, render
from jailbreak_env.adapters.spaces import Discrete, learner_space
from jailbreak_env.engine.solo import Solo, observation_at
from jailbreak_env.support.copies import OwnsMemory
from jailbreak_env.support.errors import (
    as_integer,
    brief,
    check_choice,
    check_integer,
    check_seed,
)

_MODES = {
    spelling: mode
    for mode in (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)
    for spelling in (mode.value, mode.name.lower())
}


class SoloVectorEnv(OwnsMemory, VectorEnv):
    """What `gymnasium.make_vec` returns: many learners and their opponents, stepped together.

    Args:
        num_envs: How many games.
        autoreset_mode: With "next_step", the step after a game's last deals anew. With
            "same_step" the last step does, and its infos have `final_obs` and `final_info`.
        max_episode_steps: Truncate a game after that many of the learner's decisions.
        opponents: A policy or its name, or a list of one for each other seat, from the learner's
            left. By default "greedy".
        seat: The learner's seat, or None to draw it for each game.
        history: How many past events to observe. An observation is then a dict of `observation` and
            `history`.
        reward: "margin" pays each round's points, and "win" pays only the end of the game. Or your
            own function, from a `RoundEnd` to `[rounds, players]`.
        on_illegal: "forfeit" ends the game against the learner, and "raise" refuses the action.
        render_mode: What `render` gives: None, "ansi", "human" or "rgb_array".
        game: "one_am", or "hunt", which has other sizes and rule options.
        **options: The rule options.
    """

    def __init__(
        self,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        on_illegal: str = "forfeit",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        spelling = getattr(autoreset_mode, "value", autoreset_mode)
        self._mode = _MODES[check_choice("autoreset_mode", spelling, _MODES)]
        self.metadata = {"autoreset_mode": self._mode, "render_modes": RENDER_MODES}
        self.metadata["render_fps"] = 2
        self.render_mode = check_choice("render_mode", render_mode, [None, *RENDER_MODES])
        self._step_limit = np.inf
        if max_episode_steps not in (None, -1):  # the two ways in which `make` takes "no limit"
            self._step_limit = check_integer("max_episode_steps", max_episode_steps, 1)
        first_seed = check_seed(None)
        self._solo = solo = Solo(num_envs, first_seed, on_illegal=on_illegal, **options)
        self.num_envs = len(solo.games)
        self.single_observation_space = learner_space(solo.spec, solo.history)
        self.single_action_space = Discrete(solo.spec.num_actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self._steps = np.zeros(self.num_envs, np.int64)
        super().reset(seed=first_seed)  # so that `np_random_seed` repeats an unseeded start

    def action_masks(self) -> np.ndarray:
        """A bool for each game and action: whether it is legal now."""
        self._solo.check_started()
        return self._solo.observe()[1].view(bool)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start games, and play each on to its learner's first decision.

        Args:
            seed: One integer, or a list with each row's own. A row without one deals the next game
                of its sequence.
            options: `{"reset_mask": bools}` resets only the games that it flags.

        Returns:
            The observations, float32 `[num_envs, 200]`, and infos with `action_mask` (int8
            `[num_envs, 176]`), `seat`, `score` and `illegal_action`.
        """
        chosen = self._reset_mask(options)
        self._solo.reset(seed, np.flatnonzero(chosen))
        self._steps[chosen] = 0
        super().reset(seed=as_integer(seed))
        return self._report(chosen)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Move in every game, and play each on to its learner's next decision.

        Args:
            actions: Integer ids `[num_envs]`.

        Returns:
            The observations; rewards, terminated and truncated, each `[num_envs]`; and infos as
            from `reset`.
        """
        solo = self._solo
        everywhere = np.ones(self.num_envs, bool)
        waiting = solo.ended | (self._steps >= self._step_limit)
        rewards = solo.step(actions, np.flatnonzero(~waiting))
        self._steps += 1
        terminated = solo.ended & ~solo.truncated & ~waiting
        truncated = (solo.truncated | (self._steps >= self._step_limit)) & ~waiting
        ended = terminated | truncated
        final = {}
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            final = self._final_infos(ended)
            waiting = ended
        self._steps[waiting] = 0
        solo.restart(np.flatnonzero(waiting))
        observations, infos = self._report(everywhere)
        return observations, rewards, terminated, truncated, {**infos, **final}

    def render(self) -> Any:
        """Each table as its learner sees it, in the form that `render_mode` names."""
        self._solo.check_started()
        if self.render_mode is None:
            return None
        games = self._solo.games
        seats = enumerate(self._solo.learners.tolist())
        return tuple(render(games.game(row), seat, self.render_mode) for row, seat in seats)

    def _reset_mask(self, options: Any) -> np.ndarray:
        if options is None or options == {}:
            return np.ones(self.num_envs, bool)
        if not isinstance(options, Mapping) or set(options) != {"reset_mask"}:
            raise ValueError(
                f"a vector environment takes no reset options but reset_mask, not {brief(options)}"
            )
        mask = np.asarray(options["reset_mask"])
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise ValueError(f"reset_mask must be {self.num_envs} bools, not {brief(mask)}")
        if not mask.all():
            self._solo.check_started()
        return mask

    def _report(self, chosen: np.ndarray) -> tuple[Any, dict[str, Any]]:
        """All observations, and the infos of the chosen games in Gymnasium's form."""
        if self.render_mode == "human":
            self.render()
        observations, masks = self._solo.observe()
        infos = {"action_mask": masks, **self._solo.facts()}
        if not chosen.all():
            for values in infos.values():
                values[~chosen] = 0
        return observations, infos | {f"_{name}": chosen.copy() for name in infos}

    def _final_infos(self, ended: np.ndarray) -> dict[str, Any]:
        observations, infos = self._report(ended)
        final = np.full(self.num_envs, None, object)
        for row in np.flatnonzero(ended).tolist():
            final[row] = observation_at(observations, row)
        return {
            "final_obs": final,
            "_final_obs": ended.copy(),
            "final_info": infos,
            "_final_info": ended.copy(),
        }
