"""A folder of finished chunks, from which an interrupted run goes on."""

import json
import os
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import atomic_file, read_json, user_path, write_atomically
from jailbreak_experiments.tournament.entrants import Entrant, Identity
from jailbreak_experiments.tournament.outcomes import Outcome, blank_outcome
from jailbreak_experiments.tournament.plan import Chunk, Plan

FORMAT, VERSION = "jailbreak-arena-chunks", 1
DESCRIPTION = "run.json"
ADDED_SETTINGS = {"time_limit": None, "on_fault": "raise", "stop_early": False}  # since 0.1.0
UNTOLD = "it holds something that cannot be read, and has no `digest` text of its own"


class Journal:
    def __init__(self, folder: str | os.PathLike[str], plan: Plan) -> None:
        self.folder, self.plan = user_path(folder), plan
        wanted = {"format": FORMAT, "version": VERSION, **plan.describe()}
        path = self.folder / DESCRIPTION
        if path.exists():
            try:
                change = next(_changes(read_json(path), wanted, plan), None)
            except msgspec.ValidationError as error:
                raise ValueError(f"{path} is damaged: {error}") from None
            if change:
                raise ValueError(
                    f"{self.folder} holds another run, which differs in its {change}. "
                    "Repeat that run as it was, or name a new folder"
                )
        elif self.folder.is_file() or any(self.folder.glob("[!.]*")):
            raise ValueError(f"{self.folder} is neither an empty folder nor an arena's chunks")
        else:
            for name in (entrant.name for entrant in plan.entrants if entrant.digest is None):
                warnings.warn(f"a run of {name} cannot be resumed: {UNTOLD}", stacklevel=2)
            write_atomically(path, json.dumps(wanted, indent=1) + "\n")

    def write(self, chunk: Chunk, outcome: Outcome) -> None:
        with atomic_file(self._path(chunk)) as file:
            np.savez(file, **outcome)  # type: ignore[arg-type]

    def read(self, chunk: Chunk) -> Outcome | None:
        """None if the chunk is missing, fails its checksum or lacks moves that are now wanted."""
        try:
            with self._path(chunk).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                outcome = dict(arrays)
        except (OSError, ValueError, EOFError, TypeError, RuntimeError, zipfile.BadZipFile):
            return None
        blank = blank_outcome(self.plan, chunk.match, chunk.stop - chunk.start)
        needed = {*blank, "clock", *(("moves", "lengths") if self.plan.keep_moves else ())}
        whole = needed <= outcome.keys() and all(outcome[n].shape == blank[n].shape for n in blank)
        return outcome if whole else None

    def _path(self, chunk: Chunk) -> Path:
        return self.folder / f"{chunk.match}-{chunk.start}-{chunk.stop}.npz"


def _changes(stored: Any, wanted: dict[str, Any], plan: Plan) -> Iterator[str]:
    """What differs, in words. The release may: the environment's version stands for the rules."""
    found = ADDED_SETTINGS | msgspec.convert(stored, dict[str, Any])
    for key, value in wanted.items():
        if key not in ("release", "entrants", "tables") and found.get(key) != value:
            yield f"{key} ({brief(found.get(key))}, not {brief(value)})"
    tables = msgspec.convert(found.get("tables"), list[dict[str, Any]])
    entrants = msgspec.convert(found.get("entrants"), list[Identity])
    for key, had in (("tables", tables), ("entrants", entrants)):
        if len(had) != len(wanted[key]):
            yield f"{key} ({len(had)} of them, not {len(wanted[key])})"
    for table, options in zip(tables, wanted["tables"], strict=False):
        for name, value in plan.spec.check_options(table).items():  # fills in later options
            if value != options[name]:
                yield f"tables ({name} was {value}, not {options[name]})"
    for then, now in zip(entrants, plan.entrants, strict=False):
        if change := _change(then, now, found.get("release") == wanted["release"]):
            yield f"entrants ({change})"


def _change(then: Identity, now: Entrant, same_release: bool) -> str | None:
    if then.source != now.source:
        return f"{then.source or 'a Python object'} played, not {now.source or 'a Python object'}"
    if now.is_built_in and not (same_release and then.digest):
        return None  # a built-in name plays the same in every release
    if then.digest is msgspec.UNSET:  # release 0.1.0 kept only the digest of a file
        if then.sha256 is None or (now.source is None and now.has_state):
            return f"the folder does not say enough of {now.name} to tell whether it has changed"
    elif None in (then.digest, now.digest):
        return f"whether {now.name} has changed cannot be told: {UNTOLD}"
    elif then.digest != now.digest:
        return f"the weights, the code or a value of {now.name} has changed"
    return None if then.sha256 == now.sha256 else f"the file of {now.name} has changed"
