"""Masked PPO with one network in every seat: `collect` a rollout, then `update` on its `loss`.

A decision has about ten legal moves among 176 actions, so logits are kept as one flat list of the
legal moves, and `inputs["move_rows"]` says which decision each belongs to.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from jailbreak_agents.networks.inputs import pick_moves
from jailbreak_agents.training.experience import TrainingGames
from jailbreak_agents.training.optimizer import Optimizer, check_finite
from jailbreak_agents.training.ranks import Ranks
from jailbreak_agents.training.rollout import Minibatch, Rollout
from jailbreak_env.kernels.compile import kernel

VALUE_COEF = 1.0
MAX_GRAD_NORM = 1.0


@torch.no_grad()
def collect(
    network: nn.Module, games: TrainingGames, rollout: Rollout, rng: np.random.Generator
) -> None:
    """Fill the rollout by playing. Of the network's values, the last is the best informed."""
    network.eval()
    for step in range(rollout.steps):
        inputs, moves, seats = games.observe()
        logits, values = network(inputs)
        log_probs = log_softmax(logits, inputs["move_rows"], len(seats)).cpu().numpy()
        rollout.values[step] = values[:, -1].detach().cpu().numpy()
        check_finite("the network's output", log_probs, rollout.values[step])
        picks = pick_moves(log_probs, moves.starts, rng.random(len(seats)))

        rollout.store(step, inputs, moves.starts, picks)
        rollout.seats[step], rollout.log_probs[step] = seats, log_probs[picks]
        outcome = games.step(moves.actions[picks])
        rollout.rewards[step], rollout.terminated[step], rollout.truncated[step] = outcome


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

    `bootstraps` are what a decision is worth to those before it. For PPO they are the `values`.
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


def loss(
    logits: Tensor, values: Tensor, batch: Minibatch, clip_coef: float, ent_coef: float
) -> dict[str, Tensor]:
    """PPO's clipped objective as "loss", beside its parts and diagnostics."""
    log_probs = log_softmax(logits, batch.inputs["move_rows"], len(values))
    log_ratio = log_probs.index_select(0, batch.moves) - batch.log_probs
    ratio = log_ratio.exp()
    advantages = (batch.advantages - batch.advantages.mean()) / (
        batch.advantages.std(correction=0) + 1e-8
    )
    clipped = ratio.clamp(1 - clip_coef, 1 + clip_coef)

    policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
    value_loss = (values - batch.returns[:, None]).square().mean(dim=0).sum()
    entropy = -(log_probs.exp() * log_probs).sum() / len(values)
    return {
        "loss": policy_loss + VALUE_COEF * value_loss - ent_coef * entropy,
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "approx_kl": (ratio - 1 - log_ratio).detach().mean(),
    }


def update(
    network: nn.Module,
    optimizer: Optimizer,
    minibatches: Iterable[Minibatch],
    clip_coef: float,
    ent_coef: float,
    ranks: Ranks,
) -> dict[str, Tensor]:
    """A gradient step for each minibatch, all on the device. Returns the means of `loss`."""
    network.train()
    logged = []
    for batch in minibatches:
        network.zero_grad()
        if len(batch.moves) > 1:  # else there is nothing to learn, but other ranks await us
            logits, values = network(batch.inputs)
            terms = loss(logits, values, batch, clip_coef, ent_coef)
            terms["loss"].backward()
            logged.append(torch.stack(list(terms.values())).detach())
        ranks.average_gradients(network)
        nn.utils.clip_grad_norm_(network.parameters(), MAX_GRAD_NORM)
        optimizer.step()
    return dict(zip(terms, torch.stack(logged).mean(dim=0), strict=True)) if logged else {}


def log_softmax(logits: Tensor, rows: Tensor, decisions: int) -> Tensor:
    """Normalise the logits of each decision's moves."""
    top = logits.new_full([decisions], -torch.inf).scatter_reduce(0, rows, logits.detach(), "amax")
    logits = logits - top.index_select(0, rows)
    totals = logits.new_zeros(decisions).index_add(0, rows, logits.exp())
    return logits - totals.log().index_select(0, rows)
