"""Masked PPO with one network in every seat: collect, estimate advantages, update, repeat."""

import contextlib
import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from jailbreak_agents.networks.checkpoint import Tensors, load_checkpoint
from jailbreak_agents.networks.inputs import list_moves, pick_moves, reorder
from jailbreak_agents.registry import shipped_or_given
from jailbreak_agents.training.evaluation import TRAINING
from jailbreak_agents.training.experience import Games, advantages_by_seat
from jailbreak_agents.training.model import Model, log_softmax
from jailbreak_agents.training.ranks import Ranks
from jailbreak_agents.training.run import Run, settle, stop_requests
from jailbreak_agents.training.settings import SelfPlaySettings
from jailbreak_agents.training.tensors import (
    cpu_threads,
    moments_of,
    set_moments,
    set_weights,
    weights_of,
)
from jailbreak_env.engine.policy import as_policy
from jailbreak_env.kernels.chance import derive_seed

VALUE_WEIGHT = 1.0
MOST_GRADIENT = 1.0
DESIGN_SETTINGS = ("layers", "move_features", "move_layers", "mirror", "critic_sees_hands")


class Decisions(NamedTuple):
    """What the network saw and did, one row a decision."""

    observations: np.ndarray
    masks: np.ndarray
    hands: np.ndarray
    choices: np.ndarray  # the move's place among the legal ones
    log_probs: np.ndarray
    values: np.ndarray


