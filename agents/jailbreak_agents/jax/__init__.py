"""Our networks as JAX functions, and the learner of `selfplay(backend="jax")`.

It needs the `jax` extra, and no torch.
"""

from jailbreak_env.support.errors import require_extra as _require_extra

_require_extra("jax", "jax", "optax")

from jailbreak_agents.jax.network import as_function  # noqa: E402
from jailbreak_agents.jax.ppo import PPO  # noqa: E402

__all__ = ["PPO", "as_function"]
