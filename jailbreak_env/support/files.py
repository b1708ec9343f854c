"""Reading users' files within stated limits, and writing ours atomically."""

import codecs
import contextlib
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from jailbreak_env.support.errors import brief

PathLike = str | os.PathLike[str]

MOST_BYTES = 1 << 20
MOST_DEPTH = 16
BUSY_WAITS = (0.01, 0.04, 0.15, 0.4, 1.4)  # seconds, for another process to let go of a file

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)


def user_path(path: PathLike) -> Path:
    """A path as its user means it. A shell leaves the `~` in `--json=~/a.json` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for a file named "~a")


def real_path(path: PathLike) -> Path:
    """The absolute path, with links followed: what a write to `path` changes."""
    return Path(os.path.realpath(user_path(path)))


def draft_beside(path: Path) -> Path:
    """A hidden name that no other writer has.

    `tempfile` is of no use here. On Windows it wraps its files in objects that libraries reject,
    and retries for hours in a folder that cannot be written.
    """
    return path.with_name(f".{secrets.token_hex(8)}.partial")


def move(source: Path, target: Path) -> None:
    """Rename, over any file. Windows refuses while a viewer or a virus scanner has either open."""
    for seconds in BUSY_WAITS:
        with contextlib.suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(seconds)
    source.replace(target)


@contextlib.contextmanager
def atomic_file(path: PathLike, place: Callable[[Path, Path], None] = move) -> Iterator[IO[bytes]]:
    """A binary file that `place` moves to `path`, or what that links to, once it is whole."""
    path = real_path(path)
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device, not a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_beside(path)
    try:
        with draft.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        place(draft, path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """An empty folder to fill, which then becomes `path`. It never replaces one that has files."""
    path = real_path(path)
    draft = draft_beside(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        with contextlib.suppress(FileNotFoundError):
            path.rmdir()  # Windows renames over no folder, not even an empty one
        move(draft, path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextlib.contextmanager
def locked(path: Path, busy: str | None = None) -> Iterator[None]:
    """Keep out other processes that lock `path`. Wait for one, or refuse with the words `busy`."""
    import filelock  # brings asyncio, which is slow to import

    lock = path.with_name(f".{path.name[-50:]}.lock")
    try:
        held = filelock.FileLock(lock).acquire(blocking=busy is None, poll_interval=0.002)
    except filelock.Timeout:
        raise ValueError(busy) from None
    with held:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                lock.unlink()  # one who waits sees that it is gone, and makes another


def write_atomically(path: PathLike, content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def encoding_of(head: bytes) -> str:
    """The encoding of a file that begins so. Windows tools add byte-order marks."""
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_text(path: PathLike, most_bytes: int = MOST_BYTES) -> str:
    with user_path(path).open("rb") as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise ValueError(f"{path} is larger than the limit of {most_bytes:,} bytes")
    try:
        return content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text (byte {error.start})") from None


def parse_json(text: str) -> Any:
    """JSON within the depth limit, with no key given twice."""
    depth = 0
    for token in _STRING_OR_BRACKET.findall(text):
        depth += (token in "[{") - (token in "]}")
        if depth > MOST_DEPTH:
            raise ValueError(f"nested deeper than the limit of {MOST_DEPTH} levels")
    try:
        return json.loads(text.lstrip("\ufeff"), object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        near = error.doc[max(error.pos - 12, 0) : error.pos + 12]
        raise ValueError(f"not valid JSON: {error}, near {near!r}") from None


def read_json(path: PathLike, most_bytes: int = MOST_BYTES) -> Any:
    text = read_text(path, most_bytes)
    try:
        return parse_json(text)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def typed_number(value: Any) -> Any:
    """3 for the "3" or 3.0 that people and spreadsheets write; any other value as it is."""
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,20}", value.strip()):
        return int(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {brief(key)} is given twice")
        mapping[key] = value
    return mapping
