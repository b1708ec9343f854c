"""`processes=N`: the caller is rank 0, and starts the others on this machine."""

import contextlib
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
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle
import msgspec
from torch.distributed import FileStore

from jailbreak_agents.algorithms.ranks import LostRankError, Ranks, on_this_machine
from jailbreak_env.support.errors import FAULTS, OUR_PACKAGES, place_in_user_code

# It reads its caller's import path and then its work from a pipe that only the caller can write.
_HELPER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    f"import {__name__} as processes; processes.help_out(*sys.argv[1:])"
)


@contextlib.contextmanager
def with_helpers(count: int, work: Callable[[Ranks], Any], given: Iterable[Any]) -> Iterator[Ranks]:
    """Rank 0 of `count`. Each of the others does `work`, which holds the objects in `given`."""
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
            yield on_this_machine(FileStore(str(meeting / "store"), count), 0, count)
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
        store = FileStore(str(Path(meeting, "store")), int(count))
        ranks = on_this_machine(store, int(rank), int(count))  # lives until the fault is written
        work(ranks)
    except (LostRankError, KeyboardInterrupt):
        pass  # the caller says what happened
    except FAULTS as error:
        text = f"rank {rank} failed: {error}{place_in_user_code(error)}"
        Path(meeting, f"fault-{rank}").write_text(text, encoding="utf-8")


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
        return _struct, (obj.__name__, fields, obj.__bases__), methods, None, None, _add_methods


def _struct(name: str, fields: Any, bases: tuple[type, ...]) -> type:
    return msgspec.defstruct(name, fields, bases=bases)


def _add_methods(kind: type, methods: dict[str, Any]) -> None:
    for name, method in methods.items():
        setattr(kind, name, method)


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
