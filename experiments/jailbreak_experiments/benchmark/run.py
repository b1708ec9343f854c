"""Running the chosen sections, and describing the machine that they ran on."""

import contextlib
import importlib.metadata
import platform
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jailbreak_env
from jailbreak_env.support.errors import MissingExtraError, check_names
from jailbreak_experiments.benchmark.sections import SECTIONS
from jailbreak_experiments.benchmark.tables import machine_text, section_text, targets_text
from jailbreak_experiments.benchmark.timing import Effort, core_count

FORMAT, VERSION = "jailbreak-bench", 1
PACKAGES = ("numpy", "numba", "pettingzoo", "open_spiel", "rlcard", "pgx", "jax")


def run(names: Sequence[str], effort: Effort, show: Callable[[str], None]) -> dict[str, Any]:
    """Shows each table as soon as it is measured, and returns them all as JSON-ready data."""
    check_names("section", names, SECTIONS)
    machine, sections = describe_machine(), {}
    show(machine_text(machine))
    for name in dict.fromkeys(names or SECTIONS):
        try:
            sections[name] = SECTIONS[name](effort)
        except MissingExtraError as error:
            sections[name] = {"skipped": str(error)}
        show(section_text(name, sections[name]))
    if targets := targets_text(sections):
        show(targets)
    head = {"format": FORMAT, "version": VERSION, "machine": machine}
    return {**head, "seconds": effort.seconds, "repeats": effort.repeats, "sections": sections}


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
