"""The measurements. Each section returns plain data, and raises MissingExtraError if it must."""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from jailbreak_env.one_am.state import STATE
from jailbreak_env.support.errors import MissingExtraError, require_extra
from jailbreak_experiments.benchmark import peers, workloads
from jailbreak_experiments.benchmark.jax_speed import jax
from jailbreak_experiments.benchmark.learning import learning
from jailbreak_experiments.benchmark.timing import Effort, core_count, one_core, rates, spread
from jailbreak_experiments.benchmark.workloads import GAMES, PLAYERS, Workload
from jailbreak_experiments.tournament import run

YARDSTICK, BARE_YARDSTICK = "OpenSpiel crazy_eights", "OpenSpiel crazy_eights, no observations"
AEC, BATCH, PLAYOUTS = "env() loop", "Batch.step", "compiled playouts, no observations"
SAMPLING, HISTORY = f"{AEC}, choosing with action_space.sample", f"{BATCH}, history=16"
VS_GREEDY, VS_CHAMPION = (f"gymnasium.make, against {name}" for name in ("greedy", "champion"))
CONTENDERS: dict[str, Callable[[], Workload]] = {
    AEC: workloads.aec,
    SAMPLING: lambda: workloads.aec(sample_space=True),
    VS_GREEDY: lambda: workloads.single("greedy"),
    VS_CHAMPION: lambda: workloads.single("champion"),
    BATCH: workloads.batch,
    HISTORY: lambda: workloads.batch(history=16),
    f"{BATCH}, reusing buffers": lambda: workloads.batch(reuse_buffers=True),
    f"{BATCH}, choosing with NumPy": lambda: workloads.batch(with_numpy=True),
    YARDSTICK: lambda: peers.crazy_eights(observed=True),
    "RLCard uno": peers.uno,
    "PettingZoo leduc_holdem": peers.pettingzoo_leduc,
    "Pgx leduc_holdem, batched": peers.pgx_leduc,
    PLAYOUTS: workloads.playouts,
    BARE_YARDSTICK: lambda: peers.crazy_eights(observed=False),
}
SIZES = (1, 10, 100, 1_000, 10_000, 100_000)
ARENA_DEALS = 10_000
FIRST_MOVE = """
import jailbreak_env
env = jailbreak_env.env()
env.reset(seed=0)
env.step(env.last()[0]["action_mask"].argmax())
"""


def speed(effort: Effort) -> dict[str, Any]:
    loads, missing = {}, {}
    with one_core():
        for name, make in CONTENDERS.items():
            try:
                loads[name] = make()
            except MissingExtraError as error:
                missing[name] = str(error)
        measured = dict(zip(loads, rates([w.work for w in loads.values()], effort), strict=True))
    rows = []
    for name, load in loads.items():
        yardstick = measured.get(YARDSTICK if load.observation_size else BARE_YARDSTICK)
        rows.append(
            {
                "name": name,
                "players": load.players,
                "observation_size": load.observation_size,
                "actions": load.actions,
                "decisions_per_second": measured[name],
                "ratio": yardstick and measured[name]["median"] / yardstick["median"],
            }
        )
    return {"rows": rows, "not_installed": missing}


def threads(effort: Effort) -> dict[str, Any]:
    counts = sorted({1, 2, core_count()})
    cases = [(games, count) for games in (GAMES, 16 * GAMES) for count in counts]
    works = [workloads.batch(games, threads=count).work for games, count in cases]
    measured = dict(zip(cases, rates(works, effort, time.perf_counter), strict=True))
    return {
        "rows": [
            {
                "games": games,
                "threads": count,
                "decisions_per_second": rate,
                "ratio": rate["median"] / measured[games, 1]["median"],
            }
            for (games, count), rate in measured.items()
        ]
    }


def sizes(effort: Effort) -> dict[str, Any]:
    measured = rates([workloads.batch(games).work for games in SIZES], effort)
    rows = [
        {"games": games, "decisions_per_second": rate, "peak_bytes": _peak_bytes(games)}
        for games, rate in zip(SIZES, measured, strict=True)
    ]
    return {"rows": rows, "state_bytes": STATE.itemsize}


def _peak_bytes(games: int) -> int:
    tracemalloc.start()
    try:
        workloads.batch(games).work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def arena(effort: Effort) -> dict[str, Any]:
    def play(players: int) -> int:
        run.arena("greedy", "greedy", players=players, deals=ARENA_DEALS, progress=False)
        return ARENA_DEALS * players

    tables = (2, PLAYERS)
    measured = rates([functools.partial(play, players) for players in tables], effort)
    pairs = zip(tables, measured, strict=True)
    return {"rows": [{"players": players, "games_per_second": rate} for players, rate in pairs]}


def training(effort: Effort) -> dict[str, Any]:
    require_extra("train", "sb3_contrib", "tensorboard", "matplotlib")
    from jailbreak_agents.sb3 import JailbreakVecEnv
    from jailbreak_agents.training.api import train
    from jailbreak_agents.training.settings import TrainSettings

    steps, inside = effort.steps or TrainSettings().steps, []

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            began = time.process_time()
            result = method(*arguments, **keywords)
            inside.append(time.process_time() - began)
            return result

        return wrapper

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as patches:

        def trained(name: str, **settings: Any) -> None:
            train(Path(folder, name), players=PLAYERS, progress=False, **settings)

        # Imports and compiling would otherwise swell the total, and flatter the environment.
        trained("warm-up", steps=1, games=2)
        for name in ("reset", "step", "env_method"):
            method = timed(getattr(JailbreakVecEnv, name))
            patches.enter_context(mock.patch.object(JailbreakVecEnv, name, method))
        began = time.process_time()
        trained("timed", steps=steps)
        total = time.process_time() - began
    return {"steps": steps, "seconds": total, "environment_seconds": sum(inside)}


def startup(effort: Effort) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache:

        def first_move() -> float:
            began, variables = time.perf_counter(), {**os.environ, "NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", FIRST_MOVE], env=variables, check=True)
            return time.perf_counter() - began

        cold = first_move()
        warm = spread([first_move() for _ in range(effort.repeats)])
    return {"cold_seconds": cold, "warm_seconds": warm}


SECTIONS = {
    each.__name__: each for each in (speed, threads, sizes, jax, arena, training, learning, startup)
}
