"""The sections, each of which measures and returns plain data, and how they are shown."""

import contextlib
import dataclasses
import functools
import importlib.metadata
import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import jailbreak_agents
import jailbreak_env
from jailbreak_agents.ladder.names import LADDER
from jailbreak_env.one_am.state import STATE
from jailbreak_env.support.errors import (
    MissingExtraError,
    check_integer,
    check_names,
    require_extra,
)
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import check_outputs, write_output
from jailbreak_experiments.benchmark import workloads
from jailbreak_experiments.benchmark.workloads import GAMES, PLAYERS, Work, Workload
from jailbreak_experiments.reports.table import Row, Table, percent
from jailbreak_experiments.tournament.arena import arena

FORMAT, VERSION = "jailbreak-bench", 1
PACKAGES = ("numpy", "numba", "pettingzoo", "open_spiel", "rlcard", "pgx", "jax")
ON_RATIOS = (
    "The games differ, so this compares environments as they come, not engines on equal work. "
    "Ratios are to crazy_eights, with or without observations as the row is."
)
YARDSTICK, BARE_YARDSTICK = "OpenSpiel crazy_eights", "OpenSpiel crazy_eights, no observations"
PGX = "Pgx leduc_holdem, batched"
CONTENDERS: dict[str, Callable[[], Workload]] = {
    "env() loop": workloads.aec,
    "env() loop, choosing with action_space.sample": lambda: workloads.aec(sample_space=True),
    **{
        f"gymnasium.make, against {name}": functools.partial(workloads.single, f"builtin:{name}")
        for name in ("greedy", "heuristic", *(name for name in LADDER if "champion" in name))
    },
    "gymnasium.make, against a function": lambda: workloads.single(lambda _, mask: mask.argmax()),
    "Batch.step": workloads.batch,
    "Batch.step, history=16": lambda: workloads.batch(history=16),
    "Batch.step, reusing buffers": lambda: workloads.batch(reuse_buffers=True),
    "Batch.step, choosing with NumPy": lambda: workloads.batch(with_numpy=True),
    YARDSTICK: lambda: workloads.crazy_eights(observed=True),
    "RLCard uno": workloads.uno,
    "PettingZoo leduc_holdem": workloads.pettingzoo_leduc,
    PGX: lambda: workloads.scanned(ours=False, on_cpu=True),
    "compiled playouts, no observations": workloads.playouts,
    BARE_YARDSTICK: lambda: workloads.crazy_eights(observed=False),
}
SIZES = (1, 10, 100, 1_000, 10_000, 100_000)
ARENA_DEALS = 10_000
TRAINING_STEPS, TRAINING_GAMES = 300_000, 256
LEARNING_STEPS = 2_000_000  # of the longest run; each of the others is half the next
LEARNING_POINTS, LEARNING_OPPONENT = 3, "champion-v0"
DECISIONS_PER_DEAL = 1000  # a longer run is measured on more deals
FIRST_MOVE = """
import jailbreak_env
env = jailbreak_env.env()
env.reset(seed=0)
env.step(env.last()[0]["action_mask"].argmax())
"""


@dataclasses.dataclass(frozen=True)
class Effort:
    seconds: float  # of one sample
    repeats: int  # samples of each workload
    steps: int | None  # of the training run; None for the trainer's default

    def __post_init__(self) -> None:
        if not 0.001 <= self.seconds <= 600:
            raise ValueError(f"--seconds must be from 0.001 to 600, not {self.seconds}")
        check_integer("--repeats", self.repeats, 1, 1000)
        if self.steps is not None:
            check_integer("--steps", self.steps, 1)


def run(names: Sequence[str], effort: Effort, out: PathLike | None) -> None:
    """Print each table as soon as it is measured, and save them all as JSON."""
    check_names("section", names, SECTIONS)
    check_outputs(out)
    machine, sections = describe_machine(), {}
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    print("{processor}, {cores} cores, {system}.".format(**machine))
    print(f"{versions}.\n", flush=True)
    for name in dict.fromkeys(names or SECTIONS):
        measure, title = SECTIONS[name]
        try:
            sections[name] = measure(effort)
        except MissingExtraError as error:
            sections[name] = {"skipped": str(error)}
        print(f"### {title}\n\n{markdown(sections[name])}\n", flush=True)
    if out:
        results = {"format": FORMAT, "version": VERSION, "machine": machine}
        results |= {"seconds": effort.seconds, "repeats": effort.repeats, "sections": sections}
        write_output(out, json.dumps(results, indent=1) + "\n")


