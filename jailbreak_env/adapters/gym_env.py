"""The Gymnasium environment: one learner, with the other seats played by opponents."""

import os
from typing import Any, ClassVar

import gymnasium
import numpy as np

from jailbreak_env.adapters.rendering import RENDER_MODES, render
from jailbreak_env.adapters.resets import position_in
from jailbreak_env.engine.solo import Solo
from jailbreak_env.records.recorder import RecordedTable, Recorder
from jailbreak_env.support.errors import (
    ResetNeededError,
    as_integer,
    check_choice,
    check_flag,
    check_seed,
)


class SoloEnv(gymnasium.Env):
    """Takes `opponents`, `seat`, `reward`, `on_illegal`, `render_mode`, `show_all_hands`, `record`
    and the rule options.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": RENDER_MODES, "render_fps": 2}  # type: ignore[misc]

    def __init__(
        self,
        *,
        on_illegal: str = "forfeit",
        render_mode: str | None = None,
        show_all_hands: bool = False,
        record: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        self.render_mode = check_choice("render_mode", render_mode, [None, *RENDER_MODES])
        self._solo = Solo(1, on_illegal=on_illegal, **options)
        self._all_hands = check_flag("show_all_hands", show_all_hands)
        self._recorder = None if record is None else Recorder(record)
        if self._recorder is not None:
            self._solo.tables = RecordedTable(self._solo.tables, self._recorder, self._solo.sources)
        self.observation_space = self._solo.spec.observation_space()
        self.action_space = gymnasium.spaces.Discrete(self._solo.spec.num_actions)

    @property
    def game(self) -> Any:
        """A copy of the game being played, hidden cards and all."""
        self._solo.check_started()
        return self._solo.tables.game(0)

    def action_masks(self) -> np.ndarray:
        self._solo.check_started()
        return self._solo.observe()[1][0].astype(bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        seed = None if seed is None else check_seed(seed)
        position = position_in(options, self._solo.tables.options)
        if position is None:
            self._solo.reset(seed)
        else:
            self._solo.start_position(position, seed)
        super().reset(seed=seed)
        return self._report()

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        solo = self._solo
        solo.check_started()
        if solo.ended[0]:
            raise ResetNeededError("the game is over: call reset()")
        number = as_integer(action)
        if number is None or not 0 <= number < solo.spec.num_actions:
            raise solo.tables.refusal(0, action)
        reward = float(solo.step(np.array([number]))[0])
        truncated = bool(solo.truncated[0])
        observation, info = self._report()
        return observation, reward, bool(solo.ended[0]) and not truncated, truncated, info

    def render(self) -> Any:
        return render(self.game, int(self._solo.seats[0]), self.render_mode, self._all_hands)

    def close(self) -> None:
        """Records a game in progress as unfinished."""
        if self._recorder is not None:
            self._recorder.end()

    def _repr_html_(self) -> str | None:
        if not self._solo.started:
            return None
        return self.game.picture(self._solo.seats[0], all_hands=self._all_hands)._repr_html_()

    def _report(self) -> tuple[np.ndarray, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        observations, masks = self._solo.observe()
        facts = {name: values.item() for name, values in self._solo.facts().items()}
        return observations[0], {"action_mask": masks[0], **facts}
