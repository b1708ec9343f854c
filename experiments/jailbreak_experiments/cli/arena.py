"""`jailbreak arena`"""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.support.errors import brief
from jailbreak_experiments.cli import flags
from jailbreak_experiments.outputs import check_writable

DEALS = 1000


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def command(
    policies: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="POLICY...",
            help="Built-in names, run or checkpoint folders, or module:attr.",
            show_default=False,
        ),
    ] = None,
    players: Annotated[
        str | None, _option("N[,N...]", "The table size, or several.  [default: 2]")
    ] = None,
    deals: Annotated[int, _option("N", "Deals; each is played from every seat.")] = DEALS,
    seed: Annotated[int, _option("N", "Decides the cards and the policies' dice.")] = 0,
    against: Annotated[
        str | None, _option("POLICY", "The one opponent that each policy meets.")
    ] = None,
    mixed: Annotated[
        bool, typer.Option("--mixed", help="Seat the policies at one table, in the order given.")
    ] = False,
    game: flags.Game = MAIN_GAME,
    preset: flags.Preset = None,
    option: flags.Options = None,
    allow_pickle: Annotated[
        bool,
        typer.Option("--allow-pickle", help="Accept Stable-Baselines3 zips, which can run code."),
    ] = False,
    json: Annotated[Path | None, _option("FILE", "Save the figures and the settings.")] = None,
    csv: Annotated[Path | None, _option("FILE", "Save one row for each game.")] = None,
    html: Annotated[Path | None, _option("FILE", "Save a report with plots.")] = None,
    record: Annotated[Path | None, _option("FILE", "Save every game's moves, to replay.")] = None,
    workers: Annotated[int, _option("N", "Processes to play on; results are the same.")] = 1,
    cluster: Annotated[str | None, _option("ADDRESS", "Play on a Dask cluster.")] = None,
    resume: Annotated[
        Path | None, _option("FOLDER", "Keep finished chunks here, and go on from any found.")
    ] = None,
    load: Annotated[Path | None, _option("FILE", "Show a saved result; play nothing.")] = None,
) -> None:
    """Measure policies against each other, with 95% intervals.

    With two policies, one of the first sits among copies of the second. With more, so does every
    pair, and they are rated.

    Example: jailbreak arena champion greedy --players 2 --deals 1000 --html report.html
    """
    from jailbreak_experiments.reports.table import show
    from jailbreak_experiments.tournament.display import Display
    from jailbreak_experiments.tournament.plan import make_plan
    from jailbreak_experiments.tournament.result import ArenaResult
    from jailbreak_experiments.tournament.run import run_plan

    check_writable(json, csv, html, record)
    if load is not None:
        given = (policies, players, against, mixed, preset, option, csv, record, cluster, resume)
        if any(given) or (deals, seed, game, workers) != (DEALS, 0, MAIN_GAME, 1):
            raise ValueError("--load plays no games, so it goes only with --json and --html")
        if html is not None and html.resolve() == load.resolve():
            raise ValueError(f"--html would replace {load}")
        result = ArenaResult.load(load)
    else:
        plan = make_plan(
            policies or [],
            game=game,
            players=_table_sizes(players),
            deals=deals,
            seed=seed,
            options=flags.rule_options(game, preset, option),
            against=against,
            mixed=mixed,
            allow_pickle=allow_pickle,
        )
        try:
            games = run_plan(plan, workers=workers, cluster=cluster, resume=resume, record=record)
        except KeyboardInterrupt:
            advice = "Repeat the command to go on." if resume else "--resume FOLDER keeps the work."
            print(f"Interrupted. {advice}", file=sys.stderr)
            raise typer.Exit(130) from None
        result = ArenaResult._of(games)

    display = Display(result._document)
    try:
        for path, save in ((json, result.save_json), (html, result.save_html)):
            if path is not None:
                save(path)
        if csv is not None:
            result.save_csv(csv)
    finally:  # a full disk must not cost the figures too
        show(display.lead(), *display.tables())


def _table_sizes(text: str | None) -> list[int] | None:
    if text is None:
        return None
    if not re.fullmatch(r" *[0-9]{1,3} *(, *[0-9]{1,3} *)*", text):
        raise ValueError(f"--players takes a number, or several as in 2,3,4; not {brief(text)}")
    return [int(size) for size in text.split(",")]
