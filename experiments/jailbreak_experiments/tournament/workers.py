"""Who plays the chunks: this process, a pool of processes, or a Dask cluster."""

import concurrent.futures
import contextlib
import functools
import importlib.metadata
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import types
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any

import cloudpickle

from jailbreak_env.support.errors import require_extra
from jailbreak_experiments.tournament.chunks import Outcome, play_chunk
from jailbreak_experiments.tournament.entrants import OUR_PACKAGES, home_module
from jailbreak_experiments.tournament.plan import Chunk, Plan

Played = Generator[tuple[Chunk, Outcome], None, None]
MOST_DEATHS = 3  # of a pool, with no chunk finished in between
CONNECT_SECONDS, FIRST_WORKER_SECONDS = 10, 120
MOST_QUEUED = 2048  # chunks that a cluster holds at a time

_parcel = b""  # in a pool's process: the plan that it serves


def play_here(plan: Plan, chunks: Sequence[Chunk]) -> Played:
    for chunk in chunks:
        yield chunk, play_chunk(plan, chunk)


def play_on_pool(plan: Plan, chunks: Sequence[Chunk], workers: int) -> Played:
    """A process that dies breaks its pool, so a new pool takes over the unfinished chunks."""
    parcel, left, deaths = _pack(plan), dict.fromkeys(chunks), 0
    while left:
        try:
            with contextlib.closing(_one_pool(parcel, list(left), workers)) as played:
                for chunk, outcome in played:
                    del left[chunk]
                    deaths = 0
                    yield chunk, outcome
        except BrokenProcessPool:
            deaths += 1
            if deaths == MOST_DEATHS:
                raise ChildProcessError(
                    f"worker processes died {deaths} times in a row: a policy may be crashing "
                    "them, or memory may be short. Try one worker"
                ) from None


def _one_pool(parcel: bytes, chunks: Sequence[Chunk], workers: int) -> Played:
    context = multiprocessing.get_context("spawn")  # forking is unsafe once there are threads
    lifeline, our_end = context.Pipe(duplex=False)
    pool = concurrent.futures.ProcessPoolExecutor(
        min(workers, len(chunks)), context, _join_pool, (parcel, lifeline)
    )
    waiting = iter(chunks)
    running: dict[concurrent.futures.Future[Outcome], Chunk] = {}
    try:
        while True:
            with _without_main():
                for chunk in itertools.islice(waiting, 2 * workers - len(running)):
                    running[pool.submit(_play_for_pool, chunk)] = chunk
            if not running:
                return
            done, _ = concurrent.futures.wait(running, return_when="FIRST_COMPLETED")
            for future in done:
                yield running.pop(future), future.result()
    finally:
        if running or sys.exception():
            our_end.close()  # stop now, not at the end of a slow chunk
        pool.shutdown(cancel_futures=True)
        our_end.close()
        lifeline.close()


@contextlib.contextmanager
def _without_main() -> Iterator[None]:
    """Keep new processes from running the user's script again; its policies travel by value."""
    main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


def _join_pool(parcel: bytes, lifeline: Any) -> None:
    def leave_with_parent() -> None:
        with contextlib.suppress(OSError):
            lifeline.poll(None)  # returns when the parent closes its end, or is killed
        os._exit(1)

    global _parcel
    _parcel = parcel
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=leave_with_parent, daemon=True).start()


def _play_for_pool(chunk: Chunk) -> Outcome:
    return play_chunk(_unpack(_parcel), chunk)


def play_on_cluster(plan: Plan, chunks: Sequence[Chunk], address: str) -> Played:
    """Dask itself gives the chunks of a lost worker to another."""
    require_extra("cluster", "distributed")
    import distributed

    parcel, waiting = _pack(plan), iter(chunks)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
            # A task and not scattered data, because Dask can only rebuild what a task made.
            shared = client.submit(bytes, parcel, pure=False)
            running = distributed.as_completed(loop=client.loop, with_results=False)

            def submit(count: int) -> None:
                for chunk in itertools.islice(waiting, count):
                    running.add(client.submit(_play_for_cluster, shared, chunk, pure=False))

            submit(MOST_QUEUED)
            for future in running:
                yield future.result()
                future.release()
                submit(1)
        except distributed.KilledWorker:
            raise ChildProcessError(
                "one chunk was on several workers when they died: a policy may be crashing them"
            ) from None
        except concurrent.futures.CancelledError:
            raise ConnectionError(f"the Dask scheduler at {address} was lost") from None


def _play_for_cluster(parcel: bytes, chunk: Chunk) -> tuple[Chunk, Outcome]:
    return chunk, play_chunk(_unpack(parcel), chunk)


def _pack(plan: Plan) -> bytes:
    """The plan with its policies. A user's own module goes along, since workers may lack it."""
    with contextlib.ExitStack() as undo:
        for module in {home_module(entrant.policy) for entrant in plan.entrants}:
            if module is not None and _is_local(module):
                cloudpickle.register_pickle_by_value(module)
                undo.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return pickle.dumps((_release(), cloudpickle.dumps(plan)))
        except Exception as error:
            name = next((e.name for e in plan.entrants if not _can_pickle(e)), "a policy")
            raise ValueError(
                f"{name} cannot be sent to other processes ({error}). Use one worker, or have it "
                "open such things on its first move"
            ) from None


@functools.lru_cache(maxsize=1)
def _unpack(parcel: bytes) -> Plan:
    release, plan = pickle.loads(parcel)
    if release != _release():
        raise ValueError(f"a worker has jailbreak-env {_release()}, but this run needs {release}")
    return pickle.loads(plan)


def _release() -> str:
    return importlib.metadata.version("jailbreak-env")


def _is_local(module: types.ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    return (
        file is not None
        and module.__name__.partition(".")[0] not in OUR_PACKAGES
        and sys.modules.get(module.__name__) is module
        and not {"site-packages", "dist-packages"} & set(Path(file).parts)
    )


def _can_pickle(value: Any) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True
