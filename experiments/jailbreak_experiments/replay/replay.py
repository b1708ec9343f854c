"""A recorded game, as a page to step through or as a GIF."""

import functools
import html
import os
from pathlib import Path
from typing import Protocol

from jailbreak_agents.entrants.registry import resolve
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.pictures import markup
from jailbreak_env.pictures.picture import THEMES
from jailbreak_env.records.record import UNFINISHED, Record
from jailbreak_env.records.storage import read_one
from jailbreak_env.support.errors import brief, check_choice, check_flag, check_integer
from jailbreak_env.support.files import PathLike
from jailbreak_env.support.outputs import write_output
from jailbreak_experiments.replay.gif import MOST_FRAMES, write_gif
from jailbreak_experiments.replay.moments import ALL_HANDS, MOVER, moments_of
from jailbreak_experiments.replay.opinions import Onlooker, Opinion, dismiss, single_player
from jailbreak_experiments.replay.page import render_page
from jailbreak_experiments.replay.review import review_game

PERSON = "person"  # in a record's `players`, the seat of whoever sat down to `play`

# A frame's colour scheme is the browser's, unless it is told that of JupyterLab, VS Code or Colab.
_FOLLOW_THEME = """<style>
:is([data-jp-theme-light=true], .vscode-light, [theme=light]) .jailbreak-replay {color-scheme:light}
:is([data-jp-theme-light=false], .vscode-dark, [theme=dark]) .jailbreak-replay {color-scheme:dark}
</style>"""


class Widget(Protocol):
    """What `play` returns."""

    @property
    def record(self) -> Record: ...


class Replay:
    """One game to watch. A notebook displays it as a page to step through.

    The page follows the seat to move, and offers every other view. But a game from `play` that is
    not over may yet go on, so by default it is shown only as its person saw it.

    Args:
        record: a `Record`, the path of a file of them, or the widget that `play` returned.
        number: which game of a file: 1 is the first, and -1 the last.
        seat: keep to what this seat saw. Opinions and the review are then of its moves alone.
        all_hands: open with every hand face up.
        policy: a policy, or its name or path, whose opinion of each decision the page shows.
        review: find the moves that lost most of the chance to win, and mark them on the page.
            That takes some seconds, and is for 1 A.M. Jailbreak only.
        allow_pickle: let `policy` be a Stable-Baselines3 zip, which can run any code.
        network: the class of the network, if `policy` is a run that trained one of your own.

    Attributes:
        record: the game.
        review: None, unless one was asked for. It prints as a table, and lists its `mistakes`.
    """

    def __init__(
        self,
        record: Record | PathLike | Widget,
        number: int = 1,
        *,
        seat: int | None = None,
        all_hands: bool = False,
        policy: object = None,
        review: bool = False,
        allow_pickle: bool = False,
        network: object = None,
    ) -> None:
        self.record, self._source = _open(record, number)
        self._spec = find_spec(self.record.game)
        self._seat = _only_seat(self.record, seat, check_flag("all_hands", all_hands))
        if self._seat is not None:
            self._view = str(self._seat)
        else:
            self._view = ALL_HANDS if all_hands else MOVER
        self._entrant = None
        if policy is not None:
            self._entrant = resolve(policy, self._spec, allow_pickle=allow_pickle, network=network)
        self._moments = moments_of(self.record)
        self.review = review_game(self.record, self._seat) if check_flag("review", review) else None

    def save_html(self, path: PathLike) -> None:
        """Write the page, as one file that loads nothing else.

        Args:
            path: the file to write. One that is in the way moves aside.
        """
        write_output(path, self._page())

    def save_gif(
        self, path: PathLike, *, theme: str = "light", first: int = 0, last: int | None = None
    ) -> None:
        """Write an animation, with a frame after each move and after each new deal.

        Args:
            path: the file to write. One that is in the way moves aside.
            theme: "light" or "dark".
            first: start after this many moves.
            last: end after this many moves; by default, at the end of the game.
        """
        check_choice("theme", theme, THEMES)
        moves = len(self.record.moves)
        first = check_integer("first", first, 0, moves)
        last = moves if last is None else check_integer("last", last, first, moves)
        if last - first >= MOST_FRAMES:
            raise ValueError(f"a GIF holds {MOST_FRAMES:,} frames: choose its first and last move")
        pictures = [
            self._spec.picture(*moment.seen(self._view), self.record.players)
            for moment in self._moments
            if first <= moment.moves_made <= last
        ]
        write_gif(path, pictures, theme)

    @functools.cached_property
    def _opinions(self) -> dict[int, Opinion]:
        """By the number of the move."""
        if self._entrant is None:
            return {}
        player = single_player(self._entrant, self._spec)
        onlooker = Onlooker(player, 0)
        try:
            return {
                moves_made + 1: onlooker.opinion(game, move)
                for game, moves_made, move in self._moments
                if move and self._seat in (None, game.to_move)
            }
        finally:
            dismiss(player)

    def _page(self) -> str:
        warnings = [
            self.review.warning if self.review else None,
            self._entrant.unlearned(self.record.options) if self._entrant else None,
        ]
        return render_page(
            self.record,
            self._moments,
            view=self._view,
            source=self._source,
            review=self.review,
            opinions=self._opinions,
            warnings=[warning for warning in warnings if warning],
        )

    def _repr_html_(self) -> str:
        """In a frame, so that the page and the notebook keep their keys and styles apart."""
        frame = (
            f'{_FOLLOW_THEME}<iframe class="jailbreak-replay" title="Replay" '
            f'sandbox="allow-scripts" srcdoc="{html.escape(self._page())}" '
            'style="width:100%;height:560px;border:0"></iframe>'
        )
        fallback = "Trust this notebook, or run this cell again, to see the replay."
        if self.review:
            fallback += f"\n\n{self.review}"
        return markup.with_fallback(frame, fallback)

    def __repr__(self) -> str:
        return f"<Replay of {self.record!r}>"


def _open(given: Record | PathLike | Widget, number: int) -> tuple[Record, str]:
    """The game, and its place in words if it comes from a file."""
    if isinstance(given, str | os.PathLike):
        record = read_one(given, number)
        place = number if number > 0 else f"{-number} from the end"
        return record, f"game {place} of {Path(given).name}"
    found = getattr(given, "record", given)
    if not isinstance(found, Record):
        raise ValueError(f"a replay needs a Record or a file's path, not {brief(given)}")
    return found, ""


def _only_seat(record: Record, seat: int | None, all_hands: bool) -> int | None:
    """The seat whose knowledge the replay keeps to, or None if it may show every hand."""
    if seat is not None:
        if all_hands:
            raise ValueError("one seat does not see all hands: ask for one or the other")
        return check_integer("seat", seat, 0, record.options["num_players"] - 1)
    if record.end == UNFINISHED and PERSON in record.players and not all_hands:
        return record.players.index(PERSON)
    return None
