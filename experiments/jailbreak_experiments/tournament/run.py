"""Running a schedule, and the folder from which it goes on: after a stop, or with new entrants."""

import collections
import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import msgspec
import numpy as np

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import PathLike, atomic_file, locked, read_json, user_path
from jailbreak_env.support.progress import Progress
from jailbreak_experiments import legacy
from jailbreak_experiments.tournament.dealer import Scoresheet, is_opaque
from jailbreak_experiments.tournament.outcomes import Outcomes, blank_sheet
from jailbreak_experiments.tournament.schedule import DESIGNS, Chunk, Schedule, lineups
from jailbreak_experiments.tournament.summary import is_decided
from jailbreak_experiments.tournament.workers import play_chunks

FORMAT, VERSION = "jailbreak-arena-chunks", 2
DESCRIPTION, MOST_BYTES = "run.json", 16 << 20
CHECKED_DEALS = 16  # that are played again for an entrant at each table size; at most a quarter
UNCHANGED = "unchanged"  # a digest by which the user vouches for a policy that declared none


class _Entrant(msgspec.Struct):
    name: str
    source: str | None
    sha256: str | None
    digest: str | None


class _Match(msgspec.Struct):
    lineup: tuple[int, ...]  # of the folder's entrants
    joined: int


def run_schedule(
    schedule: Schedule, on_chunk: Callable[[Chunk, Scoresheet], None] | None = None
) -> Outcomes:
    """Take the chunks in their order, so that an early stop does not depend on the workers."""
    with contextlib.ExitStack() as stack:
        journal, resume = None, schedule.conditions.resume
        if resume is not None:
            journal = Journal(user_path(resume), schedule, stack)
            schedule = journal.schedule
        chunks, outcomes = list(schedule.chunks()), Outcomes(schedule)
        kept = journal.finished if journal else set()
        played = play_chunks(schedule, [chunk for chunk in chunks if chunk not in kept])
        stack.callback(played.close)
        total, done = schedule.games_in(chunks), schedule.games_in(kept)
        bar = stack.enter_context(Progress("games", total, done, schedule.conditions.progress))
        looks = set(schedule.stages() if schedule.stop_early else ())
        for chunk in chunks:
            sheet = journal.read(chunk) if journal and chunk in kept else next(played)
            if sheet is None:
                raise OSError(f"a finished chunk has gone from {resume}")
            if chunk not in kept:
                bar.advance(schedule.games_in([chunk]))
                if journal:
                    journal.write(chunk, sheet)
            outcomes.add(chunk, sheet)
            if on_chunk:
                on_chunk(chunk, sheet)
            is_look = chunk.stop in looks and chunk.match == len(schedule.matches) - 1
            if is_look and is_decided(so_far := outcomes.first(chunk.stop)):
                return so_far
    return outcomes


def stored_settings(folder: PathLike | None) -> dict[str, Any]:
    """What a folder says of its run, such as `design` and `seed`. Empty if it holds none."""
    if folder is None or not (path := user_path(folder) / DESCRIPTION).is_file():
        return {}
    stored = read_json(path, MOST_BYTES)
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise ValueError(f"{path} is damaged, or not an arena's")
    if stored.get("version") not in range(1, VERSION + 1):
        raise ValueError(f"{path} has format version {brief(stored.get('version'))}, a later one")
    return stored


