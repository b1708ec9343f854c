"""Loading the user's own code, named as `module:attr`."""

import contextlib
import importlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jailbreak_agents.randomness import random_state_kept
from jailbreak_env.support.blame import place_in_user_code
from jailbreak_env.support.errors import brief

MODULE_ATTR = re.compile(r"\w[\w.]*:[\w.]+")


def find_attribute(source: str) -> Any:
    """What `module:attr` names. The module may be in the current folder."""
    if not MODULE_ATTR.fullmatch(source):
        raise ValueError(f"{brief(source)} is not module:attr, such as my_code:Net")
    module, _, attribute = source.partition(":")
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
    try:
        with random_state_kept():
            yield
    except (Exception, SystemExit) as error:
        raise ValueError(
            f"cannot load {source}: {type(error).__name__}: {error}{place_in_user_code(error)}"
        ) from error
