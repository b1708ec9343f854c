"""What an algorithm's `act` returns, and the check of it."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jailbreak_env.support.errors import brief

if TYPE_CHECKING:
    from torch import Tensor


class Choices(NamedTuple):
    """The moves that `act` makes. Each field is a tensor or an array of the shape `[games]`.

    Args:
        actions: A legal action for each game, numbered as in `inputs["action_mask"]`.
        values: Each decision's value, which is the baseline of its advantage.
        log_probs: The log-probability of each action. By default 0.
        bootstraps: The value from which the seat's earlier decisions bootstrap, such as that of
            the best move in Q-learning. By default `values`.
    """

    actions: "Tensor | np.ndarray"
    values: "Tensor | np.ndarray"
    log_probs: "Tensor | np.ndarray | None" = None
    bootstraps: "Tensor | np.ndarray | None" = None


class CheckedChoices(NamedTuple):
    """`Choices` as NumPy arrays, with the defaults filled in."""

    actions: np.ndarray
    values: np.ndarray
    log_probs: np.ndarray
    bootstraps: np.ndarray


def check_choices(choices: Choices, games: int) -> CheckedChoices:
    """Refuse an answer of `act` that does not have one entry for each of the games."""
    if not isinstance(choices, Choices):
        raise ValueError(f"act must return Choices(actions, values), not {brief(choices)}")
    log_probs = np.zeros(games) if choices.log_probs is None else choices.log_probs
    bootstraps = choices.values if choices.bootstraps is None else choices.bootstraps
    return CheckedChoices(
        actions=_one_for_each_game("actions", choices.actions, games),
        values=_one_for_each_game("values", choices.values, games),
        log_probs=_one_for_each_game("log_probs", log_probs, games),
        bootstraps=_one_for_each_game("bootstraps", bootstraps, games),
    )


def _one_for_each_game(name: str, given: "Tensor | np.ndarray", games: int) -> np.ndarray:
    # A list is the one form that tensors of every dtype and device can take.
    array = np.asarray(given.tolist() if hasattr(given, "detach") else given)
    if array.shape != (games,):
        raise ValueError(f"act must give {name} of the shape [{games}], not {list(array.shape)}")
    return array
