"""The replay page. Python draws every frame, so the page's script knows no rules and no game."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from jailbreak_env.engine.spec import find_spec
from jailbreak_env.pictures.picture import THEMES
from jailbreak_env.pictures.shapes import Drawing, Part, Shape
from jailbreak_env.pictures.svg import FONTS, element
from jailbreak_env.records import Record

MOVER, ALL_HANDS = "mover", "all"  # the other views are seat numbers


def make_page(
    record: Record,
    drawings: Mapping[str, Sequence[Drawing]],
    moves: list[dict[str, Any]],
    last_mover: int,
    view: str,
    policy: str,
) -> str:
    # Frames are made of parts, and parts of shapes. Each is stored once, and named by its index.
    parts: dict[Part, int] = {}
    shapes: dict[Shape, int] = {}
    frames = {
        name: [[parts.setdefault(part, len(parts)) for part in each.parts] for each in series]
        for name, series in drawings.items()
    }
    part_shapes = [[shapes.setdefault(shape, len(shapes)) for shape in part] for part in parts]

    seats = {str(seat): f"Seat {seat}" for seat in range(record.options["num_players"])}
    for seat, name in enumerate(record.players):
        seats[str(seat)] += f": {name[:40]}"
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = templates.get_template("page.html").render(
        title=find_spec(record.game).title,
        drawing=drawings[ALL_HANDS][0],
        fonts=FONTS,
        themes=THEMES,
        views={MOVER: "The seat to move", **seats, ALL_HANDS: "All hands"},
        view=view,
        data={
            "shapes": [element(shape) for shape in shapes],
            "parts": part_shapes,
            "frames": frames,
            "moves": moves,
            "lastMover": last_mover,
            "end": record.end,
            "policy": policy,
        },
    )
    return page.encode(errors="replace").decode()  # JSON lets a name hold half a character
