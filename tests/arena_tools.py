"""What the arena's tests share."""

import csv
import json
import time

import numpy as np

from jailbreak_experiments.cli import main

# A user's module: slow while the file `slow` exists, and leaving its process id behind.
SLOW_BOT = """
import os, pathlib, time
import numpy as np

dice = np.random.default_rng()

def act(observation, mask):
    folder = pathlib.Path({folder!r})
    if (folder / "slow").exists():
        (folder / f"pid-{{os.getpid()}}").touch()
        time.sleep(0.002)
    return dice.choice(np.flatnonzero(mask))
"""


def jailbreak(*words):
    """Run the command in this process, and return its exit status."""
    try:
        main([str(word) for word in words])
    except SystemExit as stop:
        return stop.code
    return 0


def first_legal(observation, mask):
    return int(np.flatnonzero(mask)[0])


def last_legal(observation, mask):
    return int(np.flatnonzero(mask)[-1])


def figures(path):
    """A saved result without its timing."""
    return {key: value for key, value in json.loads(path.read_text()).items() if key != "timing"}


def csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def wait_for(condition, seconds=300):
    """Poll until the condition gives something. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.02)
    return found
