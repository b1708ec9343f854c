"""`jailbreak arena`, `evaluate`, `study`, `ground-truth` and `bench`"""

import functools
import inspect
import itertools
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from jailbreak_agents.entrants.names import BUILT_IN, input_files
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env.engine.probabilities import check_knowable
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.support.errors import brief, check_choice, check_names, printable
from jailbreak_env.support.outputs import check_outputs, save_each
from jailbreak_experiments.cli import flags
from jailbreak_experiments.cli.flags import flag, switch

CFR = "cfr"
STUDIED = ("random", "greedy", "heuristic", "champion")
STUDIED_HELP = f"One to study; repeat it, weakest first.  [default: {' '.join(STUDIED)}]"

Json = Annotated[Path | None, flag("FILE", "Save the figures and the settings.")]
Html = Annotated[Path | None, flag("FILE", "Save a report with plots.")]
Latex = Annotated[Path | None, flag("FILE", "Save the table as LaTeX.")]
Group = Annotated[
    list[str] | None,
    flag("NAME=RUNS", 'Runs of one method, as in "wide=runs/wide-*"; may be repeated.'),
]


def _condition_flags(
    *,
    network: flags.Networks = None,
    allow_pickle: flags.AllowPickle = False,
    time_limit: Annotated[float | None, flag("SECONDS", "The most for one decision.")] = None,
    on_fault: Annotated[
        str, flag("raise|forfeit", "A crash, a hang or an illegal move ends the run, or the game.")
    ] = "raise",
    workers: Annotated[int, flag("N", "Processes to play on; results are the same.")] = 1,
    cluster: Annotated[str | None, flag("ADDRESS", "Play on a Dask cluster.")] = None,
    resume: Annotated[
        Path | None, flag("FOLDER", "Keep finished games here, and go on from any found.")
    ] = None,
) -> None:
    """The flags for the fields of `Conditions`."""


