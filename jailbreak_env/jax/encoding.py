"""The observation and the history, as `one_am/encoding.py` and `one_am/events.py` lay them out."""

from typing import Any

import jax.numpy as jnp
import numpy as np

import jax
from jailbreak_env.jax.rules import LAID, tunnel_shots
from jailbreak_env.jax.state import Event, Options, Pile, TableArrays, look_up
from jailbreak_env.one_am.actions import KINDS
from jailbreak_env.one_am.encoding import LEVELS, OBSERVATION, STEPS
from jailbreak_env.one_am.events import HISTORY
from jailbreak_env.one_am.state import PHASES, SEATS, VALUES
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
    """What one seat sees of the table: float32 `[200]`."""
    seats = _range(len(table.scores))
    seated = options.seated(len(seats))
    steps = jnp.where(seated, _steps(options, seat, seats), -1)

    def from_observer(by_seat: Array, first: int = 0) -> Array:
        return (by_seat * (steps == seats[first:, None])).sum(-1, np.int32)

    def steps_to(other: Array) -> Array:
        return _one_hot(_steps(options, seat, other), len(seats))

    hand = look_up(table.hands, seat)
    tunnel = look_up(LAID, table.tunnel)
    known = Pile(from_observer(table.known.low, 1), from_observer(table.known.high, 1))
    sizes = from_observer(table.hand_sizes)
    escaped = (sizes == 0) & seated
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
        "seated": seated,
        "escaped": escaped,
        "hand_sizes": sizes,
        "small_hands": _one_hot(sizes - 1, LEVELS),
        "deck_size": table.deck_size,
        "small_deck": _one_hot(table.deck_size, STEPS),
        "escapes_left": options.escapes_to_end - escaped.sum(),
        "opener": steps_to(table.opener),
        "round": jnp.stack([table.round - 1, options.rounds - table.round]),
        "scores": from_observer(table.scores),
    }
    parts: list[Any] = []
    for name, place in OBSERVATION.slices.items():
        values = jnp.ravel(fields[name]).astype(jnp.int16)
        parts += values, np.zeros(place.stop - place.start - len(values), np.int16)  # absent seats
    return jax.lax.concatenate(parts, 0) * _SCALES


def observe_history(options: Options, events: Event, seat: Array) -> Array:
    """What one seat saw of the latest events: float32 `[events, 40]`."""
    happened = events.seat >= 0
    is_hidden = (events.kind == KINDS.index("draw deck")) & (events.seat != seat)
    fields = {
        "seat": _one_hot(_steps(options, seat, events.seat), SEATS),
        "kind": _one_hot(events.kind, len(KINDS)),
        "cards": (events.cards * ~is_hidden).counts() / 2,
        "leaders": events.leaders.counts()[:, :VALUES] / 2,
        "refill": events.refill.counts() / 2,
        "hand_size": events.hand_size[:, None] / 8,
        "ends_round": events.ends_round[:, None],
    }
    rows = jnp.concatenate([jnp.float32(fields[name]) for name in HISTORY.slices], axis=1)
    return rows * happened[:, None]


def _steps(options: Options, seat: Array, other: Any) -> Array:
    """How many turns after `seat` the other one plays."""
    return jnp.where(other < seat, other + options.num_players, other) - seat


def _range(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.int32)


def _one_hot(index: Array, count: int) -> Array:
    return index[..., None] == _range(count)
