"""Policies and checkpoints that go wrong."""

import json
import shutil
import sys

import numpy as np
import pytest

from arena_tools import first_legal, jailbreak
from jailbreak_agents.registry import shipped_or_given
from jailbreak_env import Game, IllegalActionError
from jailbreak_experiments import PolicyError, arena


class Fragile:
    def act(self, view):
        if view.hand.count("L") == 2 and view.round == 2:
            raise KeyError("two leaders")
        return view.legal_actions()[0]


class FragileInBatches(Fragile):
    def act_batch(self, views):
        return [self.act(view) for view in views]


@pytest.mark.parametrize("policy", [Fragile(), FragileInBatches()])
def test_an_exception_comes_with_what_reproduces_it(policy):
    with pytest.raises(PolicyError, match=r"mine raised KeyError.*faults.py, line \d+") as caught:
        arena("greedy", policy, deals=640, seed=7, names=["greedy", "mine"], cell_size=3)
    fault = caught.value
    assert (fault.policy, fault.seed) == ("mine", 7)
    assert isinstance(fault.__cause__, KeyError)
    assert f"deal {fault.deal} of seed 7" in str(fault)
    printed = json.loads(str(fault).partition("position = ")[2])
    game = Game.from_position(printed, **fault.options)
    assert game.options["cell_size"] == 3
    with pytest.raises(KeyError, match="two leaders"):
        policy.act(game.view(game.to_move))


def test_an_illegal_move_comes_with_its_position():
    class Passer:
        def act(self, view):
            return 156 if view.round == 3 else view.legal_actions()[0]

    with pytest.raises(PolicyError, match="Passer made an illegal move: 'pass'") as caught:
        arena(Passer(), "greedy", deals=200)
    game = Game.from_position(caught.value.position)
    assert game.position()["round"] == 3
    with pytest.raises(IllegalActionError):
        game.step("pass")


@pytest.mark.parametrize("answer", [None, 1.0, True, "pass", -1, 176, 10**30, [0], np.zeros(2)])
def test_answers_that_are_not_actions(answer):
    with pytest.raises(PolicyError, match="<lambda> made an illegal move"):
        arena(lambda observation, mask: answer, "greedy", deals=4)


@pytest.mark.parametrize("answer", [None, [], np.zeros((1, 1), int), 3])
def test_batches_of_the_wrong_shape(answer):
    class Batched(Fragile):
        def act_batch(self, views):
            return answer

    with pytest.raises(PolicyError, match="Batched did not give one action a view"):
        arena(Batched(), "greedy", deals=4)


def test_a_policy_that_exits_is_a_fault():
    with pytest.raises(PolicyError, match="raised SystemExit"):
        arena(first_legal, lambda observation, mask: sys.exit(0), deals=2)


def test_damaged_and_foreign_checkpoints(tmp_path, capsys):
    def refusal(path, *words):
        assert jailbreak("arena", path, "random", "--deals", 2, *words) == 1
        return capsys.readouterr().err

    folder = shutil.copytree(shipped_or_given("champion"), tmp_path / "net")
    assert "another game" in refusal(folder, "--game", "hunt")
    description, weights = folder / "checkpoint.json", folder / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:1000])
    assert "truncated" in refusal(folder)
    description.write_text(description.read_text().replace("Jailbreak-v0", "Jailbreak-v9"))
    assert "another environment version" in refusal(folder)
    (tmp_path / "model.zip").write_bytes(b"PK")
    assert "--allow-pickle" in refusal(tmp_path / "model.zip")


def test_an_sb3_zip_plays_when_allowed(tmp_path):
    import gymnasium
    from sb3_contrib import MaskablePPO

    env = gymnasium.make("jailbreak_env/Jailbreak-v0", num_players=2)
    MaskablePPO("MlpPolicy", env, seed=0, device="cpu").save(tmp_path / "model.zip")
    result = arena(tmp_path / "model.zip", "heuristic", deals=4, rounds=1, allow_pickle=True)
    assert result.results[0]["margin"] < 0
