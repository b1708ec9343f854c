"""`JailbreakText-v0`: the Gymnasium environment, with prompts to observe and replies to act by."""

from typing import Any

import numpy as np

from jailbreak_env.adapters.gym_env import SoloEnv
from jailbreak_env.engine.moves import legal_move
from jailbreak_env.engine.solo import MOST_REDEALS
from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.language.prompts import legal_moves, write_correction, write_prompt
from jailbreak_env.language.replies import MOST_RETRIES, RETRIES, read_reply
from jailbreak_env.language.spaces import Prompt, Reply
from jailbreak_env.one_am.game import View
from jailbreak_env.support.errors import (
    IllegalActionError,
    ResetNeededError,
    check_choice,
    check_integer,
)

Info = dict[str, Any]


class TextEnv(SoloEnv):
    """One learner that reads prompts and writes replies. Forced moves are made without asking.

    An invalid reply costs what a forfeit would, and a legal move within `retries` earns that back.
    So an invalid reply never pays better, whatever the discount, and a game's rewards still add up
    to its result.

    Args:
        retries: How often a reply with no legal move is asked for again, before the game is
            forfeited.
        game: Only "one_am" has a prompt.
        **options: The arguments of `Jailbreak-v0`, such as `opponents`, `reward` (which may be a
            function), `num_players` and the other rule options.
    """

    def __init__(self, *, retries: int = RETRIES, game: str = MAIN_GAME, **options: Any) -> None:
        check_choice("game", game, [MAIN_GAME])
        self._retries = check_integer("retries", retries, 0, MOST_RETRIES)
        self._start_decision()
        super().__init__(**options)
        self.observation_space = Prompt()
        self.action_space = Reply()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, Info]:
        """Start a game. A deal that leaves the learner no choice at all is skipped.

        Args:
            seed: Decides the deal. Without one, the next game in the sequence is dealt.
            options: `{"position": ...}` starts from that position.

        Returns:
            The first prompt, and an info as `step` gives.
        """
        for attempt in range(MOST_REDEALS):
            super().reset(seed=None if attempt else seed, options=options)
            self._start_decision()
            view = self._play_to_a_choice()
            if not view.is_over:
                return _prompt(view), _info(view)
            if options and options.get("position") is not None:
                break
        raise ValueError("the game ends before the learner has a choice to make")

    def step(self, action: str) -> tuple[str, float, bool, bool, Info]:
        """Make the reply's move and play on to the next choice, or say why the reply has none.

        Args:
            action: The model's reply, which `read_reply` reads.

        Returns:
            The next prompt, the reward, whether the game is over, False, and an info. That has
            `legal_moves` (their names), `invalid_reply` (why the reply had no legal move, or ""),
            `seat`, `score`, and `illegal_action` (whether the game was forfeited).
        """
        games = self._solo.games
        view = self._view()
        if view.is_over:
            raise ResetNeededError("the game is over: call reset()")
        problem = ""
        move: tuple[int, int] | None
        try:
            move = legal_move(view.spec, view.states, read_reply(view, action))
        except IllegalActionError as error:
            problem = str(error)
            if self._invalid_replies < self._retries:
                reward = self._charge(view)
                return _prompt(view, problem), reward, False, False, _info(view, problem)
            if not games.payoff.forfeits:
                raise
            move = None
        self._move_or_forfeit(move)
        view = self._play_to_a_choice()
        reward = games.rewards.item(view.seat) - self._charged
        games.rewards[:] = 0
        self._start_decision()
        if self.render_mode == "human":
            self.render()
        return _prompt(view, problem), reward, view.is_over, False, _info(view, problem)

    def _move_or_forfeit(self, move: tuple[int, int] | None) -> None:
        """`move` is an action and the leaders that it places."""
        games = self._solo.games
        self._solo.started = False  # stays so if the user's reward raises, and a round goes unpaid
        if move is None:
            games.forfeit(0)
        else:
            action, leaders = move
            games.try_step(games.rows, np.array([action], np.int64), np.array([leaders], np.int64))
        self._solo.started = True

    def _start_decision(self) -> None:
        self._invalid_replies = 0
        self._charged = 0.0  # the negative reward for them, which is returned when a move is made

    def _charge(self, view: View) -> float:
        """The reward for an invalid reply. Only the first at a decision costs anything."""
        self._invalid_replies += 1
        if self._invalid_replies > 1:
            return 0.0
        rewards = self._solo.games.payoff.forfeit(view.states.copy()[0])
        self._charged = min(rewards[view.seat].item(), 0.0)  # a user's reward may pay for anything
        return self._charged

    def _view(self) -> View:
        return self.game.view(self._seat)

    def _play_to_a_choice(self) -> View:
        solo = self._solo
        solo.play_opponents()
        view = self._view()
        while len(view.legal_actions()) == 1:
            solo.play_opponents(solo.games.rows, np.array(view.legal_actions(), np.int64))
            view = self._view()
        self._is_over = view.is_over
        if view.is_over:
            self.close()
        return view


def _prompt(view: View, problem: str = "") -> str:
    if view.is_over:
        return str(view)
    if problem:
        return f"{write_prompt(view)}\n\n{write_correction(view, problem)}"
    return write_prompt(view)


def _info(view: View, problem: str = "") -> Info:
    return {
        "legal_moves": legal_moves(view),
        "invalid_reply": problem,
        "seat": view.seat,
        "score": view.scores[view.seat],
        "illegal_action": view.is_over and bool(problem),
    }
