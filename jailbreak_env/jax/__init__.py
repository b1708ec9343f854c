"""1 A.M. Jailbreak in JAX, in the shape of Pgx. It needs the `jax` extra."""

from jailbreak_env.support.errors import require_extra as _require_extra

_require_extra("jax", "jax")

from jailbreak_env.jax.batch import Batch, BatchState, Outcome, Seen  # noqa: E402
from jailbreak_env.jax.env import Env, State, make  # noqa: E402
from jailbreak_env.jax.loops import Spares, act_randomly  # noqa: E402

__all__ = [
    "Batch",
    "BatchState",
    "Env",
    "Outcome",
    "Seen",
    "Spares",
    "State",
    "act_randomly",
    "make",
]
