"""Recording games while they are played."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.moves import move_names
from jailbreak_env.records.record import FORFEITED, Record
from jailbreak_env.records.storage import append, check_appendable
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import user_path


class Recorder:
    """Adds one game after another to a file. It keeps no file open, so it can be pickled."""

    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"record must be a file's path, not {brief(path)}")
        check_appendable(path)
        self._path = user_path(path).resolve()
        self._start: BaseGame | None = None
        self._players: Sequence[str] = ()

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
