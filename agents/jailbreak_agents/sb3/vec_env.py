"""A native Stable-Baselines3 VecEnv."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from jailbreak_env.adapters.common import RENDER_MODES, render
from jailbreak_env.adapters.spaces import learner_space
from jailbreak_env.engine.game_array import row_seeds
from jailbreak_env.engine.rewards import MASK_ADVICE
from jailbreak_env.engine.solo import Solo, observation_at
from jailbreak_env.support.copies import OwnsMemory
from jailbreak_env.support.errors import IllegalActionError, check_choice

Seed = int | Sequence[int] | None


class JailbreakVecEnv(OwnsMemory, VecEnv):
    """Many games for one learner, stepped in one call. A game that ends restarts at once.

    A step is one decision of the learner in each game. The opponents' moves happen within it.
    Observations are `[num_envs, 200]` floats, and actions are `[num_envs]` ids below 176. The info
    of a game that has ended has `terminal_observation`, `episode`, `seat`, `score` and
    `illegal_action`.

    Args:
        num_envs: The number of games.
        seed: As for the method `seed`. A model's own seed replaces it.
        render_mode: "rgb_array" for pictures and `VecVideoRecorder`, "ansi" for text, or "human"
            to print each table after every step.
        **options: The rule options that `help(jailbreak_env.env)` lists, such as `num_players`
            and `rounds`, and these:

            - `opponents`: a policy or its name, or a list with one for each other seat, from the
              learner's left. By default "greedy".
            - `seat`: the learner's seat. By default it is drawn for each game.
            - `history`: a number of events. An observation is then a dict, with the latest events
              as `[num_envs, history, 40]` floats.
            - `reward`: "margin" (the default), "win", or a function of the rounds that have ended.
            - `on_illegal`: "raise" (the default) or "forfeit".
            - `game`: "one_am" (the default) or "hunt", which has other shapes.
    """

    def __init__(
        self, num_envs: int, *, seed: Seed = None, render_mode: str | None = None, **options: Any
    ) -> None:
        self.render_mode = check_choice("render_mode", render_mode, [None, *RENDER_MODES])
        self._solo = Solo(num_envs, seed, **options)
        spec = self._solo.spec
        observation_space = learner_space(spec, self._solo.history)
        super().__init__(num_envs, observation_space, spaces.Discrete(spec.num_actions))
        self.metadata["render_fps"] = 2  # type: ignore[assignment]
        self._next_seeds: list[int] | None = None
        self._returns = np.zeros(num_envs)
        self._lengths = np.zeros(num_envs, int)

    def seed(self, seed: Seed = None) -> list[int]:
        """Seed the next reset.

        Args:
            seed: An integer, which is hashed with each game's index, so that the seeds 0 and 1
                share no deal. A list gives each game its own. None draws one from NumPy's global
                generator, as every VecEnv does.

        Returns:
            The seed of each game.
        """
        if seed is None:
            seed = int(np.random.randint(2**32, dtype=np.int64))
        self._next_seeds = row_seeds(seed, self.num_envs).tolist()
        return list(self._next_seeds)

    def reset(self) -> VecEnvObs:
        """Deal new games, and return the learner's observation in each."""
        if any(self._options):
            self._reset_options()
            raise ValueError("JailbreakVecEnv takes no reset options")
        self._solo.reset(self._next_seeds)
        self._next_seeds = None
        self._returns[:] = 0
        self._lengths[:] = 0
        return self._observe()

    def step_async(self, actions: np.ndarray) -> None:
        """Keep `actions`, the `[num_envs]` action ids, for `step_wait`."""
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        """Move in every game, and return the observations, rewards, dones and infos."""
        solo = self._solo
        try:
            rewards = solo.step(self._actions)
        except IllegalActionError as error:
            if not solo.started:  # there is no game, or the fault was an opponent's
                raise
            raise IllegalActionError(f"{error}. {MASK_ADVICE}") from None
        self._returns += rewards
        self._lengths += 1
        dones = solo.ended
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if dones.any():
            self._end_episodes(np.flatnonzero(dones), infos)
        return self._observe(), rewards.astype(np.float32), dones, infos

    def action_masks(self) -> np.ndarray:
        """`[num_envs, actions]` bools, true for the legal actions. MaskablePPO asks for them."""
        self._solo.check_started()
        return self._masks.astype(bool)

    def set_opponents(self, opponents: object) -> None:
        """Change the opponents. Games in progress finish against the old ones.

        Args:
            opponents: As when the environment is made. A model plays as it is at this call,
                however it is trained afterwards.
        """
        self._solo.set_opponents(opponents)

    def render(self, mode: str | None = None) -> Any:
        """Show the tables as the learner sees them.

        Args:
            mode: If given, it must be the environment's `render_mode`.

        Returns:
            One tiled picture, or with "ansi" one text.
        """
        if self.render_mode == "ansi" and mode in (None, "ansi"):
            return "\n\n".join(self.env_method("render"))
        return super().render(mode)

    def get_images(self) -> list[np.ndarray]:
        """A `[height, width, 3]` picture of each table, as the learner sees it."""
        return [self._render_game(row, "rgb_array") for row in range(self.num_envs)]

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        """Call a method of the games, as a callback does through any wrappers.

        Args:
            method_name: "action_masks", "render" or "set_opponents".
            *args: The method's arguments.
            indices: The games to call it for, by default all. `set_opponents` needs all.
            **kwargs: The method's keywords.

        Returns:
            The result for each of those games.
        """
        rows = list(self._get_indices(indices))
        if method_name == "action_masks":
            return list(self.action_masks()[rows])
        if method_name == "render":
            return [self._render_game(row, self.render_mode) for row in rows]
        if method_name == "set_opponents":
            if set(rows) != set(range(self.num_envs)):
                raise ValueError("the games share their opponents, so leave out `indices`")
            self.set_opponents(*args, **kwargs)
            return [None] * len(rows)
        raise AttributeError(
            f"the games have no method {method_name!r}, only action_masks, render and set_opponents"
        )

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Returns this environment's attribute `attr_name`, once for each game in `indices`."""
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> NoReturn:
        """Always raises AttributeError, since the games are not separate objects."""
        raise AttributeError(
            f"the games share one engine, so {attr_name!r} cannot be set on them. "
            'To change their opponents, use env_method("set_opponents", policy)'
        )

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Tell Stable-Baselines3 whether the games have a wrapper.

        Args:
            wrapper_class: The wrapper in question.
            indices: The games, by default all.

        Returns:
            For each game, True only for `Monitor`: the infos hold the returns as if it were there.
        """
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]

    def close(self) -> None:
        """Does nothing, since the games hold no resources."""

    def _observe(self) -> VecEnvObs:
        observations, self._masks = self._solo.observe()
        if self.render_mode == "human":
            self.render()
        return observations

    def _end_episodes(self, rows: np.ndarray, infos: list[dict[str, Any]]) -> None:
        """Fill in the infos of the games that have ended, and deal their successors."""
        solo = self._solo
        facts = {**solo.facts(), "TimeLimit.truncated": solo.truncated}
        final_observations, _ = solo.observe(rows)
        for index, row in enumerate(rows.tolist()):
            infos[row] = {name: values.item(row) for name, values in facts.items()}
            infos[row]["terminal_observation"] = observation_at(final_observations, index)
            infos[row]["episode"] = {"r": self._returns.item(row), "l": self._lengths.item(row)}
        self._returns[rows] = 0
        self._lengths[rows] = 0
        solo.restart(rows)

    def _render_game(self, row: int, mode: str | None) -> Any:
        self._solo.check_started()
        return render(self._solo.games.game(row), self._solo.learners.item(row), mode)
