"""Loading the user's own code, and keeping the global random generators out of its way."""

import contextlib
import importlib
import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jailbreak_env.support.errors import brief, users_code

MODULE_ATTR = re.compile(r"\w[\w.]*:[\w.]+")


def code_name(code: Any) -> str:
    """A class or a function as "module:attr", or an object by its class."""
    if isinstance(code, str):
        return code
    named = code if hasattr(code, "__qualname__") else type(code)
    return f"{named.__module__}:{named.__qualname__}"


def find_attribute(source: str) -> Any:
    """What `module:attr` names. The module may be in the current folder."""
    if not MODULE_ATTR.fullmatch(source):
        raise ValueError(f"{brief(source)} is not module:attr, such as my_code:Net")
    module, _, attribute = source.partition(":")
    if module.endswith(".py") and Path(module).is_file():
        raise ValueError(f"name the module and not its file: {module[:-3]}:{attribute}")
    folder = str(Path.cwd())
    if folder not in sys.path and "" not in sys.path:
        sys.path.insert(0, folder)  # as `python -m` does; a console script does not
    with loading(source):
        found = importlib.import_module(module)
        for name in attribute.split("."):
            found = getattr(found, name)
    return found


@contextlib.contextmanager
def loading(source: str) -> Iterator[None]:
    """Run the user's code so that it can neither end the process nor reseed the caller."""
    with users_code(f"cannot load {source}: it"), random_state_kept():
        yield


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
