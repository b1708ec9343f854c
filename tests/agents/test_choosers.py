"""Opponents that the play loop asks without Python play just as they do through it."""

import copy
import pickle
import random

import gymnasium
import numpy as np
import pytest

from jailbreak_agents import Mixture, load
from jailbreak_agents.ladder.heuristic import Heuristic
from jailbreak_env import IllegalActionError
from jailbreak_env.kernels.choosers import Chooser
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.one_am.state import STATE
from playing import ENV_ID


class InPython:
    def __init__(self, policy):
        self.policy = policy

    def act_batch(self, views):
        return self.policy.act_batch(views)


class OrderMatters:
    def __init__(self):
        self.rng = random.Random(0)

    def act(self, view):
        return self.rng.choice(view.legal_actions())


def played(opponents, games=3, midway=lambda env: env):
    env, rng, seen = gymnasium.make_vec(ENV_ID, games, opponents=opponents), random.Random(0), []
    _, info = env.reset(seed=0)
    for step in range(50):
        env = midway(env) if step == 10 else env
        actions = [rng.choice(np.flatnonzero(mask)) for mask in info["action_mask"]]
        observations, rewards, *_, info = env.step(actions)
        seen.append(observations.tobytes() + rewards.tobytes())
    return seen


@pytest.mark.parametrize("name", ["heuristic", "champion-v0", "champion-v1@sampled", "champion-v2"])
def test_the_games_are_the_same_and_python_is_hardly_asked(name, monkeypatch):
    policy, asked = load(name), []
    expected = played(InPython(policy))
    choose = type(policy)._choose
    monkeypatch.setattr(type(policy), "_choose", lambda *given: asked.append(1) or choose(*given))
    assert played(policy) == expected
    assert len(asked) < 5  # only when the log has to grow


@pytest.mark.parametrize("games", [1, 7, 100])
def test_the_others_are_asked_in_the_same_order(games):
    def table(policy):
        return [OrderMatters(), policy, Mixture([policy, "greedy", OrderMatters()])]

    assert played(table(Heuristic()), games) == played(table(InPython(Heuristic())), games)


def test_a_network_can_start_to_sample_during_a_game():
    policy = load("champion-v0")

    def flipped(opponent):
        policy.deterministic = True
        return played(opponent, midway=lambda env: setattr(policy, "deterministic", False) or env)

    assert flipped(policy) == flipped(InPython(policy)) != played("champion-v0")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_clone_plays_on(clone):
    assert played("champion-v0", midway=clone) == played("champion-v0")


def test_a_subclass_or_a_replaced_method_is_asked():
    class First(Heuristic):
        reads_history = False

        def act_batch(self, views):
            return views.action_mask.argmax(axis=1)

    patched = Heuristic()
    patched.act_batch = First().act_batch
    assert played(First()) == played(patched) == played(InPython(First()))


@kernel
def _probe(views, _seeds, actions, kept, fails):
    if fails:
        raise ValueError("from the kernel")
    kept[0] = views[0]
    actions[:] = -1


class Probe(Heuristic):
    reads_history = False

    def __init__(self, fails):
        super().__init__()
        self.kept = np.zeros(1, STATE)
        self.chooser = Chooser(_probe, self.kept, fails)

    def compiled_chooser(self):
        return self.chooser

    def act_batch(self, views):
        self.asked = views
        return np.full(len(views), -1)


def test_a_chooser_sees_only_a_view_and_its_faults_are_reported():
    probe = Probe(fails=False)
    with pytest.raises(IllegalActionError, match="Probe made an illegal move"):
        played(probe, games=1)
    assert probe.kept == probe.asked.states and not probe.kept["deck"].any()
    with pytest.raises(ValueError, match="from the kernel"):
        played(Probe(fails=True))