def markdown(section: Row) -> str:
    """A column for each key of the section's rows, and its other entries as notes."""
    if "skipped" in section:
        return f"Not run: {section['skipped']}"
    rest = dict(section)
    rows, missing = rest.pop("rows", None), rest.pop("not_installed", None)
    rows, rest = (rows, rest) if rows else ([rest], {})
    keys = [key for key in rows[0] if not key.endswith("_ci")]
    cells = [[_cell(row, key) for key in keys] for row in rows]
    parts = [Table("", [key.replace("_", " ") for key in keys], cells).markdown()]
    parts += [f"{key.replace('_', ' ').capitalize()}: {_cell(rest, key)}." for key in rest]
    if missing is not None:
        parts.append(ON_RATIOS)
    if missing:
        parts.append(f"Not run: {'; '.join(missing)}. {next(iter(missing.values()))}")
    return "\n\n".join(parts)


def _cell(row: Row, key: str) -> str:
    value = row[key]
    if f"{key}_ci" in row:
        return percent(row, key)
    if isinstance(value, dict):  # the median of some samples, and their range
        low, high = (value[end] / value["median"] - 1 for end in ("low", "high"))
        return f"{_cell(value, 'median')} ({low:+.0%} to {high:+.0%})"
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,.10g}" + "x" * (key == "ratio")
    return f"{value:,}" if isinstance(value, int) else value or "none"


def describe_machine() -> Row:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = found[1]
    versions = {"Python": platform.python_version(), "jailbreak-env": jailbreak_env.__version__}
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    system = f"{platform.system()} {platform.machine()}"
    return {"processor": processor, "cores": core_count(), "system": system, "versions": versions}


def spread(samples: Sequence[float]) -> dict[str, float]:
    return {"median": statistics.median(samples), "low": min(samples), "high": max(samples)}


def rates(
    works: Sequence[Work], effort: Effort, clock: Callable[[], float] = time.process_time
) -> list[dict[str, float]]:
    """Each workload's count a second. They take turns, so that a slow spell falls on all alike."""
    for work in works:
        work()  # compiles, and fills caches
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(effort.repeats):
        for work, own in zip(works, samples, strict=True):
            count, began = 0, clock()
            while (elapsed := clock() - began) < effort.seconds or not count:
                count += work()
            own.append(count / elapsed)
    return [spread(own) for own in samples]


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """Keep this process's threads, and those that they start, on one core. Only Linux can."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    _move_threads({max(cores)})
    try:
        yield
    finally:
        _move_threads(cores)


def _move_threads(cores: set[int]) -> None:
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(ProcessLookupError):  # it has just ended
            os.sched_setaffinity(int(thread.name), cores)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def speed(effort: Effort) -> Row:
    loads, missing = {}, {}
    with one_core():
        for name, make in CONTENDERS.items():
            try:
                loads[name] = make()
            except MissingExtraError as error:
                missing[name] = str(error)
        return {"rows": _compared(loads, YARDSTICK, effort), "not_installed": missing}


def jax(effort: Effort) -> Row:
    """On a CPU this counts one core's time, and on an accelerator the time on the clock."""
    with one_core():  # JAX starts a thread for each core that it sees
        device = workloads.jax_device()
    on_cpu = device.platform == "cpu"
    games = GAMES if on_cpu else workloads.GAMES_ON_AN_ACCELERATOR
    with one_core() if on_cpu else contextlib.nullcontext():
        loads = {
            "jailbreak_env.jax": workloads.scanned(ours=True, games=games),
            PGX: workloads.scanned(ours=False, games=games),
        }
        rows = _compared(loads, PGX, effort, time.process_time if on_cpu else time.perf_counter)
    return {"rows": rows, "device": device.device_kind, "games": games}


def _compared(
    loads: Mapping[str, Workload],
    yardstick: str,
    effort: Effort,
    clock: Callable[[], float] = time.process_time,
) -> list[Row]:
    works = [load.work for load in loads.values()]
    measured = dict(zip(loads, rates(works, effort, clock), strict=True))
    return [
        {
            "name": name,
            "players": load.players,
            "observation_size": load.observation_size,
            "actions": load.actions,
            "decisions_per_second": measured[name],
            "ratio": _ratio(measured, name, yardstick if load.observation_size else BARE_YARDSTICK),
        }
        for name, load in loads.items()
    ]


def _ratio(measured: Mapping[Any, Row], one: Any, base: Any) -> float | None:
    return measured[one]["median"] / measured[base]["median"] if base in measured else None


