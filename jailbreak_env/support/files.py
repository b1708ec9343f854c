"""Reading users' files within stated limits, and writing ours atomically."""

import codecs
import contextlib
import json
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from jailbreak_env.support.errors import brief

MOST_BYTES = 1 << 20
MOST_DEPTH = 16

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)


def user_path(path: str | os.PathLike[str]) -> Path:
    """A path as its user means it. A shell leaves the `~` in `--json=~/a.json` as it is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for a file named "~a")


@contextlib.contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A binary file that replaces `path`, or what that links to, only once it is written whole.

    Until then it has no name, so a process that is killed while writing leaves nothing behind.
    """
    path = Path(os.path.realpath(user_path(path)))
    if path.exists() and not path.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device, not a file")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    with tempfile.TemporaryFile(dir=path.parent) as draft:
        yield draft
        draft.seek(0)
        try:
            with partial.open("xb") as file:
                shutil.copyfileobj(draft, file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    with atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def encoding_of(head: bytes) -> str:
    """The encoding of a file that begins so. Windows tools add byte-order marks."""
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def read_text(path: str | os.PathLike[str], most_bytes: int = MOST_BYTES) -> str:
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


def read_json(path: str | os.PathLike[str], most_bytes: int = MOST_BYTES) -> Any:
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
