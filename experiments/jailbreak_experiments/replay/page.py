"""A replay as one HTML page.

Each step is a table as its mover faced it, with the move marked on the cards. Python draws every
table and writes every word, so the page's script knows no game.
"""

import dataclasses
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.rewards import shares_of
from jailbreak_env.pictures import markup
from jailbreak_env.pictures.picture import THEMES
from jailbreak_env.pictures.scene import Pile, Scene, seat_labels, sentence, short_names
from jailbreak_env.records.record import FINISHED, FORFEITED, UNFINISHED, Record
from jailbreak_experiments.replay.moments import ALL_HANDS, MOVER, Moment
from jailbreak_experiments.replay.opinions import Opinion
from jailbreak_experiments.replay.review import Mistake, Review, why_no_review
from jailbreak_experiments.replay.wording import in_words, scene_with_suits
from jailbreak_experiments.reports import render
from jailbreak_experiments.reports.table import and_list

LONGEST_NAME = 24


@dataclasses.dataclass(frozen=True)
class Step:
    number: int  # of the move, from 1; 0 for a step without one
    seat: int
    move: str
    scene: Scene  # for its words, which are the same in every view
    tables: dict[str, list[int]]  # by view: the table's rows, as places in the page's list of them
    mistake: Mistake | None
    opinion: Opinion | None


def render_page(
    record: Record,
    moments: Sequence[Moment],
    *,
    view: str,
    source: str,
    review: Review | None,
    opinions: Mapping[int, Opinion],
    warnings: Sequence[str],
) -> str:
    """The page, which opens in `view`. If that is a seat's, the page holds no other."""
    last = moments[-1]
    labels = seat_labels(last.game.num_players, record.players, LONGEST_NAME)
    views = {str(seat): label for seat, label in enumerate(labels)}
    if view in views:
        views = {view: views[view]}
    else:
        views = {MOVER: "The seat to move", **views, ALL_HANDS: "All hands"}
    mistakes = {mistake.number: mistake for mistake in review.mistakes} if review else {}
    ending = _ending(record, last.game)

    rows: dict[str, int] = {}  # a move changes few rows of a table, so each is stored once
    steps = []
    introduction = moments[0]._replace(move="")
    for moment in [introduction, *moments]:
        number = moment.moves_made + 1 if moment.move else 0
        mistake = mistakes.get(number)
        tables = {}
        for name in [name for name in views if name != MOVER]:  # the script picks the mover's
            scene = _scene(moment, name, mistake)
            if moment is last:
                scene = scene._replace(status=ending, to_move=None)
            drawn = markup.rows(scene, record.players)
            tables[name] = [rows.setdefault(row, len(rows)) for row in drawn]
        seat = moment.game.to_move
        steps.append(Step(number, seat, moment.move, scene, tables, mistake, opinions.get(number)))

    players = _players(record)
    page = render(
        "replay/page.html",
        spec=last.game.spec,
        source=source,
        record=record,
        result=_result(record, last.game, players),
        scores=zip(players, record.scores, strict=True),
        labels=labels,
        views=views,
        view=view,
        steps=steps,
        rows=map(Markup, rows),
        review=review,
        can_review=not why_no_review(record),
        warnings=warnings,
        themes=THEMES,
        table_style=Markup(markup.style()),
        in_words=in_words,
    )
    return page.encode(errors="replace").decode()  # JSON lets a name hold half a character


def _players(record: Record) -> list[str]:
    """Such as "greedy (seat 1)"."""
    if not record.players:
        return [f"seat {seat}" for seat in range(len(record.scores))]
    names = short_names(record.players, LONGEST_NAME)
    return [f"{name} (seat {seat})" for seat, name in enumerate(names)]


def _result(record: Record, last: BaseGame, players: Sequence[str]) -> str:
    """Who won, by name, or else how the game ended."""
    if record.end != FINISHED:
        return sentence(_ending(record, last))
    shares = shares_of(last.spec, last.states)[0]
    winners = [player for player, share in zip(players, shares, strict=True) if share]
    return f"Won by {and_list(winners)}"


def _ending(record: Record, last: BaseGame) -> str:
    """The status of the final table."""
    if record.end == FORFEITED:  # before any move, the record does not say by whom
        return f"forfeited by seat {last.to_move}" if record.moves else "forfeited before any move"
    if record.end == UNFINISHED:
        return "the game is unfinished"
    return last.spec.scene(last.states[0], ()).status


def _scene(moment: Moment, view: str, mistake: Mistake | None) -> Scene:
    state, shown = moment.seen(view)
    scene = scene_with_suits(moment.game.spec.scene(state, shown))
    scene = _marked(scene, shown, moment.move, "made")
    if mistake and mistake.seat in shown:
        scene = _marked(scene, shown, mistake.better, "better")
    return scene


def _marked(scene: Scene, shown: tuple[int, ...], move: str, highlight: str) -> Scene:
    """The scene with the cards of a move of 1 A.M. Jailbreak highlighted, if they are in sight."""
    verb, _, cards = move.partition(" ")
    faces = ["" if card == "deck" else card[0].upper() for card in cards.split()]

    def mark(pile: Pile) -> Pile:
        unmarked = list(faces)
        marked = []
        for card in pile.cards:
            if card.face in unmarked:
                unmarked.remove(card.face)
                card = card._replace(highlights=(*card.highlights, highlight))
            marked.append(card)
        return pile._replace(cards=tuple(marked))

    if verb == "draw":
        tunnel, *drawable = scene.middle
        return scene._replace(middle=(tunnel, *map(mark, drawable)))
    if scene.to_move is None or scene.to_move not in shown:
        return scene
    seats = list(scene.seats)
    mover = seats[scene.to_move]
    seats[scene.to_move] = mover._replace(piles=tuple(map(mark, mover.piles)))
    return scene._replace(seats=tuple(seats))
