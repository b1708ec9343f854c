"""Timing several workloads fairly on a machine whose speed drifts."""

import contextlib
import dataclasses
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

# Does a few milliseconds of work, and returns how many decisions or games that was.
Work = Callable[[], int]


@dataclasses.dataclass(frozen=True)
class Effort:
    seconds: float  # of one sample
    repeats: int  # samples of each workload
    steps: int | None  # of the training run; None for the trainer's default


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
    """Keep this thread, and those that it starts, on one core, where the system allows."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
