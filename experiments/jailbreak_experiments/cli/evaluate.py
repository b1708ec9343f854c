"""`jailbreak evaluate`"""

from pathlib import Path
from typing import Annotated

from jailbreak_env.support.errors import brief
from jailbreak_experiments.cli import flags, measuring
from jailbreak_experiments.cli.measuring import flag
from jailbreak_experiments.outputs import check_writable, save_each


def command(
    policies: measuring.Policies = None,
    group: Annotated[
        list[str] | None,
        flag("NAME=RUNS", 'Runs of one method, as in "wide=runs/wide-*"; may be repeated.'),
    ] = None,
    players: Annotated[
        str | None, flag("N[,N...]", "Only these table sizes.  [default: all]")
    ] = None,
    deals: Annotated[
        int | None, flag("N", "Only the first N deals, for a slow policy.  [default: all]")
    ] = None,
    json: measuring.Json = None,
    html: measuring.Html = None,
    curves: Annotated[
        Path | None,
        flag("FILE", "Save the groups' learning curves as SVG.  [default: beside --json]"),
    ] = None,
    network: flags.Network = None,
    allow_pickle: flags.AllowPickle = False,
    time_limit: measuring.TimeLimit = None,
    on_fault: measuring.OnFault = "raise",
    workers: measuring.Workers = 1,
    cluster: measuring.Cluster = None,
    resume: measuring.Resume = None,
) -> None:
    """Score policies, or groups of runs, on the fixed benchmark.

    The score is the mean win share against frozen opponents, at every table size, on fixed deals.

    Example: jailbreak evaluate runs/a --json score.json
    """
    from jailbreak_experiments.evaluation.run import evaluate
    from jailbreak_experiments.reports.cells import one_line

    groups: dict[str, list[str]] = {}
    for text in group or []:
        name, _, runs = (part.strip() for part in text.partition("="))
        if not (name and runs):
            raise ValueError(f'--group takes NAME=RUNS, such as "a=runs/a-*", not {brief(text)}')
        groups.setdefault(name, []).append(runs)
    if curves and not groups:
        raise ValueError("--curves draws groups of runs, so it needs --group")
    check_writable(json, html, curves)
    with measuring.interruptible(resume):
        result = evaluate(
            *policies or [],
            groups=groups,
            players=measuring.table_sizes(players),
            deals=deals,
            network=network,
            allow_pickle=allow_pickle,
            time_limit=time_limit,
            on_fault=on_fault,
            workers=workers,
            cluster=cluster,
            resume=resume,
        )
    if curves is None and json is not None and result.curves:
        curves = json.with_suffix(".curves.svg")
    try:
        save_each((json, result.save_json), (html, result.save_html), (curves, result.save_curves))
    finally:
        result.show()
    if curves:
        print(one_line(f"The learning curves are in {curves}"))
