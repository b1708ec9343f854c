"""A script that runs a program, and leaves none of its processes behind.

    python reaper.py LIFELINE COMMAND...

LIFELINE is the number of a pipe that nobody writes to. It closes when the process that started
the reaper lets go of it or dies, even by SIGKILL, which that process could not act on itself.
The script imports nothing of ours, so that it starts in milliseconds.
"""

import contextlib
import ctypes
import os
import signal
import sys
import threading
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def run(lifeline: int, words: list[str]) -> int:
    """The program's exit status, as a shell would give it."""
    os.set_inheritable(lifeline, False)
    if sys.platform == "linux":  # adopt its orphans, even those that left its process group
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    ignored = (signal.SIGPIPE, signal.SIGINT)  # by Python and by workers, but not by the program
    try:
        program = os.posix_spawnp(words[0], words, os.environ, setpgroup=0, setsigdef=ignored)
    except OSError as error:
        sys.exit(f"cannot run {words[0]}: {error.strerror}")
    os.close(1)  # so that the output ends when the program's does

    def watch() -> None:
        os.read(lifeline, 1)
        _kill(program)

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda _number, _frame: _kill(program))
    while (ended := os.wait())[0] != program:
        pass
    _kill(program)
    while orphans := _children():
        for orphan in orphans:
            _kill(orphan)
            os.waitpid(orphan, 0)
    status = os.waitstatus_to_exitcode(ended[1])
    return status if status >= 0 else 128 - status


def _kill(process: int) -> None:
    """The process, and the group that it leads."""
    for target in (-process, process):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal.SIGKILL)


def _children() -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):  # it ended meanwhile
            parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                found.append(int(process.name))
    return found


if __name__ == "__main__":
    sys.exit(run(int(sys.argv[1]), sys.argv[2:]))
