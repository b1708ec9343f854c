"""How the torch trainers run in several processes: started here, or by `torchrun`."""

import contextlib
import datetime
import functools
import importlib.machinery
import inspect
import io
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import cloudpickle
import msgspec
import numpy as np
import torch
import torch.distributed as dist

from jailbreak_agents.algorithms.ranks import TIMEOUT, WRITER_TIMEOUT, LostRankError, Ranks
from jailbreak_env.support.errors import FAULTS, OUR_PACKAGES, place_in_user_code

# It reads its caller's import path and then its work from a pipe that only the caller can write.
_HELPER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    f"import {__name__} as ranks; ranks.help_out(*sys.argv[1:])"
)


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

    def _sum(self, tensor: torch.Tensor, timeout: datetime.timedelta) -> None:
        options = dist.AllreduceOptions()
        options.timeout = timeout
        try:
            self._group.allreduce([tensor], options).wait()
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise LostRankError(f"another rank was lost; --resume goes on ({reason})") from None


def on_every_rank(work: Callable[[Ranks], Any], processes: int, given: Iterable[Any]) -> Any:
    """This rank's result of the work, which holds the user's objects in `given`.

    The ranks are that many processes of this machine, or those of a launcher such as `torchrun`.
    """
    if int(os.environ.get("WORLD_SIZE") or 1) <= 1:
        return _with_helpers(work, processes, given) if processes > 1 else work(Ranks())
    if processes > 1:
        raise ValueError("under torchrun, leave out processes: torchrun starts them")
    dist.init_process_group("gloo", timeout=WRITER_TIMEOUT)  # small gradients: good for GPUs too
    try:
        return work(GlooRanks(dist.group.WORLD, int(os.environ.get("LOCAL_RANK", 0))))
    finally:
        dist.destroy_process_group()


def _with_helpers(work: Callable[[Ranks], Any], count: int, given: Iterable[Any]) -> Any:
    """The caller is rank 0, and starts the others on this machine."""
    with contextlib.ExitStack() as stack:
        meeting = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        message, helpers = pickle.dumps(sys.path) + _pickled(work, given), []
        for rank in range(1, count):
            command = [sys.executable, "-c", _HELPER, str(meeting), str(rank), str(count)]
            # In a session of its own, Ctrl-C reaches it only as the caller's request to stop.
            helper: Any = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            stack.enter_context(helper)
            stack.callback(helper.kill)
            helpers.append(helper)
        try:
            for helper in helpers:
                helper.stdin.write(message)
                helper.stdin.flush()
            while len(list(meeting.glob("ready-*"))) < len(helpers):
                if any(helper.poll() is not None for helper in helpers):
                    raise LostRankError("another process of this run ended as it started")
                time.sleep(0.02)
            return work(_on_this_machine(meeting, 0, count))
        except (LostRankError, BrokenPipeError):
            for fault in meeting.glob("fault-*"):
                raise ValueError(fault.read_text(encoding="utf-8")) from None
            raise


def help_out(meeting: str, rank: str, count: str) -> None:
    """The whole life of a rank other than 0."""
    try:
        work = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_end_with_caller, daemon=True).start()
        Path(meeting, f"ready-{rank}").touch()
        ranks = _on_this_machine(Path(meeting), int(rank), int(count))  # outlives writing a fault
        work(ranks)
    except (LostRankError, KeyboardInterrupt):
        pass  # the caller says what happened
    except FAULTS as error:
        text = f"rank {rank} failed: {error}{place_in_user_code(error)}"
        Path(meeting, f"fault-{rank}").write_text(text, encoding="utf-8")


def _on_this_machine(meeting: Path, rank: int, count: int) -> Ranks:
    """Join the ranks that meet in a folder. They listen on the loopback address alone."""
    gloo: Any = dist.ProcessGroupGloo
    options = gloo._Options()  # torch has no public way to choose an address
    options._devices = [gloo.create_device(hostname="127.0.0.1")]
    options._timeout = WRITER_TIMEOUT
    return GlooRanks(
        gloo(dist.FileStore(str(meeting / "store"), count), rank, count, options), rank
    )


def _end_with_caller() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns once the caller is gone, however that came about
    os._exit(1)


class _Pickler(cloudpickle.Pickler):
    """Cloudpickle cannot rebuild a struct's class, such as the settings of a notebook's learner."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, msgspec.Meta):
            return functools.partial(msgspec.Meta, **dict(obj.__rich_repr__())), ()
        is_struct = isinstance(obj, type) and issubclass(obj, msgspec.Struct)
        if not is_struct or obj.__module__.partition(".")[0] in (*OUR_PACKAGES, "msgspec"):
            return super().reducer_override(obj)
        fields = [
            (f.name, f.type, f.default_factory() if callable(f.default_factory) else f.default)
            for f in msgspec.structs.fields(obj)
        ]
        methods = {
            name: member
            for name, member in vars(obj).items()
            if inspect.isfunction(member) or isinstance(member, property)
        }
        rebuild = functools.partial(msgspec.defstruct, bases=obj.__bases__)
        return rebuild, (obj.__name__, fields), (None, methods)  # set last: they may refer to it


def _is_importable(name: str) -> bool:
    """Whether a new process with this import path would find that module."""
    parts, folders = name.split("."), sys.path
    for part in parts:
        found = importlib.machinery.PathFinder.find_spec(part, folders)
        folders = list(found.submodule_search_locations or ()) if found else []
    return found is not None or parts[0] in (*OUR_PACKAGES, *sys.stdlib_module_names)


def _pickled(work: Any, given: Iterable[Any]) -> bytes:
    """Code from a module that another process could not import is sent whole."""
    with contextlib.ExitStack() as undo, io.BytesIO() as file:
        for name in {getattr(each, "__module__", "") for each in given} & sys.modules.keys():
            if not _is_importable(name):
                cloudpickle.register_pickle_by_value(sys.modules[name])
                undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        try:
            _Pickler(file).dump(work)
        except (TypeError, pickle.PicklingError) as error:
            raise ValueError(
                f"with several processes, the algorithm, network and policies must be picklable, "
                f"or be given as module:attr ({error})"
            ) from None
        return file.getvalue()
