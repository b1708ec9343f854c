"""A recorded game, ready to watch."""

import functools
import html
import os
from typing import Any

from jailbreak_env.engine.spec import find_spec
from jailbreak_env.pictures.notebook import with_fallback
from jailbreak_env.pictures.picture import THEMES
from jailbreak_env.records import Record
from jailbreak_env.records.storage import read_one
from jailbreak_env.support.errors import brief, check_choice, check_flag, check_integer
from jailbreak_env.support.files import write_atomically
from jailbreak_experiments.replay.gif import write_gif
from jailbreak_experiments.replay.moments import ALL_HANDS, MOVER, moments_of
from jailbreak_experiments.replay.opinions import Adviser, Opinion, dismiss, load_singly
from jailbreak_experiments.replay.page import make_page
from jailbreak_experiments.replay.review import review_game

MOST_FRAMES = 2000  # Pillow holds a GIF's frames in memory

# A frame's colour scheme is the browser's, unless it is told that of JupyterLab, VS Code or Colab.
_FOLLOW_THEME = """<style>
:is([data-jp-theme-light=true], .vscode-light, [theme=light]) .jailbreak-replay {color-scheme:light}
:is([data-jp-theme-light=false], .vscode-dark, [theme=dark]) .jailbreak-replay {color-scheme:dark}
</style>"""


class Replay:
    """One game, from a `Record` or from a file of them. It displays itself in a notebook.

    Args:
        number: which game of a file: 1 is the first, and -1 the last.
        seat: whose view to show, by default that of the seat to move. The page can change it.
        all_hands: show every hand instead.
        policy: a policy, or its name, whose opinion of each decision the page shows.
        review: search for the decisions that cost most, which takes up to a minute. The page
            shows them with each seat's outlook, and the attribute `review` holds them.
        allow_pickle, network: as for `jailbreak_agents.load`, if `policy` is a path.
    """

    def __init__(
        self,
        record: Record | str | os.PathLike[str],
        number: int = 1,
        *,
        seat: int | None = None,
        all_hands: bool = False,
        policy: Any = None,
        review: bool = False,
        allow_pickle: bool = False,
        network: Any = None,
    ) -> None:
        if isinstance(record, str | os.PathLike):
            record = read_one(record, number)
        elif not isinstance(record, Record):
            raise ValueError(f"a replay needs a Record or a file's path, not {brief(record)}")
        self.record, last_seat = record, record.options["num_players"] - 1
        self._view = MOVER if seat is None else str(check_integer("seat", seat, 0, last_seat))
        if check_flag("all_hands", all_hands):
            self._view = ALL_HANDS
        self._player = None
        if policy is not None:
            spec = find_spec(record.game)
            self._player = load_singly(policy, spec, 0, allow_pickle=allow_pickle, network=network)
        self._moments = moments_of(record)
        self.review = review_game(record) if check_flag("review", review) else None

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """A page that loads nothing else. It holds every view, and so every hand."""
        write_atomically(path, self._page())

    def save_gif(
        self,
        path: str | os.PathLike[str],
        *,
        theme: str = "light",
        first: int = 0,
        last: int | None = None,
    ) -> None:
        """The table after each number of moves from `first` to `last`, and after each new deal."""
        check_choice("theme", theme, THEMES)
        moves = len(self.record.moves)
        first = check_integer("first", first, 0, moves)
        last = moves if last is None else check_integer("last", last, first, moves)
        if last - first >= MOST_FRAMES:
            raise ValueError(f"a GIF holds {MOST_FRAMES:,} frames: choose its first and last move")
        moments = [each for each in self._moments if first <= each.made <= last]
        write_gif(path, [each.picture(self._view, self.record.players) for each in moments], theme)

    @functools.cached_property
    def _opinions(self) -> list[Opinion]:
        if self._player is None:
            return []
        adviser = Adviser(self._player, 0)
        games = [moment.before for moment in self._moments if moment.before]
        try:
            return list(map(adviser.opinion, games, self.record.moves))
        finally:
            dismiss(self._player)

    def _page(self) -> str:
        name = self._player.name if self._player else ""
        return make_page(self.record, self._moments, self._view, name, self._opinions, self.review)

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook keep their keys and styles apart."""
        table = self._moments[0].picture(MOVER, []).drawing(narrow=True)
        height = table.height + (320 if self.review else 160)
        frame = (
            f'{_FOLLOW_THEME}<iframe class="jailbreak-replay" title="Replay" '
            f'sandbox="allow-scripts" srcdoc="{html.escape(self._page())}" '
            f'style="width:100%;height:{height}px;border:0"></iframe>'
        )
        words = ["Trust this notebook, or run this cell again, to see the replay.", self.review]
        return with_fallback(frame, "\n\n".join(map(str, filter(None, words))))

    def __repr__(self) -> str:
        return f"<Replay of {self.record!r}>"
