"""Our policies as OpenSpiel's solvers see them."""

import copy
import itertools

import numpy as np
import pytest

import jailbreak_agents
from jailbreak_env import IllegalActionError, action_id, action_name
from jailbreak_env.openspiel import as_policy, load_game
from openspiel_states import tiny, walk


def odds_by_name(state, policy):
    odds = as_policy(state.get_game(), policy).action_probabilities(state)
    assert list(odds) == state.legal_actions()
    return {action_name(action): chance for action, chance in odds.items() if chance}


def test_baselines_have_their_exact_distributions():
    state = tiny(1, 1, 2, 2, 1, 2, 2, "L", 1)
    largest = ["play 1 1", "play 2 2", "play 1 2"]
    assert odds_by_name(state, "greedy") == dict.fromkeys(largest, 1 / 3)
    assert odds_by_name(state, "random") == dict.fromkeys(["play 1", "play 2", *largest], 1 / 5)
    state.apply_action(action_id("play 1"))
    assert odds_by_name(state, "greedy") == {"draw deck": 0.5, "draw 1": 0.5}


def test_other_policies_must_be_deterministic_and_legal():
    state, turns = tiny(1, 1, 2, 2, 1, 2, 2, "L", 1), itertools.count()
    assert odds_by_name(state, lambda _, mask: mask.argmax()) == {"play 1": 1}
    with pytest.raises(ValueError, match="different moves"):
        odds_by_name(state, lambda *_: next(turns))
    with pytest.raises(IllegalActionError, match="'stop'"):
        odds_by_name(state, lambda *_: 175)


class Answers:
    def __init__(self, answer):
        self.act = answer


def test_a_policy_may_read_the_history_and_name_its_move():
    state = tiny(1, 1, 2, 2, 1, 2, 2, "L", 1, "play 2", "draw deck", 1, "stop")
    copying = Answers(lambda view: action_name(view.history[0].action))
    assert odds_by_name(state, copying) == {"play 2": 1}
    assert odds_by_name(state, Answers(lambda _: "play 1 L1")) == {"play 1 1": 1}
    with pytest.raises(IllegalActionError, match="only action ids"):
        odds_by_name(state, Answers(lambda _: "play L2"))


def test_a_policy_with_memory_or_no_real_probabilities_is_refused():
    state, policy = tiny(1, 1, 2, 2, 1, 2, 2, "L", 1), Answers(lambda _: 0)
    for probabilities in (np.zeros(176), np.full(176, np.nan), np.linspace(-1, 9, 176)):
        policy.assess = lambda _, given=probabilities: (given, 0.0)
        with pytest.raises(ValueError, match="assess gave no probabilities"):
            odds_by_name(state, policy)
    policy.new_game = lambda seat, seed: policy
    with pytest.raises(ValueError, match="has new_game"):
        as_policy(state.get_game(), policy)


def test_a_subclass_is_measured_by_its_own_moves():
    class Last(type(jailbreak_agents.load("champion"))):
        def act(self, view):
            return view.legal_actions()[-1]

    policy = copy.copy(jailbreak_agents.load("champion"))
    policy.__class__, policy.deterministic = Last, False
    assert odds_by_name(tiny(1, 1, 2, 2, 1, 2, 2, "L", 1), policy) == {"play 1 2": 1}


@pytest.mark.slow
def test_master_plays_its_own_moves_and_not_the_champions():
    game = load_game(2, rounds=1)
    master, champion = as_policy(game, "master"), jailbreak_agents.load("champion")
    for state in itertools.chain(walk(game, 0, "champion"), walk(game, 1, "champion")):
        if state.is_player_node():
            view, odds = state.view(state.current_player()), master.action_probabilities(state)
            if odds[champion.act(view)] == 0:
                assert odds[jailbreak_agents.load("master", seed=0).act(view)] == 1
                return
    pytest.fail("master never left the champion's play")
