"""`JailbreakText-v0`: the Gymnasium environment, with prompts to observe and replies to act by."""

import string
from typing import Any

import gymnasium
import numpy as np

from jailbreak_env.adapters.gym_env import SoloEnv
from jailbreak_env.engine.moves import legal_move
from jailbreak_env.engine.solo import MOST_REDEALS
from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.language.prompts import legal_moves, write_correction, write_prompt
from jailbreak_env.language.replies import LONGEST_REPLY, MOST_RETRIES, RETRIES, read_reply
from jailbreak_env.support.errors import (
    IllegalActionError,
    ResetNeededError,
    check_choice,
    check_integer,
)


class AnyText(gymnasium.spaces.Text):
    """A model may write any character, where Gymnasium's `Text` has to list them all."""

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class TextEnv(SoloEnv):
    """Takes `retries`, and what `Jailbreak-v0` takes. Forced moves are made without asking.

    An invalid reply costs what a forfeit would, and a legal move within `retries` earns that
    back. So it never pays better, whatever the discount, and a game's sum is still its result.
    """

    def __init__(self, *, retries: int = RETRIES, game: str = MAIN_GAME, **options: Any) -> None:
        check_choice("game", game, [MAIN_GAME])
        self._retries = check_integer("retries", retries, 0, MOST_RETRIES)
        self._misses, self._deposit = 0, 0.0  # at this decision
        super().__init__(**options)
        self.observation_space = gymnasium.spaces.Text(LONGEST_REPLY, charset=string.printable)
        self.action_space = AnyText(200, min_length=0, charset=string.printable)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """As in `Jailbreak-v0`. A deal that leaves the learner no choice at all is skipped."""
        for attempt in range(MOST_REDEALS):
            super().reset(seed=None if attempt else seed, options=options)
            self._misses, self._deposit = 0, 0.0
            view = self._play_to_a_choice()
            if not view.is_over:
                return self._tell(view)
            if options and options.get("position") is not None:
                break
        raise ValueError("the game ends before the learner has a choice to make")

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Make the reply's move and play on to the next choice, or say why it has none."""
        games, view = self._solo.games, self._view()
        if view.is_over:
            raise ResetNeededError("the game is over: call reset()")
        problem = ""
        try:
            move = legal_move(view.spec, view.states, read_reply(view, action))
        except IllegalActionError as error:
            problem = str(error)
            if self._misses < self._retries:
                loss = games.payoff.forfeit(view.states.copy()[0])[view.seat].item()
                reward, self._deposit, self._misses = loss + self._deposit, -loss, self._misses + 1
                prompt, info = self._tell(view, problem)
                return prompt, reward, False, False, info
            if not games.payoff.forfeits:
                raise
            games.forfeit(0)
        else:
            games.try_step(games.rows, *np.array(move, np.int64)[:, None])
        view = self._play_to_a_choice()
        reward = games.rewards.item(view.seat) + self._deposit
        games.rewards[:], self._misses, self._deposit = 0, 0, 0.0
        prompt, info = self._tell(view, problem)
        if self.render_mode == "human":
            self.render()
        return prompt, reward, view.is_over, False, info

    def _view(self) -> Any:
        return self.game.view(self._seat)

    def _play_to_a_choice(self) -> Any:
        solo = self._solo
        solo.play_opponents()
        while len(legal := (view := self._view()).legal_actions()) == 1:
            solo.play_opponents(solo.games.rows, np.array(legal, np.int64))
        self._is_over = view.is_over
        if view.is_over:
            self.close()
        return view

    def _tell(self, view: Any, problem: str = "") -> tuple[str, dict[str, Any]]:
        text = str(view) if view.is_over else write_prompt(view)
        if problem and not view.is_over:
            text += f"\n\n{write_correction(view, problem)}"
        return text, {
            "legal_moves": legal_moves(view),
            "invalid_reply": problem,
            "seat": view.seat,
            "score": view.scores[view.seat],
            "illegal_action": view.is_over and bool(problem),
        }
