"""The memory of one rollout: its decisions, their returns, and its minibatches."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from jailbreak_agents.algorithms import returns
from jailbreak_agents.algorithms.choices import CheckedChoices
from jailbreak_agents.algorithms.games import Decisions, Feedback
from jailbreak_agents.networks.modules import Inputs

# These inputs count from the start of their own batch, so each minibatch makes them anew.
_BATCH_INDICES = ("move_rows", "move_starts")
_STATE = "state"  # its name among the stored tensors, which are otherwise inputs


class Minibatch(NamedTuple):
    """The `n` decisions of one gradient step, as a loss gets them.

    Attributes:
        inputs: What the network read in those decisions.
        actions: `[n]`, the actions that were taken, numbered as in `inputs["action_mask"]`.
        moves: `[n]`, the place of each among the legal moves, as in `inputs["move_actions"]`.
        log_probs: `[n]`, their log-probabilities when they were taken.
        values: `[n]`, the decisions' values at that time.
        advantages: `[n]`, from the algorithm's `estimate`, and not normalised.
        returns: `[n]`, the values plus the advantages.
        state_or_none: `state`, or None in a run without it.
    """

    inputs: Inputs
    actions: Tensor
    moves: Tensor
    log_probs: Tensor
    values: Tensor
    advantages: Tensor
    returns: Tensor
    state_or_none: Tensor | None = None

    @property
    def state(self) -> Tensor:
        """`[n, 369]`, the true state of each decision, mirrored wherever its inputs are.

        `jailbreak_env.STATE_SLICES` names the columns. Hunt's state has another size.
        """
        if self.state_or_none is None:
            raise ValueError("batch.state needs full_state=True, or --full-state")
        return self.state_or_none


class Rollout:
    """The decisions between two updates. Their inputs stay on the device, in reused memory.

    Args:
        steps: Decisions of each game.
        games: Games that are played side by side.
        seats: Players at the largest table.
        device: Where minibatches are put.

    Attributes:
        seats, actions, values, log_probs, bootstraps: `[steps, games]`, who moved, and the
            `Choices` that `act` returned.
        move_counts: `[steps, games]`, how many moves were legal.
        rewards: `[steps, games, seats]`, what the move paid each seat.
        terminated, truncated: `[steps, games]`, whether the episode then ended, or was cut short.
        keeps_all_moves: Whether a minibatch lists every legal move, or only those that were made.
    """

    def __init__(self, steps: int, games: int, seats: int, device: torch.device) -> None:
        self.steps = steps
        self.games = games
        self.device = device
        self.keeps_all_moves = True

        shape = (steps, games)
        self.seats = np.zeros(shape, np.int64)
        self.actions = np.zeros(shape, np.int64)
        self.values = np.zeros(shape, np.float32)
        self.log_probs = np.zeros(shape, np.float32)
        self.bootstraps = np.zeros(shape, np.float32)
        self.move_counts = np.zeros(shape, np.int64)
        self.rewards = np.zeros((steps, games, seats), np.float32)
        self.terminated = np.zeros(shape, bool)
        self.truncated = np.zeros(shape, bool)

        self._moves_kept = np.zeros(shape, np.int64)  # how many
        self._move_made = np.zeros(shape, np.int64)  # which of those
        self._tensors: dict[str, Tensor] = {}  # each has a row for each decision, or kept move

    def store(self, step: int, decisions: Decisions, choices: CheckedChoices) -> np.ndarray:
        """Keep one decision of each game.

        Args:
            step: Its place in the rollout.
            decisions: What the games asked.
            choices: What the algorithm answered.

        Returns:
            `[games]`, the chosen actions as the game numbers them, which is without the mirror.
        """
        moves = decisions.moves
        shown_actions = decisions.inputs["move_actions"].cpu().numpy()
        picks = np.flatnonzero(shown_actions == choices.actions[moves.rows])
        if len(picks) != self.games:
            raise ValueError("act chose an illegal action: see inputs['action_mask']")

        self.seats[step] = decisions.seats
        self.actions[step] = choices.actions
        self.values[step] = choices.values
        self.log_probs[step] = choices.log_probs
        self.bootstraps[step] = choices.bootstraps
        self.move_counts[step] = np.diff(moves.starts)

        tensors = {
            name: tensor for name, tensor in decisions.inputs.items() if name not in _BATCH_INDICES
        }
        if decisions.state is not None:
            tensors[_STATE] = decisions.state
        if self.keeps_all_moves:
            self._moves_kept[step] = self.move_counts[step]
            self._move_made[step] = picks - moves.starts[:-1]
        else:
            self._moves_kept[step] = 1
            self._move_made[step] = 0
            for name in filter(_has_a_row_for_each_move, tensors):
                tensors[name] = tensors[name].index_select(0, self._to_device(picks))
        self._store_tensors(step, tensors)
        return moves.actions[picks]

    def store_feedback(self, step: int, feedback: Feedback) -> None:
        """Keep what the moves of that step brought about."""
        self.rewards[step] = feedback.rewards
        self.terminated[step] = feedback.terminated
        self.truncated[step] = feedback.truncated

    def advantages(self, gae_lambda: float) -> tuple[np.ndarray, np.ndarray]:
        """`jailbreak_agents.advantages` of this rollout.

        Args:
            gae_lambda: From 0, which trusts a seat's next value, to 1, which trusts its rewards.

        Returns:
            The advantages, and which decisions have a known outcome. Both are `[steps, games]`.
        """
        return returns.advantages(
            self.seats,
            self.values,
            self.rewards,
            self.terminated,
            gae_lambda,
            truncated=self.truncated,
            bootstraps=self.bootstraps,
        )

    def minibatches(self, advantages: np.ndarray, groups: list[np.ndarray]) -> Iterator[Minibatch]:
        """A minibatch for each group of decisions.

        Args:
            advantages: `[steps, games]`.
            groups: The decisions of each minibatch, as `step * games + game`.

        Returns:
            The minibatches, whose inputs are gathered one at a time.
        """
        advantages = np.asarray(advantages, np.float32)
        columns = {
            "actions": self.actions,
            "log_probs": self.log_probs,
            "values": self.values,
            "advantages": advantages,
            "returns": self.values + advantages,
        }
        counts = self._moves_kept.ravel()
        stored_starts = np.cumsum(counts) - counts

        # A copy to a GPU waits for its earlier work, so all are made before the first step.
        selections = []
        for group in groups:
            move_starts = np.append(0, np.cumsum(counts[group]))
            move_rows = np.repeat(np.arange(len(group)), counts[group])
            shifts = stored_starts[group] - move_starts[:-1]
            arrays = {name: column.take(group) for name, column in columns.items()}
            arrays["moves"] = move_starts[:-1] + self._move_made.take(group)
            selection = _Selection(
                decisions=self._to_device(group),
                moves=self._to_device(np.arange(len(move_rows)) + shifts[move_rows]),
                move_rows=self._to_device(move_rows),
                move_starts=self._to_device(move_starts),
                columns={name: self._to_device(array) for name, array in arrays.items()},
            )
            selections.append(selection)
        return map(self._gather, selections)

    def _store_tensors(self, step: int, tensors: dict[str, Tensor]) -> None:
        first_move = int(self._moves_kept[:step].sum())
        for name, tensor in tensors.items():
            start = first_move if _has_a_row_for_each_move(name) else step * self.games
            end = start + len(tensor)
            if name not in self._tensors:
                self._tensors[name] = tensor[:0].clone()
            stored = self._tensors[name]
            if len(stored) < end:
                # The number of moves varies. Make room for as many in each step that is left.
                stored.resize_(start + len(tensor) * (self.steps - step), *tensor.shape[1:])
            stored[start:end] = tensor

    def _gather(self, selection: "_Selection") -> Minibatch:
        inputs = {"move_rows": selection.move_rows, "move_starts": selection.move_starts}
        for name, stored in self._tensors.items():
            rows = selection.moves if _has_a_row_for_each_move(name) else selection.decisions
            inputs[name] = stored.index_select(0, rows)
        state = inputs.pop(_STATE, None)
        return Minibatch(inputs, **selection.columns, state_or_none=state)

    def _to_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


class _Selection(NamedTuple):
    """A minibatch whose inputs are yet to be gathered."""

    decisions: Tensor  # its rows in the stored tensors
    moves: Tensor  # likewise, in those that have a row for each move
    move_rows: Tensor
    move_starts: Tensor
    columns: dict[str, Tensor]  # the other fields of `Minibatch`


def _has_a_row_for_each_move(name: str) -> bool:
    return name.startswith("move_")
