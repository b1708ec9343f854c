"""A recorded game, ready to watch."""

import html
import os
from typing import Any

from jailbreak_env.engine.policy import as_policy
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.pictures.picture import THEMES, Picture
from jailbreak_env.records import Record
from jailbreak_env.records.recorder import policy_name
from jailbreak_env.records.storage import read_one
from jailbreak_env.support.blame import describe_exception
from jailbreak_env.support.errors import brief, check_choice, check_flag, check_integer
from jailbreak_env.support.files import write_atomically
from jailbreak_experiments.replay.gif import write_gif
from jailbreak_experiments.replay.opinions import opinion
from jailbreak_experiments.replay.page import ALL_HANDS, MOVER, make_page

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
    """

    def __init__(
        self,
        record: Record | str | os.PathLike[str],
        number: int = 1,
        *,
        seat: int | None = None,
        all_hands: bool = False,
        policy: Any = None,
    ) -> None:
        if isinstance(record, str | os.PathLike):
            record = read_one(record, number)
        elif not isinstance(record, Record):
            raise ValueError(f"a replay needs a Record or a file's path, not {brief(record)}")
        self.record = record
        self._spec = find_spec(record.game)
        self._seats = range(record.options["num_players"])
        self._view = MOVER if seat is None else str(check_integer("seat", seat, 0, self._seats[-1]))
        if check_flag("all_hands", all_hands):
            self._view = ALL_HANDS
        self._policy = None if policy is None else as_policy(policy, self._spec)
        self._policy_name = "" if policy is None else policy_name(policy)
        self._games = list(record.games())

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
        """The table after each number of moves from `first` to `last`."""
        check_choice("theme", theme, THEMES)
        moves = len(self.record.moves)
        first = check_integer("first", first, 0, moves)
        last = moves if last is None else check_integer("last", last, first, moves)
        if last - first >= MOST_FRAMES:
            raise ValueError(f"a GIF holds {MOST_FRAMES:,} frames: choose its first and last move")
        games = self._games[first : last + 1]
        write_gif(path, [self._picture(game, self._view) for game in games], theme)

    def _picture(self, game: Any, view: str) -> Picture:
        if view == ALL_HANDS:
            return self._spec.picture(game.states[0], tuple(self._seats), self.record.players)
        seat = game.to_move if view == MOVER else int(view)
        return self._spec.picture(game.view(seat).states[0], (seat,), self.record.players)

    def _page(self) -> str:
        drawings = {
            view: [self._picture(game, view)._drawing() for game in self._games]
            for view in (*map(str, self._seats), ALL_HANDS)
        }
        moves = []
        for number, (game, name) in enumerate(zip(self._games, self.record.moves, strict=False), 1):
            moves.append({"seat": game.to_move, "name": name})
            if self._policy is not None:
                try:
                    moves[-1] |= opinion(self._policy, game, name)
                except Exception as error:
                    problem = f"at move {number}, {describe_exception(error)}"
                    raise ValueError(f"policy {self._policy_name}, {problem}") from error
        last_mover = self._games[-1].to_move
        return make_page(self.record, drawings, moves, last_mover, self._view, self._policy_name)

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook keep their keys and styles apart."""
        height = self._picture(self._games[0], MOVER)._drawing().height
        page = html.escape(self._page())
        height += 190 if self._policy is None else 370
        return (
            f'<div>{_FOLLOW_THEME}<iframe class="jailbreak-replay" title="Replay" '
            f'sandbox="allow-scripts" srcdoc="{page}" '
            f'style="width:100%;height:{height}px;border:0"></iframe></div>'
        )

    def __repr__(self) -> str:
        return f"<Replay of {self.record!r}>"
