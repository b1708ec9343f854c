"""Uniformly random play through our interfaces and our peers'. Choosing and dealing count too."""

import dataclasses
import itertools
import math
import random
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

import jailbreak_env
from jailbreak_env.engine.play import deal
from jailbreak_env.engine.policy import as_player
from jailbreak_env.kernels.chance import below, derive
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.kernels.legal import count_all, nth_of_all
from jailbreak_env.kernels.vectors import bits_at_least
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.support.errors import require_extra

PLAYERS = 4
GAMES = 1024
GAMES_ON_AN_ACCELERATOR = 65_536
SCAN = 256  # steps of one JAX loop: longer than a game, so that it pays for its share of dealing

# Does a little work, and returns how many decisions or games that was.
Work = Callable[[], int]


@dataclasses.dataclass(frozen=True)
class Workload:
    """`work` counts players' decisions only: no chance moves, and no steps of finished agents."""

    work: Work
    observation_size: int | None = SPEC.observation.size  # None if no observation is made
    actions: int = SPEC.num_actions
    players: int = PLAYERS


def agent_loop(env: Any, sample_space: bool = False) -> Work:
    """Games of any PettingZoo environment with masks."""
    choose = random.Random(0).choice
    env.reset(seed=0)

    def work() -> int:
        decisions = 0
        for _ in range(4):
            env.reset()
            for agent in env.agent_iter():
                observation, _, terminated, truncated, _ = env.last()
                if terminated or truncated:
                    env.step(None)
                    continue
                mask = observation["action_mask"]
                if sample_space:
                    env.step(env.action_space(agent).sample(mask))
                else:
                    env.step(choose(mask.nonzero()[0].tolist()))
                decisions += 1
        return decisions

    return work


def aec(sample_space: bool = False) -> Workload:
    return Workload(agent_loop(jailbreak_env.env(num_players=PLAYERS), sample_space))


def single(opponents: Any) -> Workload:
    """Only the learner's steps count, although each also plays the opponents' turns."""
    env = gymnasium.make(SPEC.env_id, num_players=PLAYERS, opponents=opponents)
    choose = random.Random(0).choice
    env.reset(seed=0)

    def work() -> int:
        steps = 0
        for _ in range(4):
            (_, info), terminated = env.reset(), False
            while not terminated:
                action = choose(info["action_mask"].nonzero()[0].tolist())
                _, _, terminated, _, info = env.step(action)
                steps += 1
        return steps

    return Workload(work)


@kernel
def choose_from_masks(masks: np.ndarray, seed: int, actions: np.ndarray) -> None:
    """A uniformly random legal action from each mask."""
    for game in range(len(masks)):
        legal = (
            bits_at_least(masks[game], 1, 64),
            bits_at_least(masks[game, 64:], 1, 64),
            bits_at_least(masks[game, 128:], 1, 48),
        )
        actions[game] = nth_of_all(legal, below(derive(seed, game), count_all(legal)))


def batch(games: int = GAMES, with_numpy: bool = False, **settings: Any) -> Workload:
    stepped = jailbreak_env.Batch(games, num_players=PLAYERS, seed=0, **settings)
    step, seeds, rng = stepped.reset(), itertools.count(), np.random.default_rng(0)
    actions, steps = np.empty(games, np.int64), min(max(16_384 // games, 1), 256)

    def work() -> int:
        nonlocal step, actions
        for _ in range(steps):
            masks = step.action_mask
            if with_numpy:
                actions = (masks * (1 + rng.random(masks.shape, np.float32))).argmax(axis=1)
            else:
                choose_from_masks(masks, next(seeds), actions)
            step = stepped.step(actions)
        return steps * games

    return Workload(work)


def playouts() -> Workload:
    players, firsts = [as_player("random", SPEC)], itertools.count(0, GAMES)

    def work() -> int:
        return deal(players, {"num_players": PLAYERS}, next(firsts) + np.arange(GAMES), 0).play()

    return Workload(work, observation_size=None)


# The peers, each through its own plain interface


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


def jax_device() -> Any:
    """The device that JAX chooses."""
    require_extra("bench", "jax", "pgx")
    import jax

    return jax.devices()[0]


def scanned(ours: bool, games: int = GAMES, on_cpu: bool = False) -> Workload:
    """Our JAX game or Pgx's Leduc hold'em, in the manual's loop, which restarts games."""
    device = jax_device()
    import pgx

    import jax
    from jailbreak_env.jax import Spares, act_randomly, make

    env: Any = make(PLAYERS) if ours else pgx.make("leduc_holdem")

    spares = max(games // 4, 256)

    def decide(carry: Any, _: None) -> tuple[Any, None]:
        state, spares, key = carry
        key, choosing = jax.random.split(key)
        state = jax.vmap(env.step)(state, act_randomly(choosing, state.legal_action_mask))
        return (*spares.restart(state), key), None

    @jax.jit
    def begin(key: Any) -> Any:
        dealing, later, playing = jax.random.split(key, 3)
        states = jax.vmap(env.init)(jax.random.split(dealing, games))
        return states, Spares.deal(env, later, spares), playing

    carry = begin(jax.device_put(jax.random.key(0), jax.devices("cpu")[0] if on_cpu else device))
    advance = jax.jit(lambda carry: jax.lax.scan(decide, carry, length=SCAN)[0])

    def work() -> int:
        nonlocal carry
        carry = jax.block_until_ready(advance(carry))
        return SCAN * games

    return Workload(work, math.prod(env.observation_shape), env.num_actions, env.num_players)
