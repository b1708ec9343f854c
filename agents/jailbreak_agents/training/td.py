"""TD(λ) on afterstates: `collect` a rollout, then `update` the value of each move that was made.

There is no policy to learn. The network values what each legal move would leave, and the mover
picks by those values. See Sutton and Barto, "Reinforcement Learning", sections 6.8 and 12.1.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents.networks.afterstates import REWARD_SCALE, TEMPERATURE
from jailbreak_agents.networks.inputs import pick_moves
from jailbreak_agents.networks.modules import Inputs
from jailbreak_agents.networks.policy import NetworkPolicy
from jailbreak_agents.training.experience import TrainingGames
from jailbreak_agents.training.optimizer import Optimizer, check_finite
from jailbreak_agents.training.ranks import Ranks


class Trajectories(NamedTuple):
    """Arrays are `[steps, games, ...]`."""

    observations: np.ndarray
    histories: np.ndarray
    actions: np.ndarray
    seats: np.ndarray
    values: np.ndarray  # of the move that was made
    best_values: np.ndarray  # of the best move, which exploration may have passed over
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


def collect(
    policy: NetworkPolicy,
    games: TrainingGames,
    steps: int,
    temperature: float,
    rng: np.random.Generator,
) -> Trajectories:
    """Play by a softmax of the moves' values. `temperature` is in reward."""
    taken = []
    for _ in range(steps):
        observations, masks, histories, _states, seats = games.look()
        moves, logits, best_values = policy.score(observations, masks, histories)
        values = logits * np.float32(TEMPERATURE)
        check_finite("the network's output", values)
        picks = pick_moves(values / np.float32(temperature), moves.starts, rng.random(len(seats)))
        actions = moves.actions[picks]
        decision = observations.copy(), histories.copy(), actions, seats.copy()
        taken.append((*decision, values[picks], best_values, *games.step(actions)))
    return Trajectories(*map(np.stack, zip(*taken, strict=True)))


def update(
    network: nn.Module,
    optimizer: Optimizer,
    inputs: Inputs,
    returns: Tensor,
    groups: Iterable[np.ndarray],
    ranks: Ranks,
) -> dict[str, Tensor]:
    """A gradient step on the squared error of each group. `inputs` hold one move a decision."""
    losses = []
    for group in groups:
        network.zero_grad()
        if len(group):  # else there is nothing to learn, but other ranks await us
            rows = torch.from_numpy(group).to(returns.device)
            batch = {name: tensor.index_select(0, rows) for name, tensor in inputs.items()}
            errors = network(batch) - returns[rows]
            loss = (errors / REWARD_SCALE).square().mean()
            loss.backward()
            losses.append(loss.detach())
        ranks.average_gradients(network)
        optimizer.step()
    return {"loss": torch.stack(losses).mean()} if losses else {}
