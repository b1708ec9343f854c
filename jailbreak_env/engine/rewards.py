"""The two rewards, who won, and what an illegal action costs when it forfeits the game."""

import warnings
from typing import Any

import numpy as np

from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels import payoff
from jailbreak_env.support.errors import check_choice

REWARDS = ("margin", "win")
NOBODY = -1  # in place of an offender's seat
MASK_ADVICE = (
    "Choose among the legal actions, as with action_space.sample(mask=action_mask). With "
    "MaskablePPO, pass action_masks() to predict, and evaluate with MaskableEvalCallback or "
    "sb3_contrib's evaluate_policy: Stable-Baselines3's own ignore masks."
)


class Payoff:
    """How an environment pays its seats."""

    def __init__(self, spec: GameSpec, reward: str = "margin", on_illegal: str = "raise") -> None:
        self._spec = spec
        self._warned = False
        self.for_win = check_choice("reward", reward, REWARDS) == "win"
        self.forfeits = check_choice("on_illegal", on_illegal, ("raise", "forfeit")) == "forfeit"

    def pay(self, states: np.ndarray) -> np.ndarray:
        """Each seat's reward for the points that an array of one state has just scored."""
        rewards = np.zeros((1, states["num_players"].item()))
        payoff.pay_one(states, self._spec.point_value, self.for_win, rewards)
        return rewards[0]

    def refuse(self, error: Exception) -> None:
        """Raise for an illegal action, or warn once that it forfeits. A warning may raise too."""
        if not self.forfeits:
            raise error
        if not self._warned:
            message = f"{error}. The game is forfeited. {MASK_ADVICE} This warning is shown once."
            warnings.warn(message, stacklevel=5)
            self._warned = True

    def forfeit(self, state: Any) -> np.ndarray:
        """End the game. The mover gets the worst that playing on could bring; the rest share."""
        players = int(state["num_players"])
        loss = 1 / (players - 1) if self.for_win else self._spec.most_to_lose(state)
        rewards = np.full(players, loss / (players - 1))
        rewards[state["to_move"]] = -loss
        state["is_over"] = state["forfeited"] = True
        state["legal"] = state["points"] = 0
        return rewards


def win_shares(
    spec: GameSpec, scores: Any, truncated: Any = False, offenders: Any = NOBODY
) -> np.ndarray:
    """Each seat's share of the win, from final scores at `[..., seat]`.

    A truncated game is shared by all, so that stalling with a lead is not a win. A forfeited one
    is shared by all but its offender.
    """
    shares = _rated(scores, spec.point_value, for_win=True)
    players, offenders = shares.shape[-1], np.asarray(offenders)[..., None]
    shares = np.where(np.asarray(truncated)[..., None], 1 / players, shares)
    return np.where(offenders == NOBODY, shares, (np.arange(players) != offenders) / (players - 1))


def shares_of(spec: GameSpec, states: np.ndarray) -> np.ndarray:
    """`win_shares` of finished states, at `[game, seat]`."""
    scores = states["scores"][:, : states["num_players"][0]]
    return win_shares(spec, scores, states["truncated"], offenders_of(states))


def offenders_of(states: np.ndarray) -> np.ndarray:
    return np.where(states["forfeited"], states["to_move"], NOBODY)


def margins(spec: GameSpec, scores: Any) -> np.ndarray:
    """Each seat's lead over the mean of the others, in points, from scores at `[..., seat]`."""
    return _rated(scores, spec.point_value, for_win=False)


def verdict(state: Any, point_value: float) -> str:
    """How a finished game ended, in words."""
    if state["forfeited"]:
        return f"game over, forfeited by seat {state['to_move']}"
    if state["truncated"]:
        return "stopped at the limit, with no winner"
    shares = _rated(state["scores"][: state["num_players"]], point_value, for_win=True)
    winners = [str(seat) for seat in np.flatnonzero(shares)]
    if len(winners) == 1:
        return f"game over, seat {winners[0]} wins"
    return f"game over, seats {' and '.join(winners)} share the win"


def _rated(scores: Any, point_value: float, for_win: bool) -> np.ndarray:
    scores = np.array(scores, np.int64, order="C")
    out, by_game = np.empty(scores.shape), (-1, scores.shape[-1])
    payoff.rate_scores(scores.reshape(by_game), point_value, for_win, out.reshape(by_game))
    return out
