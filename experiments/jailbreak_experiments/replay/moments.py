"""The tables that a replay steps through, and what each of its views shows of them."""

from typing import NamedTuple

import numpy as np

from jailbreak_env.engine.game import BaseGame, before_deal
from jailbreak_env.records.record import Record
from jailbreak_experiments.replay.wording import spelled

# A view is one of these two, or a seat's number as text.
MOVER = "mover"
ALL_HANDS = "all"


class Moment(NamedTuple):
    game: BaseGame
    moves_made: int
    move: str = ""  # the next, unless the round or the record ends here

    def seen(self, view: str) -> tuple[np.void, tuple[int, ...]]:
        """The state with all erased that a view hides, and the seats whose hands it shows."""
        if view == ALL_HANDS:
            return self.game.states[0], tuple(range(self.game.num_players))
        seat = self.game.to_move if view == MOVER else int(view)
        return self.game.view(seat).states[0], (seat,)


def moments_of(record: Record) -> list[Moment]:
    """The table before each move, at the end of each round, and at the end of the record."""
    *games, last = record.games()
    moments = []
    for moves_made, (game, move) in enumerate(zip(games, record.moves, strict=True)):
        moments.append(Moment(game, moves_made, spelled(game, move)))
        end_of_round = before_deal(game, move)
        if end_of_round:
            moments.append(Moment(end_of_round, moves_made + 1))
    return [*moments, Moment(last, len(games))]
