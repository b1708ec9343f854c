"""The observation of `one_am/encoding.py`, field by field."""

from typing import Any

import jax.numpy as jnp
import numpy as np

import jax
from jailbreak_env.jax.rules import LAID, tunnel_shots
from jailbreak_env.jax.state import Options, Pile, TableArrays, look_up
from jailbreak_env.one_am.encoding import LEVELS, OBSERVATION, STEPS
from jailbreak_env.one_am.state import PHASES, VALUES
from jax import Array

# The fields are joined as int16, which is half the memory to move, and then scaled all at once.
_DIVISORS = {
    2: ("cell", "tunnel", "known", "escapes_left", "round"),
    4: ("hand", "played", "unseen"),
    8: ("hand_sizes",),
    16: ("deck_size", "scores"),
}
_SCALES = np.ones(OBSERVATION.size, np.float32)
for _divisor, _names in _DIVISORS.items():
    for _name in _names:
        _SCALES[OBSERVATION.slices[_name]] = 1 / _divisor


def observe(options: Options, table: TableArrays, seat: Array) -> Array:
    players = len(table.scores)
    seats = _range(players)
    steps = jnp.where(seats < seat, seats + players, seats) - seat  # from the observer to each

    def from_observer(by_seat: Array, first: int = 0) -> Array:
        return (by_seat * (steps == seats[first:, None])).sum(-1, np.int32)

    def steps_to(other: Array) -> Array:
        return _one_hot(jnp.where(other < seat, other + players, other) - seat, players)

    hand, tunnel = look_up(table.hands, seat), look_up(LAID, table.tunnel)
    known = Pile(from_observer(table.known.low, 1), from_observer(table.known.high, 1))
    sizes = from_observer(table.hand_sizes)
    fields = {
        "hand": hand.counts(),
        "hand_at_least": hand.counts()[:, None] > _range(LEVELS),
        "cell": table.cell.counts(),
        "tunnel": tunnel.counts()[:VALUES],
        "tunnel_size": _one_hot(jnp.minimum(tunnel.size(), STEPS - 1), STEPS),
        "tunnel_shots": tunnel_shots(options, table) >> _range(VALUES) & 1,
        "played": table.played.counts(),
        "unseen": options.pack - (hand + table.cell + table.played + known.merged()).counts(),
        "known": known.counts(),
        "phase": _one_hot(table.phase, len(PHASES)) & ~table.is_over,
        "to_move": steps_to(table.to_move) & ~table.is_over,
        "seated": np.ones(players),
        "escaped": sizes == 0,
        "hand_sizes": sizes,
        "small_hands": _one_hot(sizes - 1, LEVELS),
        "deck_size": table.deck_size,
        "small_deck": _one_hot(table.deck_size, STEPS),
        "escapes_left": options.escapes_to_end - (sizes == 0).sum(),
        "opener": steps_to(table.opener),
        "round": jnp.stack([table.round - 1, options.rounds - table.round]),
        "scores": from_observer(table.scores),
    }
    parts: list[Any] = []
    for name, place in OBSERVATION.slices.items():
        values = jnp.ravel(fields[name]).astype(jnp.int16)
        parts += values, np.zeros(place.stop - place.start - len(values), np.int16)  # absent seats
    return jax.lax.concatenate(parts, 0) * _SCALES


def _range(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.int32)


def _one_hot(index: Array, count: int) -> Array:
    return index[..., None] == _range(count)
