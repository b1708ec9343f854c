"""`jailbreak advise`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jailbreak_env import View, action_name
from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.support.errors import check_integer
from jailbreak_experiments.cli.flags import Options, Preset, rule_options

if TYPE_CHECKING:
    from jailbreak_agents.one_am.advice import Trials

HEADINGS = ("move", "points", "standard error", "behind the best", "standard error")


def command(
    table: Annotated[
        Path, typer.Argument(metavar="FILE", help="The table as your seat sees it, in JSON.")
    ],
    top: Annotated[int, typer.Option(metavar="N", help="How many moves to list.")] = 8,
    evaluations: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The work; four times as much halves the errors.  [default: 200000]"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the sampled deals.")] = 0,
    preset: Preset = None,
    options: Options = None,
) -> None:
    """Say which moves are best at a real table, and how sure that is.

    List your own hand, and give counts for the other hands and the deck. `played` has every card
    laid in this round, the tunnel's included:

    \b
    {"hands": [[3, 4, "L"], 6], "deck": 9, "cell": [2, 2, 5, 6, 7], "tunnel": [5, 6],
     "played": [1, 1, 1, 2, 3, 3, 4, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8, 8, "L"]}

    Example: jailbreak advise table.json
    """
    from jailbreak_agents.one_am.advice import EVALUATIONS, weigh
    from jailbreak_experiments.reports.table import Table, show

    check_integer("--top", top, 1)
    view = View.from_position(table, **rule_options(MAIN_GAME, preset, options))
    trials = weigh(view, seed=seed, evaluations=EVALUATIONS if evaluations is None else evaluations)
    moves, rows = trials.ranked, []
    for move in moves[:top]:
        (points, error), (behind, doubt) = trials.value(move), trials.lead(moves[0], move)
        gap = ("", "") if move == moves[0] else (f"{behind:.2f}", f"{doubt:.2f}")
        rows.append([action_name(int(move)), f"{points:+z.2f}", f"{error:.2f}", *gap])
    title = f"Moves for seat {view.seat}: the best {len(rows)} of {len(moves)}"
    note = (
        f"Points are this round's margin: the others' cards left, on average, less seat "
        f"{view.seat}'s. Each move was tried on the same {trials.deals:,} deals of the unseen "
        "cards, with champion-v1 playing on for every seat."
    )
    show(str(view), Table(title, HEADINGS, rows, note), verdict(trials))


def verdict(trials: "Trials") -> str:
    """The best move is clear if its 95% interval against each other move leaves out zero."""
    from jailbreak_experiments.intervals import mean_of

    best, *others = trials.ranked
    close: list[str] = []
    level: list[str] = []
    for move in others:
        low, high = mean_of(trials.points[best] - trials.points[move]).interval or (0, 0)
        if low <= 0:
            (close if high > 0 else level).append(action_name(int(move)))
    lines = [f"Best: {action_name(int(best))}"]
    if level:
        lines.append(f"Just as good on every deal: {', '.join(level)}")
    if close:
        lines.append(f"Too close to call, so one of these may be better: {', '.join(close)}")
    if len(others) > len(close) + len(level):
        lines.append("Every other move is behind it, with 95% confidence.")
    return "\n".join(lines if others else [*lines, "It is the only legal move."])
