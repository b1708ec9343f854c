"""Running the chosen sections, and showing their results and the machine that they ran on."""

import contextlib
import importlib.metadata
import platform
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jailbreak_env
from jailbreak_env.support.errors import MissingExtraError, check_names
from jailbreak_experiments.benchmark.sections import SECTIONS, Effort, core_count
from jailbreak_experiments.reports.table import Table, percent

FORMAT, VERSION = "jailbreak-bench", 1
PACKAGES = ("numpy", "numba", "pettingzoo", "open_spiel", "rlcard", "pgx", "jax")
ON_RATIOS = (
    "The games differ, so this compares environments as they come, not engines on equal work. "
    "Ratios are to crazy_eights, with or without observations as the row is."
)


def run(names: Sequence[str], effort: Effort, show: Callable[[str], None]) -> dict[str, Any]:
    """Shows each table as soon as it is measured, and returns them all as JSON-ready data."""
    check_names("section", names, SECTIONS)
    machine, sections = describe_machine(), {}
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    show(f"{machine['processor']}, {machine['cores']} cores, {machine['system']}.\n{versions}.")
    for name in dict.fromkeys(names or SECTIONS):
        measure, title = SECTIONS[name]
        try:
            sections[name] = measure(effort)
        except MissingExtraError as error:
            sections[name] = {"skipped": str(error)}
        show(f"### {title}\n\n{markdown(sections[name])}")
    head = {"format": FORMAT, "version": VERSION, "machine": machine}
    return {**head, "seconds": effort.seconds, "repeats": effort.repeats, "sections": sections}


def markdown(section: Mapping[str, Any]) -> str:
    """A column for each key of the section's rows, and its other entries as notes."""
    if "skipped" in section:
        return f"Not run: {section['skipped']}"
    rest = dict(section)
    rows, missing = rest.pop("rows", None), rest.pop("not_installed", None)
    rows, rest = (rows, rest) if rows else ([rest], {})
    keys = [key for key in rows[0] if not key.endswith("_ci")]
    cells = [[_cell(row, key) for key in keys] for row in rows]
    parts = [Table("", [key.replace("_", " ") for key in keys], cells).markdown()]
    parts += [f"{key.replace('_', ' ').capitalize()}: {_cell(rest, key)}." for key in rest]
    if missing is not None:
        parts.append(ON_RATIOS)
    if missing:
        parts.append(f"Not run: {'; '.join(missing)}. {next(iter(missing.values()))}")
    return "\n\n".join(parts)


def _cell(row: Mapping[str, Any], key: str) -> str:
    value = row[key]
    if f"{key}_ci" in row:
        return percent(row, key)
    if isinstance(value, Mapping):  # the median of some samples, and their range
        low, high = (value[end] / value["median"] - 1 for end in ("low", "high"))
        return f"{_cell(value, 'median')} ({low:+.0%} to {high:+.0%})"
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,.10g}" + "x" * (key == "ratio")
    return f"{value:,}" if isinstance(value, int) else value or "none"


def describe_machine() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = found[1]
    versions = {"Python": platform.python_version(), "jailbreak-env": jailbreak_env.__version__}
    for package in PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    system = f"{platform.system()} {platform.machine()}"
    return {"processor": processor, "cores": core_count(), "system": system, "versions": versions}
