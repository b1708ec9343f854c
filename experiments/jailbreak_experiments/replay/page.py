"""The replay page. Each step is a table as its mover faced it, with the move marked on the cards.

Python draws every table and writes every word, so the page's script knows no game.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from jailbreak_env.engine.game import before_deal
from jailbreak_env.pictures import markup
from jailbreak_env.pictures.picture import THEMES
from jailbreak_env.pictures.scene import Pile, Scene
from jailbreak_env.pictures.words import seat_labels
from jailbreak_env.records.record import FORFEITED, UNFINISHED, Record
from jailbreak_experiments.replay.opinions import Opinion, spelled
from jailbreak_experiments.replay.review import Review
from jailbreak_experiments.reports import render

MOVER, ALL_HANDS = "mover", "all"  # the other views are seat numbers


class Moment(NamedTuple):
    game: Any
    made: int  # moves so far
    move: str = ""  # the next, unless the round or the record ends here


def moments_of(record: Record) -> list[Moment]:
    """The table before each move, at the end of each round, and at the end of the record."""
    *games, last = record.games()
    moments = []
    for made, (game, move) in enumerate(zip(games, record.moves, strict=True)):
        moments.append(Moment(game, made, spelled(game, move)))
        if final := before_deal(game, move):
            moments.append(Moment(final, made + 1))
    return [*moments, Moment(last, len(games))]


def seen(game: Any, view: str) -> tuple[Any, tuple[int, ...]]:
    """The state with all erased that a view hides, and the seats whose hands it shows."""
    if view == ALL_HANDS:
        return game.states[0], tuple(range(game.num_players))
    seat = game.to_move if view == MOVER else int(view)
    return game.view(seat).states[0], (seat,)


def make_page(
    record: Record,
    moments: Sequence[Moment],
    source: str,
    view: str,
    opinions: Mapping[int, Opinion],
    review: Review | None,
    warning: str | None,
) -> str:
    """With a seat as its `view`, the page holds no other."""
    spec, seats = moments[0].game.spec, record.options["num_players"]
    labels = {str(seat): label for seat, label in enumerate(seat_labels(seats, record.players, 24))}
    views = {view: labels[view]} if view in labels else {**labels, ALL_HANDS: "All hands"}
    mistakes = {each.number: each for each in review.mistakes} if review else {}
    ending = _ending(record, moments[-1].game)
    parts: dict[str, int] = {}  # of tables; each is stored once, and goes by its index
    steps = []
    for moment in [moments[0]._replace(move=""), *moments]:  # the first introduces the game
        game, number = moment.game, moment.made + 1 if moment.move else 0
        mistake, tables = mistakes.get(number), {}
        for each in views:
            state, shown = seen(game, each)
            scene = spec.scene(state, shown)
            if moment is moments[-1]:
                scene = scene._replace(status=ending, to_move=None)
            scene = _marked(scene, shown, moment.move, "made")
            if mistake and mistake.seat in shown:
                scene = _marked(scene, shown, mistake.better, "better")
            rows = markup.rows(scene, record.players)
            tables[each] = [parts.setdefault(row, len(parts)) for row in rows]
        step = {"number": number, "seat": game.to_move, "move": moment.move, "tables": tables}
        steps.append(step | {"mistake": mistake, "opinion": opinions.get(number), "scene": scene})
    page = render(
        "replay/page.html",
        spec=spec,
        record=record,
        source=source,
        ending=ending,
        themes=THEMES,
        table_style=Markup(markup.style()),
        views=views if view in labels else {MOVER: "The seat to move", **views},
        view=view,
        labels=labels,
        steps=steps,
        parts=map(Markup, parts),
        review=review,
        warnings=filter(None, [review and review.warning, warning]),
    )
    return page.encode(errors="replace").decode()  # JSON lets a name hold half a character


def _ending(record: Record, last: Any) -> str:
    if record.end == FORFEITED:  # before any move, the record does not say by whom
        return f"forfeited by seat {last.to_move}" if record.moves else "forfeited before any move"
    if record.end == UNFINISHED:
        return "the game was left unfinished"
    return last.spec.scene(last.states[0], ()).status


def _marked(scene: Scene, shown: tuple[int, ...], move: str, highlight: str) -> Scene:
    """The scene with the cards of a move of 1 A.M. Jailbreak highlighted, if they are in sight."""
    verb, _, cards = move.partition(" ")
    faces = ["" if card == "deck" else card[0].upper() for card in cards.split()]

    def mark(pile: Pile) -> Pile:
        marked, left = [], list(faces)
        for card in pile.cards:
            if card.face in left:
                left.remove(card.face)
                card = card._replace(highlights=(*card.highlights, highlight))
            marked.append(card)
        return pile._replace(cards=tuple(marked))

    if verb == "draw":
        tunnel, *drawable = scene.middle
        return scene._replace(middle=(tunnel, *map(mark, drawable)))
    seats = [
        seat._replace(piles=tuple(map(mark, seat.piles)))
        if number == scene.to_move and number in shown
        else seat
        for number, seat in enumerate(scene.seats)
    ]
    return scene._replace(seats=tuple(seats))
