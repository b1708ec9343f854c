"""A recorded game, as a page to step through or as a GIF.

Each step of the page is a table as its mover faced it, with the move marked on the cards. Python
draws every table and writes every word, so the page's script knows no game.
"""

import functools
import html
import os
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup
from PIL import Image

from jailbreak_agents.entrants.registry import resolve
from jailbreak_env.engine.game import before_deal
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.pictures import markup
from jailbreak_env.pictures.picture import THEMES
from jailbreak_env.pictures.scene import Pile, Scene, seat_labels
from jailbreak_env.records.record import FORFEITED, UNFINISHED, Record
from jailbreak_env.records.storage import read_one
from jailbreak_env.support.errors import brief, check_choice, check_flag, check_integer
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import GIF, HTML, MARK, output_file, write_output
from jailbreak_experiments.replay.opinions import Adviser, Opinion, dismiss, single_player, spelled
from jailbreak_experiments.replay.review import review_game
from jailbreak_experiments.reports import render

MOVER, ALL_HANDS = "mover", "all"  # the other views are seat numbers
MOST_FRAMES = 2000  # Pillow holds a GIF's frames in memory
FRAME_MS, LAST_FRAME_MS = 700, 3000

# A frame's colour scheme is the browser's, unless it is told that of JupyterLab, VS Code or Colab.
_FOLLOW_THEME = """<style>
:is([data-jp-theme-light=true], .vscode-light, [theme=light]) .jailbreak-replay {color-scheme:light}
:is([data-jp-theme-light=false], .vscode-dark, [theme=dark]) .jailbreak-replay {color-scheme:dark}
</style>"""


class Moment(NamedTuple):
    game: Any
    made: int  # moves so far
    move: str = ""  # the next, unless the round or the record ends here


