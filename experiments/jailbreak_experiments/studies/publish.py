"""Running studies, and saving what they find."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path

from jailbreak_agents.entrants.names import input_files
from jailbreak_env import __version__
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.one_am.state import TABLE_SIZES
from jailbreak_env.support.errors import check_integer, printable
from jailbreak_env.support.outputs import check_outputs, save_each, write_output
from jailbreak_experiments.reports.table import show
from jailbreak_experiments.studies.lab import Lab
from jailbreak_experiments.studies.questions import STUDIES

FORMAT = "jailbreak-study"
VERSION = 1
FEWEST_DEALS = 2
MOST_DEALS = 1_000_000
SUFFIXES = ("md", "json", "svg")


def publish(lab: Lab, names: Sequence[str], deals: int | None, out: Path) -> None:
    """Run each study, print its tables and save its files.

    Args:
        lab: has the policies and the seed.
        names: the studies, among `STUDIES`.
        deals: for each table, or None for each study's own number.
        out: the folder for NAME.md, NAME.json and NAME.svg.
    """
    inputs = input_files(*(entrant.source for entrant in lab.entrants))
    check_outputs(*(out / f"{name}.{end}" for name in names for end in SUFFIXES), inputs=inputs)
    if deals is not None:
        deals = check_integer("deals", deals, FEWEST_DEALS, MOST_DEALS)
    rules = [SPEC.check_options({"num_players": size}) for size in TABLE_SIZES]
    warnings = [text for each in lab.entrants for text in map(each.unlearned, rules) if text]
    for name in names:
        _publish_one(lab, name, deals or STUDIES[name].deals, warnings, out)


def _publish_one(lab: Lab, name: str, deals: int, warnings: list[str], out: Path) -> None:
    study = STUDIES[name]
    findings = study.answer(lab, deals)
    show("\n".join([study.question, *warnings]), *findings.tables)
    document = {
        "format": FORMAT,
        "version": VERSION,
        "study": name,
        "release": __version__,
        "environment": SPEC.env_id,
        "entrants": [entrant.describe() for entrant in lab.entrants],
        "deals": deals,
        "seed": lab.seed,
        "rows": findings.rows,
    }
    if warnings:
        document["warnings"] = warnings
    paragraphs = [
        *(table.markdown() for table in findings.tables),
        *warnings,
        f"{deals:,} deals for each table, seed {lab.seed}.",
        f"![{study.question}]({name}.svg)",
    ]
    texts = ["\n\n".join(paragraphs), json.dumps(document, indent=1), findings.plot.html()]
    saves = [
        (out / f"{name}.{end}", functools.partial(write_output, content=f"{text}\n"))
        for end, text in zip(SUFFIXES, texts, strict=True)
    ]
    save_each(*saves)
    print(printable(f"Saved {out / name}.md, .json and .svg"), end="\n\n")
