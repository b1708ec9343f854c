"""JAX: two-player self-play with PPO, in which games, network and updates all run under jit.

The games are shared among all the devices that JAX finds. The result is a checkpoint that plays
without JAX.
"""

import argparse
import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, PartitionSpec
from rich.progress import track

import jailbreak_env.jax
import jax
from jailbreak_agents import save_network
from jailbreak_env import OBSERVATION_SLICES, action_name
from jailbreak_env.jax import Spares, State
from jailbreak_experiments import ArenaResult, arena
from jax import Array

# Rounds are independent under the margin reward, and single ones give a cleaner signal.
OPTIONS = {"num_players": 2, "rounds": 1}
ENV = jailbreak_env.jax.make(**OPTIONS)
WIDTHS, ROLLOUT, MINIBATCHES = (192, 192, 192), 32, 8
MUON_RATE, ADAM_RATE = 0.02, 2e-3
GAE_LAMBDA, CLIP, ENTROPY_WEIGHT, VALUE_WEIGHT = 0.9, 0.2, 0.04, 4.0

Weights = dict[str, Any]


# The network


def traits_of(action: int) -> list[bool]:
    """Moves of one kind, of one size or with a card in common share what they learn."""
    kind, *cards = action_name(action).split()
    return [
        *(kind == word for word in ("play", "shoot", "draw")),
        *(kind == "play" and len(cards) > size for size in range(1, 6)),
        *((kind == "draw") == drawn and card in cards for drawn in (0, 1) for card in "12345678"),
    ]


TRAITS = np.float32([traits_of(action) for action in range(ENV.num_actions)])


def new_weights(key: Array) -> Weights:
    shapes = list(itertools.pairwise([*ENV.observation_shape, *WIDTHS]))
    keys, orthogonal = jax.random.split(key, len(shapes)), jax.nn.initializers.orthogonal(2**0.5)
    trunk = [orthogonal(key, shape) for key, shape in zip(keys, shapes, strict=True)]
    for name in ("round", "scores"):  # never seen in training, so they stay silent in whole games
        trunk[0] = trunk[0].at[OBSERVATION_SLICES[name]].set(0)
    outputs = {"policy": ENV.num_actions, "traits": TRAITS.shape[1], "value": 1}
    return {
        "trunk": trunk,
        "heads": {name: jnp.zeros((WIDTHS[-1], size)) for name, size in outputs.items()},
        "biases": [jnp.zeros(size) for size in (*WIDTHS, ENV.num_actions, 1)],
    }


def layers_of(weights: Weights) -> list[tuple[Array, Array]]:
    """The matrix and bias of each layer of the trunk, then of the policy and of the value."""
    heads = weights["heads"]
    policy = heads["policy"] + heads["traits"] @ TRAITS.T
    return list(zip([*weights["trunk"], policy, heads["value"]], weights["biases"], strict=True))


def forward(weights: Weights, observation: Array, mask: Array) -> tuple[Array, Array]:
    """The log probability of each action, and the mover's value."""
    *trunk, policy, value = layers_of(weights)
    hidden = observation
    for matrix, bias in trunk:
        hidden = jax.nn.relu(hidden @ matrix + bias)
    logits = jnp.where(mask, hidden @ policy[0] + policy[1], -1e9)
    return jax.nn.log_softmax(logits), (hidden @ value[0] + value[1])[:, 0]


# Experience


class Decision(NamedTuple):
    observation: Array
    mask: Array
    seat: Array
    action: Array
    log_prob: Array
    value: Array
    rewards: Array  # for every seat
    terminated: Array


def collect(weights: Weights, state: State, key: Array) -> tuple[State, Decision]:
    def decide(carry: tuple[State, Spares], key: Array) -> tuple[tuple[State, Spares], Decision]:
        state, spares = carry
        seen = state.observation, state.legal_action_mask
        log_probs, value = forward(weights, *seen)
        action = jax.random.categorical(key, log_probs)
        after = jax.vmap(ENV.step)(state, action)
        made = state.current_player, action, of_action(log_probs, action), value
        return spares.restart(after), Decision(*seen, *made, after.rewards, after.terminated)

    dealing, choosing = jax.random.split(key)
    start = state, Spares.deal(ENV, dealing)
    (state, _), decisions = jax.lax.scan(decide, start, jax.random.split(choosing, ROLLOUT))
    return state, decisions


def of_action(log_probs: Array, action: Array) -> Array:
    return jnp.take_along_axis(log_probs, action[:, None], axis=1)[:, 0]