class Journal:
    """The folder numbers entrants and matches in the order in which it met them."""

    def __init__(self, folder: Path, schedule: Schedule, locks: contextlib.ExitStack) -> None:
        """Raises ValueError unless the folder's chunks are those that `schedule` would give."""
        self.folder, self.schedule = folder, schedule
        wanted = {"format": FORMAT, "version": VERSION, **schedule.describe()}
        if not folder.is_file():
            folder.mkdir(parents=True, exist_ok=True)
            locks.enter_context(locked(folder / "run", busy=f"another run is using {folder}"))
        stored = stored_settings(folder)
        if not stored and (folder.is_file() or any(folder.glob("[!.]*"))):
            raise ValueError(f"{folder} is neither an empty folder nor an arena's chunks")
        try:
            digests = {entrant.digest for entrant in schedule.entrants}
            stored = legacy.resume_folder(stored or wanted | {"matches": []}, digests, lineups)
            entrants = msgspec.convert(stored["entrants"], list[_Entrant])
            self._matches = msgspec.convert(stored["matches"], list[_Match])
            self._check_settings(stored, wanted)
        except (KeyError, TypeError, msgspec.ValidationError) as error:
            raise ValueError(f"{folder / DESCRIPTION} is damaged: {error}") from None
        numbers, known = self._number_entrants(entrants), len(self._matches)
        self._numbers = self._number_matches(numbers)
        has_moves = {c: "logged" in s for c in self.schedule.chunks() if (s := self.read(c))}
        self.finished = {c for c in has_moves if has_moves[c] or not schedule.keep_moves}
        doubted = [
            index
            for index, number in enumerate(numbers)
            if number < len(entrants)
            and self._is_in_doubt(schedule.entrants[index], entrants[number])
        ]
        self._play_again({chunk for index in doubted for chunk in self._sample(index, has_moves)})
        if len(self._matches) > known:
            added = [new for k, new in zip(numbers, wanted["entrants"]) if k >= len(entrants)]  # noqa: B905
            lists = {"entrants": stored["entrants"] + added, "matches": self._matches}
            text = json.dumps(wanted | msgspec.to_builtins(lists), indent=1)
            with atomic_file(folder / DESCRIPTION) as file:
                file.write(f"{text}\n".encode())

    def write(self, chunk: Chunk, sheet: Scoresheet) -> None:
        with atomic_file(self._path(chunk)) as file:
            np.savez(file, **sheet)  # type: ignore[arg-type]

    def read(self, chunk: Chunk) -> Scoresheet | None:
        """None if the chunk is missing or damaged."""
        try:
            with self._path(chunk).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
                stored = dict(arrays)
            sheet = legacy.scoresheet(stored, self._matches[self._numbers[chunk.match]].lineup)
            blank = blank_sheet(self.schedule, chunk.match, chunk.stop - chunk.start)
            return sheet if all(sheet[name].shape == blank[name].shape for name in blank) else None
        except (OSError, ValueError, EOFError, TypeError, LookupError, RuntimeError, BadZipFile):
            return None

    def _path(self, chunk: Chunk) -> Path:
        return self.folder / f"{self._numbers[chunk.match]}-{chunk.start}-{chunk.stop}.npz"

    def _refusal(self, difference: str, advice: str = "") -> ValueError:
        return ValueError(
            f"{self.folder} holds another run, which differs in its {difference}. "
            f"Repeat that run as it was, or name a new folder{advice}"
        )

    def _check_settings(self, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
        """The release may differ: the environment's version stands for the rules."""
        may_differ = {"version", "release", "entrants", "tables"}
        if stored["design"] in DESIGNS and wanted["design"] in DESIGNS:  # the lineups are compared
            may_differ.add("design")
        for key in (key for key in wanted if key not in may_differ):
            if stored.get(key) != wanted[key]:
                raise self._refusal(f"{key} ({brief(stored.get(key))}, not {brief(wanted[key])})")
        tables = msgspec.convert(stored["tables"], list[dict[str, Any]])
        if len(tables) != len(wanted["tables"]):
            raise self._refusal(f"tables ({len(tables)} of them, not {len(wanted['tables'])})")
        for table, options in zip(tables, wanted["tables"], strict=True):
            for name, value in self.schedule.spec.check_options(table).items():  # adds later ones
                if value != options[name]:
                    raise self._refusal(f"tables ({name} was {value}, not {options[name]})")

    def _number_entrants(self, stored: list[_Entrant]) -> list[int]:
        """Each of the folder's entrants is known again by its source, or an object by its name."""
        entrants, numbers = self.schedule.entrants, {}
        for number, then in enumerate(stored):
            free = [k for k, now in enumerate(entrants) if now.source == then.source]
            free = [k for k in free if k not in numbers]
            if not free:
                raise self._refusal(f"entrants ({then.source or then.name} played, and is missing)")
            numbers[min(free, key=lambda k: entrants[k].name != then.name)] = number
        for index in range(len(entrants)):
            numbers.setdefault(index, len(numbers))
        return [numbers[index] for index in range(len(entrants))]

    def _number_matches(self, entrants: list[int]) -> list[int]:
        """Add the new matches. One that was begun goes on with its chunks cut as they were."""
        known = {match.lineup: number for number, match in enumerate(self._matches)}
        numbers, matches = [], []
        for match in self.schedule.matches:
            lineup = tuple(entrants[each] for each in match.lineup)
            numbers.append(known.pop(lineup, len(self._matches)))
            if numbers[-1] == len(self._matches):
                self._matches.append(_Match(lineup, self.schedule.joined(match)))
            matches.append(dataclasses.replace(match, joined=self._matches[numbers[-1]].joined))
        if known:
            raise self._refusal("seating (it holds tables that this run does not play)")
        self.schedule = dataclasses.replace(self.schedule, matches=tuple(matches))
        return numbers

    def _is_in_doubt(self, now: Entrant, then: _Entrant) -> bool:
        """Whether only its play can tell that it has not changed. Raises if it plainly has."""
        if now.built_in or now.is_vouched:  # a built-in name plays alike in every release
            return False
        if then.digest and now.digest:
            if then.digest != now.digest:
                raise self._refusal(f"entrants (the digest of {now.name} has changed)")
        elif now.file and then.sha256 != now.file_sha256:
            raise self._refusal(f"entrants (the weights of {now.name} have changed)")
        return is_opaque(now) or not then.digest

    def _sample(self, entrant: int, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """The first of these chunks in one of its matches at each table size."""
        matches, by_size = self.schedule.matches, collections.defaultdict(list)
        for chunk in sorted(chunks):
            if entrant in matches[chunk.match].lineup:
                by_size[matches[chunk.match].players].append(chunk)
        enough = min(CHECKED_DEALS, self.schedule.deals / 4)
        for first, *rest in by_size.values():
            later = (c for c in rest if c.match == first.match and c.start < first.start + enough)
            yield from (first, *later)

    def _play_again(self, chunks: set[Chunk]) -> None:
        sheets: dict[Chunk, Any] = {chunk: self.read(chunk) for chunk in sorted(chunks)}
        for one_copy in (False, True):
            some = [c for c, sheet in sheets.items() if ("one_copy" in sheet) == one_copy]
            schedule = dataclasses.replace(self.schedule, one_copy=one_copy)
            with contextlib.closing(play_chunks(schedule, some)) as played:
                for chunk, again in zip(some, played, strict=True):
                    self._compare(chunk, sheets[chunk], again)

    def _compare(self, chunk: Chunk, then: Scoresheet, now: Scoresheet) -> None:
        compared = {"scores", "checksum"} & then.keys() & now.keys()
        if not all(np.array_equal(then[key], now[key]) for key in compared):
            match = self.schedule.matches[chunk.match]
            seated = [self.schedule.entrants[each] for each in match.entrants]
            raise self._refusal(
                f"entrants ({' or '.join(e.name for e in seated if not e.built_in)} has changed: "
                f"deals {chunk.start} to {chunk.stop - 1} now go otherwise)",
                ". If it is the same policy but never plays a deal the same way twice, say so: add "
                f"@digest={UNCHANGED} to its name, or set its `digest` to {UNCHANGED!r}",
            )
