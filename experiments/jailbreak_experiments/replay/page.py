"""The replay page. Python draws every frame, so the page's script knows no rules and no game."""

from collections.abc import Sequence
from typing import Any

import jinja2

from jailbreak_env.pictures.picture import THEMES
from jailbreak_env.pictures.shapes import Part, Shape
from jailbreak_env.pictures.svg import FONTS, element
from jailbreak_env.pictures.words import short_names
from jailbreak_env.records import Record
from jailbreak_experiments.replay.moments import ALL_HANDS, MOVER, Moment
from jailbreak_experiments.replay.opinions import Opinion
from jailbreak_experiments.replay.review import Mistake, Review
from jailbreak_experiments.reports.plot import COLOURS, round_ticks


def make_page(
    record: Record,
    moments: Sequence[Moment],
    view: str,
    policy: str,
    opinions: Sequence[Opinion],
    review: Review | None,
) -> str:
    """`opinions` has one for each move, or none."""
    seats = [str(seat) for seat in range(record.options["num_players"])]
    mistakes = {each.number: each for each in review.mistakes} if review else {}
    steps = [_step(record, moment, opinions, mistakes) for moment in moments]
    steps[-1]["end"] = f". The game is {record.end}."
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    labels = dict(zip(seats, _labels(seats, short_names(record.players, 24)), strict=True))
    page = templates.get_template("page.html").render(
        title=moments[0].game.spec.title,
        fonts=FONTS,
        themes=THEMES,
        colours=COLOURS,
        seats=_labels(seats, record.players) if record.players or review else [],
        views={MOVER: "Seat to move", **labels, ALL_HANDS: "All hands"},
        view=view,
        chart=review and _chart(review, moments),
        data={"steps": steps, "policy": policy, **_frames(record, moments, [*seats, ALL_HANDS])},
    )
    return page.encode(errors="replace").decode()  # JSON lets a name hold half a character


def _labels(seats: list[str], names: Sequence[str]) -> list[str]:
    return [f"Seat {seat}: {names[int(seat)]}" if names else f"Seat {seat}" for seat in seats]


def _step(
    record: Record, moment: Moment, opinions: Sequence[Opinion], mistakes: dict[int, Mistake]
) -> dict[str, Any]:
    game, made, before = moment
    step = {"made": made, "mover": game.to_move, "verdict": ""}
    if before is None:
        return step | {"label": "The next round is dealt" if made else "Start"}
    return step | {
        "label": f"{made}. Seat {before.to_move}: {record.moves[made - 1]}",
        "seat": before.to_move,
        "endsRound": game.is_over,
        "opinion": opinions[made - 1]._asdict() if opinions else None,
        "verdict": _verdict(mistakes[made]) if made in mistakes else "",
    }


def _verdict(mistake: Mistake) -> str:
    return (
        f"This cost {mistake.loss:.2f} ± {mistake.error:.2f} points.\n"
        f"Better: {mistake.better}\nHand: {mistake.hand}"
    )


def _frames(record: Record, moments: Sequence[Moment], views: list[str]) -> dict[str, Any]:
    """Frames are made of parts, and parts of shapes. Each is stored once, and goes by its index."""
    parts: dict[Part, int] = {}
    shapes: dict[Shape, int] = {}
    pictures = {view: [each.picture(view, record.players) for each in moments] for view in views}
    layouts = {}
    for layout, narrow in (("wide", False), ("narrow", True)):
        frames = {
            view: [
                [parts.setdefault(part, len(parts)) for part in picture.drawing(narrow).parts]
                for picture in series
            ]
            for view, series in pictures.items()
        }
        layouts[layout] = {"size": pictures[ALL_HANDS][0].drawing(narrow)[:2], "frames": frames}
    return {
        "layouts": layouts,
        "parts": [[shapes.setdefault(shape, len(shapes)) for shape in part] for part in parts],
        "shapes": [element(shape) for shape in shapes],
    }


def _chart(review: Review, moments: Sequence[Moment]) -> dict[str, Any]:
    """The outlooks and the mistakes, placed in percent of the chart's width and height."""
    step_of = {0: 0} | {each.made: step for step, each in enumerate(moments) if each.before}
    ticks = round_ticks([points for line in review.outlooks.values() for points in line.values()])

    def x(made: int) -> float:
        return round(100 * step_of[made] / max(len(moments) - 1, 1), 2)

    def y(points: float) -> float:
        return round(100 * (ticks[-1] - points) / (ticks[-1] - ticks[0]), 2)

    return {
        "ticks": [(y(tick), f"{tick:zg}") for tick in ticks],
        "lines": {
            seat: " ".join(f"{x(made)},{y(points)}" for made, points in outlook.items())
            for seat, outlook in review.outlooks.items()
        },
        "marks": [
            {
                **each._asdict(),
                "step": step_of[each.number],
                "x": x(each.number),
                "y": y(review.outlooks[each.seat][each.number]),
            }
            for each in review.mistakes
        ],
    }