def selfplay(
    folder: Path,
    given: Mapping[str, Any],
    resume: bool,
    quiet: bool = False,
    kind: type[SelfPlaySettings] = SelfPlaySettings,
) -> bool:
    """Train into `folder`. Returns False if a signal stopped the run early."""
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(stop_requests())
        ranks = stack.enter_context(Ranks())
        settings, warm = ranks.from_first(lambda: _settle(kind, folder, given, resume))
        stack.enter_context(cpu_threads(settings.threads))

        torch.manual_seed(settings.seed)
        model = Model(settings).to(ranks.device(settings.device))
        optimizer = torch.optim.Adam(model.parameters(), eps=1e-6, fused=True)
        if warm:
            set_weights(model, warm)
        run = Run(folder, settings, quiet)
        steps, resumed = ranks.from_first(lambda: (stack.enter_context(run).steps, run.resumed))
        if resumed:
            set_weights(model, resumed[0].weights)
            set_moments(optimizer, resumed[1])

        seed = derive_seed(settings.seed, TRAINING, ranks.rank, steps)
        games, rng = Games(settings, seed), np.random.default_rng(seed)
        per_update = settings.games * settings.rollout * ranks.count
        while True:
            stopping = ranks.any(stop.is_set()) or steps >= settings.steps
            if ranks.rank == 0 and (stopping or run.checkpoint_due):
                run.save(model.design, weights_of(model), moments_of(optimizer))
            if stopping:
                return steps >= settings.steps

            began, progress = time.perf_counter(), steps / settings.steps
            rate = np.interp(
                progress, (0, 1), (settings.learning_rate, settings.final_learning_rate)
            )
            entropy = np.interp(progress, (0, 1), (settings.entropy, settings.final_entropy))
            optimizer.param_groups[0]["lr"] = float(rate)

            decisions, advantages, usable = collect(model, games, settings, rng)
            metrics: dict[str, float] = {}
            for _ in range(settings.epochs):
                # Every rank takes the same number of gradient steps, whatever it could use.
                batches = max(len(advantages) // settings.batch_size, 1)
                for rows in np.array_split(rng.permutation(usable), batches):
                    batch = Decisions(*(column[rows] for column in decisions))
                    loss, metrics = ppo_loss(model, batch, advantages[rows], settings.clip, entropy)
                    optimizer.zero_grad()
                    loss.backward()
                    ranks.average_gradients(model)
                    torch.nn.utils.clip_grad_norm_(model.parameters(), MOST_GRADIENT, foreach=True)
                    optimizer.step()

            steps += per_update
            if ranks.rank == 0:
                speed = per_update / (time.perf_counter() - began)
                run.advance(per_update, {**metrics, "time/decisions_per_second": speed})


@torch.no_grad()
def collect(
    model: Model, games: Games, settings: SelfPlaySettings, rng: np.random.Generator
) -> tuple[Decisions, np.ndarray, np.ndarray]:
    """Play one rollout. Returns its decisions, their advantages, and the rows worth learning."""
    mirror = model.aids.mirror
    history, seats, rewards, ended = [], [], [], []
    for _ in range(settings.rollout):
        observations, masks, hands, movers, _, _ = games.turn
        if mirror:
            flips = mirror.flips(observations)
            observations = reorder(observations, flips, mirror.observation)
            masks, hands = (
                reorder(masks, flips, mirror.actions),
                reorder(hands, flips, mirror.hands),
            )
        moves = list_moves(masks)
        logits, values = model(observations, hands, moves)
        log_probs = log_softmax(logits, model.tensor(moves.rows), len(masks)).cpu().numpy()
        picks = pick_moves(log_probs, moves.starts, rng.random(len(masks)))
        actions = moves.actions[picks]
        turn = games.step(np.where(flips, mirror.actions[actions], actions) if mirror else actions)

        choices, value = picks - moves.starts[:-1], values[:, -1].cpu().numpy()
        history.append(Decisions(observations, masks, hands, choices, log_probs[picks], value))
        seats.append(movers)
        rewards.append(turn.rewards)
        ended.append(turn.ended)

    decisions = Decisions(*map(np.concatenate, zip(*history, strict=True)))
    advantages, usable = advantages_by_seat(
        np.stack(seats),
        decisions.values.reshape(settings.rollout, -1),
        np.stack(rewards),
        np.stack(ended),
        settings.gae_lambda,
    )
    usable = usable.ravel()
    if settings.skip_forced:
        usable &= decisions.masks.sum(axis=1, dtype=np.int16) > 1
    return decisions, advantages.ravel(), np.flatnonzero(usable)


def ppo_loss(
    model: Model, batch: Decisions, advantages: np.ndarray, clip: float, entropy_weight: float
) -> tuple[torch.Tensor, dict[str, float]]:
    if len(advantages) < 2:  # nothing to learn from, but the other ranks await our gradients
        return torch.stack([0 * p.sum() for p in model.parameters()]).sum(), {}
    moves = list_moves(batch.masks)
    logits, values = model(batch.observations, batch.hands, moves)
    log_probs = log_softmax(logits, model.tensor(moves.rows), len(advantages))
    chosen = log_probs.index_select(0, model.tensor(moves.starts[:-1] + batch.choices))
    ratio = (chosen - model.tensor(batch.log_probs)).exp()
    merit = model.tensor((advantages - advantages.mean()) / (advantages.std() + 1e-8))

    policy_loss = -torch.minimum(ratio * merit, ratio.clamp(1 - clip, 1 + clip) * merit).mean()
    value_loss = (values - model.tensor(batch.values + advantages)[:, None]).square().mean(0).sum()
    entropy = -(log_probs.exp() * log_probs).sum() / len(advantages)
    loss = policy_loss + VALUE_WEIGHT * value_loss - float(entropy_weight) * entropy
    divergence = (ratio - 1 - ratio.log()).mean()
    terms = {
        "policy_loss": policy_loss,
        "value_loss": value_loss,
        "entropy": entropy,
        "kl": divergence,
    }
    return loss, {f"train/{name}": term.item() for name, term in terms.items()}


def _settle(
    kind: type[SelfPlaySettings], folder: Path, given: Mapping[str, Any], resume: bool
) -> tuple[SelfPlaySettings, Tensors | None]:
    """The settings, checked before anything is written, and the weights of a warm start."""
    settings = settle(kind, given, folder, resume)
    if settings.opponents:
        as_policy(settings.opponents, settings.spec)
    if not settings.warm_start:
        return settings, None
    source = load_checkpoint(shipped_or_given(settings.warm_start))
    source.policy().check_game(settings.spec)
    used = source.training.get("settings")
    if not isinstance(used, dict) or not used.keys() >= set(DESIGN_SETTINGS):
        raise ValueError(f"warm_start needs a network from selfplay, not {settings.warm_start}")
    design = {name: used[name] for name in DESIGN_SETTINGS}
    return dataclasses.replace(settings, **design), source.weights
