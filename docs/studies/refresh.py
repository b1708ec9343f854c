"""Run every study, and put its tables and plot into docs/studies.md, if that has markers for it."""

import re
from pathlib import Path

from jailbreak_experiments.cli import main

FOLDER = Path(__file__).parent
PAGE = FOLDER.with_suffix(".md")
POLICIES = ("random", "greedy", "heuristic", "champion-v0")

try:
    main(["study", "all", "--out", str(FOLDER), *(f"--policy={name}" for name in POLICIES)])
except SystemExit as stop:
    if stop.code:
        raise

page = PAGE.read_text(encoding="utf-8")
for path in FOLDER.glob("*.md"):
    name = path.stem
    findings = path.read_text(encoding="utf-8").replace(f"]({name}.svg)", f"](studies/{name}.svg)")
    if f"<!-- {name} -->" in page:
        before, _, after = re.split(rf"(?s)(<!-- {name} -->.*<!-- /{name} -->)", page)
        page = f"{before}<!-- {name} -->\n{findings}<!-- /{name} -->{after}"
    path.unlink()
PAGE.write_text(page, encoding="utf-8")
