"""Recording games while they are played."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, Self

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.moves import move_names
from jailbreak_env.records.record import FORFEITED, Record
from jailbreak_env.records.storage import append, check_appendable
from jailbreak_env.support.files import PathLike, real_path


class Recorder:
    """Adds one game after another to a file. It keeps no file open, so it can be pickled."""

    def __init__(self, path: PathLike) -> None:
        check_appendable(path)
        self._path = real_path(path)
        self._start: BaseGame | None = None
        self._players: Sequence[str] = ()

    def __deepcopy__(self, _memo: Any) -> Self:
        """The game in progress is the original's to record: a search's copies only imagine it."""
        twin = copy.copy(self)
        twin._start = None
        return twin

    def begin(self, game: BaseGame, players: Sequence[str] = ()) -> None:
        self._start, self._players = game.copy(), players

    def end(self, game: BaseGame) -> None:
        """Write the game as it stands now, once, unless it was left before its first move."""
        start, self._start = self._start, None
        if start is None:
            return
        moves = move_names(game.spec, game.log.of(0)[len(start.log.of(0)) :])
        if moves or game.is_over:
            record = Record.from_moves(start, moves, self._players)
            if game.states["forfeited"].item():
                record = dataclasses.replace(record, end=FORFEITED)
            append(self._path, record)
