"""Who plays the chunks: this process, a pool of processes, or a Dask cluster."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import multiprocessing
import os
import pickle
import signal
import threading
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import cloudpickle
import loky

from jailbreak_env import __version__
from jailbreak_env.support.errors import brief, check_integer, require_extra
from jailbreak_experiments.tournament.chunks import play_chunk
from jailbreak_experiments.tournament.outcomes import Outcome
from jailbreak_experiments.tournament.plan import Chunk, Plan

MOST_WORKERS = 512
MOST_DEATHS = 3  # of a pool, with no chunk finished in between
MOST_QUEUED = 2048  # chunks handed out at a time
CONNECT_SECONDS, FIRST_WORKER_SECONDS, NEXT_WORKER_SECONDS = 10, 120, 30

Played = Generator[Outcome, None, None]
_packing = threading.Lock()  # cloudpickle's list of modules to send whole is global
_pools_parcel: "_Parcel"  # in a pool's process


@dataclasses.dataclass(frozen=True)
class Workers:
    count: int = 1
    cluster: str | None = None

    def __post_init__(self) -> None:
        check_integer("workers", self.count, 1, MOST_WORKERS)
        if self.cluster is not None and not (isinstance(self.cluster, str) and self.cluster):
            raise ValueError(f"cluster is a Dask scheduler's address, not {brief(self.cluster)}")
        if self.cluster is not None and self.count > 1:
            raise ValueError("give workers or cluster, not both: a cluster brings its own workers")

    def play(self, plan: Plan, chunks: Sequence[Chunk]) -> Played:
        """The chunks' outcomes, in their order. Close the generator to stop the work."""
        if self.cluster is not None:
            return _on_cluster(plan, chunks, self.cluster)
        if self.count > 1 and len(chunks) > 1:
            return _on_pool(plan, chunks, int(min(self.count, len(chunks))))
        return (play_chunk(plan, chunk) for chunk in chunks)


def _in_order(
    submit: Callable[[Chunk], concurrent.futures.Future[Outcome]],
    chunks: Sequence[Chunk],
    while_waiting: Callable[[], Any] = lambda: None,
) -> Iterator[Outcome]:
    futures = map(submit, chunks)
    queue = collections.deque(itertools.islice(futures, MOST_QUEUED))
    while queue:
        while not concurrent.futures.wait([queue[0]], timeout=1).done:
            while_waiting()
        yield queue.popleft().result()
        queue.extend(itertools.islice(futures, 1))


def _on_pool(plan: Plan, chunks: Sequence[Chunk], count: int) -> Played:
    """A process that dies breaks its pool, so a new pool takes over the unfinished chunks."""
    parcel, done, deaths = _Parcel(__version__, _pack(plan)), 0, 0
    lifeline, our_end = multiprocessing.Pipe(duplex=False)
    with lifeline, our_end:
        while done < len(chunks):
            pool = loky.ProcessPoolExecutor(count, initializer=_join, initargs=(parcel, lifeline))
            try:
                for outcome in _in_order(functools.partial(pool.submit, _serve), chunks[done:]):
                    done, deaths = done + 1, 0
                    yield outcome
            except loky.BrokenProcessPool:
                if (deaths := deaths + 1) == MOST_DEATHS:
                    raise ChildProcessError(
                        f"worker processes died {deaths} times in a row: a policy may be crashing "
                        "them, or memory may be short. Try one worker"
                    ) from None
            finally:
                pool.shutdown(kill_workers=done < len(chunks))


def _join(parcel: "_Parcel", lifeline: Any) -> None:
    def leave_with_parent() -> None:
        with contextlib.suppress(OSError):
            lifeline.poll(None)  # returns when the parent's end closes, even if it is killed
        os._exit(1)

    global _pools_parcel
    _pools_parcel = parcel
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=leave_with_parent, daemon=True).start()


def _serve(chunk: Chunk) -> Outcome:
    return _pools_parcel.play(chunk)


def _on_cluster(plan: Plan, chunks: Sequence[Chunk], address: str) -> Played:
    """Dask itself gives the chunks of a lost worker to another."""
    require_extra("cluster", "distributed")
    import distributed

    def need_a_worker(seconds: float = NEXT_WORKER_SECONDS) -> None:
        try:
            client.wait_for_workers(1, timeout=seconds)
        except TimeoutError:
            raise ConnectionError(
                f"the Dask cluster at {address} has had no worker for {seconds} seconds"
            ) from None

    packed = _pack(plan)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        need_a_worker(FIRST_WORKER_SECONDS)
        # A task and not scattered data, because Dask can only rebuild what a task made.
        parcel = client.submit(_Parcel, __version__, packed, pure=False)
        submit = functools.partial(client.get_executor(pure=False).submit, _Parcel.play, parcel)
        try:
            yield from _in_order(submit, chunks, need_a_worker)
        except distributed.KilledWorker:
            raise ChildProcessError(
                "one chunk was on several workers when they died: a policy may be crashing them"
            ) from None
        except concurrent.futures.CancelledError:
            raise ConnectionError(f"the Dask scheduler at {address} was lost") from None


class _Parcel:
    """A plan on its way. A worker opens it once, and closes its programs when it lets go of it."""

    def __init__(self, release: str, packed: bytes) -> None:
        self.release, self.packed = release, packed

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self.release, self.packed)

    @functools.cached_property
    def plan(self) -> Plan:
        if self.release != __version__:
            raise ValueError(f"a worker has jailbreak-env {__version__}, not {self.release}")
        plan = pickle.loads(self.packed)
        weakref.finalize(self, plan.close)
        return plan

    def play(self, chunk: Chunk) -> Outcome:
        return play_chunk(self.plan, chunk)


def _pack(plan: Plan) -> bytes:
    """The plan with its policies. A user's own modules go along, since workers may lack them."""
    with _packing, contextlib.ExitStack() as undo:
        for module in {module for entrant in plan.entrants for module in entrant.users_modules()}:
            cloudpickle.register_pickle_by_value(module)
            undo.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return cloudpickle.dumps(plan)
        except Exception as error:
            name = next((e.name for e in plan.entrants if not _can_pickle(e)), "a policy")
            raise ValueError(
                f"{name} cannot be sent to other processes ({error}). Use one worker, or have it "
                "open such things on its first move"
            ) from None


def _can_pickle(value: Any) -> bool:
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True
