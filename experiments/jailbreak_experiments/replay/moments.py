"""A record as the tables that a viewer steps through."""

from typing import Any, NamedTuple

from jailbreak_env.engine.game import before_deal
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.records import Record

MOVER, ALL_HANDS = "mover", "all"  # the other views are seat numbers


class Moment(NamedTuple):
    game: Any
    made: int  # moves so far
    before: Any = None  # the game before the move that led here; None for the start or a deal

    def picture(self, view: str, names: list[str]) -> Picture:
        game = self.game
        if view == ALL_HANDS:
            return game.spec.picture(game.states[0], tuple(range(game.num_players)), names)
        seat = game.to_move if view == MOVER else int(view)
        return game.spec.picture(game.view(seat).states[0], (seat,), names)


def moments_of(record: Record) -> list[Moment]:
    """The start and the table after each move. A round's last move is followed by the next deal."""
    games = list(record.games())
    moments = [Moment(games[0], 0)]
    for made, move in enumerate(record.moves, 1):
        before, after = games[made - 1 : made + 1]
        if final := before_deal(before, move):
            moments += [Moment(final, made, before), Moment(after, made)]
        else:
            moments.append(Moment(after, made, before))
    return moments
