"""Muon's step for optax: a matrix's momentum, with every singular value set to about 1.

`optax.contrib.muon` works on one matrix after another, in float32. This takes all matrices of one
shape together, in the network's dtype.
"""

import collections

import jax.numpy as jnp
import optax
from jax.typing import DTypeLike

from jailbreak_agents.jax.network import Weights
from jax import Array

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS = 5
QUINTIC = 3.4445, -4.775, 2.0315  # Keller Jordan's coefficients


def scale_by_muon(dtype: DTypeLike) -> optax.GradientTransformation:
    """For a dictionary of matrices, each `[outputs, inputs]`."""

    def orthogonalize(updates: Weights, _weights: Weights | None) -> Weights:
        by_shape = collections.defaultdict(list)
        for name, update in updates.items():
            if not isinstance(update, optax.MaskedNode):  # a weight that Adam trains
                by_shape[update.shape].append(name)
        steps = dict(updates)
        for names in by_shape.values():
            stacked = jnp.stack([updates[name] for name in names])
            steps.update(zip(names, _orthogonal(stacked, dtype), strict=True))
        return steps

    return optax.chain(optax.trace(MOMENTUM, nesterov=True), optax.stateless(orthogonalize))


def _orthogonal(matrices: Array, dtype: DTypeLike) -> Array:
    outputs, inputs = matrices.shape[1:]
    is_tall = outputs > inputs
    x = matrices.mT if is_tall else matrices
    x = (x / (jnp.linalg.norm(x, axis=(1, 2), keepdims=True) + 1e-12)).astype(dtype)
    a, b, c = QUINTIC
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    x = x.astype(jnp.float32)
    # A layer that widens takes a longer step, so that each of its outputs moves as far.
    return x.mT * (outputs / inputs) ** 0.5 if is_tall else x
