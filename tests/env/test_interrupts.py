"""Ctrl-C raises KeyboardInterrupt wherever it falls, and never ends the process."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

# An alarm raises just what Ctrl-C raises, and can be set to a fraction of a millisecond.
STORM = """
import signal
from typing import NamedTuple
import numpy as np
from jailbreak_env.kernels.compile import kernel

class Pair(NamedTuple):
    numbers: np.ndarray
    count: int

def work(count):
    numbers = np.empty(count)
    for place in range(count):
        numbers[place] = place ** 0.3
    return Pair(numbers, count), numbers

def storm(call, delays):
    for delay in delays:
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            while True:
                call()
        except KeyboardInterrupt:
            print("stopped")

signal.signal(signal.SIGALRM, signal.default_int_handler)
compiled = kernel(work)
storm(lambda: compiled(20_000), [0.05])  # this one falls while it compiles, and waits for that
compiled(1)
storm(lambda: compiled(20_000), np.linspace(1e-4, 2e-3, 100))
pair, _ = compiled(2)
print(type(pair).__name__, pair.numbers.tolist(), pair.count)
"""

# LLVM asks Python for a cached kernel's machine code, and Ctrl-C falls just then.
WHILE_LOADING = """
import signal
from numba.core import codegen

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored

def interrupted(cls, module, usual=codegen.JITCodeLibrary._object_getbuffer_hook):
    if "_derive_one" in str(module) + module.name:
        signal.raise_signal(signal.SIGINT)
    return usual(module)

codegen.JITCodeLibrary._object_getbuffer_hook = classmethod(interrupted)
from jailbreak_env.kernels import chance
try:
    chance.derive_seed(1, 2)
except KeyboardInterrupt:
    print("stopped")
"""


def output_of(program, folder):
    (folder / "program.py").write_text(program)
    done = subprocess.run([sys.executable, folder / "program.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_a_storm_of_interrupts_in_a_kernel_that_returns_arrays_and_named_tuples(tmp_path):
    assert output_of(STORM, tmp_path) == ["stopped"] * 101 + ["Pair [0.0, 1.0] 2"]


def test_an_interrupt_while_a_kernel_loads(tmp_path):
    from jailbreak_env.kernels import chance

    chance.derive_seed(1, 2)  # so that it is in the cache
    assert output_of(WHILE_LOADING, tmp_path) == ["stopped"]
