"""The memory of one rollout, and its minibatches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from jailbreak_agents.networks.modules import Inputs

_REBUILT = ("move_rows", "move_starts")  # these count from the start of their own batch


class Minibatch(NamedTuple):
    """Beside `inputs`, one entry for each decision."""

    inputs: Inputs
    moves: Tensor  # the place of the move that was made, among all of this batch's
    log_probs: Tensor  # of that move, when it was made
    advantages: Tensor
    returns: Tensor


class Rollout:
    """Arrays are `[steps, games]`. The inputs stay on the device, in memory that is reused."""

    def __init__(self, steps: int, games: int, seats: int, device: torch.device) -> None:
        self.steps, self.games, self.device = steps, games, device
        self.rewards = np.zeros((steps, games, seats), np.float32)
        self.values, self.log_probs = np.zeros((2, steps, games), np.float32)
        self.terminated, self.truncated = np.zeros((2, steps, games), bool)
        self.seats, self.move_counts, self._choices = np.zeros((3, steps, games), np.int64)
        self._inputs: Inputs = {}

    def store(self, step: int, inputs: Inputs, starts: np.ndarray, picks: np.ndarray) -> None:
        self.move_counts[step], self._choices[step] = np.diff(starts), picks - starts[:-1]
        first_move = int(self.move_counts[:step].sum())
        for name in inputs.keys() - _REBUILT:
            tensor = inputs[name]
            first = first_move if name.startswith("move_") else step * self.games
            kept, end = self._inputs.setdefault(name, tensor[:0].clone()), first + len(tensor)
            if len(kept) < end:
                kept.resize_(first + len(tensor) * (self.steps - step), *tensor.shape[1:])
            kept[first:end] = tensor

    def minibatches(self, advantages: np.ndarray, groups: list[np.ndarray]) -> Iterator[Minibatch]:
        """A minibatch for each group of decisions. All that the host must send is sent now."""
        counts = self.move_counts.ravel()
        firsts, returns = np.cumsum(counts) - counts, self.values + advantages
        plans = []
        for group in groups:
            starts = np.append(0, np.cumsum(counts[group]))
            rows = np.repeat(np.arange(len(group)), counts[group])
            moves = np.arange(len(rows)) + (firsts[group] - starts[:-1])[rows]
            made = starts[:-1] + self._choices.take(group)
            numbers = (array.take(group) for array in (self.log_probs, advantages, returns))
            arrays = group, moves, rows, starts, made, *numbers
            plans.append([torch.from_numpy(array).to(self.device) for array in arrays])
        return (self._gather(*plan) for plan in plans)

    def _gather(
        self, decisions: Tensor, moves: Tensor, rows: Tensor, starts: Tensor, *rest: Tensor
    ) -> Minibatch:
        inputs = {
            name: kept.index_select(0, moves if name.startswith("move_") else decisions)
            for name, kept in self._inputs.items()
        }
        return Minibatch(inputs | {"move_rows": rows, "move_starts": starts}, *rest)
