"""A torch module that reads `network_inputs` plays anywhere, and `save_network` stores it."""

import json
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

from jailbreak_agents import load, save_network
from jailbreak_agents.nn import network_inputs
from jailbreak_env import Batch, Game
from jailbreak_experiments import arena, evaluate

STORED = Path(__file__).parents[1] / "data" / "checkpoint-v1-code"


class Net(nn.Module):
    def __init__(self, actions=176, slope=0.1, scale=1.0):
        super().__init__()
        self.trunk = nn.LazyLinear(2)
        self.act = nn.LeakyReLU(slope)
        self.policy = nn.Linear(2, actions)
        self.scale = scale

    def forward(self, inputs):
        hidden = self.act(self.trunk(inputs["observation"])) * self.scale
        return self.policy(hidden), hidden[:, 0]


class Remembering(Net):
    history = 2

    def forward(self, inputs):
        return super().forward({"observation": inputs["history"].flatten(1)})


class Noting(Net):
    """Keeps tensors with a gradient from each pass."""

    def forward(self, inputs):
        logits, values = super().forward(inputs)
        self.logits = logits
        self.losses = {"penalty": logits.square().mean()}
        return logits, values


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def views():
    batch = Batch(8, num_players=2, seed=0, history=2)
    batch.reset()
    for _ in range(9):
        batch.step(load("random", 0).act_batch(batch.views()))
    return batch.views()


def made(kind, views, **settings):
    module = kind(**settings)
    module(network_inputs(views, 2))  # gives the lazy layer its size
    return module


def likeliest(module, views):
    inputs = network_inputs(views, 2)
    return module(inputs)[0].masked_fill(~inputs["action_mask"], -torch.inf).argmax(1).tolist()


@pytest.mark.parametrize("kind", [Net, Remembering, Noting])
def test_a_module_and_its_checkpoint_play_its_likeliest_moves(kind, views, tmp_path):
    module = made(kind, views)
    save_network(tmp_path / "checkpoints" / "64", module, seed=np.int64(3), steps=64)
    for policy in (load(module), load(tmp_path, network=kind)):
        assert policy.act_batch(views).tolist() == likeliest(module, views)
    assert module.training


def test_notes_are_kept_as_json(views):
    module = made(Net, views)
    save_network("net", module, reward=np.float32(0.5), losses=torch.tensor([1, 2]))
    notes = json.loads(Path("net/checkpoint.json").read_text())
    assert (notes["reward"], notes["losses"]) == (0.5, [1, 2])
    with pytest.raises(ValueError, match="a note is kept as JSON"):
        save_network("other", module, kind=Net)


def test_a_policy_is_the_module_as_it_was_given(views):
    module = made(Net, views)
    policy = load(module)
    assert policy.digest == load(torch.compile(module, backend="eager")).digest
    module.policy.bias.data += 1
    assert load(module).digest != policy.digest
    assert load(module).digest == load(module).digest


def test_a_module_is_seated_in_either_game(views):
    module = made(Net, views)
    save_network("saved", module)
    few = {"against": "greedy", "players": 2, "deals": 4, "seed": 0, "network": Net}
    results = [arena(each, **few).results[0] for each in (module, "saved")]
    assert results[0]["mean_points"] == results[1]["mean_points"]
    env = gymnasium.make("jailbreak_env/Jailbreak-v0", opponents=module)
    assert env.step(env.reset(seed=0)[1]["action_mask"].argmax())[0].shape == (200,)

    hunt = Batch(1, game="hunt", history=2)
    hunt.reset()
    actions = hunt.views().action_mask.shape[1]
    assert arena(
        made(Net, hunt.views(), actions=actions), "random", game="hunt", players=2, deals=2
    ).results
    with pytest.raises(ValueError, match=rf"shapes \[n, {actions}\]"):
        arena(made(Net, hunt.views()), "random", game="hunt", players=2, deals=2)


def test_a_module_of_observation_and_mask_is_still_a_function():
    class Function(nn.Module):
        def forward(self, observation, mask):
            return int(mask.argmax())

    assert gymnasium.make("jailbreak_env/Jailbreak-v0", opponents=Function()).reset(seed=0)


def test_a_module_that_cannot_play_is_refused_before_anything_is_written(views):
    module = made(Remembering, views)
    module.history = 0
    with pytest.raises(ValueError, match=r"history=0.*KeyError: 'history'"):
        save_network("net", module)
    assert not Path("net").exists()


@pytest.mark.parametrize("setting", [{"slope": 0.2}, {"scale": 2.0}])
def test_stored_weights_play_only_with_their_settings_unless_vouched_for(setting, views):
    save_network("net", made(Net, views))
    other = Net(**setting)
    with pytest.raises(ValueError, match="is not the code") as refusal:
        load("net", network=other)
    other.digest = re.search("digest = '(.*)'", str(refusal.value))[1]
    assert load("net", network=other).digest == load("net", network=Net).digest


def test_a_number_that_training_changed_is_not_reset_in_silence(views):
    class WarmingUp(Net):
        def forward(self, inputs):
            self.scale += 1
            return super().forward(inputs)

    save_network("net", made(WarmingUp, views))
    with pytest.raises(ValueError, match="other numbers in its attributes"):
        load("net", network=WarmingUp)


def test_of_a_dict_of_settings_only_the_entries_that_the_code_reads_count(views):
    class Configured(Net):
        def __init__(self, **config):
            super().__init__()
            self.config = config

        def forward(self, inputs):
            return super().forward({"observation": inputs["observation"] * self.config["gain"]})

    save_network("net", made(Configured, views, gain=2, seed=0))
    assert load("net", network=Configured(gain=2, seed=1)).module.config["seed"] == 1
    with pytest.raises(ValueError, match="is not the code"):
        load("net", network=Configured(gain=3, seed=0))


def test_the_unit_of_a_modules_values_is_not_guessed(views):
    with pytest.raises(ValueError, match="seat 1 is not to move"):
        load(made(Net, views)).assess(Game(2, seed=0).view(1))


def test_a_stored_digest_of_code_still_finds_its_class():
    policy = load(STORED, network=[Remembering, Net])
    assert type(policy.module) is Net
    assert policy.act(Game(2, seed=0).view(0)) == policy.training["first_move"]


@pytest.mark.slow
def test_saved_runs_form_a_group_and_draw_a_curve(views):
    for seed in (0, 1):
        for steps in (10, 20):
            folder = f"runs/{seed}/checkpoints/{steps}"
            save_network(folder, made(Net, views), seed=seed, steps=steps)
    result = evaluate(groups={"mine": "runs/*"}, network=Net, players=2, deals=2)
    assert [point["steps"] for point in result.curves] == [10, 20]
