"""`full_state=True`: a loss gets the true state, and a network that plays never does."""

import numpy as np
import pytest
import torch
from torch import nn

from jailbreak_agents import selfplay
from jailbreak_agents.algorithms import PPO, TD
from jailbreak_agents.algorithms.games import TrainingGames
from jailbreak_agents.networks.inputs import Design
from jailbreak_agents.nn import MoveHead
from jailbreak_env import OBSERVATION_SLICES, Batch
from playing import pick

pytestmark = pytest.mark.slow

SMALL = {"games": 8, "rollout": 16, "steps": 256, "eval_deals": 1, "progress": False}
SMALL |= {"players": 2, "eval_against": "greedy"}
HANDS, SEAT, DECK = slice(200, 236), slice(236, 241), slice(241, 369)


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(200, 4)
        self.policy = MoveHead(4)
        self.value = nn.Linear(4, 1)
        self.hands = nn.Linear(4, 36)

    def forward(self, inputs):
        hidden = self.trunk(inputs["observation"])
        return self.policy(hidden, inputs), self.value(hidden)[:, 0]

    def guess(self, inputs):
        return self.hands(self.trunk(inputs["observation"]))


@pytest.mark.parametrize(
    ("base", "given"),
    [
        (PPO, {"players": [2, 5]}),
        (PPO, {"network": Net, "mirror": True, "opponents": "greedy"}),
        (TD, {"move_layers": 8}),
    ],
)
def test_the_state_holds_the_very_cards_that_the_inputs_lack(base, given, tmp_path):
    batches = []

    class Watching(base):
        def loss(self, batch):
            batches.append(batch)
            return super().loss(batch)

    selfplay(tmp_path, algorithm=Watching, full_state=True, **SMALL | given)
    assert len(batches) == 2
    for batch in batches:
        assert torch.equal(batch.state[:, :200], batch.inputs["observation"])
        seen = {name: batch.state[:, columns] for name, columns in OBSERVATION_SLICES.items()}
        hands = 2 * batch.state[:, HANDS].reshape(-1, 4, 9)
        known = 2 * seen["known"].reshape(-1, 4, 9)
        deck = nn.functional.one_hot((8 * batch.state[:, DECK]).long(), 10).sum(1)[:, 1:]
        assert torch.equal(hands.sum(2), 8 * seen["hand_sizes"][:, 1:])
        assert torch.equal((hands - known).sum(1) + deck, 4 * seen["unseen"])


def test_the_mirror_turns_the_whole_state_or_none_of_it():
    settings = PPO.Settings.of({"players": 3, "games": 40, "full_state": True})
    true, mirrored = (
        TrainingGames(settings, Design(mirror=mirror), None, 0, "cpu").observe().state.numpy()
        for mirror in (False, True)
    )
    turned = (true != mirrored).any(axis=1)
    assert 10 < turned.sum() < 30
    true, mirrored = true[turned], mirrored[turned]
    cards = [7, 6, 5, 4, 3, 2, 1, 0, 8]
    assert (true[:, :9][:, cards] == mirrored[:, :9]).all()
    hands = true[:, HANDS].reshape(-1, 4, 9)
    assert (hands[:, :, cards] == mirrored[:, HANDS].reshape(-1, 4, 9)).all()
    assert (true[:, SEAT] == mirrored[:, SEAT]).all()
    in_deck = np.array([0, 8, 7, 6, 5, 4, 3, 2, 1, 9])
    assert (in_deck[(8 * true[:, DECK]).astype(int)] == 8 * mirrored[:, DECK]).all()


def test_a_network_gets_the_same_inputs_with_the_state_as_without(tmp_path):
    calls = []

    class Watched(Net):
        def forward(self, inputs):
            calls.append({name: tensor.clone() for name, tensor in inputs.items()})
            return super().forward(inputs)

    selfplay(tmp_path / "without", network=Watched, **SMALL)
    without = calls.copy()
    calls.clear()
    selfplay(tmp_path / "with", network=Watched, full_state=True, **SMALL)
    assert len(calls) > 32  # in its rollouts, its updates and its evaluations
    torch.testing.assert_close(calls, without, rtol=0, atol=0)


def test_the_critic_reads_the_states_hands_and_the_moves_do_not_depend_on_them(tmp_path):
    checked = []

    class Checking(PPO):
        def loss(self, batch):
            assert torch.equal(batch.inputs["hands"], batch.state[:, HANDS])
            logits, values = self.network(batch.inputs)
            other_hands = {"hands": batch.inputs["hands"].flip(0)}
            other_logits, other_values = self.network(batch.inputs | other_hands)
            checked.append(torch.equal(logits, other_logits) and (values != other_values).any())
            return super().loss(batch)

    selfplay(tmp_path, algorithm=Checking, critic_sees_hands=True, **SMALL)
    assert checked == [True, True]


class Guesser(PPO):
    def loss(self, batch):
        error = self.module.guess(batch.inputs) - batch.state[:, HANDS]
        return super().loss(batch) + error.square().mean()


def test_a_loss_trains_a_head_of_the_users_module_on_the_hands(tmp_path):
    given = SMALL | {"steps": 1024, "batch_size": 16, "learning_rate": 0.02}
    run = selfplay(tmp_path, algorithm=Guesser, network=Net, full_state=True, **given)
    batch = Batch(100, num_players=2, full_state=True, seed=0)
    step = batch.step(pick(batch.reset().action_mask, np.random.default_rng(0)))
    guess = run.policy.module.guess({"observation": torch.from_numpy(step.observation)})
    cards_in_hands = 2 * guess.reshape(-1, 4, 9).sum(2).mean(0)
    assert cards_in_hands.tolist() == pytest.approx([12, 0, 0, 0], abs=3)


def test_without_the_setting_the_state_says_what_to_give(tmp_path):
    with pytest.raises(ValueError, match="state needs full_state=True"):
        selfplay(tmp_path, algorithm=Guesser, network=Net, **SMALL)
