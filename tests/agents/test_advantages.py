"""`advantages`, against figures worked out by hand and against the games' own scores."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from jailbreak_agents import advantages
from jailbreak_env import Batch
from playing import pick


def one_game():
    """Seats 0, 1, 1 and 0 play a game out, and the next one begins."""
    rewards = np.zeros((6, 1, 2))
    rewards[1, 0] = (1, -1)
    rewards[3, 0] = (10, -10)
    return {
        "seats": np.array([0, 1, 1, 0, 1, 0])[:, None],
        "values": np.array([1, 2, 3, 4, 5, 6])[:, None],
        "rewards": rewards,
        "terminated": np.arange(6)[:, None] == 3,
        "gae_lambda": 0.5,
    }


def usable_ones(gains, usable):
    assert not gains[~usable].any()
    return {step: gains[step, 0] for step in np.flatnonzero(usable)}


def test_advantages_follow_each_seats_own_decisions():
    # Seat 0: 10 - 4 = 6, then 1 + 4 - 1 + 6/2. Seat 1: -10 - 3 = -13, then -1 + 3 - 2 - 13/2.
    expected = {0: 7, 1: -6.5, 2: -13, 3: 6}
    assert usable_ones(*advantages(**one_game())) == expected
    as_in_cleanrl = {name: torch.tensor(each).float() for name, each in one_game().items()}
    assert usable_ones(*advantages(**as_in_cleanrl | {"gae_lambda": 0.5})) == expected


def test_the_last_values_stand_for_the_rest_of_a_truncated_game():
    given = one_game()
    given["truncated"] = given["terminated"]
    given["terminated"] = np.zeros((6, 1), bool)
    assert usable_ones(*advantages(**given)) == {0: 1 + 4 - 1, 1: -1 + 3 - 2}


def test_exploring_costs_the_earlier_moves_nothing():
    # The second move was worth 1 where the best was worth 5, and then earned 3.
    played = [[0], [0]], [[0], [1]], [[[0]], [[3]]], [[False], [True]]
    gains, _ = advantages(*played, gae_lambda=0.5, bootstraps=[[0], [5]])
    assert gains[:, 0].tolist() == [5 + (3 - 1) / 2, 3 - 1]


def test_with_a_lambda_of_one_a_return_is_the_movers_final_margin():
    batch = Batch(5, num_players=3, rounds=1, hand_size=4, seed=0)
    rng = np.random.default_rng(0)
    steps = [batch.reset()]
    for _ in range(150):
        steps.append(batch.step(pick(steps[-1].action_mask, rng)))
    seats = np.array([step.to_move for step in steps[:-1]])
    ended = np.array([step.terminated for step in steps[1:]])
    values = rng.normal(size=seats.shape)
    gains, usable = advantages(seats, values, [step.rewards for step in steps[1:]], ended, 1)

    decided = np.argwhere(np.logical_or.accumulate(ended[::-1])[::-1])
    assert len(decided) > 300
    for step, game in decided:
        points = steps[step + 1 + ended[step:, game].argmax()].scores[game]
        own = points[seats[step, game]]
        margin = ((points.sum() - own) / 2 - own) / 12
        assert usable[step, game]
        assert gains[step, game] + values[step, game] == pytest.approx(margin, abs=1e-4)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"rewards": np.zeros((6, 1))}, r"rewards must have the shape \[steps, games, players\]"),
        ({"values": np.zeros((7, 1))}, r"values must .* \[6, 1\] for these rewards, not \[7, 1\]"),
        ({"seats": np.full((6, 1), 2)}, "seats must be from 0 to 1"),
        ({"seats": np.full((6, 1), -1)}, "seats must be from 0 to 1"),
        ({"seats": np.full((6, 1), 0.5)}, "seats must be from 0 to 1"),
        ({"rewards": np.full((6, 1, 2), np.nan)}, "rewards must be finite"),
        ({"terminated": np.full((6, 1), 0.99)}, "terminated must hold only True and False"),
        ({"truncated": False}, "truncated must have the shape"),
        ({"values": torch.zeros(6, 1, requires_grad=True)}, "values must be an array .*detach"),
        ({"gae_lambda": 1.5}, "gae_lambda must be a number from 0 to 1"),
    ],
)
def test_wrong_input_is_refused(wrong, message):
    with pytest.raises(ValueError, match=message):
        advantages(**one_game() | wrong)


def test_neither_it_nor_the_algorithms_need_torch():
    code = (
        "import sys; sys.modules['torch'] = None\n"
        "import jailbreak_agents.algorithms\n"
        "assert jailbreak_agents.advantages([[0]], [[1]], [[[3, -3]]], [[True]])[0] == 2"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