class Replay:
    """One game, from a `Record`, a file of them or `play`'s widget. A notebook displays it.

    Args:
        number: which game of a file: 1 is the first, and -1 the last.
        seat: keep to what this seat saw. Opinions and the review are then of its moves alone.
            Without it, the replay follows the seat to move, and its page offers every view.
        all_hands: show every hand.
        policy: a policy, or its name, whose opinion of each decision the page shows.
        review: search for the decisions that cost most, which takes up to a minute. The page
            shows them, and the attribute `review` holds them.
        allow_pickle, network: as for `jailbreak_agents.load`, if `policy` is a path.
    """

    def __init__(
        self,
        record: Any,
        number: int = 1,
        *,
        seat: int | None = None,
        all_hands: bool = False,
        policy: Any = None,
        review: bool = False,
        allow_pickle: bool = False,
        network: Any = None,
    ) -> None:
        self._source = ""
        if isinstance(record, str | os.PathLike):
            path, record = Path(record), read_one(record, number)
            place = number if number > 0 else f"{-number} from the end"
            self._source = f"game {place} of {path.name}"
        self.record = getattr(record, "record", record)
        if not isinstance(self.record, Record):
            raise ValueError(f"a replay needs a Record or a file's path, not {brief(record)}")
        self._view = ALL_HANDS if check_flag("all_hands", all_hands) else MOVER
        if seat is not None:
            if all_hands:
                raise ValueError("one seat does not see all hands: ask for one or the other")
            seat = check_integer("seat", seat, 0, self.record.options["num_players"] - 1)
            self._view = str(seat)
        self._seat, self._spec, self._entrant = seat, find_spec(self.record.game), None
        if policy is not None:
            self._entrant = resolve(policy, self._spec, allow_pickle=allow_pickle, network=network)
        self._moments = _moments_of(self.record)
        self.review = review_game(self.record, seat) if check_flag("review", review) else None

    def save_html(self, path: PathLike) -> None:
        """A page that loads nothing else."""
        write_output(path, HTML, self._page())

    def save_gif(
        self, path: PathLike, *, theme: str = "light", first: int = 0, last: int | None = None
    ) -> None:
        """The table after each number of moves from `first` to `last`, and after each new deal."""
        check_choice("theme", theme, THEMES)
        moves = len(self.record.moves)
        first = check_integer("first", first, 0, moves)
        last = moves if last is None else check_integer("last", last, first, moves)
        if last - first >= MOST_FRAMES:
            raise ValueError(f"a GIF holds {MOST_FRAMES:,} frames: choose its first and last move")
        games = [game for game, made, _ in self._moments if first <= made <= last]
        pictures = [self._spec.picture(*_seen(g, self._view), self.record.players) for g in games]
        palette = _palette([each.image(theme) for each in pictures[:: -(-len(pictures) // 8)]])
        images = (each.image(theme) for each in pictures)
        frames = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
        durations = [FRAME_MS] * (len(pictures) - 1) + [LAST_FRAME_MS]
        settings = {"save_all": True, "duration": durations, "loop": 0, "comment": MARK}
        with output_file(path, GIF) as file:
            next(frames).save(file, "GIF", append_images=frames, **settings)

    @functools.cached_property
    def _opinions(self) -> dict[int, Opinion]:
        """By the number of the move."""
        if self._entrant is None:
            return {}
        player = single_player(self._entrant, self._spec)
        adviser = Adviser(player, 0)
        try:
            return {
                made + 1: adviser.opinion(game, move)
                for game, made, move in self._moments
                if move and self._seat in (None, game.to_move)
            }
        finally:
            dismiss(player)

    def _page(self) -> str:
        """With a seat as its view, the page holds no other."""
        record, view, review, moments = self.record, self._view, self.review, self._moments
        named = seat_labels(record.options["num_players"], record.players, 24)
        labels = {str(seat): label for seat, label in enumerate(named)}
        views = {view: labels[view]} if view in labels else {**labels, ALL_HANDS: "All hands"}
        mistakes = {each.number: each for each in review.mistakes} if review else {}
        ending = _ending(record, moments[-1].game)
        parts: dict[str, int] = {}  # of tables; each is stored once, and goes by its index
        steps = []
        for moment in [moments[0]._replace(move=""), *moments]:  # the first introduces the game
            game, number = moment.game, moment.made + 1 if moment.move else 0
            mistake, opinion, tables = mistakes.get(number), self._opinions.get(number), {}
            for each in views:
                state, shown = _seen(game, each)
                scene = self._spec.scene(state, shown)
                if moment is moments[-1]:
                    scene = scene._replace(status=ending, to_move=None)
                scene = _marked(scene, shown, moment.move, "made")
                if mistake and mistake.seat in shown:
                    scene = _marked(scene, shown, mistake.better, "better")
                rows = markup.rows(scene, record.players)
                tables[each] = [parts.setdefault(row, len(parts)) for row in rows]
            step = {"number": number, "seat": game.to_move, "move": moment.move, "tables": tables}
            steps.append(step | {"mistake": mistake, "opinion": opinion, "scene": scene})
        unlearned = self._entrant and self._entrant.unlearned(record.options)
        page = render(
            "replay/page.html",
            spec=self._spec,
            record=record,
            source=self._source,
            ending=ending,
            themes=THEMES,
            table_style=Markup(markup.style()),
            views=views if view in labels else {MOVER: "The seat to move", **views},
            view=view,
            labels=labels,
            steps=steps,
            parts=map(Markup, parts),
            review=review,
            warnings=filter(None, [review and review.warning, unlearned]),
        )
        return page.encode(errors="replace").decode()  # JSON lets a name hold half a character

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook keep their keys and styles apart."""
        frame = (
            f'{_FOLLOW_THEME}<iframe class="jailbreak-replay" title="Replay" '
            f'sandbox="allow-scripts" srcdoc="{html.escape(self._page())}" '
            'style="width:100%;height:560px;border:0"></iframe>'
        )
        words = ["Trust this notebook, or run this cell again, to see the replay.", self.review]
        return markup.with_fallback(frame, "\n\n".join(map(str, filter(None, words))))

    def __repr__(self) -> str:
        return f"<Replay of {self.record!r}>"


def _palette(samples: list[Image.Image]) -> Image.Image:
    """One palette for all frames, so that colours do not flicker and only changes are stored."""
    width, height = samples[0].size
    sheet = Image.new("RGB", (width, height * len(samples)))
    for index, sample in enumerate(samples):
        sheet.paste(sample, (0, height * index))
    return sheet.quantize(255, Image.Quantize.FASTOCTREE)


def _moments_of(record: Record) -> list[Moment]:
    """The table before each move, at the end of each round, and at the end of the record."""
    *games, last = record.games()
    moments = []
    for made, (game, move) in enumerate(zip(games, record.moves, strict=True)):
        moments.append(Moment(game, made, spelled(game, move)))
        if final := before_deal(game, move):
            moments.append(Moment(final, made + 1))
    return [*moments, Moment(last, len(games))]


def _seen(game: Any, view: str) -> tuple[Any, tuple[int, ...]]:
    """The state with all erased that a view hides, and the seats whose hands it shows."""
    if view == ALL_HANDS:
        return game.states[0], tuple(range(game.num_players))
    seat = game.to_move if view == MOVER else int(view)
    return game.view(seat).states[0], (seat,)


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
