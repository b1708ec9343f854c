"""The resume folder, from which a run goes on: after a stop, or with new entrants.

It holds `run.json`, and a file MATCH-START-STOP.npz for each finished chunk. It numbers entrants
and matches in the order in which it met them, which need not be that of the present run.
"""

import contextlib
import dataclasses
import json
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np

from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import PathLike, atomic_file, locked, read_json, user_path
from jailbreak_experiments import legacy
from jailbreak_experiments.tournament.dealer import Scoresheet
from jailbreak_experiments.tournament.isolation import users_network
from jailbreak_experiments.tournament.outcomes import blank_sheet
from jailbreak_experiments.tournament.schedule import DESIGNS, Chunk, Schedule, lineups

FORMAT = "jailbreak-arena-chunks"
VERSION = 2
DESCRIPTION = "run.json"
MOST_BYTES = 16 << 20
# What a resume must repeat, beside its tables, entrants and reward. The release is not among
# them: the environment's version stands for the rules.
SETTINGS = ("game", "environment", "deals", "seed", "time_limit", "on_fault", "stop_early")
UNREADABLE = (OSError, ValueError, EOFError, TypeError, LookupError, RuntimeError, BadZipFile)


class _Identity(msgspec.Struct):
    """Of an entrant, or of a reward."""

    name: str
    source: str | None
    digest: str | None


class _Match(msgspec.Struct):
    lineup: tuple[int, ...]  # of the folder's entrants
    joined: int


class _Run(msgspec.Struct):
    design: str
    tables: list[dict[str, Any]]
    entrants: list[_Identity]
    matches: list[_Match]
    reward: _Identity | None = None


def stored_settings(folder: PathLike | None) -> dict[str, Any]:
    """What a folder says of its run, such as `design` and `seed`. Empty if it holds none."""
    if folder is None:
        return {}
    path = user_path(folder) / DESCRIPTION
    if not path.is_file():
        return {}
    stored = read_json(path, MOST_BYTES)
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise ValueError(f"{path} is damaged, or not an arena's")
    if stored.get("version") not in range(1, VERSION + 1):
        raise ValueError(f"{path} has format version {brief(stored.get('version'))}, a later one")
    return stored


