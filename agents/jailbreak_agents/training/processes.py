"""How the torch trainers run in several processes: started here, or by `torchrun`."""

import concurrent.futures
import contextlib
import datetime
import os
import pickle
import signal
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import loky
import numpy as np
import torch
import torch.distributed as dist

from jailbreak_agents.algorithms.ranks import TIMEOUT, WRITER_TIMEOUT, LostRankError, Ranks, Result
from jailbreak_agents.pickling import pickled
from jailbreak_env.support.errors import FAULTS, place_in_user_code

IDLE_SECONDS = 10  # after which a helper whose work has ended exits, even if its caller was killed
FAULT_SECONDS = 30  # in which a helper that has failed tells why


class GlooRanks(Ranks):
    """Ranks that talk through a process group of torch's Gloo backend."""

    def __init__(self, group: dist.ProcessGroup, local_rank: int) -> None:
        super().__init__(group.rank(), group.size(), local_rank)
        self._group = group

    def exchange(self, message: bytes, timeout: datetime.timedelta) -> list[bytes]:
        # Each rank fills its own part of a row of zeros, so that their sum holds every part.
        sizes = torch.zeros(self.count, dtype=torch.int64)
        sizes[self.rank] = len(message)
        self._sum(sizes, timeout)
        row = torch.zeros(int(sizes.sum()), dtype=torch.uint8)
        parts = [part.numpy() for part in row.split(sizes.tolist())]
        parts[self.rank][:] = np.frombuffer(message, np.uint8)
        self._sum(row, TIMEOUT)
        return [part.tobytes() for part in parts]

    def average_gradients(self, module: torch.nn.Module) -> None:
        gradients = []
        for parameter in module.parameters():
            if parameter.requires_grad:
                if parameter.grad is None:  # it may have one on another rank
                    parameter.grad = torch.zeros_like(parameter)
                gradients.append(parameter.grad)
        flat = torch.cat([gradient.flatten().float() for gradient in gradients]) / self.count
        self._sum(flat, TIMEOUT)
        parts = flat.split([gradient.numel() for gradient in gradients])
        for gradient, part in zip(gradients, parts, strict=True):
            gradient.copy_(part.view(gradient.shape))

    def close(self) -> None:
        """Drop the connections, so that the other ranks stop waiting for this one."""
        del self._group

    def _sum(self, tensor: torch.Tensor, timeout: datetime.timedelta) -> None:
        options = dist.AllreduceOptions()
        options.timeout = timeout
        try:
            self._group.allreduce([tensor], options).wait()
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise LostRankError(f"another rank was lost; --resume goes on ({reason})") from None


def on_every_rank(
    work: Callable[[Ranks], Result], processes: int, users_objects: Iterable[object]
) -> Result:
    """This rank's result of the work, which holds those objects of the user's.

    The ranks are that many processes of this machine, or those of a launcher such as `torchrun`.
    """
    if int(os.environ.get("WORLD_SIZE") or 1) > 1:
        if processes > 1:
            raise ValueError("under torchrun, leave out processes: torchrun starts them")
        return _under_launcher(work)
    if processes > 1:
        return _with_helpers(work, processes, users_objects)
    return work(Ranks())


def _under_launcher(work: Callable[[Ranks], Result]) -> Result:
    dist.init_process_group("gloo", timeout=WRITER_TIMEOUT)  # small gradients: good for GPUs too
    try:
        assert dist.group.WORLD is not None
        return work(GlooRanks(dist.group.WORLD, int(os.environ.get("LOCAL_RANK", 0))))
    finally:
        dist.destroy_process_group()


def _with_helpers(
    work: Callable[[Ranks], Result], count: int, users_objects: Iterable[object]
) -> Result:
    """The caller is rank 0. Loky starts the others, because it never runs `__main__` again."""
    try:
        sent = pickled(work, users_objects)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(
            "with several processes, the algorithm, network, reward and policies must be "
            f"picklable, or be given as module:attr ({error})"
        ) from None

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        # Ctrl-C reaches every process of the terminal, and it is for the caller to report.
        pool = loky.ProcessPoolExecutor(
            count - 1,
            timeout=IDLE_SECONDS,
            initializer=signal.signal,
            initargs=(signal.SIGINT, signal.SIG_IGN),
        )
        stack.callback(pool.shutdown, kill_workers=True)
        helpers = [pool.submit(_help, sent, folder, rank, count) for rank in range(1, count)]
        try:
            # Gloo would wait in vain for a helper that has failed as it started.
            while len(list(folder.glob("ready-*"))) < len(helpers):
                if concurrent.futures.wait(helpers, timeout=0.02).done:
                    raise LostRankError("another process of this run ended as it started")
            with _joined(folder, 0, count) as ranks:
                return work(ranks)
        except LostRankError as lost:
            raise _fault_among(helpers) or lost from None


def _help(sent: bytes, folder: Path, rank: int, count: int) -> None:
    """The work of a rank other than 0."""
    try:
        work = pickle.loads(sent)
        (folder / f"ready-{rank}").touch()
        with _joined(folder, rank, count) as ranks:
            work(ranks)
    except (LostRankError, KeyboardInterrupt):
        pass  # the caller knows, or hears from the rank that failed
    except FAULTS as error:
        error.add_note(f"It was raised in rank {rank}{place_in_user_code(error)}.")
        raise


def _fault_among(helpers: list[concurrent.futures.Future[None]]) -> BaseException | None:
    """The exception that has ended a helper, unless that was killed."""
    ended, _ = concurrent.futures.wait(helpers, FAULT_SECONDS, concurrent.futures.FIRST_EXCEPTION)
    for helper in ended:
        error = helper.exception()
        if error is not None and not isinstance(error, loky.BrokenProcessPool):
            return error
    return None


@contextlib.contextmanager
def _joined(folder: Path, rank: int, count: int) -> Iterator[GlooRanks]:
    """Join the ranks that meet in a folder. They listen on the loopback address alone."""
    gloo: Any = dist.ProcessGroupGloo
    options = gloo._Options()  # torch has no public way to choose an address
    options._devices = [gloo.create_device(hostname="127.0.0.1")]
    options._timeout = TIMEOUT
    store = dist.FileStore(str(folder / "store"), count)
    with contextlib.closing(GlooRanks(gloo(store, rank, count, options), rank)) as ranks:
        yield ranks
