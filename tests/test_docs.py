"""Every `python` and `sh` block of the manual runs, page by page, with its long runs cut short."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BUDGETS = {"--steps": 2048, "--deals": 2}
# CI itself runs these, and a test cannot run the tests.
SETUP = ("make ", "pip ", "python3 -m venv", "source ", "pytest", "cd ")

RUN_COMMAND = """
try:
    __import__("jailbreak_experiments.cli").cli.main({arguments!r})
except SystemExit as stop:
    if stop.code:
        raise
"""


def as_python(line):
    """One process runs a whole page, since starting torch again for each line would be slow."""
    words = shlex.split(line, comments=True)
    for index, word in enumerate(words[:-1]):
        if word in BUDGETS:
            words[index + 1] = str(min(int(words[index + 1]), BUDGETS[word]))
    if not words or line.startswith(SETUP):
        return ""
    if words[0] == "jailbreak":
        return RUN_COMMAND.format(arguments=words[1:])
    return f"__import__('subprocess').run({words!r}, check=True)"


def program(page):
    parts = []
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
        assert language in ("python", "sh", "text", "json", "jsonl", "toml"), page.name
        if language == "python":
            parts.append(code.replace(".learn(500_000)", ".learn(2048)").replace("=200)", "=2)"))
        elif language == "sh":
            parts += map(as_python, code.replace("\\\n", " ").splitlines())
    return "\n".join(parts)


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if program(p)], ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path):
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments" / "recipes").symlink_to(ROOT / "experiments" / "recipes")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    finished = subprocess.run(
        [sys.executable, "-c", program(page)],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr[-4000:]


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("C*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
