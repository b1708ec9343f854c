"""A folder of finished chunks, from which an interrupted run goes on."""

import json
import os
import zipfile
from pathlib import Path

import numpy as np

from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import atomic_file, read_json, write_atomically
from jailbreak_experiments.tournament.chunks import Outcome
from jailbreak_experiments.tournament.plan import Chunk, Plan

FORMAT, VERSION = "jailbreak-arena-chunks", 1
DESCRIPTION = "run.json"


class Journal:
    def __init__(self, folder: str | os.PathLike[str], plan: Plan) -> None:
        self.folder, self.plan = Path(folder), plan
        wanted = {"format": FORMAT, "version": VERSION, **plan.describe()}
        path = self.folder / DESCRIPTION
        if path.exists():
            found = read_json(path)
            for key, value in wanted.items():
                if not isinstance(found, dict) or found.get(key) != value:
                    had = brief(found.get(key) if isinstance(found, dict) else None)
                    detail = "" if isinstance(value, list) else f" ({had}, not {brief(value)})"
                    raise ValueError(
                        f"{self.folder} holds another run, which differs in its {key}{detail}. "
                        "Repeat that run's arguments, or name a new folder"
                    )
        elif self.folder.is_file() or any(self.folder.glob("[!.]*")):
            raise ValueError(f"{self.folder} is neither an empty folder nor an arena's chunks")
        else:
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
        match = self.plan.matches[chunk.match]
        needed = {"scores", "truncated", "clock"}
        needed |= set(self.plan.spec.tallies(self.plan.spec.blank_state(match.options)))
        needed |= {"moves", "lengths"} if self.plan.keep_moves else set()
        shape = (chunk.stop - chunk.start, match.players, match.players)
        return outcome if needed <= outcome.keys() and outcome["scores"].shape == shape else None

    def _path(self, chunk: Chunk) -> Path:
        return self.folder / f"{chunk.match}-{chunk.start}-{chunk.stop}.npz"
