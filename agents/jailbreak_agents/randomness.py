"""The process's global random generators, which belong to the caller."""

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    """Put `random`, NumPy and torch back as they were, whatever is drawn or seeded meanwhile."""
    with contextlib.ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            in_use = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
            undo.enter_context(torch.random.fork_rng(in_use))
        yield


@contextlib.contextmanager
def random_state_seeded(seed: int) -> Iterator[None]:
    """Lend those generators to a policy, started from a 64-bit seed, and then put them back."""
    with random_state_kept():
        random.seed(seed)
        np.random.seed(seed >> 32)
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(seed)
        yield
