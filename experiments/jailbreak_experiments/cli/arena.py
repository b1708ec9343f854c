"""`jailbreak arena`"""

from pathlib import Path
from typing import Annotated

import typer

from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_experiments.cli import flags, measuring
from jailbreak_experiments.cli.measuring import flag
from jailbreak_experiments.outputs import check_writable, save_each

DEALS = 1000


def command(
    policies: measuring.Policies = None,
    players: Annotated[
        str | None, flag("N[,N...]", "The table size, or several.  [default: 2]")
    ] = None,
    deals: Annotated[int, flag("N", "Deals; each is played from every seat.")] = DEALS,
    seed: Annotated[int, flag("N", "Decides the cards and the policies' dice.")] = 0,
    against: Annotated[
        str | None, flag("POLICY", "The one opponent that each policy meets.")
    ] = None,
    mixed: Annotated[
        bool, typer.Option("--mixed", help="Seat the policies at one table, in the order given.")
    ] = False,
    game: flags.Game = MAIN_GAME,
    preset: flags.Preset = None,
    option: flags.Options = None,
    allow_pickle: flags.AllowPickle = False,
    json: measuring.Json = None,
    csv: Annotated[Path | None, flag("FILE", "Save one row for each game.")] = None,
    html: measuring.Html = None,
    record: Annotated[Path | None, flag("FILE", "Save every game's moves, to replay.")] = None,
    workers: measuring.Workers = 1,
    cluster: measuring.Cluster = None,
    resume: measuring.Resume = None,
    load: Annotated[Path | None, flag("FILE", "Show a saved result; play nothing.")] = None,
    network: flags.Network = None,
    time_limit: measuring.TimeLimit = None,
    on_fault: measuring.OnFault = "raise",
    stop_early: Annotated[
        bool,
        typer.Option("--stop-early", help="End once decided; --deals is then the most to play."),
    ] = False,
) -> None:
    """Measure policies against each other, with 95% intervals.

    With two policies, one of the first sits among copies of the second. With more, so does every
    pair, and they are rated.

    Example: jailbreak arena champion-v1 greedy --players 2 --deals 1000 --html report.html
    """
    from jailbreak_experiments.tournament.plan import make_plan
    from jailbreak_experiments.tournament.result import ArenaResult
    from jailbreak_experiments.tournament.run import RecordsNotSavedError, run_arena
    from jailbreak_experiments.tournament.workers import Workers

    check_writable(json, csv, html, records=record)
    unsaved = None
    if load is not None:
        given = (policies, players, against, mixed, preset, option, csv, record, cluster, resume)
        usual = (deals, seed, game, workers, on_fault) == (DEALS, 0, MAIN_GAME, 1, "raise")
        if any((*given, network, time_limit, stop_early)) or not usual:
            raise ValueError("--load plays no games, so it goes only with --json and --html")
        if html is not None and html.resolve() == load.resolve():
            raise ValueError(f"--html would replace {load}")
        result = ArenaResult.load(load)
    else:
        plan = make_plan(
            policies or [],
            game=game,
            players=measuring.table_sizes(players),
            deals=deals,
            seed=seed,
            options=flags.rule_options(game, preset, option),
            against=against,
            mixed=mixed,
            allow_pickle=allow_pickle,
            network=network,
            time_limit=time_limit,
            on_fault=on_fault,
            stop_early=stop_early,
        )
        try:
            with measuring.interruptible(resume):
                result = run_arena(plan, Workers(workers, cluster), resume, record)
        except RecordsNotSavedError as error:
            result, unsaved = error.result, error
    try:
        outputs = (json, result.save_json), (html, result.save_html), (csv, result.save_csv)
        save_each(*outputs, failed=unsaved)
    finally:
        result.show()
