"""Uniformly random play through each of our interfaces. Choosing and dealing are timed too."""

import dataclasses
import itertools
import random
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
from jailbreak_env.one_am.spec import SPEC
from jailbreak_experiments.benchmark.timing import Work

PLAYERS = 4
GAMES = 1024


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


def single(opponents: str) -> Workload:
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
