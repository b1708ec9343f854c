"""`jailbreak record`"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from jailbreak_env.engine.policy import as_player
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.records import Record, storage
from jailbreak_env.support.errors import check_integer, check_seed
from jailbreak_experiments.cli import flags
from jailbreak_experiments.terminal import printable

MOST_GAMES = 10**12


def command(
    policies: Annotated[
        list[str],
        typer.Argument(
            metavar="POLICY...",
            help="Built-in names, run or checkpoint folders, module:attr, or exec:COMMAND.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save.")] = Path("games.jsonl"),
    games: Annotated[int, typer.Option(metavar="N", help="How many games to play.")] = 1000,
    players: Annotated[
        int | None,
        typer.Option(metavar="N", help="The table size.  [default: 2, or one for each policy]"),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="N", help="Decides the cards and the policies' dice.")
    ] = 0,
    append: Annotated[
        bool, typer.Option("--append", help="Add to the file's games, on the deals that follow.")
    ] = False,
    game: flags.Game = MAIN_GAME,
    preset: flags.Preset = None,
    option: flags.Options = None,
    network: flags.Network = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Play games, each on a deal of its own, and save them as records.

    The last policy fills the seats that are left, and all move on one seat with each game.

    Example: jailbreak record champion-v1 --players 4 --games 1000 --out games.jsonl
    """
    from jailbreak_experiments.collection import play_records
    from jailbreak_experiments.outputs import check_writable
    from jailbreak_experiments.progress import progress_bar

    spec, seed = find_spec(game), check_seed(seed)
    games = check_integer("games", games, 1, MOST_GAMES)
    options = flags.rule_options(game, preset, option)
    size = options.setdefault("num_players", max(len(policies), 2) if players is None else players)
    if players not in (None, size):
        raise ValueError(f"--players is {players}, but the preset or options seat {size}")
    options = spec.check_options(options)
    if len(policies) > size:
        raise ValueError(f"{len(policies)} policies do not fit at a table of {size}")
    seated = [
        as_player(name, spec, seed=seed, network=network, allow_pickle=allow_pickle)
        for name in policies
    ]
    check_writable(records=out)
    storage.check_appendable(out)
    kept = storage.count(out)
    if kept and not append:
        raise ValueError(f"{out} already holds {kept:,} game(s): give --append, or another --out")

    added = 0

    def counted(advance: Callable[[int], None]) -> Iterator[Record]:
        nonlocal added
        for record in play_records(seated, options, seed, range(kept, kept + games)):
            yield record
            added += 1
            advance(1)

    try:
        with progress_bar("games", games) as advance:
            for record in counted(advance):
                storage.append(out, record)
    except BaseException:
        stopped = f"Stopped with {added:,} of {games:,} games saved in {out}. --append goes on."
        typer.echo(printable(stopped), err=True)
        raise
    earlier = f", after the {kept:,} that it held" if kept else ""
    typer.echo(printable(f"Saved {added:,} games in {out}{earlier}"))
