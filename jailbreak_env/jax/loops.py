"""What a fast `scan` needs besides the game: restarts, and random moves. Both suit any Pgx game."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import jax.numpy as jnp

import jax
from jailbreak_env.support.errors import check_integer
from jax import Array

MOST_SPARES = 1 << 20


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Spares:
    """New games, dealt ahead, to replace the finished games of a batch. Carry it through a `scan`.

    Pgx's `auto_reset` deals a game for every row at every step. Here each spare is handed out
    once, and more are dealt only when all are gone. `Spares.deal` makes them.

    Attributes:
        games: The spare games, as one batch.
        used: How many of them have been handed out.
        key: Deals the next ones.
        env: Their environment.
    """

    games: Any
    used: Array
    key: Array
    env: Any = dataclasses.field(metadata={"static": True})

    @staticmethod
    def deal(env: Any, key: Array, count: int = 256) -> Spares:
        """Spares for a batch of any size.

        Args:
            env: Ours, or any of Pgx.
            key: Decides all the deals.
            count: How many games are dealt at a time, up to 2**20.

        Returns:
            Spares, to carry beside the batch.
        """
        count = check_integer("count", count, 1, MOST_SPARES)
        key, dealing = jax.random.split(key)
        return Spares(jax.vmap(env.init)(jax.random.split(dealing, count)), jnp.int32(0), key, env)

    def restart(self, states: Any) -> tuple[Any, Spares]:
        """Put a new game in each finished row. Under `vmap` this would deal for every row.

        Args:
            states: The whole batch. A new game has no rewards and has not terminated, so read
                those first.

        Returns:
            The batch, and the spares that are left.
        """
        if states.terminated.ndim != 1:
            raise ValueError("restart takes a batch of games: call it outside vmap")

        count = len(self.games.terminated)

        def hand_out(carry: tuple[Any, Spares]) -> tuple[Any, Spares]:
            states, spares = carry
            # A loop of at most one turn: `cond` would copy the spares that it leaves alone.
            spares = jax.lax.while_loop(
                lambda spares: spares.used == count,
                lambda spares: Spares.deal(self.env, spares.key, count),
                spares,
            )
            return _hand_out(states, spares)

        return jax.lax.while_loop(lambda carry: _finished(carry[0]).any(), hand_out, (states, self))


def _finished(states: Any) -> Array:
    return states.terminated | states.truncated


def _hand_out(states: Any, spares: Spares) -> tuple[Any, Spares]:
    """Write the unused spares into the finished rows, as far as they go."""
    finished = _finished(states)
    count = len(spares.games.terminated)
    needed = spares.used + jnp.cumsum(finished, dtype=jnp.int32)
    # An index past the end drops its write, so only the rows that change are copied.
    spare_of_row = jnp.where(finished, needed - 1, count)
    nowhere = jnp.full(count, len(finished))
    row_of_spare = nowhere.at[spare_of_row].set(jnp.arange(len(finished)), mode="drop")
    states = jax.tree.map(
        lambda rows, new: rows.at[row_of_spare].set(new, mode="drop"), states, spares.games
    )
    return states, dataclasses.replace(spares, used=jnp.minimum(needed[-1], count))


def act_randomly(key: Array, legal_action_mask: Array) -> Array:
    """A uniformly random legal action for each mask, like Pgx's function of the same name.

    That one draws a random number for every action. This draws one for each mask: with the actions
    in a grid, it finds the column in which that number falls, and then the row.

    Args:
        key: One key for all the masks.
        legal_action_mask: `[..., actions]`.

    Returns:
        The actions, int32 `[...]`.
    """
    *games, actions = legal_action_mask.shape
    width = math.gcd(actions, 16)
    grid = (legal_action_mask != 0).reshape(*games, actions // width, width)
    counts = sum(jnp.int16(grid[..., row, :]) for row in range(actions // width))
    ends = _running_total(counts)
    nth = jax.random.uniform(key, (*games, 1), jnp.float32) * ends[..., -1:]
    column = (ends <= nth).sum(-1, jnp.int32)
    nth -= jnp.where(ends <= nth, ends, 0).max(-1, keepdims=True)
    chosen = jnp.take_along_axis(grid, column[..., None, None], -1, mode="clip")[..., 0]
    return (_running_total(chosen) <= nth).sum(-1, jnp.int32) * width + column


def _running_total(counts: Any) -> Array:
    """`cumsum` of the last axis, as a matrix product, which a CPU does several times as fast."""
    return jnp.matmul(jnp.float32(counts), jnp.tri(counts.shape[-1], dtype=jnp.float32).T)
