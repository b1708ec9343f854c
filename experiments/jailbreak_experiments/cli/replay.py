"""`jailbreak replay`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from jailbreak_experiments.cli import flags
from jailbreak_experiments.outputs import check_writable, save_each
from jailbreak_experiments.terminal import printable


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def command(
    records: Annotated[Path, typer.Argument(metavar="FILE", help="A file of game records.")],
    number: Annotated[int, _option("N", "Which game: 1 is the first, and -1 the last.")] = 1,
    html: Annotated[
        Path | None, _option("FILE", "The page.  [default, without --gif: NAME.replay.html]")
    ] = None,
    seat: Annotated[int | None, _option("N", "Whose view.  [default: the seat to move]")] = None,
    all_hands: Annotated[bool, typer.Option("--all-hands", help="Show every hand.")] = False,
    policy: Annotated[
        str | None, _option("NAME", "Show this policy's probabilities and value on the page.")
    ] = None,
    review: Annotated[
        bool,
        typer.Option("--review", help="Find the decisions that cost most; takes up to a minute."),
    ] = False,
    gif: Annotated[Path | None, _option("FILE", "Save an animation.")] = None,
    theme: Annotated[str, _option("light|dark", "The GIF's colours.")] = "light",
    first: Annotated[int, _option("N", "Start the GIF after this many moves.")] = 0,
    last: Annotated[int | None, _option("N", "End the GIF after this many moves.")] = None,
    network: flags.Network = None,
    allow_pickle: flags.AllowPickle = False,
) -> None:
    """Turn a recorded game into a page to step through, or a GIF.

    Example: jailbreak replay games.jsonl --policy champion-v1 --review
    """
    from jailbreak_experiments.replay.replay import Replay
    from jailbreak_experiments.reports.table import show

    if gif is None and (theme, first, last) != ("light", 0, None):
        raise ValueError("--theme, --first and --last are for a GIF: add --gif FILE")
    if html is None and (gif is None or policy is not None or review):
        html = records.with_suffix(".replay.html")  # NAME.html may be the arena's report
    if any(path.resolve() == records.resolve() for path in (html, gif) if path is not None):
        raise ValueError(f"the output would replace the records in {records}")
    check_writable(html, gif)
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
