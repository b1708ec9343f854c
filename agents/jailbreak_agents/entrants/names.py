"""The texts that name a policy: what one says, before anything is loaded or run."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from jailbreak_agents.users_code import MODULE_ATTR
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import user_path

BUILT_IN = "builtin:"
LANGUAGE_MODEL = "llm:"
PROGRAM = "exec:"
OBJECT = "object:"  # marks the stored name of a policy that was given as a Python object
SAMPLED = "@sampled"
DECLARED = re.compile(r"(?P<policy>.+)@digest=(?P<digest>[\w.-]+)")
LONGEST_NAME = 1000

_SUFFIXES = re.compile(rf"({SAMPLED}|@digest=[\w.-]+)+$")


def check_name(name: object) -> str:
    """A name that a result can show and store."""
    if not isinstance(name, str) or not 0 < len(name) <= LONGEST_NAME:
        raise ValueError(f"a name is text of 1 to {LONGEST_NAME} characters, not {brief(name)}")
    # A path that is not valid UTF-8 must not fail later, when a report is written.
    return name.encode(errors="backslashreplace").decode()


def runs_code(name: str) -> bool:
    """Whether that policy is an import, a program or a server, which no file may ask for."""
    bare = _SUFFIXES.sub("", name)
    if bare.startswith((PROGRAM, LANGUAGE_MODEL, OBJECT)):
        return True
    is_module = MODULE_ATTR.fullmatch(bare) and not bare.startswith(BUILT_IN)
    return bool(is_module) and not exists(bare)


def exists(text: str) -> bool:
    """Whether a text is the path of a file or a folder. `Path.exists` raises for a long one."""
    return bool(text) and os.path.exists(user_path(text))  # noqa: PTH110


def input_files(*sources: object) -> Iterator[Path]:
    """The files that loading these policies, networks or patterns of runs would read.

    A source that is no text or path, such as a Python object or None, has none.
    """
    for source in sources:
        if not isinstance(source, str | os.PathLike):
            continue
        for text in _paths_in(_SUFFIXES.sub("", os.fspath(source))):
            if not exists(text):
                continue
            path = user_path(text)
            if path.is_file():
                yield path
            for folder in (path, *path.glob("checkpoints/*")):
                yield from folder.glob("checkpoint.json")
                yield from folder.glob("*.safetensors")


def _paths_in(name: str) -> list[str]:
    """All that may be a path in a name. Some need not exist."""
    if name.startswith(PROGRAM):
        try:
            return shlex.split(name.removeprefix(PROGRAM))
        except ValueError:  # loading the program reports it
            return []
    if MODULE_ATTR.fullmatch(name):
        module = name.partition(":")[0]
        return [name, f"{module.replace('.', '/')}.py"]
    return [name, *glob.glob(str(user_path(name)))]  # noqa: PTH207 (it may be absolute)
