import gymnasium
import numpy as np
import pytest

import jailbreak_agents
from hunt_games import PLAIN, moments, played
from hunt_oracle import PACK
from jailbreak_env import Game


def choice(game):
    return jailbreak_agents.load("odds").act(game.view(game.to_move))


def test_always_hunt_hunts_and_random_tosses_a_coin():
    eager, coin = jailbreak_agents.load("always-hunt"), jailbreak_agents.load("random", seed=0)
    views = [
        game.view(game.to_move)
        for seed in range(5)
        for game in moments(4, seed)
        if not game.is_over
    ]
    assert {eager.act(view) for view in views} == {1}
    assert 0.4 < np.mean([coin.act(view) for view in views]) < 0.6


def test_odds_hunts_with_nothing_to_lose():
    assert choice(played(hands="3C 4C", reserve="5C")) == 1


def test_odds_passes_against_a_black_ace_that_it_cannot_match():
    assert (
        choice(
            played("h", hands="AS 4C", reserve="5C", prisons=[[], ["AC", "AD", "AH", "JD", "JH"]])
        )
        == 0
    )


def test_odds_guards_a_full_prison_only_while_a_red_jack_is_unseen():
    rest = [card for card in PACK if card not in (*PLAIN[:12], "KC", "KH", "JH")]
    position = {"hands": "KC KH", "opener": 1}
    assert choice(played("p", **position, reserve="JH", prisons=[PLAIN[:12], rest])) == 0
    rest = [*(card for card in rest if card != "KS"), "JH"]
    assert choice(played("p", **position, reserve="KS", prisons=[PLAIN[:12], rest])) == 1


def test_odds_reads_no_face_down_card():
    """Seated as an opponent, a baseline runs on the real table and not on a view."""
    env = gymnasium.make("jailbreak_env/Hunt-v0", num_players=2, opponents="odds", seat=1).unwrapped
    choices = set()
    for game in (game for seed in range(4) for game in moments(2, seed)):
        position = game.position()
        if not game.is_over and position["to_move"] == position["opener"] == 0:
            env.reset(options={"position": position})
            assert env.game.view(1).has_card[0] == (choice(game) == 0)
            choices.add(choice(game))
    assert choices == {0, 1}


def test_hunts_baselines_refuse_the_main_game():
    with pytest.raises(ValueError, match=r"odds does not play 1 A\.M\. Jailbreak"):
        jailbreak_agents.load("odds").act(Game(seed=0).view(0))
