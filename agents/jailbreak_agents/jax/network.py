"""Our plain networks as pure functions of their weights."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

import jax
from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.features.encoding import (
    LEAN,
    MIRRORED_ACTIONS,
    MIRRORED_EVENT,
    MIRRORED_OBSERVATION,
)
from jailbreak_agents.networks.inputs import ILLEGAL, Design
from jailbreak_agents.networks.trained import NetworkPolicy
from jax import Array

Weights = Mapping[str, Array | np.ndarray]  # by the names and in the shapes of a checkpoint

TILE = 8  # a GPU's fast products need widths that are multiples of this


class Inputs(NamedTuple):
    """Decisions as a network reads them: through the mirror, where `mirrored` says so."""

    features: Array  # the observation, and then the history
    mask: Array
    mirrored: Array

    def in_game(self, actions: Array) -> Array:
        """The game's ids of actions that are numbered as the network's outputs are."""
        return jnp.where(self.mirrored, jnp.asarray(MIRRORED_ACTIONS, jnp.int32)[actions], actions)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Network:
    """A function from observations to logits and values. It is also a pytree of its weights."""

    weights: Weights
    design: Design = dataclasses.field(metadata={"static": True})

    def __call__(
        self, observation: Array, legal_action_mask: Array, history: Array | None = None
    ) -> tuple[Array, Array]:
        """Judge one decision, or any batch of them.

        Args:
            observation: `[n, 200]`.
            legal_action_mask: `[n, 176]`.
            history: `[n, events, 40]`, if the network reads one. It takes the latest that it needs.

        Returns:
            Logits `[n, 176]`, in which illegal actions have -1e9, and the movers' values `[n]`.
        """
        inputs = self.read(observation, legal_action_mask, history)
        logits, values = forward(self.weights, inputs.features, inputs.mask)
        if self.design.mirror:
            logits = jnp.where(inputs.mirrored[..., None], logits[..., MIRRORED_ACTIONS], logits)
        return logits, values

    def read(
        self,
        observation: Array,
        legal_action_mask: Array,
        history: Array | None,
        dtype: DTypeLike = jnp.float32,
    ) -> Inputs:
        """What `forward` takes, with features of that dtype."""
        mask = jnp.asarray(legal_action_mask) != 0
        mirrored = jnp.zeros(mask.shape[:-1], bool)
        features = jnp.asarray(observation, dtype)
        if self.design.mirror:
            mirrored = (observation[..., : len(LEAN)] * LEAN).sum(axis=-1) > 0
            mask = jnp.where(mirrored[..., None], mask[..., MIRRORED_ACTIONS], mask)
            features = jnp.where(mirrored[..., None], features[..., MIRRORED_OBSERVATION], features)
        if count := self.design.history:
            if history is None or history.shape[-2] < count:
                raise ValueError(
                    f"this network also reads the last {count} events: make the environment with "
                    f"history={count}, and pass state.history as the third argument"
                )
            events = jnp.asarray(history[..., -count:, :], dtype)
            if self.design.mirror:
                events = jnp.where(mirrored[..., None, None], events[..., MIRRORED_EVENT], events)
            features = jnp.concatenate([features, jax.lax.collapse(events, -2)], axis=-1)
        return Inputs(features, mask, mirrored)


def as_function(source: object) -> Network:
    """A network that needs no move features, as a pure function for `jit`, `vmap` and `grad`.

    Args:
        source: A name or a path as `jailbreak_agents.load` takes it, or the loaded policy.

    Returns:
        `network(observation, legal_action_mask)`, which gives masked logits `[n, 176]` and values
        `[n]`. One that reads a history takes that as a third argument. Its `weights` are a dict.
    """
    return network_of(resolve(source))


def network_of(entrant: Entrant) -> Network:
    policy = entrant.policy
    if type(policy) is not NetworkPolicy or policy.design.features:
        raise ValueError(
            f"{entrant.name} cannot play under JAX, which takes only a plain network with no move "
            "features, such as champion-v3 or a run of selfplay(backend='jax')"
        )
    weights = {name: np.asarray(tensor, np.float32) for name, tensor in policy.weights.items()}
    return Network(weights, policy.design)


def forward(weights: Weights, features: Array, mask: Array) -> tuple[Array, Array]:
    """Masked logits and values, in float32. The products are made in the dtype of `features`."""
    hidden = _through(_layers(weights, "trunk"), features)
    *policy_layers, policy_head = _layers(weights, "policy")
    *value_layers, value_head = _layers(weights, "value")
    if policy_layers or value_layers:
        logits = _outputs([policy_head], _through(policy_layers, hidden))
        values = _outputs([value_head], _through(value_layers, hidden))
    else:  # one product for both heads reads the hidden layer only once
        outputs = _outputs([policy_head, value_head], hidden)
        logits, values = jnp.split(outputs, [mask.shape[-1]], axis=-1)
    return jnp.where(mask, logits, ILLEGAL), values[..., 0]


class _Layer(NamedTuple):
    weight: Array  # [outputs, inputs]
    bias: Array


def _layers(weights: Weights, stack: str) -> list[_Layer]:
    layers: list[_Layer] = []
    while f"{stack}.{len(layers)}.weight" in weights:
        name = f"{stack}.{len(layers)}"
        layers.append(
            _Layer(jnp.asarray(weights[f"{name}.weight"]), jnp.asarray(weights[f"{name}.bias"]))
        )
    return layers


def _through(layers: list[_Layer], hidden: Array) -> Array:
    for weight, bias in layers:
        hidden = _relu(hidden @ weight.T.astype(hidden.dtype) + bias.astype(hidden.dtype))
    return hidden


def _outputs(heads: list[_Layer], hidden: Array) -> Array:
    """Those of the heads, side by side."""
    weight = jnp.concatenate([head.weight for head in heads]).astype(hidden.dtype)
    bias = jnp.concatenate([head.bias for head in heads])
    padded = jnp.pad(weight, [(0, -len(bias) % TILE), (0, 0)])
    return _float32_product(hidden, padded.T)[..., : len(bias)] + bias


@jax.custom_jvp
def _float32_product(left: Array, right: Array) -> Array:
    """Its derivatives stay in the dtype of the factors. JAX's own would convert them first."""
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


_float32_product.defjvps(
    lambda tangent, _product, _left, right: jnp.float32(tangent @ right),
    lambda tangent, _product, left, _right: jnp.float32(left @ tangent),
)


@jax.custom_jvp
def _relu(inputs: Array) -> Array:
    """Its derivative reads only the output, so a GPU applies it within the layer's product."""
    return jnp.maximum(inputs, 0)


_relu.defjvps(lambda tangent, outputs, _inputs: jnp.where(outputs == 0, 0, tangent))
