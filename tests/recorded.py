"""What the tests of pictures, records, replay and play share."""

import contextlib
import json
import random
import resource

from jailbreak_env import Game
from jailbreak_env.records import Record
from playing import eager_action

# Seat 0 escapes in its second turn, and seat 1 is left with three cards.
POSITION = {
    "hands": [[3, 5, 7, "L"], [1, 1, 8, 8]],
    "cell": [2, 2, 6, 7, 7],
    "deck": [8, 3, 1, 6, 4],
}
MOVES = ["play 3 4 5", "draw 7", "stop", "play 1 1", "draw deck", "stop", "play 7 7"]
BLUNDER = "play 3"
SHORT = {"version": 1, "options": {"rounds": 1}, "position": POSITION, "moves": MOVES}


def short_record(players=(), rounds=1):
    return Record.from_moves(Game.from_position(POSITION, rounds=rounds), MOVES, players)


def blunder_record(other_card=8):
    """Seat 0 could escape at once, and lets seat 1 do so."""
    start = Game.from_position({**POSITION, "hands": [[3, 4, 5], [other_card]]}, rounds=1)
    return Record.from_moves(start, [BLUNDER, "draw deck", "stop", f"play {other_card}"])


def eager_record(players, seed, names=(), **options):
    start, rng, moves = Game(players, seed=seed, **options), random.Random(seed), []
    game = start.copy()
    while not game.is_over:
        moves.append(eager_action(game.legal_actions(), rng))
        game.step(moves[-1])
    return Record.from_moves(start, moves, names)


@contextlib.contextmanager
def full_disk(size):
    """No file can grow beyond so many bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def write_lines(path, *lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path
