"""Every game under random options, with Numba's bounds checks on and invariants checked.

python tests/stress.py [--decisions 10000000] [--seed 0]
"""

import argparse
import os
import random
import resource
import sys
from pathlib import Path

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # Numba reads it on import

import numpy as np

from invariants import BY_GAME, check_states
from jailbreak_env import Batch
from jailbreak_env.adapters.spaces import state_space
from jailbreak_env.engine.play import Seats
from jailbreak_env.engine.policy import Baseline, as_player
from jailbreak_env.engine.spec import GAMES, find_spec
from jailbreak_env.kernels import loops

TABLES, STEPS = 200, 100
MOST_GROWTH = 8  # megabytes


def megabytes():
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def check_that_bounds_are_checked():
    states = Batch(1)._games.states
    try:
        loops.start_games(states, np.array([1]), np.zeros(1, np.uint64))
    except IndexError:
        return
    sys.exit("bounds checks are off")


def check_guesses(batch, step):
    """Sampled games and a restored position must be sound, and look as the real ones do."""
    tables, spec = batch._games, batch._spec
    views = tables.views(tables.rows)
    loops.sample_games(views.states, views.seeds)
    np.testing.assert_equal(check_states(spec, views.states), (step.observation, step.action_mask))
    table = batch.game(0).position()
    assert spec.game_type.from_position(table, **tables.options).position() == table


def play_variant(spec, options, seed):
    """Step a batch with each baseline in some games, then play it out. Counts the decisions."""
    rng = np.random.default_rng(seed)
    reward = ("margin", "win")[seed % 2]
    batch = Batch(TABLES, game=spec.name, seed=seed, reward=reward, full_state=True, **options)
    step, tables, space = batch.reset(), batch._games, state_space(spec)
    policies = [Baseline(name) for name in spec.baselines]
    styles = rng.integers(len(policies), size=(TABLES, batch.num_players))
    for number in range(STEPS):
        views = tables.views(tables.rows)
        views.seeds = rng.integers(2**64, size=TABLES, dtype=np.uint64)
        choices = np.array([policy.act_batch(views) for policy in policies])
        style = np.where(rng.random(TABLES) < 0.1, 0, styles[tables.rows, step.to_move])
        step = batch.step(choices[style, tables.rows])
        observations, masks = check_states(spec, tables.states)
        assert np.array_equal(observations, step.observation)
        assert np.array_equal(masks, step.action_mask)
        assert step.state.min() >= 0 and (step.state <= space.high).all()
        assert np.abs(step.rewards.sum(axis=1)).max() < 1e-4
        if number % 20 == 19:
            check_guesses(batch, step)
    seats = Seats(tables, [as_player(policy, spec) for policy in policies])
    seats.fill(tables.rows, styles)
    seats.play()
    assert tables.states["is_over"].all()
    check_states(spec, tables.states)
    return TABLES * STEPS  # the playouts are checked only at their ends, so they do not count


def stress(game, decisions, seed):
    spec, rng, made, memory = find_spec(game), random.Random(seed), 0, []
    while made < decisions:
        options, deal = BY_GAME[game][0](rng), rng.getrandbits(63)
        try:
            made += play_variant(spec, options, deal)
        except Exception as error:
            error.add_note(f"in {game}, with seed {deal} and {options}")
            raise
        memory.append(megabytes())
    growth = max(memory) - memory[0]
    print(f"{game}: {made:,} decisions, {len(memory)} sets of options, {growth:.1f} MB of growth")
    assert growth < MOST_GROWTH


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=10_000_000, help="for each game")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    check_that_bounds_are_checked()
    for name in GAMES:
        stress(name, arguments.decisions, arguments.seed)
