"""Self-play PPO (Schulman et al., 2017), in which games, network and updates stay on the device.

`PPO.update` is one compiled program. It plays a rollout, estimates each seat's advantages, and
takes a gradient step for each minibatch. Every round is an episode of its own, since nothing but
the scores passes from one to the next.

Each device runs this code on games of its own, and `pmean` averages the gradients among them.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import optax

import jax
from jailbreak_agents.algorithms.jax_settings import JaxSettings
from jailbreak_agents.features.encoding import columns_between_rounds
from jailbreak_agents.features.prospects import round_rewards
from jailbreak_agents.jax.muon import scale_by_muon
from jailbreak_agents.jax.network import Network, Weights, forward
from jailbreak_agents.networks.inputs import REWARD_SCALE, Design
from jailbreak_env.jax import Batch, BatchState, Outcome, Seen
from jax import Array

DEVICES = "devices"  # the name of the axis over which gradients are averaged
LEARNER = -1  # in a seating, where the opponents have their numbers
NO_SEAT = -2  # likewise, for a seat that a small table lacks
WIN_WEIGHT = 0.75  # with reward="win": of the gain in the chance to win, beside the margin
WEIGHT_DECAY = 0.02  # of the matrices that Muon trains
FINAL_MUON_SHARE = 0.005  # of its rate at the start
WARM_UP = 300  # gradient steps over which the rates rise from 0


class Learner(NamedTuple):
    """What is alike on all devices, and what a checkpoint holds."""

    weights: Weights
    optimizer: optax.OptState


class Opponent(NamedTuple):
    """A frozen network."""

    network: Network
    deterministic: Array | np.bool_  # whether it plays its likeliest move, or samples one


class Decisions(NamedTuple):
    """A rollout. Each array begins with `[steps, games]`."""

    features: Array
    masks: Array
    actions: Array  # as the network's outputs number them
    log_probs: Array
    values: Array
    seats: Array
    by_learner: Array  # and not by an opponent


class Samples(NamedTuple):
    """What the loss reads, with one entry for each decision."""

    features: Array
    masks: Array
    actions: Array
    log_probs: Array
    advantages: Array
    returns: Array
    usable: Array


class PPO:
    """The learner of `selfplay(backend="jax")`. Subclass or copy it, and pass it as `algorithm`.

    Args:
        settings: The run's settings.
        design: What the network reads.
        seating: Who plays each seat, `[games, seats]`: LEARNER, or an opponent's number.
        history: The most events that the learner or any opponent reads.
    """

    Settings = JaxSettings

    def __init__(
        self, settings: JaxSettings, design: Design, seating: np.ndarray, history: int
    ) -> None:
        self.settings = settings
        self.design = design
        self.batch = Batch(settings.games, settings.players, history=history, **settings.options)
        is_seated = np.arange(self.batch.seats) < self.batch.num_players[:, None]
        self.seating = np.where(is_seated, seating, NO_SEAT).astype(np.int32)
        self.dtype = jnp.dtype(settings.dtype)

    # The network and its optimizer

    def new_weights(self, key: Array) -> Weights:
        """Returns ReLU layers drawn by `key`, under two heads at zero, so play starts uniform."""
        spec = self.settings.spec
        widths = [self.design.trunk_inputs(spec), *self.settings.layers]
        weights = {}
        for depth, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            normal = jax.random.normal(jax.random.fold_in(key, depth), (outputs, inputs))
            weights[f"trunk.{depth}.weight"] = normal * (2 / inputs) ** 0.5
            weights[f"trunk.{depth}.bias"] = jnp.zeros(outputs)
        for head, outputs in (("policy", spec.num_actions), ("value", 1)):
            weights[f"{head}.0.weight"] = jnp.zeros((outputs, widths[-1]))
            weights[f"{head}.0.bias"] = jnp.zeros(outputs)
        # With rounds=1 these inputs are always 0. Zero weights keep such a network from
        # reacting to them in longer games.
        for columns in columns_between_rounds(spec, self.design.feature_set):
            weights["trunk.0.weight"] = weights["trunk.0.weight"].at[:, columns].set(0)
        return weights

    def optimizer(self, progress: Array | float) -> optax.GradientTransformation:
        """Returns Muon for the hidden matrices and Adam for the rest, at their present rates.

        `progress` is the share of the budget that is spent.
        """
        settings = self.settings
        adam_rate = (
            settings.learning_rate * (1 - progress) + settings.final_learning_rate * progress
        )
        muon_rate = settings.muon_rate * (1 - (1 - FINAL_MUON_SHARE) * progress)
        adam = optax.adam(adam_rate, b1=0.95, b2=0.99)
        transforms = {
            "adam": adam,
            "value": optax.chain(adam, optax.scale(REWARD_SCALE)),  # values are small beside logits
            "muon": optax.chain(
                scale_by_muon(self.dtype),
                optax.add_decayed_weights(WEIGHT_DECAY),
                optax.scale_by_learning_rate(muon_rate),
            ),
        }

        def label(name: str) -> str:
            if settings.muon_rate and name.startswith("trunk") and name.endswith("weight"):
                return "muon"
            return "value" if name.startswith("value") else "adam"

        return optax.chain(
            optax.partition(transforms, lambda weights: {name: label(name) for name in weights}),
            optax.scale_by_schedule(optax.linear_schedule(1 / WARM_UP, 1, WARM_UP)),
        )

    # One update

    def update(
        self,
        learner: Learner,
        games: BatchState,
        opponents: Sequence[Opponent],
        key: Array,
        progress: Array,
    ) -> tuple[Learner, BatchState, dict[str, Array]]:
        """Play a rollout and learn from it.

        Args:
            learner: The weights and the optimizer's state.
            games: This device's games.
            opponents: The frozen networks, by their numbers in the seating.
            key: This device's key for this update.
            progress: The share of the budget that is spent, from 0 to 1.

        Returns:
            The next learner and games, and metrics. Those are means, but `decisions` is a count.
        """
        play_key, shuffle_key = jax.random.split(key)
        games, (decisions, outcomes) = self.play(learner.weights, games, opponents, play_key)
        samples = self.estimate(decisions, outcomes)
        optimizer = self.optimizer(progress)

        def descend(learner: Learner, rows: Array) -> tuple[Learner, dict[str, Array]]:
            minibatch = jax.tree.map(lambda column: column[rows], samples)
            gradient, metrics = jax.grad(self.loss, has_aux=True)(
                learner.weights, minibatch, progress
            )
            gradient = jax.lax.pmean(gradient, DEVICES)
            steps, state = optimizer.update(gradient, learner.optimizer, learner.weights)
            weights = optax.apply_updates(learner.weights, steps)
            return learner._replace(weights=weights, optimizer=state), metrics

        minibatches = self.minibatches(samples.usable, shuffle_key)
        learner, metrics = jax.lax.scan(descend, learner, minibatches)
        metrics = jax.lax.pmean(jax.tree.map(jnp.mean, metrics), DEVICES)
        metrics["decisions"] = jax.lax.psum(decisions.by_learner.sum(), DEVICES)
        return learner, games, metrics

    # The rollout

    def play(
        self, weights: Weights, games: BatchState, opponents: Sequence[Opponent], key: Array
    ) -> tuple[BatchState, tuple[Decisions, Outcome]]:
        """Step `games` by the policy that `weights` give and by the `opponents`, sampling by `key`.

        Returns the games afterwards, and each step's decisions and outcome.
        """
        network = Network(weights, self.design)

        def decide(
            games: BatchState, key: Array, /
        ) -> tuple[BatchState, tuple[Decisions, Outcome]]:
            seen = self.batch.observe(games)
            inputs = network.read(
                seen.observation, seen.legal_action_mask, seen.history, self.dtype
            )
            logits, values = forward(weights, inputs.features, inputs.mask)
            keys = jax.random.split(key, 1 + len(opponents))
            actions = _sample(keys[0], logits)
            log_probs = _entry(jax.nn.log_softmax(logits), actions)

            moves = inputs.in_game(actions)
            movers = _entry(jnp.asarray(self.seating), seen.current_player)
            for number, opponent in enumerate(opponents):
                rows = np.flatnonzero((self.seating == number).any(axis=1))
                theirs = self.opponents_moves(opponent, seen, rows, keys[1 + number])
                moves = moves.at[rows].set(jnp.where(movers[rows] == number, theirs, moves[rows]))

            games, outcome = self.batch.step(games, moves)
            decisions = Decisions(
                features=inputs.features,
                masks=inputs.mask,
                actions=actions,
                log_probs=log_probs,
                values=values,
                seats=seen.current_player,
                by_learner=movers == LEARNER,
            )
            return games, (decisions, outcome)

        keys = jax.random.split(key, self.settings.rollout)
        return jax.lax.scan(decide, games, keys)

    def opponents_moves(
        self, opponent: Opponent, seen: Seen, rows: np.ndarray, key: Array
    ) -> Array:
        """Returns what `opponent` would play in those `rows` of `seen`, sampling by `key`."""
        seen = jax.tree.map(lambda column: column[rows], seen)
        network = opponent.network
        inputs = network.read(seen.observation, seen.legal_action_mask, seen.history, self.dtype)
        logits, _ = forward(network.weights, inputs.features, inputs.mask)
        noise = jax.random.gumbel(key, logits.shape) * ~opponent.deterministic
        return inputs.in_game(jnp.argmax(logits + noise, axis=-1).astype(jnp.int32))

    # Returns and advantages

    def estimate(self, decisions: Decisions, outcomes: Outcome) -> Samples:
        """Returns `decisions` as one flat list, with advantages and returns from `outcomes`."""
        settings = self.settings
        rollout = decisions.seats, decisions.values, self.rewards(outcomes), outcomes.round_over
        gains, is_complete = advantages(*rollout, settings.gae_lambda)
        value_gains, _ = advantages(*rollout, settings.value_lambda)
        usable = is_complete & decisions.by_learner
        spread = jnp.sqrt(jax.lax.pmean(_mean(gains**2, usable), DEVICES))
        samples = Samples(
            features=decisions.features,
            masks=decisions.masks,
            actions=decisions.actions,
            log_probs=decisions.log_probs,
            advantages=gains / (spread + 1e-8),
            returns=decisions.values + value_gains,
            usable=usable,
        )
        return jax.tree.map(lambda column: jax.lax.collapse(column, 0, 2), samples)

    def rewards(self, outcomes: Outcome) -> Array:
        """Returns each seat's pay, `[steps, games, seats]`, for the rounds that `outcomes` end."""
        for_win = self.settings.reward == "win"
        rewards = jnp.zeros_like(outcomes.rewards)
        # `round_rewards` is annotated for NumPy, and takes a flat list of rounds.
        rounds: Any = jax.tree.map(lambda column: jax.lax.collapse(column, 0, 2), outcomes)
        for players in self.settings.players:
            after = rounds.totals[:, :players]
            before = after - rounds.points[:, :players]
            earned = round_rewards(before, after, rounds.rounds_left, for_win, WIN_WEIGHT, jnp)
            paid = jnp.pad(earned, [(0, 0), (0, self.batch.seats - players)]).reshape(rewards.shape)
            rewards = jnp.where((self.batch.num_players == players)[:, None], paid, rewards)
        return rewards

    # The gradient steps

    def minibatches(self, usable: Array, key: Array) -> Array:
        """Returns the samples of each gradient step, shuffled by `key`: `[steps, batch_size]`.

        The `usable` samples come first, and there are as many steps as the learner's seats fill.
        """
        settings = self.settings
        own_share = (self.seating == LEARNER).sum(axis=1) / self.batch.num_players
        count = math.ceil(own_share.sum() * settings.rollout / settings.batch_size)
        size = min(settings.batch_size, len(usable) // count)

        def epoch(key: Array) -> Array:
            order = jnp.argsort(jax.random.uniform(key, usable.shape) + ~usable)
            # Dealt round the minibatches like cards, so that each gets as many usable samples.
            return order[: count * size].reshape(size, count).T

        return jnp.concatenate([epoch(each) for each in jax.random.split(key, settings.epochs)])

    def loss(
        self, weights: Weights, samples: Samples, progress: Array
    ) -> tuple[Array, dict[str, Array]]:
        """The clipped objective of `weights` on `samples`, with a value term and an entropy bonus.

        Returns it and its metrics. The bonus falls as `progress` goes from 0 to 1.
        """
        settings = self.settings
        logits, values = forward(weights, samples.features, samples.masks)
        log_probs = jax.nn.log_softmax(logits)
        log_ratio = _entry(log_probs, samples.actions) - samples.log_probs
        ratio = jnp.exp(log_ratio)
        clipped = jnp.clip(ratio, 1 - settings.clip, 1 + settings.clip)
        terms = {
            "policy_loss": -jnp.minimum(ratio * samples.advantages, clipped * samples.advantages),
            "value_loss": ((values - samples.returns) / REWARD_SCALE) ** 2,
            "entropy": -(jnp.exp(log_probs) * log_probs).sum(axis=-1),
            "approx_kl": ratio - 1 - log_ratio,
        }
        metrics = {name: _mean(term, samples.usable) for name, term in terms.items()}
        # It falls by the same factor in each part of the run.
        entropy_weight = settings.entropy ** (1 - progress) * settings.final_entropy**progress
        metrics["loss"] = (
            metrics["policy_loss"]
            + settings.value_weight * metrics["value_loss"]
            - entropy_weight * metrics["entropy"]
        )
        return metrics["loss"], metrics


def advantages(
    seats: Array, values: Array, rewards: Array, round_over: Array, gae_lambda: float
) -> tuple[Array, Array]:
    """Undiscounted GAE along each seat's own decisions, and where the rollout is enough to tell.

    A seat's last decision of an unfinished round has no successor. It only lends its value to the
    decisions before it.
    """

    def step_back(returns: Array, step: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        seats, values, rewards, round_over = step
        returns = jnp.where(round_over[:, None], rewards, returns)
        ahead = _entry(returns, seats)
        is_complete = ~jnp.isnan(ahead)
        gains = jnp.where(is_complete, ahead - values, 0)
        is_mover = seats[:, None] == jnp.arange(returns.shape[1])
        returns = jnp.where(is_mover, (values + gae_lambda * gains)[:, None], returns)
        return returns, (gains, is_complete)

    unknown = jnp.full_like(rewards[0], jnp.nan)
    return jax.lax.scan(step_back, unknown, (seats, values, rewards, round_over), reverse=True)[1]


def _sample(key: Array, logits: Array) -> Array:
    """An action for each row. A CPU's `argmax` would work out the noise one number at a time."""
    noisy = logits + jax.random.gumbel(key, logits.shape)
    return jax.lax.platform_dependent(
        noisy,
        cpu=lambda rows: jax.lax.top_k(rows, 1)[1][:, 0],
        default=lambda rows: jnp.argmax(rows, axis=1).astype(jnp.int32),
    )


def _entry(rows: Array, columns: Array) -> Array:
    """One entry of each row. Unlike an index, this has a gradient that needs no scatter."""
    return jnp.where(columns[:, None] == jnp.arange(rows.shape[1]), rows, 0).sum(axis=1)


def _mean(values: Array, counted: Array) -> Array:
    return jnp.where(counted, values, 0).sum() / jnp.maximum(counted.sum(), 1)
