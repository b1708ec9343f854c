"""Recording games while they are played."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jailbreak_env.engine.game import BaseGame
from jailbreak_env.engine.games import CALLER, Tables
from jailbreak_env.engine.policy import Policy
from jailbreak_env.records.record import FORFEITED, UNFINISHED, Record
from jailbreak_env.records.storage import append, check_appendable
from jailbreak_env.support.errors import brief


class Recorder:
    """Adds one game after another to a file. It keeps no file open, so it can be pickled."""

    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"record must be a file's path, not {brief(path)}")
        check_appendable(path)
        self._path = Path(path).resolve()
        self.start: BaseGame | None = None
        self.moves: list[int | str] = []
        self._players: Sequence[str] = ()

    def begin(self, game: BaseGame, players: Sequence[str] = ()) -> None:
        self.start, self.moves, self._players = game.copy(), [], players

    def end(self, is_over: bool = False) -> None:
        """Write the game, unless it was left before its first move."""
        start, self.start = self.start, None
        if start is None or not (self.moves or is_over):
            return
        record = Record.from_moves(start, self.moves, self._players)
        if is_over and record.end == UNFINISHED:
            record = dataclasses.replace(record, end=FORFEITED)
        append(self._path, record)


class RecordedTable(Tables):
    """One game whose moves are noted, the opponents' included. It plays as `Tables` does."""

    def __init__(self, like: Tables, recorder: Recorder, sources: Sequence[Any]) -> None:
        """`sources` are the policies as the user gave them, which is how they are named."""
        super().__init__(like.spec, 1, like.options, like.payoff)
        self._recorder, self._names = recorder, [policy_name(source) for source in sources]

    def start(self, rows: np.ndarray, seeds: np.ndarray) -> None:
        self._recorder.end()
        super().start(rows, seeds)

    def step(self, rows: np.ndarray, actions: Any) -> None:
        super().step(rows, actions)
        if len(rows):
            self._recorder.moves.append(self.states["last_action"].item())

    def play(self, policies: Sequence[Policy], seating: np.ndarray) -> int:
        if self._recorder.start is None:
            names = ["learner" if i == CALLER else self._names[i] for i in seating[0]]
            self._recorder.begin(self.game(0), names)
        # One decision at a time: compiled baselines would make many moves unseen.
        decisions = 0
        while not self.states["is_over"][0]:
            index = seating[0, self.states["to_move"][0]]
            if index == CALLER:
                return decisions
            self._consult(policies[index], self.rows)
            decisions += 1
        self._recorder.end(is_over=True)
        return decisions


def policy_name(policy: Any) -> str:
    """What to call a policy, or the name or path that it was given by."""
    if isinstance(policy, str | os.PathLike):
        return str(policy)
    policy = getattr(policy, "function", policy)
    return str(getattr(policy, "name", getattr(policy, "__name__", type(policy).__name__)))
