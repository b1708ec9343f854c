"""Uniformly random play in other card-game environments, each through its own plain interface."""

import math
import random
from typing import Any

from jailbreak_env.support.errors import require_extra
from jailbreak_experiments.benchmark.workloads import GAMES, PLAYERS, Workload, agent_loop


def crazy_eights(observed: bool) -> Workload:
    require_extra("bench", "pyspiel")
    import pyspiel

    game = pyspiel.load_game("crazy_eights", {"players": PLAYERS})
    rng = random.Random(0)

    def work() -> int:
        decisions = 0
        for _ in range(4):
            state = game.new_initial_state()
            while (player := state.current_player()) != terminal:
                # Chance is uniform over its legal actions here, the quickest way to deal.
                if player >= 0:
                    decisions += 1
                    if observed:
                        state.observation_tensor(player)
                        state.legal_actions_mask(player)
                state.apply_action(rng.choice(state.legal_actions()))
        return decisions

    terminal = int(pyspiel.PlayerId.TERMINAL)
    size = game.observation_tensor_size() if observed else None
    return Workload(work, size, game.num_distinct_actions(), game.num_players())


def uno() -> Workload:
    require_extra("bench", "rlcard")
    import rlcard

    env, choose = rlcard.make("uno", {"seed": 0}), random.Random(0).choice

    def work() -> int:
        decisions, (state, _) = 0, env.reset()
        while not env.is_over():
            state, _ = env.step(choose(list(state["legal_actions"])))
            decisions += 1
        return decisions

    return Workload(work, math.prod(env.state_shape[0]), env.num_actions, env.num_players)


def pettingzoo_leduc() -> Workload:
    require_extra("bench", "rlcard", "pygame")
    from pettingzoo.classic.rlcard_envs import leduc_holdem

    env = leduc_holdem.env()
    agent, players = env.possible_agents[0], len(env.possible_agents)
    size = math.prod(env.observation_space(agent)["observation"].shape)
    return Workload(agent_loop(env), size, int(env.action_space(agent).n), players)


def pgx_leduc() -> Workload:
    require_extra("bench", "pgx", "jax")
    import jax

    jax.config.update("jax_platforms", "cpu")
    import pgx
    from pgx.experimental import auto_reset

    env, steps = pgx.make("leduc_holdem"), 16
    step = jax.vmap(auto_reset(env.step, env.init))

    @jax.jit
    def advance(state: Any, key: Any) -> tuple[Any, Any]:
        key, choosing, dealing = jax.random.split(key, 3)
        actions = jax.random.categorical(choosing, jax.numpy.log(state.legal_action_mask))
        return step(state, actions, jax.random.split(dealing, GAMES)), key

    key = jax.random.PRNGKey(0)
    state = jax.jit(jax.vmap(env.init))(jax.random.split(key, GAMES))

    def work() -> int:
        nonlocal state, key
        for _ in range(steps):
            state, key = advance(state, key)
        jax.block_until_ready(state)
        return steps * GAMES

    return Workload(work, math.prod(env.observation_shape), env.num_actions, env.num_players)
