"""`jailbreak record`, `play`, `replay` and `advise`"""

from pathlib import Path
from typing import Annotated

import typer

from jailbreak_agents.entrants.names import input_files
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env import View
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import check_integer, printable
from jailbreak_env.support.outputs import check_outputs, save_each
from jailbreak_experiments.cli import flags
from jailbreak_experiments.cli.flags import flag, switch


def record_command(
    policies: flags.Policies,
    out: Annotated[Path, flag("FILE", "Where to save.")] = Path("games.jsonl"),
    games: Annotated[int, flag("N", "How many games to play.")] = 1000,
    players: Annotated[
        int | None, flag("N", "The table size.  [default: 2, or one for each policy]")
    ] = None,
    seed: flags.Seed = 0,
    append: Annotated[
        bool, switch("--append", "Add to the file's games, on deals that it lacks.")
    ] = False,
    game: flags.Game = MAIN_GAME,
    preset: flags.Preset = None,
    option: flags.Options = None,
    network: flags.Networks = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Play games, each on a deal of its own, and save them as records.

    The last policy fills the seats that are left, and all move on one seat with each game.

    Example: jailbreak record champion-v2 --players 4 --games 1000 --out games.jsonl
    """
    from jailbreak_experiments.collection import record_games

    spec = find_spec(game)
    options = flags.rule_options(game, preset, option)
    names = policies or []
    size = options.setdefault("num_players", max(len(names), 2) if players is None else players)
    if players not in (None, size):
        raise ValueError(f"--players is {players}, but the preset or options seat {size}")
    entrants = [
        resolve(name, spec, seed=seed, network=network, allow_pickle=allow_pickle) for name in names
    ]
    kept = record_games(entrants, out, spec, options, games=games, seed=seed, append=append)
    earlier = f", after the {kept:,} that it held" if kept else ""
    typer.echo(printable(f"Saved {games:,} games in {out}{earlier}"))


def play_command(
    opponents: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OPPONENT]...",
            help="One policy for all other seats, or one each from your left.",
            show_default=False,
        ),
    ] = None,
    players: Annotated[
        int | None, flag("N", "The table size.  [default: you and the opponents named]")
    ] = None,
    seat: Annotated[int | None, flag("N", "Your seat.  [default: the first to move]")] = None,
    seed: Annotated[int | None, flag("N", "Decides the cards.  [default: a new one]")] = None,
    hint: Annotated[str | None, flag("POLICY", "Who gives hints, in place of the adviser.")] = None,
    position: Annotated[Path | None, flag("FILE", "Start from a position, as JSON.")] = None,
    record: Annotated[Path | None, flag("FILE", "Add the game to this file of records.")] = None,
    game: flags.Game = MAIN_GAME,
    preset: flags.Preset = None,
    option: flags.Options = None,
    network: flags.Networks = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Play against any policies in the terminal.

    By default you meet the latest champion. One adviser gives the hints, and after the game offers
    to review your moves. In Hunt, always-hunt plays and gives the hints, and there is no review.

    Example: jailbreak play master-v2 heuristic --record games.jsonl
    """
    from jailbreak_experiments.human.console import Terminal
    from jailbreak_experiments.human.sitting import Sitting

    options = flags.rule_options(game, preset, option)
    if players is not None:
        options["num_players"] = players
    sitting = Sitting(
        opponents or [],
        game=game,
        options=options,
        seat=seat,
        seed=seed,
        position=position,
        hint=hint,
        record=record,
        network=network,
        allow_pickle=allow_pickle,
    )
    Terminal(sitting).play()


def replay_command(
    records: Annotated[Path, typer.Argument(metavar="FILE", help="A file of game records.")],
    number: Annotated[int, flag("N", "Which game: 1 is the first, and -1 the last.")] = 1,
    html: Annotated[
        Path | None, flag("FILE", "The page.  [default, without --gif: NAME.replay.html]")
    ] = None,
    seat: Annotated[int | None, flag("N", "Keep to what this seat saw, and to its moves.")] = None,
    all_hands: Annotated[bool, switch("--all-hands", "Show every hand.")] = False,
    policy: Annotated[str | None, flag("NAME", "Show this policy's opinion of each move.")] = None,
    review: Annotated[
        bool, switch("--review", "Mark the moves that lost most of the chance to win.")
    ] = False,
    gif: Annotated[Path | None, flag("FILE", "Save an animation.")] = None,
    theme: Annotated[str, flag("light|dark", "The GIF's colours.")] = "light",
    first: Annotated[int, flag("N", "Start the GIF after this many moves.")] = 0,
    last: Annotated[int | None, flag("N", "End the GIF after this many moves.")] = None,
    network: flags.Networks = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Turn a recorded game into a page to step through, or a GIF.

    Example: jailbreak replay games.jsonl --seat 1 --review
    """
    from jailbreak_experiments.replay.replay import Replay
    from jailbreak_experiments.reports.table import show

    if gif is None and (theme, first, last) != ("light", 0, None):
        raise ValueError("--theme, --first and --last are for a GIF: add --gif FILE")
    if html is None and (gif is None or policy is not None or review):
        html = records.with_suffix(".replay.html")  # NAME.html may be the arena's report
    check_outputs(html, gif, inputs=[records, *input_files(policy, *network or [])])
    replay = Replay(
        records,
        number,
        seat=seat,
        all_hands=all_hands,
        policy=policy,
        review=review,
        allow_pickle=allow_pickle,
        network=network,
    )

    def save_gif(path: Path) -> None:
        replay.save_gif(path, theme=theme, first=first, last=last)
        print(f"Wrote {printable(str(path))}")

    def save_html(path: Path) -> None:
        replay.save_html(path)
        print(f"Wrote {printable(str(path))}: open it in a browser")

    if replay.review:
        show(replay.review.table())
    save_each((gif, save_gif), (html, save_html))


def advise_command(
    table: Annotated[
        Path, typer.Argument(metavar="FILE", help="The table as your seat sees it, in JSON.")
    ],
    top: Annotated[int, flag("N", "How many moves to list.")] = 8,
    evaluations: Annotated[
        int, flag("N", "The work; four times as much halves the errors.")
    ] = 100_000,
    seed: Annotated[int, flag("N", "For the sampled deals.")] = 0,
    preset: flags.Preset = None,
    options: flags.Options = None,
) -> None:
    """Say which moves are likeliest to win at a real table, and how sure that is.

    List your own hand, and give counts for the other hands and the deck. `played` has every card
    laid in this round, the tunnel's included. After the first round, add `round` and `scores`.

    \b
    {"hands": ["3 4 L", 6], "deck": 9, "cell": "2 2 5 6 7", "tunnel": "5 6",
     "played": "1 1 1 2 3 3 4 4 4 5 5 6 6 7 7 8 8 8 L"}

    Example: jailbreak advise table.json
    """
    from jailbreak_experiments.replay.advise import advise
    from jailbreak_experiments.reports.table import show

    view = View.from_position(table, **flags.rule_options(MAIN_GAME, preset, options))
    show(str(view), *advise(view, check_integer("--top", top, 1), seed, evaluations))