def _with_conditions(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that ends in `**conditions` those flags, and a last word after Ctrl-C."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        try:
            command(**given)
        except KeyboardInterrupt:
            advice = "Repeat the command to go on." if given["resume"] else "--resume keeps work."
            print(f"Interrupted. {advice}", file=sys.stderr)
            raise typer.Exit(130) from None

    *own, _ = inspect.signature(command).parameters.values()
    shared = inspect.signature(_condition_flags).parameters.values()
    vars(run)["__signature__"] = inspect.Signature([*own, *shared])
    return run


def _inputs(sources: list[str | Path | None], conditions: dict[str, Any]) -> list[Path]:
    """The files that a command reads: those of its policies, networks and resume folder."""
    files = list(input_files(*sources, *conditions["network"] or []))
    if conditions["resume"]:
        files.append(conditions["resume"] / "run.json")
    return files


def _table_sizes(text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r" *[0-9]{1,3}( *[, ] *[0-9]{1,3})* *", " ".join(text.split())):
        raise ValueError(f"--players takes a number, or several as in 2,3,4; not {brief(text)}")
    return [int(size) for size in text.replace(",", " ").split()]


def _groups(given: list[str] | None) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in given or []:
        name, _, runs = (part.strip() for part in text.partition("="))
        if not (name and runs):
            raise ValueError(f'--group takes NAME=RUNS, such as "a=runs/a-*", not {brief(text)}')
        groups.setdefault(name, []).append(runs)
    return groups


@_with_conditions
def arena_command(
    context: typer.Context,
    policies: flags.Policies = None,
    players: Annotated[
        str | None, flag("N[,N...]", "One table size or more.  [default: 2]")
    ] = None,
    deals: Annotated[int, flag("N", "Deals; each is played from every seat.")] = 1000,
    seed: flags.Seed = 0,
    against: Annotated[str | None, flag("POLICY", "The one opponent that each meets.")] = None,
    group: Group = None,
    mixed: Annotated[
        bool, switch("--mixed", "Seat them at one table, in the order given.")
    ] = False,
    reward: Annotated[
        str | None, flag("MODULE:ATTR", "Your reward function, to judge by in place of wins.")
    ] = None,
    stop_early: Annotated[
        bool, switch("--stop-early", "End once decided; --deals is then the most.")
    ] = False,
    game: flags.Game = MAIN_GAME,
    preset: flags.Preset = None,
    option: flags.Options = None,
    json: Json = None,
    csv: Annotated[Path | None, flag("FILE", "Save one row for each game.")] = None,
    html: Html = None,
    latex: Latex = None,
    plot: Annotated[Path | None, flag("FILE", "Save the table as a .svg, .pdf or .png.")] = None,
    record: Annotated[Path | None, flag("FILE", "Save every game's moves, to replay.")] = None,
    load: Annotated[Path | None, flag("FILE", "Show a saved result; play nothing.")] = None,
    **conditions: Any,
) -> None:
    """Measure policies against each other, with 95% intervals.

    Each sits among copies of each other one, and three or more are also rated.

    Example: jailbreak arena champion-v2 greedy --players 2 --deals 1000 --html report.html
    """
    from jailbreak_experiments.reports.plot import plot_format
    from jailbreak_experiments.tournament.arena import RecordsNotSavedError, arena
    from jailbreak_experiments.tournament.result import ArenaResult

    groups = _groups(group)
    if plot:
        plot_format(plot)
    sources = [*(policies or []), *itertools.chain(*groups.values()), against, reward, load]
    check_outputs(json, csv, html, latex, plot, record, inputs=_inputs(sources, conditions))
    unsaved = None
    if load is not None:
        defaults = {each.name: each.default for each in context.command.params}
        given = {name for name, now in context.params.items() if now not in (defaults[name], ())}
        if given - {"load", "json", "html", "latex", "plot"}:
            raise ValueError("--load plays no games: it takes --json, --html, --latex and --plot")
        result = ArenaResult.load(load)
    else:
        options = flags.rule_options(game, preset, option)
        check_names("option", options, find_spec(game).check_options({}))
        try:
            result = arena(
                *policies or [],
                players=_table_sizes(players),
                deals=deals,
                seed=seed,
                game=game,
                against=against,
                groups=groups,
                mixed=mixed,
                reward=reward,
                record=record,
                stop_early=stop_early,
                **conditions | options,
            )
        except RecordsNotSavedError as error:
            result = error.result
            unsaved = error
    try:
        save_each(
            (json, result.save_json),
            (html, result.save_html),
            (csv, result.save_csv),
            (latex, result.save_latex),
            (plot, result.save_plot),
            failed=unsaved,
        )
    finally:
        result.show()


@_with_conditions
def evaluate_command(
    policies: flags.Policies = None,
    group: Group = None,
    protocol: Annotated[
        str | None,
        flag("NAME", "jailbreak-score-v2, or for a slow policy jailbreak-score-v2-short."),
    ] = None,
    seed: Annotated[int | None, flag("N", "Repeat an evaluation.  [default: a fresh one]")] = None,
    players: Annotated[str | None, flag("N[,N...]", "Only these table sizes; unofficial.")] = None,
    deals: Annotated[int | None, flag("N", "Only the first N deals; unofficial.")] = None,
    json: Json = None,
    html: Html = None,
    csv: Annotated[Path | None, flag("FILE", "Save the table of scores as CSV.")] = None,
    latex: Latex = None,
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
    from jailbreak_experiments.evaluation.run import evaluate
    from jailbreak_experiments.reports.plot import plot_format
    from jailbreak_experiments.reports.table import one_line

    groups = _groups(group)
    has_curves = bool(groups) and curves_by != "none"
    if curves and not has_curves:
        raise ValueError("--curves draws groups of runs, so it needs --group, and an axis")
    beside = json.with_suffix(".curves.svg") if json and has_curves and not curves else None
    if curves:
        plot_format(curves)
    inputs = _inputs([*(policies or []), *itertools.chain(*groups.values())], conditions)
    check_outputs(json, html, csv, latex, curves or beside, inputs=inputs)
    result = evaluate(
        *policies or [],
        groups=groups,
        protocol=protocol,
        seed=seed,
        players=_table_sizes(players),
        deals=deals,
        curves_by=None if curves_by == "none" else curves_by,
        **conditions,
    )
    curves = curves or (beside if result.curves else None)
    try:
        save_each(
            (json, result.save_json),
            (html, result.save_html),
            (curves, result.save_curves),
            (csv, result.save_csv),
            (latex, result.save_latex),
        )
    finally:
        result.show()
    if curves:
        print(one_line(f"The learning curves are in {curves}"))


def study_command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A study above, or all.")],
    out: Annotated[Path, flag("FOLDER", "For NAME.md, .json and .svg.")] = Path("runs/studies"),
    deals: Annotated[int | None, flag("N", "For each table.  [default: the study's own]")] = None,
    seed: Annotated[int, flag("N", "Decides the cards.")] = 0,
    policy: Annotated[list[str] | None, flag("POLICY", STUDIED_HELP, "--policy")] = None,
    network: flags.Networks = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Answer a question about the game, with 95% intervals and a plot.

    \b
    seats    Which seat has the advantage?
    leaders  What is a leader in the opening hand worth?
    moves    What are shooting ahead and the optional draw worth?
    endings  How often does a round end by escape, and how often at daybreak?
    rulings  How much do the rulings change play, and the ladder's order?
    """
    from jailbreak_experiments.studies.lab import Lab
    from jailbreak_experiments.studies.publish import publish
    from jailbreak_experiments.studies.questions import STUDIES

    names = list(STUDIES) if check_choice("study", name, [*STUDIES, "all"]) == "all" else [name]
    given = policy or [BUILT_IN + each for each in STUDIED]
    entrants = [resolve(each, network=network, allow_pickle=allow_pickle) for each in given]
    publish(Lab(entrants, seed), names, deals, out)


def ground_truth_command(
    policies: Annotated[
        list[str], typer.Argument(metavar="POLICY...", help=f"Policies, or {CFR} for CFR+.")
    ],
    iterations: Annotated[int, typer.Option(min=1, max=10**6, help="Iterations of CFR+.")] = 20,
    option: flags.Options = None,
    network: flags.Networks = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Compute the points a game that a best response gains against each policy.

    The game is the tiny preset, which --option changes.

    Example: jailbreak ground-truth greedy cfr
    """
    from jailbreak_experiments.exploitability.exact import exact_margins
    from jailbreak_experiments.exploitability.tree import Tree

    players = {
        name: check_knowable(resolve(name, network=network, allow_pickle=allow_pickle).player(SPEC))
        for name in policies
        if name != CFR
    }
    tree = Tree(flags.rule_options(SPEC.name, "tiny", option))
    typer.echo(f"{tree.nodes:,} nodes, {tree.information_states:,} information states")
    width = max(len(printable(name)) for name in ["policy", *policies])
    typer.echo(f"{'policy':{width}}  exploitability  as seat 0  as seat 1")
    for name in policies:
        first, second = exact_margins(tree, players.get(name), iterations)
        mean = (first + second) / 2
        typer.echo(f"{printable(name):{width}}  {mean:14.4f}  {first:+9.4f}  {second:+9.4f}")


def bench_command(
    sections: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SECTION]...",
            help="Any of speed, threads, sizes, jax, arena, training, learning and startup. "
            "By default all.",
        ),
    ] = None,
    seconds: Annotated[float, flag("SECONDS", "The length of one sample.", "--seconds")] = 0.4,
    repeats: Annotated[int, flag("N", "Samples of each measurement.")] = 7,
    steps: Annotated[int | None, flag("N", "Decisions in the longest training run.")] = None,
    json: Json = None,
) -> None:
    """Time the environment, beside whichever peers are installed."""
    from jailbreak_experiments.benchmark.run import Effort, run

    run(sections or [], Effort(seconds, repeats, steps), json)
