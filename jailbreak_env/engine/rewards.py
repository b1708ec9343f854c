"""The two rewards, and what an illegal action costs when it forfeits the game."""

import warnings
from typing import Any

import numpy as np

from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.support.errors import check_choice


class Payoff:
    """How an environment pays its seats."""

    def __init__(self, spec: GameSpec, reward: str = "margin", on_illegal: str = "raise") -> None:
        self._spec = spec
        self._warned = False
        self.for_win = check_choice("reward", reward, ("margin", "win")) == "win"
        self.forfeits = check_choice("on_illegal", on_illegal, ("raise", "forfeit")) == "forfeit"

    def warn_once(self, error: Exception) -> None:
        """Call before `forfeit`, so that a warning raised as an error changes nothing."""
        if not self._warned:
            warnings.warn(
                f"{error}. The game is forfeited. Choose among the legal actions: use "
                "action_masks() (as MaskablePPO does) or action_space.sample(mask=action_mask). "
                "This warning is shown once.",
                stacklevel=4,
            )
            self._warned = True

    def forfeit(self, state: Any) -> np.ndarray:
        """End the game. The mover gets the worst that playing on could bring; the rest share."""
        players = int(state["num_players"])
        loss = 1 / (players - 1) if self.for_win else self._spec.most_to_lose(state)
        rewards = np.full(players, loss / (players - 1))
        rewards[state["to_move"]] = -loss
        state["is_over"] = True
        state["legal"] = 0
        return rewards
