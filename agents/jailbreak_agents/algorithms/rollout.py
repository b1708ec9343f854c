"""The memory of one rollout: its decisions, their returns, and its minibatches."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from jailbreak_agents.algorithms.games import Feedback
from jailbreak_agents.algorithms.learner import Choices, check_finite
from jailbreak_agents.networks.inputs import Moves
from jailbreak_agents.networks.modules import Inputs, as_array
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.support.errors import brief

_REBUILT = ("move_rows", "move_starts")  # these count from the start of their own batch


class Minibatch(NamedTuple):
    """Beside `inputs`, one entry for each decision."""

    inputs: Inputs
    actions: Tensor  # as the network's outputs number them
    moves: Tensor  # the place of that move among all the legal ones of this batch
    log_probs: Tensor  # this and the next: as they were when the move was made
    values: Tensor
    advantages: Tensor
    returns: Tensor


class Rollout:
    """Arrays are `[steps, games]`. The inputs stay on the device, in memory that is reused."""

    def __init__(self, steps: int, games: int, seats: int, device: torch.device) -> None:
        self.steps, self.games, self.device = steps, games, device
        self.keeps_all_moves = True  # and not only the one that was made
        self.rewards = np.zeros((steps, games, seats), np.float32)
        self.values, self.log_probs, self.bootstraps = np.zeros((3, steps, games), np.float32)
        self.terminated, self.truncated = np.zeros((2, steps, games), bool)
        self.seats, self.actions, self.move_counts = np.zeros((3, steps, games), np.int64)
        self._kept, self._made = np.zeros((2, steps, games), np.int64)  # moves: how many, and which
        self._inputs: Inputs = {}

    def store(
        self, step: int, inputs: Inputs, moves: Moves, seats: np.ndarray, choices: Choices
    ) -> np.ndarray:
        """Keep a decision of each game, and return the place of its move among `moves`."""
        if not isinstance(choices, Choices):
            raise ValueError(f"act must return Choices(actions, values), not {brief(choices)}")
        actions = self.actions[step] = self._column("actions", choices.actions)
        values = self.values[step] = self._column("values", choices.values)
        self.log_probs[step] = self._column("log_probs", choices.log_probs, 0)
        self.bootstraps[step] = self._column("bootstraps", choices.bootstraps, values)
        check_finite("the network's output", values)
        picks = np.flatnonzero(inputs["move_actions"].cpu().numpy() == actions[moves.rows])
        if len(picks) != self.games:
            raise ValueError("act chose an illegal action: see inputs['action_mask']")
        self.seats[step], self.move_counts[step] = seats, np.diff(moves.starts)
        if self.keeps_all_moves:
            self._kept[step], self._made[step] = self.move_counts[step], picks - moves.starts[:-1]
        else:
            self._kept[step], self._made[step] = 1, 0
            made = torch.from_numpy(picks).to(self.device)
            inputs = {k: v.index_select(0, made) if _of_moves(k) else v for k, v in inputs.items()}
        self._store_inputs(step, inputs)
        return picks

    def store_feedback(self, step: int, feedback: Feedback) -> None:
        self.rewards[step], self.terminated[step], self.truncated[step] = feedback

    def advantages(self, gae_lambda: float) -> tuple[np.ndarray, np.ndarray]:
        """Each decision's λ-return less its value, and whether the rollout is enough to tell."""
        feedback = self.rewards, self.terminated, self.truncated
        return compute_gae(self.seats, self.values, self.bootstraps, *feedback, float(gae_lambda))

    def minibatches(self, advantages: np.ndarray, groups: list[np.ndarray]) -> Iterator[Minibatch]:
        """A minibatch for each group of decisions. All that the host must send is sent now."""
        counts, advantages = self._kept.ravel(), np.asarray(advantages, np.float32)
        firsts = np.cumsum(counts) - counts
        numbers = self.log_probs, self.values, advantages, self.values + advantages
        batches = []
        for group in groups:
            starts = np.append(0, np.cumsum(counts[group]))
            rows = np.repeat(np.arange(len(group)), counts[group])
            moves = np.arange(len(rows)) + (firsts[group] - starts[:-1])[rows]
            made = self.actions.take(group), starts[:-1] + self._made.take(group)
            arrays = group, moves, rows, starts, *made, *(each.take(group) for each in numbers)
            batches.append([torch.from_numpy(array).to(self.device) for array in arrays])
        return (self._gather(*batch) for batch in batches)

    def _column(self, name: str, given: Any, default: Any = None) -> Any:
        if given is None and default is not None:
            return default
        array = as_array(given) if isinstance(given, Tensor) else np.asarray(given)
        if array.shape != (self.games,):
            raise ValueError(
                f"act must give {name} of the shape [{self.games}], not {list(array.shape)}"
            )
        return array

    def _store_inputs(self, step: int, inputs: Inputs) -> None:
        first_move = int(self._kept[:step].sum())
        for name in inputs.keys() - _REBUILT:
            tensor = inputs[name]
            first = first_move if _of_moves(name) else step * self.games
            kept, end = self._inputs.setdefault(name, tensor[:0].clone()), first + len(tensor)
            if len(kept) < end:
                kept.resize_(first + len(tensor) * (self.steps - step), *tensor.shape[1:])
            kept[first:end] = tensor

    def _gather(
        self, decisions: Tensor, moves: Tensor, rows: Tensor, starts: Tensor, *rest: Tensor
    ) -> Minibatch:
        inputs = {
            name: kept.index_select(0, moves if _of_moves(name) else decisions)
            for name, kept in self._inputs.items()
        }
        return Minibatch(inputs | {"move_rows": rows, "move_starts": starts}, *rest)


def _of_moves(name: str) -> bool:
    """Whether an input has a row for each move."""
    return name.startswith("move_") and name not in _REBUILT


@kernel
def compute_gae(
    seats: np.ndarray,
    values: np.ndarray,
    bootstraps: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gae_lambda: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Undiscounted advantages along each seat's own decisions. Arrays are `[steps, games]`.

    A decision is paid all that its seat receives until that seat decides again. Where the rollout
    ends or a game is truncated, each seat's last decision has no successor. Its value is then the
    bootstrap for the decisions before it, and it is flagged False in the second result.
    """
    steps, games, players = rewards.shape
    advantages = np.zeros((steps, games), np.float32)
    complete = np.zeros((steps, games), np.bool_)
    for game in range(games):
        returns = np.full(players, np.nan)  # each seat's lambda-return from here on, if known
        for step in range(steps - 1, -1, -1):
            for seat in range(players):
                if terminated[step, game] or truncated[step, game]:
                    returns[seat] = np.nan if truncated[step, game] else 0
                returns[seat] += rewards[step, game, seat]
            seat = seats[step, game]
            if not np.isnan(returns[seat]):
                complete[step, game] = True
                advantages[step, game] = returns[seat] - values[step, game]
            returns[seat] = bootstraps[step, game] + gae_lambda * advantages[step, game]
    return advantages, complete
