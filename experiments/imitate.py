"""Fit a plain network to the moves of any policy, so that its style can take a seat under JAX.

    python experiments/imitate.py champion-v2 --out styles/champion-v2

The copy is weaker than its model, and has no value. It needs the `jax` extra.
"""

import argparse
import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax

import jailbreak_agents
import jailbreak_env
import jax
from jailbreak_agents.algorithms.jax_settings import JaxSettings
from jailbreak_agents.jax.network import Network, Weights, forward
from jailbreak_agents.jax.ppo import LEARNER, PPO, Learner
from jailbreak_agents.networks.checkpoint import Checkpoint

TABLE_SIZES = (2, 3, 4, 5)
GAMES = 1024
LAYERS = (512, 512, 512)
BATCH_SIZE = 8192
EPOCHS = 6

Moves = tuple[np.ndarray, ...]  # observations, masks and actions


def watch(name: str, steps: int, players: int) -> Moves:
    """The decisions of a policy that plays itself."""
    policy = jailbreak_agents.load(name, seed=players)
    batch = jailbreak_env.Batch(GAMES, num_players=players, seed=players)
    step = batch.reset()
    seen = []
    for _ in range(steps):
        actions = policy.act_batch(batch.views())
        seen.append((np.float16(step.observation), step.action_mask == 1, np.int32(actions)))
        step = batch.step(actions)
    return tuple(np.concatenate(column) for column in zip(*seen, strict=True))


def fit(moves: Moves) -> Checkpoint:
    """Maximum likelihood, with the network and the optimizer of the self-play learner."""
    settings = JaxSettings(games=len(TABLE_SIZES), layers=LAYERS, muon_rate=0.01)
    ppo = PPO(settings, settings.design(), np.array(LEARNER), history=0)

    def loss(weights: Weights, minibatch: Moves) -> jax.Array:
        observations, masks, actions = minibatch
        inputs = Network(weights, ppo.design).read(observations, masks, None, ppo.dtype)
        logits, _ = forward(weights, inputs.features, inputs.mask)
        # The mirror is its own inverse, so `in_game` also takes an action into the network's terms.
        labels = inputs.in_game(actions)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def descend(
        learner: Learner, moves: Moves, step: int, progress: float
    ) -> tuple[Learner, jax.Array]:
        rows = jax.random.randint(jax.random.key(step), (BATCH_SIZE,), 0, len(moves[0]))
        minibatch = tuple(column[rows] for column in moves)
        error, gradient = jax.value_and_grad(loss)(learner.weights, minibatch)
        steps, state = ppo.optimizer(progress).update(gradient, learner.optimizer, learner.weights)
        return Learner(optax.apply_updates(learner.weights, steps), state), error

    weights = jax.jit(ppo.new_weights)(jax.random.key(0))
    learner = Learner(weights, ppo.optimizer(0).init(weights))
    on_device = tuple(map(jnp.asarray, moves))
    count = max(EPOCHS * len(moves[0]) // BATCH_SIZE, 1)
    for step in range(count):
        learner, error = descend(learner, on_device, step, step / count)
    print(f"The last minibatch's cross-entropy is {error:.3f}.")
    return Checkpoint(settings.spec, ppo.design, jax.device_get(learner.weights), {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--decisions", type=int, default=8_000_000)
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists already")
    steps = max(arguments.decisions // (GAMES * len(TABLE_SIZES)), 1)
    with ThreadPoolExecutor() as pool:
        tables = list(pool.map(functools.partial(watch, arguments.policy, steps), TABLE_SIZES))
    moves = tuple(np.concatenate(column) for column in zip(*tables, strict=True))
    fit(moves).save(arguments.out)


if __name__ == "__main__":
    main()
