"""`jailbreak record`"""

from pathlib import Path
from typing import Annotated

import typer

from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import printable
from jailbreak_experiments.cli import flags
from jailbreak_experiments.cli.flags import flag


def record_command(
    policies: flags.Policies,
    out: Annotated[Path, flag("FILE", "Where to save.")] = Path("games.jsonl"),
    games: Annotated[int, flag("N", "How many games to play.")] = 1000,
    players: Annotated[
        int | None, flag("N", "The table size.  [default: 2, or one for each policy]")
    ] = None,
    seed: Annotated[int, flag("N", "Decides the cards and the policies' dice.")] = 0,
    append: Annotated[
        bool, typer.Option("--append", help="Add to the file's games, on the deals that follow.")
    ] = False,
    game: flags.Game = MAIN_GAME,
    preset: flags.Preset = None,
    option: flags.Options = None,
    network: flags.Networks = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Play games, each on a deal of its own, and save them as records.

    The last policy fills the seats that are left, and all move on one seat with each game.

    Example: jailbreak record champion-v1 --players 4 --games 1000 --out games.jsonl
    """
    from jailbreak_agents.registry import resolve
    from jailbreak_experiments.collection import record_games

    spec, options, names = find_spec(game), flags.rule_options(game, preset, option), policies or []
    size = options.setdefault("num_players", max(len(names), 2) if players is None else players)
    if players not in (None, size):
        raise ValueError(f"--players is {players}, but the preset or options seat {size}")
    entrants = [
        resolve(name, spec, seed=seed, network=network, allow_pickle=allow_pickle) for name in names
    ]
    kept = record_games(entrants, out, spec, options, games=games, seed=seed, append=append)
    earlier = f", after the {kept:,} that it held" if kept else ""
    typer.echo(printable(f"Saved {games:,} games in {out}{earlier}"))
