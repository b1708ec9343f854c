"""A recorded game, ready to watch."""

import functools
import html
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from jailbreak_agents.registry import resolve
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.pictures.markup import with_fallback
from jailbreak_env.pictures.picture import THEMES, Picture
from jailbreak_env.records import Record
from jailbreak_env.records.storage import read_one
from jailbreak_env.support.errors import brief, check_choice, check_flag, check_integer
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import GIF, HTML, MARK, output_file, write_output
from jailbreak_experiments.replay.opinions import Adviser, Opinion, dismiss, single_player
from jailbreak_experiments.replay.page import ALL_HANDS, MOVER, make_page, moments_of, seen
from jailbreak_experiments.replay.review import review_game

MOST_FRAMES = 2000  # Pillow holds a GIF's frames in memory
FRAME_MS, LAST_FRAME_MS = 700, 3000

# A frame's colour scheme is the browser's, unless it is told that of JupyterLab, VS Code or Colab.
_FOLLOW_THEME = """<style>
:is([data-jp-theme-light=true], .vscode-light, [theme=light]) .jailbreak-replay {color-scheme:light}
:is([data-jp-theme-light=false], .vscode-dark, [theme=dark]) .jailbreak-replay {color-scheme:dark}
</style>"""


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
        self._moments = moments_of(self.record)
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
        pictures = [self._spec.picture(*seen(g, self._view), self.record.players) for g in games]
        _write_gif(path, pictures, theme)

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
        warning = self._entrant.unlearned(self.record.options) if self._entrant else None
        notes = self._opinions, self.review, warning
        return make_page(self.record, self._moments, self._source, self._view, *notes)

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook keep their keys and styles apart."""
        frame = (
            f'{_FOLLOW_THEME}<iframe class="jailbreak-replay" title="Replay" '
            f'sandbox="allow-scripts" srcdoc="{html.escape(self._page())}" '
            'style="width:100%;height:560px;border:0"></iframe>'
        )
        words = ["Trust this notebook, or run this cell again, to see the replay.", self.review]
        return with_fallback(frame, "\n\n".join(map(str, filter(None, words))))

    def __repr__(self) -> str:
        return f"<Replay of {self.record!r}>"


def _write_gif(path: PathLike, pictures: Sequence[Picture], theme: str) -> None:
    palette = _palette([each.image(theme) for each in pictures[:: -(-len(pictures) // 8)]])
    frames = (
        each.image(theme).quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures
    )
    durations = [FRAME_MS] * (len(pictures) - 1) + [LAST_FRAME_MS]
    settings = {"save_all": True, "duration": durations, "loop": 0, "comment": MARK}
    with output_file(path, GIF) as file:
        next(frames).save(file, "GIF", append_images=frames, **settings)


def _palette(samples: list[Image.Image]) -> Image.Image:
    """One palette for all frames, so that colours do not flicker and only changes are stored."""
    width, height = samples[0].size
    sheet = Image.new("RGB", (width, height * len(samples)))
    for index, sample in enumerate(samples):
        sheet.paste(sample, (0, height * index))
    return sheet.quantize(255, Image.Quantize.FASTOCTREE)