def threads(effort: Effort) -> Row:
    counts = sorted({1, 2, core_count()})
    cases = [(games, count) for games in (GAMES, 16 * GAMES) for count in counts]
    works = [workloads.batch(games, threads=count).work for games, count in cases]
    measured = dict(zip(cases, rates(works, effort, time.perf_counter), strict=True))
    rows = [
        {"games": games, "threads": count, "decisions_per_second": rate}
        | {"ratio": _ratio(measured, (games, count), (games, 1))}
        for (games, count), rate in measured.items()
    ]
    return {"rows": rows}


def sizes(effort: Effort) -> Row:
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


def arena_speed(effort: Effort) -> Row:
    def play(players: int) -> int:
        greedy = "builtin:greedy"
        arena(greedy, against=greedy, players=players, deals=ARENA_DEALS, progress=False)
        return ARENA_DEALS * players

    tables = (2, PLAYERS)
    measured = rates([functools.partial(play, players) for players in tables], effort)
    pairs = zip(tables, measured, strict=True)
    return {"rows": [{"players": players, "games_per_second": rate} for players, rate in pairs]}


def training(effort: Effort) -> Row:
    """A whole run, and then as many steps of its environment alone."""
    require_extra("train", "sb3_contrib")
    from jailbreak_agents.sb3 import JailbreakVecEnv

    settings = {"players": PLAYERS, "games": TRAINING_GAMES, "opponents": "builtin:heuristic"}
    _timed_run(jailbreak_agents.train, 1, **settings | {"games": 2})  # imports and compiles
    trained, total = _timed_run(jailbreak_agents.train, effort.steps or TRAINING_STEPS, **settings)

    env = JailbreakVecEnv(TRAINING_GAMES, num_players=PLAYERS, opponents=settings["opponents"])
    actions, began = np.empty(TRAINING_GAMES, np.int64), time.process_time()
    env.reset()
    for step in range(trained.steps // TRAINING_GAMES):
        workloads.choose_from_masks(env.action_masks().view(np.int8), step, actions)
        env.step(actions)
    inside = time.process_time() - began
    return {"steps": trained.steps, "seconds": total, "environment_seconds": inside}


def learning(effort: Effort) -> Row:
    """One run for each point of the curve, since a run's schedules depend on its length."""
    longest, rows = effort.steps or LEARNING_STEPS, []
    deals = max(min(longest, LEARNING_STEPS) // DECISIONS_PER_DEAL, 2)
    selfplay = functools.partial(
        _timed_run, jailbreak_agents.selfplay, players=2, options={"rounds": 1}
    )
    rollout = selfplay(1)[0].steps  # the shortest run, which also imports and compiles
    for steps in sorted({max(longest >> halvings, rollout) for halvings in range(LEARNING_POINTS)}):
        trained, seconds = selfplay(steps)
        result = arena(trained.policy, f"builtin:{LEARNING_OPPONENT}", deals=deals, progress=False)
        shares = {name: result.results[0][name] for name in ("win_share", "win_share_ci")}
        rows.append({"steps": trained.steps, "seconds": seconds, **shares})
    return {"opponent": LEARNING_OPPONENT, "deals": deals, "rows": rows}


def _timed_run(trainer: Callable[..., Any], steps: int, **settings: Any) -> tuple[Any, float]:
    """A run with next to no evaluation, and its CPU seconds."""
    quiet = {"steps": steps, "eval_every": steps, "eval_deals": 1, "eval_against": "builtin:greedy"}
    with tempfile.TemporaryDirectory() as folder:
        out, began = Path(folder, "run"), time.process_time()
        done = trainer(out, progress=False, **settings | quiet)
        return done, time.process_time() - began


def startup(effort: Effort) -> Row:
    with tempfile.TemporaryDirectory() as cache:

        def first_move() -> float:
            began, variables = time.perf_counter(), {**os.environ, "NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", FIRST_MOVE], env=variables, check=True)
            return time.perf_counter() - began

        cold = first_move()
        warm = spread([first_move() for _ in range(effort.repeats)])
    return {"cold_seconds": cold, "warm_seconds": warm}


SECTIONS = {
    "speed": (speed, "Beside the peers, on one core"),
    "threads": (threads, "Batch.step on several threads"),
    "sizes": (sizes, "Batch.step from 1 to 100,000 games"),
    "jax": (jax, "The JAX game beside Pgx, in one scan on the device that JAX finds"),
    "arena": (arena_speed, "The arena, greedy against greedy, on one core"),
    "training": (training, "jailbreak train, four players, against heuristic"),
    "learning": (learning, "Self-play on single two-player rounds, measured on whole games"),
    "startup": (startup, "From a new process to the first move, by the state of the kernel cache"),
}