class Journal:
    """An open resume folder. Play its `schedule`, whose chunks are cut as the folder's were."""

    def __init__(self, folder: Path, schedule: Schedule, locks: contextlib.ExitStack) -> None:
        """Raises ValueError unless the folder's chunks are those that `schedule` would give."""
        self.folder = folder
        self.schedule = schedule
        if not folder.is_file():
            folder.mkdir(parents=True, exist_ok=True)
            locks.enter_context(locked(folder / "run", busy=f"another run is using {folder}"))
        wanted = schedule.describe()
        stored = self._stored() or self._blank(wanted)
        try:
            run = msgspec.convert(stored, _Run)
        except msgspec.ValidationError as error:
            raise ValueError(f"{folder / DESCRIPTION} is damaged: {error}") from None
        is_new = not run.matches
        self._check_settings(run, stored, wanted)
        numbers = self._number_entrants(run.entrants)
        if not is_new:
            self._check_identities(run, numbers)

        self._matches = list(run.matches)
        self._numbers = self._number_matches(numbers)
        if len(self._matches) > len(run.matches):
            described = zip(numbers, wanted["entrants"], strict=True)
            added = [entrant for number, entrant in described if number >= len(run.entrants)]
            stored["design"] = schedule.design
            stored["entrants"] += added
            stored["matches"] = msgspec.to_builtins(self._matches)
            with atomic_file(folder / DESCRIPTION) as file:
                file.write(f"{json.dumps(stored, indent=1)}\n".encode())

    def finished_chunks(self) -> set[Chunk]:
        """Those that the folder has whole, with their moves if the schedule keeps them."""
        finished = set()
        for chunk in self.schedule.chunks():
            with contextlib.suppress(*UNREADABLE):
                sheet = self.read(chunk)
                blank = blank_sheet(self.schedule, chunk.match, chunk.stop - chunk.start)
                is_whole = all(sheet[name].shape == blank[name].shape for name in blank)
                if is_whole and ("logged" in sheet or not self.schedule.keep_moves):
                    finished.add(chunk)
        return finished

    def read(self, chunk: Chunk) -> Scoresheet:
        with self._path(chunk).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            stored = dict(arrays)
        return legacy.scoresheet(stored, self._matches[self._numbers[chunk.match]].lineup)

    def write(self, chunk: Chunk, sheet: Scoresheet) -> None:
        with atomic_file(self._path(chunk)) as file:
            np.savez(file, **sheet)  # type: ignore[arg-type]

    def _path(self, chunk: Chunk) -> Path:
        return self.folder / f"{self._numbers[chunk.match]}-{chunk.start}-{chunk.stop}.npz"

    def _stored(self) -> dict[str, Any]:
        """The folder's description in today's format, if it has one."""
        stored = stored_settings(self.folder)
        if not stored:
            return {}
        # The hash of a file does not cover the class of a user's own network.
        entrants = self.schedule.entrants
        described = [each.describe() for each in entrants if users_network(each.policy) is None]
        try:
            return legacy.resume_folder(stored, described, lineups)
        except (KeyError, TypeError) as error:
            raise ValueError(f"{self.folder / DESCRIPTION} is damaged: {error}") from None

    def _blank(self, wanted: dict[str, Any]) -> dict[str, Any]:
        """The description of this run, before any entrant has joined."""
        if self.folder.is_file() or any(self.folder.glob("[!.]*")):
            raise ValueError(f"{self.folder} is neither an empty folder nor an arena's chunks")
        return {
            "format": FORMAT,
            "version": VERSION,
            **wanted,
            "seed_drawn_for": self.schedule.seed_drawn_for,
            "entrants": [],
            "matches": [],
        }

    def _refusal(self, difference: str) -> ValueError:
        return ValueError(
            f"{self.folder} holds another run, which differs in its {difference}. "
            "Repeat that run as it was, or name a new folder"
        )

    def _check_settings(self, run: _Run, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
        # The arena's designs differ only in their matches, which are compared later.
        is_arena = run.design in DESIGNS and self.schedule.design in DESIGNS
        for key in SETTINGS if is_arena else ("design", *SETTINGS):
            if stored.get(key) != wanted[key]:
                raise self._refusal(f"{key} ({brief(stored.get(key))}, not {brief(wanted[key])})")
        if len(run.tables) != len(wanted["tables"]):
            raise self._refusal(f"tables ({len(run.tables)} of them, not {len(wanted['tables'])})")
        for table, options in zip(run.tables, wanted["tables"], strict=True):
            for name, value in self.schedule.spec.check_options(table).items():  # adds later ones
                if value != options[name]:
                    raise self._refusal(f"tables ({name} was {value}, not {options[name]})")
        then = run.reward.name if run.reward else None
        now = self.schedule.reward.name if self.schedule.reward else None
        if then != now:
            raise self._refusal(f"reward ({then}, not {now})")

    def _number_entrants(self, stored: list[_Identity]) -> list[int]:
        """The folder's number for each entrant.

        A source or a name only says which stored digest an entrant is to be held against.
        """
        entrants = self.schedule.entrants
        numbers: dict[int, int] = {}
        for number, then in enumerate(stored):
            free = [
                index
                for index, now in enumerate(entrants)
                if now.source == then.source and index not in numbers
            ]
            if not free:
                raise self._refusal(f"entrants ({then.source or then.name} played, and is missing)")
            namesakes = [index for index in free if entrants[index].name == then.name]
            numbers[(namesakes or free)[0]] = number
        for index in range(len(entrants)):
            numbers.setdefault(index, len(numbers))
        return [numbers[index] for index in range(len(entrants))]

    def _check_identities(self, run: _Run, numbers: list[int]) -> None:
        try:
            for entrant, number in zip(self.schedule.entrants, numbers, strict=True):
                if number < len(run.entrants) and not entrant.built_in:  # which is frozen
                    entrant.check_unchanged(run.entrants[number].digest)
            if run.reward and self.schedule.reward:
                self.schedule.reward.check_unchanged(run.reward.digest)
        except ValueError as error:
            raise ValueError(
                f"{self.folder} cannot be resumed: {error}. For a new run, name a new folder"
            ) from None

    def _number_matches(self, entrants: list[int]) -> list[int]:
        """Add the new matches. One that was begun goes on with its chunks cut as they were."""
        unplaced = {match.lineup: number for number, match in enumerate(self._matches)}
        numbers = []
        matches = []
        for match in self.schedule.matches:
            lineup = tuple(entrants[each] for each in match.lineup)
            number = unplaced.pop(lineup, len(self._matches))
            if number == len(self._matches):
                self._matches.append(_Match(lineup, self.schedule.joined(match)))
            numbers.append(number)
            matches.append(dataclasses.replace(match, joined=self._matches[number].joined))
        if unplaced:
            raise self._refusal("seating (it has tables that this run would not play)")
        self.schedule = dataclasses.replace(self.schedule, matches=tuple(matches))
        return numbers
