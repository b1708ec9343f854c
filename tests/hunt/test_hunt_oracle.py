"""Whole games, move for move, against the naive rules."""

import numpy as np
import pytest

from hunt_games import cards_of
from hunt_oracle import PACK, Oracle, points
from jailbreak_env import hunt
from jailbreak_env.records import Record


@pytest.mark.slow
@pytest.mark.parametrize("players", range(2, 11))
def test_the_rules_agree_with_the_oracle_and_keep_all_52_cards(players):
    events = set()
    for seed in range(40):
        chance, start = np.random.default_rng([players, seed]), hunt.Game(players, seed=seed)
        eagerness, game, moves = (1, 0.9, 0.7, 1 / players)[seed % 4], start.copy(), []
        while not game.is_over:
            moves.append("hunt" if chance.random() < eagerness else "pass")
            game.step(moves[-1])

        oracle = Oracle(Record.from_moves(start, moves).deals)
        for move in moves:
            oracle.step(move)
            start.step(move)
            position, expected = start.position(), oracle.table()
            assert {key: position[key] for key in expected} == expected
            assert start.scores == [points(pile) for pile in oracle.prisons]
            assert cards_of(position) == sorted(PACK)
        events |= oracle.events
    assert events >= {"red jack", "gave", "took", "tie", "all passed"}
