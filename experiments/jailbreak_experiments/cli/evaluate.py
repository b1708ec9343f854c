"""`jailbreak evaluate`"""

from pathlib import Path
from typing import Annotated, Any

from jailbreak_env.support.errors import brief
from jailbreak_env.support.outputs import HTML, LATEX, RESULT, SVG, check_outputs, save_each
from jailbreak_experiments.cli import flags, measuring
from jailbreak_experiments.cli.flags import flag


@measuring.with_conditions
def evaluate_command(
    policies: flags.Policies = None,
    group: Annotated[
        list[str] | None,
        flag("NAME=RUNS", 'Runs of one method, as in "wide=runs/wide-*"; may be repeated.'),
    ] = None,
    protocol: Annotated[
        str | None,
        flag("NAME", "jailbreak-score-v2, or for a slow policy jailbreak-score-v2-short."),
    ] = None,
    seed: Annotated[int | None, flag("N", "Repeat an evaluation.  [default: a fresh one]")] = None,
    players: Annotated[str | None, flag("N[,N...]", "Only these table sizes; unofficial.")] = None,
    deals: Annotated[int | None, flag("N", "Only the first N deals; unofficial.")] = None,
    json: measuring.Json = None,
    html: measuring.Html = None,
    csv: Annotated[Path | None, flag("FILE", "Save the table of scores as CSV.")] = None,
    latex: Annotated[Path | None, flag("FILE", "Save the table of scores as LaTeX.")] = None,
    curves: Annotated[
        Path | None,
        flag("FILE", "Save learning curves as .svg, .pdf or .png.  [default: beside --json]"),
    ] = None,
    curves_by: Annotated[
        str, flag("steps|cpu_seconds|none", "What the groups' learning curves are drawn over.")
    ] = "steps",
    **conditions: Any,
) -> None:
    """Give policies, or groups of runs, a score that papers can quote.

    The score is the mean win share against held-out opponents, at every table size, on fresh deals.

    Example: jailbreak evaluate runs/a --json score.json
    """
    from jailbreak_experiments.evaluation.result import SCORES_CSV
    from jailbreak_experiments.evaluation.run import evaluate
    from jailbreak_experiments.reports.cells import one_line
    from jailbreak_experiments.reports.plot import curves_kind

    groups: dict[str, list[str]] = {}
    for text in group or []:
        name, _, runs = (part.strip() for part in text.partition("="))
        if not (name and runs):
            raise ValueError(f'--group takes NAME=RUNS, such as "a=runs/a-*", not {brief(text)}')
        groups.setdefault(name, []).append(runs)
    has_curves = bool(groups) and curves_by != "none"
    if curves and not has_curves:
        raise ValueError("--curves draws groups of runs, so it needs --group, and an axis")
    beside = json.with_suffix(".curves.svg") if json and has_curves and not curves else None
    tables = (json, RESULT), (html, HTML), (csv, SCORES_CSV), (latex, LATEX)
    check_outputs(*tables, (curves, curves_kind(curves)) if curves else (beside, SVG))
    result = evaluate(
        *policies or [],
        groups=groups,
        protocol=protocol,
        seed=seed,
        players=measuring.table_sizes(players),
        deals=deals,
        curves_by=None if curves_by == "none" else curves_by,
        **conditions,
    )
    curves = curves or (beside if result.curves else None)
    try:
        saved = (json, result.save_json), (html, result.save_html), (curves, result.save_curves)
        save_each(*saved, (csv, result.save_csv), (latex, result.save_latex))
    finally:
        result.show()
    if curves:
        print(one_line(f"The learning curves are in {curves}"))
