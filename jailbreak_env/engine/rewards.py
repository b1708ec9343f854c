"""The rewards, who won, and what an illegal action costs when it forfeits the game."""

import warnings
from typing import Any, TypeAlias

import numpy as np

from jailbreak_env.engine.own_reward import (
    RewardFunction,
    RoundLog,
    check_signature,
    new_round_log,
    pay_logged_rounds,
    pay_rounds,
)
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels import payoff
from jailbreak_env.support.errors import IllegalActionError, brief, check_choice

Reward: TypeAlias = str | RewardFunction

REWARDS = ("margin", "win")
NOBODY = -1  # in place of an offender's seat
MASK_ADVICE = (
    "Choose among the legal actions, as with action_space.sample(mask=action_mask). With "
    "MaskablePPO, pass action_masks() to predict, and evaluate with MaskableEvalCallback or "
    "sb3_contrib's evaluate_policy: Stable-Baselines3's own ignore masks."
)


def check_reward(spec: GameSpec, reward: Any) -> Reward:
    """The name of a built-in reward, or a function if this game takes one."""
    if spec.forfeited_rounds is None:
        return check_built_in(reward, f"{spec.title}, which has no rounds,")
    if callable(reward):
        check_signature(reward)
        return reward
    if isinstance(reward, str) and reward in REWARDS:
        return reward
    raise ValueError(f"reward must be one of 'margin', 'win', or a function, not {brief(reward)}")


def check_built_in(reward: Any, who: str) -> str:
    """The name of a built-in reward, for someone who cannot call a function."""
    if callable(reward):
        raise ValueError(f"{who} takes no reward function: give reward='margin' or 'win'")
    return check_choice("reward", reward, REWARDS)


class Payoff:
    """How an environment pays its seats."""

    function: RewardFunction | None = None  # the user's own reward

    def __init__(
        self, spec: GameSpec, reward: Reward = "margin", on_illegal: str = "raise"
    ) -> None:
        self._spec = spec
        self._warned = False
        self.for_win = check_reward(spec, reward) == "win"
        if callable(reward):
            self.function = reward
        self.forfeits = check_choice("on_illegal", on_illegal, ("raise", "forfeit")) == "forfeit"

    def round_log(self, room: int) -> RoundLog | None:
        """What kernels need to note that many ends of rounds; None with a built-in reward."""
        return None if self.function is None else new_round_log(self._spec, room)

    def pay_logged(self, round_log: RoundLog | None, rewards: np.ndarray) -> None:
        """Add what the user's function pays for the rounds in the log to `rewards[game, seat]`."""
        if self.function is not None and round_log is not None:
            pay_logged_rounds(self.function, round_log, rewards)

    def pay(self, states: np.ndarray, round_log: RoundLog | None = None) -> np.ndarray:
        """Each seat's reward for the points that an array of one state has just scored."""
        rewards = np.zeros((1, states["num_players"].item()))
        if self.function is None:
            payoff.pay_one(states, self._spec.point_value, self.for_win, rewards)
        else:
            self.pay_logged(round_log, rewards)
        return rewards[0]

    def is_spoilt_by(self, error: BaseException) -> bool:
        """Whether a step that raised this may have ended rounds without paying for them."""
        return self.function is not None and not isinstance(error, IllegalActionError)

    def refuse(self, error: Exception) -> None:
        """Raise for an illegal action, or warn once that it forfeits. A warning may raise too."""
        if not self.forfeits:
            raise error
        if not self._warned:
            message = f"{error}. The game is forfeited. {MASK_ADVICE} This warning is shown once."
            warnings.warn(message, stacklevel=5)
            self._warned = True

    def forfeit(self, state: Any) -> np.ndarray:
        """End the game with the worst that playing on could bring the mover, and pay for that."""
        players = int(state["num_players"])
        if self.function is not None and self._spec.forfeited_rounds is not None:
            end = self._spec.forfeited_rounds(state)
            rewards = np.zeros(players)
            pay_rounds(self.function, end, np.zeros(len(end.totals), np.int64), rewards[None])
        else:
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
    players = shares.shape[-1]
    offenders = np.asarray(offenders)[..., None]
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
    out = np.empty(scores.shape)
    by_game = (-1, scores.shape[-1])
    payoff.rate_scores(scores.reshape(by_game), point_value, for_win, out.reshape(by_game))
    return out
