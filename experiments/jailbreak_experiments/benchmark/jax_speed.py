"""The JAX game beside Pgx's Leduc hold'em, both in one loop on one core.

It runs in a process of its own, since JAX fixes its device and its threads' cores when it starts.
"""

import json
import math
import os
import subprocess
import sys
from typing import Any

from jailbreak_env.support.errors import require_extra
from jailbreak_experiments.benchmark.timing import Effort, Work, one_core, rates
from jailbreak_experiments.benchmark.workloads import GAMES, PLAYERS

OURS, LEDUC = "jailbreak_env.jax", "Pgx leduc_holdem"
STEPS = 256  # of one scan: longer than a game, so that each sample pays for its share of dealing


def jax(effort: Effort) -> dict[str, Any]:
    """A row for each game. `ratio` is its decisions a second over Leduc's."""
    require_extra("bench", "jax", "pgx")
    command = [sys.executable, "-m", __name__, str(effort.seconds), str(effort.repeats)]
    variables = {**os.environ, "JAX_PLATFORMS": "cpu"}
    with one_core():
        child = subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True)
    return {"rows": json.loads(child.stdout)}


def random_play(env: Any) -> Work:
    """Random legal moves with observations and masks, and a fresh deal for each finished game."""
    import jax
    from jailbreak_env.jax import Spares, act_randomly

    def decide(carry: Any, _: None) -> tuple[Any, None]:
        state, spares, key = carry
        key, choosing = jax.random.split(key)
        state = jax.vmap(env.step)(state, act_randomly(choosing, state.legal_action_mask))
        return (*spares.restart(state), key), None

    @jax.jit
    def begin() -> Any:
        dealing, playing = jax.random.split(jax.random.key(0))
        keys = jax.random.split(dealing, GAMES + 1)
        return jax.vmap(env.init)(keys[1:]), Spares.deal(env, keys[0]), playing

    advance, carry = jax.jit(lambda carry: jax.lax.scan(decide, carry, length=STEPS)[0]), begin()

    def work() -> int:
        nonlocal carry
        carry = jax.block_until_ready(advance(carry))
        return STEPS * GAMES

    return work


def _rows(effort: Effort) -> list[dict[str, Any]]:
    import pgx

    import jailbreak_env.jax

    envs = {OURS: jailbreak_env.jax.make(PLAYERS), LEDUC: pgx.make("leduc_holdem")}
    measured = dict(zip(envs, rates(list(map(random_play, envs.values())), effort), strict=True))
    return [
        {
            "name": name,
            "players": env.num_players,
            "observation_size": math.prod(env.observation_shape),
            "actions": env.num_actions,
            "decisions_per_second": measured[name],
            "ratio": measured[name]["median"] / measured[LEDUC]["median"],
        }
        for name, env in envs.items()
    ]


if __name__ == "__main__":
    print(json.dumps(_rows(Effort(float(sys.argv[1]), int(sys.argv[2]), steps=None))))
