"""The Gymnasium environment: one learner, with the other seats played by opponents."""

import os
from typing import Any, ClassVar

import gymnasium
import numpy as np

from jailbreak_env.adapters.common import RENDER_MODES, game_at, position_in, render
from jailbreak_env.adapters.spaces import Discrete, learner_space
from jailbreak_env.engine.observations import FIRST, observe
from jailbreak_env.engine.play import CALLER
from jailbreak_env.engine.solo import IDLE, Solo
from jailbreak_env.records.storage import Recorder
from jailbreak_env.support.copies import OwnsMemory
from jailbreak_env.support.errors import (
    ResetNeededError,
    UnknownNameError,
    as_integer,
    check_choice,
    check_flag,
    check_seed,
)


class UnexpectedKeywordError(ValueError, TypeError):
    """TorchRL offers keywords to every environment, and withdraws them on Python's own error."""


class SoloEnv(OwnsMemory, gymnasium.Env):
    """What `gymnasium.make` returns: one learner, with opponents in the other seats.

    Args:
        opponents: A policy or its name, or a list of one for each other seat, from the learner's
            left. By default "greedy".
        seat: The learner's seat, or None to draw it for each game.
        history: How many past events to observe. An observation is then a dict of `observation` and
            `history`.
        reward: "margin" pays each round's points, and "win" pays only the end of the game. Or your
            own function, from a `RoundEnd` to `[rounds, players]`.
        on_illegal: "forfeit" ends the game against the learner, and "raise" refuses the action.
        render_mode: What `render` gives: None, "ansi", "human" or "rgb_array".
        show_all_hands: Whether `render` shows the hidden cards.
        record: The path of a file of records, to which each game is added.
        game: "one_am", or "hunt", which has other sizes and rule options.
        **options: The rule options.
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
        first_seed = check_seed(None)
        try:
            self._solo = solo = Solo(1, [first_seed], on_illegal=on_illegal, **options)
        except UnknownNameError as error:
            message = f"unexpected keyword argument {error.name!r}: {error}"
            raise UnexpectedKeywordError(message) from None
        self._all_hands = check_flag("show_all_hands", show_all_hands)
        self._recorder = None if record is None else Recorder(record)
        self.observation_space = learner_space(solo.spec, solo.history)
        self.action_space = Discrete(solo.spec.num_actions)
        # Copied from the state, since reading it takes a tenth of a step.
        self._seat = 0
        self._is_over = False
        super().reset(seed=first_seed)  # so that `np_random_seed` repeats an unseeded start

    @property
    def game(self) -> Any:
        """A copy of the game being played, hidden cards and all."""
        self._solo.check_started()
        return self._solo.games.game(0)

    def action_masks(self) -> np.ndarray:
        """A bool for each action: whether it is legal now."""
        solo = self._solo
        solo.check_started()
        mask = observe(solo.spec, solo.games.states, self._seat)[1]
        mask[IDLE] |= self._is_over
        return mask.view(bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start a game, and play on to the learner's first decision.

        Args:
            seed: It fixes the deals, the learner's seat and the opponents' random choices. Without
                one, the seed is derived from the last game's.
            options: `{"position": ...}` starts from that table, as `Game.from_position` does.

        Returns:
            The observation, float32 `[200]`, and an info with `action_mask` (int8 `[176]`), `seat`,
            `score` and `illegal_action`.
        """
        solo = self._solo
        games = self._solo.games
        seed = None if seed is None else check_seed(seed)
        start = position_in(options, games.options)
        if start is not None:
            start = game_at(solo.spec, start, games.options, seed, int(solo.next_seeds[0]))
        self.close()
        if start is None:
            solo.reset(None if seed is None else [seed])
        else:
            solo.start_from(start, seed)
        super().reset(seed=seed)
        self._seat = solo.learners.item()
        self._is_over = False
        if self._recorder is not None:
            start = start or solo.spec.game_type(seed=games.states["seed"].item(), **games.options)
            players = solo.seats.players
            seating = solo.seats.seating[0]
            names = ["learner" if index == CALLER else players[index].name for index in seating]
            self._recorder.begin(start, names)
        score = games.states["scores"].item(self._seat)
        return self._report(*observe(solo.spec, games.states, self._seat), score, False)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Move, and play on to the learner's next decision.

        Args:
            action: An action id.

        Returns:
            The observation, all that the learner earned meanwhile, terminated, truncated, and an
            info as from `reset`.
        """
        solo = self._solo
        if self._is_over or not solo.started:
            solo.check_started()
            raise ResetNeededError("the game is over: call reset()")
        number = action if type(action) is int else as_integer(action)
        if number is None or not 0 <= number < solo.spec.num_actions:
            raise solo.games.refusal(0, action)
        vector, mask, reward, score, self._is_over = solo.step_one(number, self._seat)
        truncated = forfeited = False
        if self._is_over:
            truncated, forfeited = (solo.games.states[f].item() for f in ("truncated", "forfeited"))
            self.close()
        observation, info = self._report(vector, mask, score, forfeited)
        return observation, reward, self._is_over and not truncated, truncated, info

    def render(self) -> Any:
        """The table as the learner sees it, in the form that `render_mode` names."""
        return render(self.game, self._seat, self.render_mode, self._all_hands)

    def close(self) -> None:
        """Records a game in progress as unfinished."""
        if self._recorder is not None:
            self._recorder.end(self._solo.games.game(0))

    def _repr_html_(self) -> str | None:
        if not self._solo.started:
            return None
        return self.game.picture(self._seat, all_hands=self._all_hands).html()

    def _report(
        self, vector: np.ndarray, mask: np.ndarray, score: int, forfeited: bool
    ) -> tuple[Any, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        info = {
            "action_mask": mask,
            "seat": self._seat,
            "score": score,
            "illegal_action": forfeited,
        }
        if self._solo.history:
            return {"observation": vector, "history": self._solo.histories(FIRST)[0]}, info
        return vector, info
