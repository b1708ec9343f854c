"""The compiled half of the game interface.

The shared kernels call these functions. Each resolves, at compile time, to the implementation
that a game registered for its state's dtype, so one cached kernel serves every game at no cost.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from jailbreak_env.kernels.compile import Struct, inline

_implementations: dict[Any, dict[str, Any]] = {}


COMMON_EVENT_FIELDS = [("seat", np.int8), ("action", np.uint8)]


def common_fields(seats: int, actions: int) -> list[tuple[Any, ...]]:
    """The fields that every game's state begins with."""
    return [
        ("seed", np.uint64),
        ("legal", np.int64, (-(-actions // 64),)),  # one bit an action, for the seat to move
        ("scores", np.int16, (seats,)),
        ("points", np.int16, (seats,)),  # what the latest scoring added to the scores
        ("shuffles", np.int16),  # how often cards have been shuffled in this game
        ("last_action", np.int16),  # -1 before the first move
        ("last_seat", np.int8),
        ("num_players", np.int8),
        ("to_move", np.int8),
        ("is_over", np.bool_),
        ("truncated", np.bool_),  # over because of a length limit, not by the rules
        ("forfeited", np.bool_),  # over because the seat to move broke the rules
    ]


def register(state: np.dtype, **implementations: Any) -> None:
    """Name a game's `inline` function for each hook below, and the dtype of its `observation`."""
    taken = _implementations.setdefault(numba.from_dtype(state), implementations)
    if taken != implementations:
        raise ValueError("another game has this state dtype, and kernels tell games apart by it")


def _hook(stub: Callable[..., Any]) -> Callable[..., Any]:
    def choose(state: Any, *_arguments: Any) -> Any:
        implementation = _implementations[state][stub.__name__]
        return lambda state, *_arguments: implementation(state, *_arguments)

    overload(stub, strict=False, jit_options={"forceinline": True})(choose)
    return stub


def as_observation(state: Struct, vector: np.ndarray) -> Struct:
    """A float32 vector as the game's observation struct. In Python, this cast takes longer."""


@overload(as_observation, jit_options={"forceinline": True})
def _as_observation(state, vector):  # type: ignore[no-untyped-def]
    dtype = _implementations[state]["observation"]
    return lambda state, vector: vector.view(dtype)[0]


@_hook
def start(state: Struct, seed: Any) -> None:
    """Begin a new game, keeping the options that the state holds."""


@_hook
def make_move(state: Struct, action: int, detail: int) -> Any:
    """Make a legal move, and return whether it scores. It deals no new round.

    `detail` is 0, or what `GameSpec.parse_move` adds to an action.
    """


@_hook
def make_logged_move(state: Struct, action: int, detail: int, event: Struct) -> Any:
    """`make_move`, which also fills in the game's own fields of the move's event."""


@_hook
def finish_move(state: Struct, scores: bool) -> None:
    """Do what `make_move` has left: update `points`, `scores` and `legal`, and deal a new round."""


@_hook
def hide_event(state: Struct, event: Struct, seat: int) -> None:
    """Erase what the seat did not see of an event."""


@_hook
def observe_event(state: Struct, event: Struct, seat: int, out: Struct) -> None:
    """Write what the seat saw of an event into a zeroed struct."""


@_hook
def observe(state: Struct, seat: int, out: Struct) -> None:
    """Write the seat's observation into a zeroed struct."""


@_hook
def reveal(state: Struct, out: Struct) -> None:
    """Write what the seat to move cannot see into a zeroed struct."""


@_hook
def hide(state: Struct, seat: int) -> None:
    """Erase the cards that the seat cannot see."""


@_hook
def sample(state: Struct, seed: Any) -> None:
    """Fill what `hide` erased with a uniform guess, and update `legal`."""


@_hook
def baseline(state: Struct, which: int, dice: Any) -> Any:
    """The action of `GameSpec.baselines[which]`, from 64 random bits and no hidden card."""


@inline
def seat_after(state: Struct, seat: int, steps: int) -> int:
    """The seat that is `steps` to the left, for at most one lap."""
    seat += steps
    return seat - state.num_players if seat >= state.num_players else seat


@inline
def steps_to(state: Struct, seat: int, other: int) -> int:
    steps = other - seat
    return steps + (state.num_players & steps >> 63)  # adds a lap if negative, with no branch
