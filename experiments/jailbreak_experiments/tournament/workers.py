"""Who plays the chunks: this process, a pool of processes, or a Dask cluster."""

import collections
import concurrent.futures
import contextlib
import functools
import itertools
import multiprocessing
import os
import pickle
import signal
import threading
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from multiprocessing.connection import Connection

import loky

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.pickling import pickled
from jailbreak_env import __version__
from jailbreak_env.engine.policy import FunctionPolicy
from jailbreak_env.support.errors import require_extra
from jailbreak_experiments.tournament.dealer import Dealer, Scoresheet
from jailbreak_experiments.tournament.isolation import users_network
from jailbreak_experiments.tournament.schedule import Chunk, Schedule

MOST_DEATHS = 3  # of a pool, with no chunk finished in between
MOST_QUEUED = 2048  # chunks handed out at a time
# How long to wait for a Dask scheduler, for its first worker, and for another once all are lost.
CONNECT_SECONDS = 10
FIRST_WORKER_SECONDS = 120
NEXT_WORKER_SECONDS = 30

Played = Generator[Scoresheet, None, None]
_pool_schedule: "_SentSchedule"  # in a pool's process


def play_chunks(schedule: Schedule, chunks: Sequence[Chunk]) -> Played:
    """The chunks' scoresheets, in their order. Close the generator to stop the work."""
    workers = schedule.conditions.workers
    cluster = schedule.conditions.cluster
    if cluster is not None and chunks:
        yield from _on_cluster(schedule, chunks, cluster)
    elif workers > 1 and len(chunks) > 1:
        yield from _on_pool(schedule, chunks, int(min(workers, len(chunks))))
    else:
        with contextlib.closing(Dealer(schedule)) as dealer:
            yield from map(dealer.play, chunks)


def _in_order(
    submit: Callable[[Chunk], concurrent.futures.Future[Scoresheet]],
    chunks: Sequence[Chunk],
    while_waiting: Callable[[], object] = lambda: None,
) -> Iterator[Scoresheet]:
    """Keep many chunks handed out, and yield their results in order."""
    futures = map(submit, chunks)
    queue = collections.deque(itertools.islice(futures, MOST_QUEUED))
    while queue:
        while not concurrent.futures.wait([queue[0]], timeout=1).done:
            while_waiting()
        yield queue.popleft().result()
        queue.extend(itertools.islice(futures, 1))


def _on_pool(schedule: Schedule, chunks: Sequence[Chunk], count: int) -> Played:
    """A process that dies breaks its pool, so a new pool takes over the unfinished chunks."""
    sent = _SentSchedule(__version__, _pack(schedule))
    done = 0
    deaths = 0
    lifeline, our_end = multiprocessing.Pipe(duplex=False)
    with lifeline, our_end:
        while done < len(chunks):
            pool = loky.ProcessPoolExecutor(count, initializer=_join, initargs=(sent, lifeline))
            try:
                for sheet in _in_order(functools.partial(pool.submit, _serve), chunks[done:]):
                    done += 1
                    deaths = 0
                    yield sheet
            except loky.BrokenProcessPool:
                deaths += 1
                if deaths == MOST_DEATHS:
                    raise ChildProcessError(
                        f"worker processes died {deaths} times in a row: a policy may be crashing "
                        "them, or memory may be short. Try one worker"
                    ) from None
            finally:
                pool.shutdown(kill_workers=done < len(chunks))


def _join(sent: "_SentSchedule", lifeline: Connection) -> None:
    """Set up a process of the pool."""

    def leave_with_parent() -> None:
        with contextlib.suppress(OSError):
            lifeline.poll(None)  # returns when the parent's end closes, even if it is killed
        os._exit(1)

    global _pool_schedule
    _pool_schedule = sent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    threading.Thread(target=leave_with_parent, daemon=True).start()


def _serve(chunk: Chunk) -> Scoresheet:
    return _pool_schedule.play(chunk)


def _on_cluster(schedule: Schedule, chunks: Sequence[Chunk], address: str) -> Played:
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

    packed = _pack(schedule)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        need_a_worker(FIRST_WORKER_SECONDS)
        # A task and not scattered data, because Dask can only rebuild what a task made.
        sent = client.submit(_SentSchedule, __version__, packed, pure=False)
        submit = functools.partial(client.get_executor(pure=False).submit, _SentSchedule.play, sent)
        try:
            yield from _in_order(submit, chunks, need_a_worker)
        except distributed.KilledWorker:
            raise ChildProcessError(
                "one chunk was on several workers when they died: a policy may be crashing them"
            ) from None
        except concurrent.futures.CancelledError:
            raise ConnectionError(f"the Dask scheduler at {address} was lost") from None


class _SentSchedule:
    """A pickled schedule. A worker unpickles it once, and stops its programs when it is freed."""

    def __init__(self, release: str, packed: bytes) -> None:
        self.release = release
        self.packed = packed

    def __reduce__(self) -> tuple[type, tuple[str, bytes]]:
        return _SentSchedule, (self.release, self.packed)

    @functools.cached_property
    def dealer(self) -> Dealer:
        if self.release != __version__:
            raise ValueError(f"a worker has jailbreak-env {__version__}, not {self.release}")
        dealer = Dealer(pickle.loads(self.packed))
        weakref.finalize(self, dealer.close)
        return dealer

    def play(self, chunk: Chunk) -> Scoresheet:
        return self.dealer.play(chunk)


def _pack(schedule: Schedule) -> bytes:
    """The schedule with its policies, and with the user's own code, which workers may lack."""
    users_code = [code for entrant in schedule.entrants for code in _code_of(entrant)]
    if schedule.reward:
        users_code.append(schedule.reward.rule)
    try:
        return pickled(schedule, users_code)
    except Exception as error:
        names = (each.name for each in schedule.entrants if not _can_pickle(each))
        name = next(names, "the reward" if schedule.reward else "a policy")
        raise ValueError(
            f"{name} cannot be sent to other processes ({error}). Use one worker, or have it "
            "open such things when it is first called"
        ) from None


def _code_of(entrant: Entrant) -> Iterator[object]:
    """The function or object that plays, its network, and those of a mixture's members."""
    policy = entrant.policy
    yield policy.function if type(policy) is FunctionPolicy else policy
    yield users_network(policy)
    for member in entrant.members:
        yield from _code_of(member)


def _can_pickle(entrant: Entrant) -> bool:
    try:
        pickled(entrant, _code_of(entrant))
    except Exception:
        return False
    return True