def advantages_of(decisions: Decision) -> Array:
    """GAE along each seat's own decisions, each paid all that its seat gets until its next.

    A seat's last decision in an unfinished game has no successor yet, and gets no advantage.
    """

    def back(ahead: Array, made: Decision) -> tuple[Array, Array]:
        ahead = made.rewards + jnp.where(made.terminated[:, None], 0, ahead)
        mover = jnp.arange(ENV.num_players) == made.seat[:, None]
        advantage = jnp.nan_to_num(jnp.where(mover, ahead, 0).sum(axis=1) - made.value)
        return jnp.where(mover, (made.value + GAE_LAMBDA * advantage)[:, None], ahead), advantage

    unknown = jnp.full_like(decisions.rewards[0], jnp.nan)
    return jax.lax.scan(back, unknown, decisions, reverse=True)[1]


# Learning


def loss(weights: Weights, made: Decision, advantage: Array, entropy_weight: Array) -> Array:
    log_probs, value = forward(weights, made.observation, made.mask)
    ratio = jnp.exp(of_action(log_probs, made.action) - made.log_prob)
    scaled = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    gain = jnp.minimum(ratio * scaled, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * scaled)
    entropy = -(jnp.exp(log_probs) * log_probs).sum(axis=1)
    value_error = (value - made.value - advantage) ** 2
    return (VALUE_WEIGHT * value_error - gain - entropy_weight * entropy).mean()


OPTIMIZER = optax.partition(
    {"muon": optax.contrib.muon(MUON_RATE, beta=0.9), "adam": optax.adam(ADAM_RATE)},
    {"trunk": "muon", "heads": "adam", "biases": "adam"},
)


def update(learner: Any, state: State, key: Array, left: Array) -> tuple[Any, State]:
    """One rollout and one pass over it, on one device. `left` falls from 1 to 0 over the run."""
    playing, shuffling = jax.random.split(jax.random.fold_in(key, jax.lax.axis_index("devices")))
    state, decisions = collect(learner[0], state, playing)
    rows = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), (decisions, advantages_of(decisions)))

    def learn(learner: Any, chosen: Array) -> tuple[Any, None]:
        weights, moments = learner
        minibatch = jax.tree.map(lambda x: x[chosen], rows)
        gradients = jax.grad(loss)(weights, *minibatch, ENTROPY_WEIGHT * left)
        steps, moments = OPTIMIZER.update(jax.lax.pmean(gradients, "devices"), moments, weights)
        return (jax.tree.map(lambda w, step: w + left * step, weights, steps), moments), None

    order = jax.random.permutation(shuffling, decisions.action.size)
    return jax.lax.scan(learn, learner, order.reshape(MINIBATCHES, -1))[0], state


def train(steps: int, games: int, seed: int) -> tuple[Weights, int]:
    """The weights, and the decisions that they took: `steps`, rounded up to whole rollouts."""
    # Each device has the whole network, and its own games.
    whole, split = PartitionSpec(), PartitionSpec("devices")
    sharded = functools.partial(jax.shard_map, mesh=Mesh(jax.devices(), "devices"), check_vma=False)

    def begin(key: Array, dealing: Array) -> tuple[Any, State]:
        weights = new_weights(key)
        return (weights, OPTIMIZER.init(weights)), jax.vmap(ENV.init)(dealing)

    first = jax.jit(sharded(begin, in_specs=(whole, split), out_specs=(whole, split)))
    again = jax.jit(
        sharded(update, in_specs=(whole, split, whole, whole), out_specs=(whole, split))
    )
    games *= jax.device_count()
    updates = -(-steps // (games * ROLLOUT))
    building, dealing, playing = jax.random.split(jax.random.key(seed), 3)
    learner, state = first(building, jax.random.split(dealing, games))
    for done in track(range(updates), "Training"):
        key = jax.random.fold_in(playing, done)
        learner, state = jax.block_until_ready(again(learner, state, key, 1 - done / updates))
    return learner[0], updates * games * ROLLOUT


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3_000_000, help="decisions to train on")
    parser.add_argument("--games", type=int, default=512, help="games on each device")
    parser.add_argument("--deals", type=int, default=500, help="deals in the arena")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("runs/jax"), help="a new folder")
    args = parser.parse_args(arguments)
    if min(args.steps, args.games, args.deals) < 1:
        parser.error("--steps, --games and --deals must be at least 1")
    if (out := args.out.expanduser()).exists():
        parser.error(f"{out} exists already; name a new folder with --out")

    weights, steps = train(args.steps, args.games, args.seed)
    names = [*(f"trunk.{layer}" for layer in range(len(WIDTHS))), "policy.0", "value.0"]
    tensors = {}
    for name, (matrix, bias) in zip(names, layers_of(weights), strict=True):
        tensors |= {f"{name}.weight": matrix.T, f"{name}.bias": bias}
    save_network(out, tensors, trainer="jax", seed=args.seed, steps=steps, options=OPTIONS)
    return arena(out, "heuristic", players=2, deals=args.deals)


if __name__ == "__main__":
    print(main())
