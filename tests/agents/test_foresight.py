"""`champion-v2`: its table of hands, and its search of a turn."""

import itertools
import math
import pickle
import random

import numpy as np
import pytest

from jailbreak_agents import load
from jailbreak_agents.ladder.foresight import solitaire
from jailbreak_agents.ladder.names import SHIPPED
from jailbreak_env import Batch, Game, action_name

WEIGHTS = SHIPPED / "champion-v2.safetensors"


def test_the_table_knows_the_most_that_a_hand_can_shed_on_each_tunnel():
    rng = random.Random(0)
    for _ in range(100):
        hand = rng.sample([*range(1, 9)] * 4 + ["L"] * 3, rng.randint(1, 12))
        running = itertools.accumulate(hand.count(card) for card in [*range(1, 9), "L"])
        row = solitaire.solved_solitaire()[
            sum(math.comb(n + i, i + 1) for i, n in enumerate(running))
        ]
        for size in range(solitaire.SIZES):
            table = {"hands": [hand, [1]], "tunnel": [*range(1, size + 1)], "cell": [2, 3, 4, 5, 6]}
            game = Game.from_position({**table, "deck": [7, 8]}, copies=9, leaders=3)
            names = [action_name(action).split() for action in game.legal_actions()]
            shed = max((len(name) - 1 for name in names if name[0] == "play"), default=0)
            left = len(hand) - shed + (0 if shed == len(hand) else 1 if shed else 2)
            assert list(row[size * solitaire.OUTCOMES :][:2]) == [16 * left, 128 * (left > 0)]


@pytest.mark.parametrize(
    "options",
    [
        {"num_players": 4},
        {"num_players": 2, "cell_size": 1, "pass_on_empty_tunnel": True},
        {"num_players": 2, "hand_size": 40, "copies": 14, "leaders": 2, "cell_size": 16},
        {"num_players": 2, "hand_size": 7, "copies": 1, "leaders": 15},
        {"num_players": 5, "hand_size": 2, "highest_value": 2, "escapes_to_end": 4},
    ],
)
def test_it_values_every_legal_move_and_plays_the_best_without_seeing_hidden_cards(options):
    champion, wanderer = load("champion-v2"), load("random", seed=0)
    batch = Batch(16, seed=0, **options)
    batch.reset()
    for step in range(60):
        views = batch.views()
        moves, logits, _ = champion.score_movers(views.states)
        assert np.abs(logits).max() < 1e5
        assert np.array_equal(moves.actions, views.action_mask.nonzero()[1])
        assert np.array_equal(champion.act_batch(views), champion.assess_batch(views)[0].argmax(1))
        dealt = views[0].sample_game(step).states
        assert np.array_equal(champion.score_movers(dealt)[1], logits[: moves.starts[1]])
        batch.step((champion if step % 2 else wanderer).act_batch(views))


def test_it_finds_the_shot_after_which_it_escapes():
    table = {"hands": [[2, 5, 5, 5], [1, 3, 3, 6, 8, 8]], "tunnel": [3, 4], "deck": [8, 1, 6, 4]}
    game = Game.from_position({**table, "cell": [2, 2, 6, 7, 7]}, rounds=1)
    champion, made = load("champion-v2"), []
    while not game.is_over and game.to_move == 0:
        made.append(action_name(champion.act(game.view(0))))
        game.step(made[-1])
    assert made == ["shoot 2", "play 5 5 5"]


def test_a_pickle_leaves_the_table_behind():
    champion, view = load("champion-v2"), Game(seed=0).view(0)
    assert len(stored := pickle.dumps(champion)) < 2_000_000
    assert np.array_equal(pickle.loads(stored).assess(view)[0], champion.assess(view)[0])
