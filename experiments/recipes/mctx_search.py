"""mctx: Gumbel MuZero's tree search on the JAX game, against random play.

The search steps the true state, so it sees every hidden card. It is a teacher for training, and
no fair player for the arena.
"""

import argparse

import jax.numpy as jnp
import mctx

import jailbreak_env.jax
import jax
from jailbreak_env import OBSERVATION_SLICES
from jailbreak_env.jax import State, act_randomly
from jax import Array

ENV = jailbreak_env.jax.make(num_players=2, rounds=1)


def evaluate(state: State) -> tuple[Array, Array]:
    """Logits, and the mover's value: its margin if the round ended now. Put a network here."""
    eighths = state.observation[:, OBSERVATION_SLICES["hand_sizes"]]
    margin = (eighths[:, 1] - eighths[:, 0]) * 8 / 12
    return jnp.where(state.legal_action_mask, 0.0, -1e9), jnp.where(state.terminated, 0, margin)


def expand(_weights: None, _key: Array, action: Array, state: State) -> tuple:
    after = jax.vmap(ENV.step)(state, action)
    reward = after.rewards[jnp.arange(len(action)), state.current_player]
    # A turn is several decisions. Pgx's discount of -1 at each would have a player oppose itself.
    sign = jnp.where(after.current_player == state.current_player, 1.0, -1.0)
    discount = jnp.where(after.terminated, 0, sign)
    logits, value = evaluate(after)
    outcome = mctx.RecurrentFnOutput(
        reward=reward, discount=discount, prior_logits=logits, value=value
    )
    return outcome, after


def search(key: Array, state: State, simulations: int) -> Array:
    logits, value = evaluate(state)
    root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=state)
    illegal = ~state.legal_action_mask
    return mctx.gumbel_muzero_policy(None, key, root, expand, simulations, illegal).action


def main(arguments: list[str] | None = None) -> float:
    """Returns the win share of the search, which is player 0. `init` draws who opens."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=32, help="simulations for each decision")
    parser.add_argument("--deals", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)

    @jax.jit
    def decide(key: Array, state: State) -> State:
        searching, guessing = jax.random.split(key)
        guess = act_randomly(guessing, state.legal_action_mask)
        action = jnp.where(state.current_player == 0, search(searching, state, args.steps), guess)
        return jax.vmap(ENV.step)(state, action)

    key, dealing = jax.random.split(jax.random.key(args.seed))
    state, margins = jax.vmap(ENV.init)(jax.random.split(dealing, args.deals)), 0
    while not state.terminated.all():
        key, deciding = jax.random.split(key)
        state = decide(deciding, state)
        margins += state.rewards[:, 0]
    return float((jnp.sign(margins).mean() + 1) / 2)


if __name__ == "__main__":
    print(f"The search's win share against random play: {main():.1%}")
