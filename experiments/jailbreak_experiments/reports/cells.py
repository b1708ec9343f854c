"""A figure and its interval as text. A row holds them as `key` and `key_ci`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jailbreak_env.support.errors import printable

Row = Mapping[str, Any]


def one_line(name: str) -> str:
    """A user's text with its control characters, line breaks included, spelled out."""
    return printable(name).replace("\n", "\\n")


def told_apart(names: Iterable[str]) -> list[str]:
    """Each name on one line, and with its place if another looks the same."""
    lines = [one_line(name) for name in names]
    return [f"{n} #{place}" if lines.count(n) > 1 else n for place, n in enumerate(lines, 1)]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def percent(row: Row, key: str, sign: str = "") -> str:
    text, interval = f"{100 * row[key]:{sign}z.1f}%", row[f"{key}_ci"]
    if interval is None:
        return text
    return f"{text} [{100 * interval[0]:{sign}.1f}, {100 * interval[1]:{sign}.1f}]"


def plus_minus(row: Row, key: str, sign: str = "", scale: float = 1, digits: int = 2) -> str:
    """For an interval that is symmetric."""
    text, interval = f"{scale * row[key]:{sign}z.{digits}f}", row[f"{key}_ci"]
    if interval is None:
        return text
    return f"{text} ± {scale * (interval[1] - interval[0]) / 2:.{digits}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, size = ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    count = seconds / size
    return f"{count:.0f} {unit}" if count >= 10 else f"{count:.2g} {unit}"
