"""A run's folder: which checkpoint it resumes from, and how one process writes to it."""

import contextlib
import itertools
import shutil
import time
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from jailbreak_agents.networks.checkpoint import (
    OPTIMIZER,
    Checkpoint,
    DamagedError,
    checkpoints_of,
    load_checkpoint,
    load_to_resume,
)
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_env.support.files import locked, move

NO_RUN = -1  # in place of the steps of a folder that has no checkpoint

_CLUTTER = (
    *(".DS_Store", "._*", ".ipynb_checkpoints", ".gitkeep", ".gitignore"),
    *("[Tt]humbs.db", "[Dd]esktop.ini"),
)
# All that is left of a run that was killed before its first checkpoint.
_BEGINNINGS = ("*.lock", "checkpoints", "tensorboard")


def latest_steps(folder: Path) -> int:
    """The steps of a run's last checkpoint, or `NO_RUN`."""
    return max((int(each.name) for each in checkpoints_of(folder)), default=NO_RUN)


def steps_to_resume(folder: Path, resume: bool) -> int:
    """`latest_steps`, after a check that a new run would overwrite nothing."""
    steps = latest_steps(folder)
    if resume and steps != NO_RUN:
        return steps
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder for a run")
    harmless = (*_CLUTTER, *_BEGINNINGS) if steps == NO_RUN else _CLUTTER
    for path in folder.glob("*"):
        if not any(path.match(pattern) for pattern in harmless):
            advice = "pass --resume (resume=True in Python), or choose another folder"
            if resume:
                advice = "it holds no run to resume"
            raise ValueError(f"{folder} already exists and is not empty: {advice}")
    return NO_RUN


def kind_of_run(folder: Path) -> str | None:
    """The name of the kind of run that a folder holds, if a checkpoint can tell."""
    for path in checkpoints_of(folder):
        with contextlib.suppress(ValueError):
            return load_checkpoint(path).training.get("trainer")
    return None


def last_sound_checkpoint(folder: Path) -> tuple[Checkpoint, Tensors]:
    """The latest checkpoint with its trainer's state, or the one before if that is damaged."""
    *earlier, latest = checkpoints_of(folder)
    try:
        return load_to_resume(latest)
    except DamagedError as damage:
        try:
            stored = load_to_resume(earlier[-1])
        except (DamagedError, IndexError):
            raise ValueError(
                f"{damage}, and no earlier one can be resumed. A new run can take any checkpoint "
                "that still plays as its warm_start"
            ) from None
        warnings.warn(f"{damage}. The run goes on from {earlier[-1]} instead.", stacklevel=1)
        return stored


@contextlib.contextmanager
def locked_for_training(folder: Path, latest: int, steps: int) -> Iterator[None]:
    """Lock a folder whose last checkpoint was at `latest`, for a run that goes on from `steps`.

    The two differ if that checkpoint is damaged, and it is then moved aside.
    """
    folder.mkdir(parents=True, exist_ok=True)
    busy = f"another process is training in {folder}"
    with locked(folder / "run", busy):
        if latest_steps(folder) != latest:
            raise ValueError(busy)
        if latest > steps:
            damaged = checkpoints_of(folder)[-1]
            names = (damaged.with_suffix(f".damaged{number or ''}") for number in itertools.count())
            move(damaged, next(name for name in names if not name.exists()))
        for draft in folder.glob("checkpoints/.*.partial"):  # of a run that was killed as it saved
            shutil.rmtree(draft, ignore_errors=True)
        yield


def add_checkpoint(folder: Path, steps: int, checkpoint: Checkpoint, state: Tensors) -> None:
    checkpoint.save(folder / "checkpoints" / f"{steps:012d}", state)
    # A run resumes from the latest, or from the one before if that is damaged.
    for earlier in checkpoints_of(folder)[:-2]:
        with contextlib.suppress(OSError):
            (earlier / OPTIMIZER).unlink()


class TensorBoardLog:
    """Scalars for TensorBoard, from a run that goes on from `steps`."""

    def __init__(self, folder: Path, steps: int) -> None:
        # Imported here, because the command line lists the settings without this extra.
        from tensorboard.compat.proto import event_pb2
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        self._event = event_pb2.Event
        self._writer = EventFileWriter(str(folder / "tensorboard"))
        # This hides what a run that was killed had logged after its last checkpoint.
        restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        event = self._event(wall_time=time.time(), step=steps + 1, session_log=restart)
        self._writer.add_event(event)

    def add(self, steps: int, scalars: Mapping[str, float]) -> None:
        event = self._event(wall_time=time.time(), step=steps)
        for name, value in scalars.items():
            event.summary.value.add(tag=name, simple_value=float(value))
        self._writer.add_event(event)

    def close(self) -> None:
        self._writer.close()
