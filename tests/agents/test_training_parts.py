"""The parts of the trainer whose mistakes would only make it learn a little worse."""

import functools
import itertools
from math import log

import numpy as np
import pytest
import torch

from jailbreak_agents.algorithms import PPO, Choices
from jailbreak_agents.algorithms.choices import check_choices
from jailbreak_agents.algorithms.games import Decisions, TrainingGames
from jailbreak_agents.algorithms.ranks import Ranks
from jailbreak_agents.algorithms.rollout import Minibatch, Rollout
from jailbreak_agents.features import basic, encoding
from jailbreak_agents.networks.checkpoint import Checkpoint
from jailbreak_agents.networks.inputs import NO_HISTORY, Design, input_arrays, pick_moves
from jailbreak_agents.networks.modules import Network, PolicyNetwork, as_inputs, weights_of
from jailbreak_agents.networks.optimizer import Optimizer, orthogonalised
from jailbreak_agents.nn import MOVE_FEATURES, MoveHead, network_inputs
from jailbreak_env import Batch, Game
from jailbreak_env.engine.policy import as_player
from jailbreak_env.one_am.game import SPEC

LOOKAHEAD = Design("lookahead")


def make_inputs(design, observations, masks, histories=NO_HISTORY):
    arrays, moves = input_arrays(design, observations, masks, histories)
    return as_inputs(arrays), moves


class Fixed(Network):
    def __init__(self, logits, values):
        super().__init__()
        self.outputs = logits, values

    def score_moves(self, inputs):
        return self.outputs


def learner(network, optimizer=None, games=None, rollout=None, kind=PPO, **settings):
    rng = np.random.default_rng(0)
    return kind(PPO.Settings.of(settings), network, optimizer, games, rollout, Ranks(), rng)


def loss_terms(logits, values, rows, entropy, **columns):
    """The parts of PPO's loss for two decisions, each of which took its first move."""
    terms = {}

    class Telling(PPO):
        record = staticmethod(terms.update)

    inputs = {"move_rows": torch.tensor(rows), "observation": torch.zeros(2, 1)}
    batch = Minibatch(inputs, actions=None, moves=torch.tensor([0, 2]), values=None, **columns)
    terms["loss"] = learner(Fixed(logits, values), kind=Telling, entropy=entropy).loss(batch)
    return terms


def played(steps, **options):
    batch, rng = Batch(40, seed=0, **options), np.random.default_rng(0)
    step = batch.reset()
    for _ in range(steps):
        step = batch.step((rng.random(step.action_mask.shape) * step.action_mask).argmax(axis=1))
    return batch, step


def test_the_loss_and_its_clipping():
    # Two decisions, with the probabilities (3/4, 1/4) and (1/2, 1/4, 1/4). Each took its first
    # move, at 1/2 and 5/11: ratios of 1.5 and 1.1. The advantages normalise to 1 and -1.
    logits = torch.tensor([3.0, 1, 4, 2, 2]).log().requires_grad_()
    terms = loss_terms(
        logits,
        torch.tensor([[0.0], [2]]),
        rows=[0, 0, 1, 1, 1],
        entropy=0.1,
        log_probs=torch.tensor([1 / 2, 5 / 11]).log(),
        advantages=torch.tensor([5.0, 1]),
        returns=torch.tensor([1.0, 0]),
    )
    entropy = (0.75 * log(4 / 3) + 0.25 * log(4) + 0.5 * log(2) + 0.5 * log(4)) / 2
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {
            "policy_loss": -(1.2 - 1.1) / 2,
            "value_loss": (1 + 4) / 2,
            "entropy": entropy,
            "loss": -0.05 + 2.5 - 0.1 * entropy,
            "approx_kl": (0.5 - log(1.5) + 0.1 - log(1.1)) / 2,
        },
        abs=1e-6,
    )
    terms["policy_loss"].backward()  # the first is clipped; the second is 0.55 (chosen - p)
    assert logits.grad.tolist() == pytest.approx([0, 0, 0.275, -0.1375, -0.1375], abs=1e-6)


def test_a_bad_move_is_clipped_from_below_and_each_value_head_has_its_own_error():
    # Both moves were taken at 1/2, and now have 1/2 and 1/4. The advantages are 1 and -1.
    terms = loss_terms(
        torch.tensor([1.0, 1, 1, 3]).log(),
        torch.tensor([[1.0, 2], [3, 0]]),
        rows=[0, 0, 1, 1],
        entropy=0,
        log_probs=torch.tensor([0.5, 0.5]).log(),
        advantages=torch.tensor([1.0, -1]),
        returns=torch.zeros(2),
    )
    assert terms["policy_loss"].item() == pytest.approx(-(1 - 0.8) / 2)
    assert terms["value_loss"].item() == (1 + 9) / 2 + (4 + 0) / 2


def test_advantages_come_from_the_critic_that_sees_the_hands():
    class Informed(Network):
        def score_moves(self, inputs):
            return torch.zeros(len(inputs["move_rows"])), torch.tensor([[1.0, 2]] * 4)

    settings = PPO.Settings.of({"players": 2, "games": 4, "critic_sees_hands": True})
    games, rollout = TrainingGames(settings, Design(), None, 0, "cpu"), Rollout(3, 4, 2, "cpu")
    learner(Informed(), None, games, rollout).collect()
    assert rollout.values.tolist() == [[2] * 4] * 3


def test_muon_keeps_a_matrixs_directions_and_evens_their_sizes():
    left, right = (np.linalg.qr(np.random.default_rng(n).normal(size=(n, 5)))[0] for n in (9, 6))
    evened = orthogonalised(torch.tensor(left * [30, 10, 5, 2, 1] @ right.T)).numpy()
    assert left.T @ evened @ right == pytest.approx(np.eye(5), abs=0.13)


def stored_rollout(design, device):
    rollout, steps = Rollout(2, 40, 4, torch.device(device)), []
    for step in range(2):
        seen = played(3 + step)[1]
        inputs, moves = make_inputs(design, seen.observation, seen.action_mask, NO_HISTORY)
        last_legal = Choices(moves.actions[moves.starts[1:] - 1], np.zeros(40))
        decisions = Decisions(inputs, moves, seen.to_move, None)
        rollout.store(step, decisions, check_choices(last_legal, 40))
        steps.append(seen)
    rollout._tensors = {name: tensor.to(device) for name, tensor in rollout._tensors.items()}
    return rollout, steps


def test_a_minibatch_holds_its_decisions_inputs_and_moves():
    rollout, steps = stored_rollout(LOOKAHEAD, "cpu")
    group = np.array([79, 3, 41, 0])
    (batch,) = rollout.minibatches(np.arange(80, dtype=np.float32).reshape(2, 40), [group])
    observations = np.concatenate([step.observation for step in steps])[group]
    masks = np.concatenate([step.action_mask for step in steps])[group]
    expected, _ = make_inputs(LOOKAHEAD, observations, masks, NO_HISTORY)
    torch.testing.assert_close(batch.inputs, expected)
    last_legal = [np.flatnonzero(mask)[-1] for mask in masks]
    assert (
        batch.inputs["move_actions"][batch.moves].tolist() == batch.actions.tolist() == last_legal
    )
    assert batch.advantages.tolist() == group.tolist()


@pytest.mark.parametrize("design", [Design(), Design("basic"), LOOKAHEAD])
def test_the_update_never_reads_its_device(design, monkeypatch):
    # A "meta" tensor has no data, so any copy to the host or any CPU kernel would raise.
    monkeypatch.setattr(torch.optim, "Adam", lambda groups, **_: torch.optim.SGD(groups))
    rollout, _ = stored_rollout(design, "meta")
    network = PolicyNetwork(SPEC, design, [8], [8]).to("meta")
    batches = rollout.minibatches(rollout.values, [np.arange(50), np.arange(50, 80)])
    optimizer = Optimizer(network, network.hidden_matrices())
    optimizer.max_grad_norm = 1
    learner(network, optimizer).update(batches)
    assert all(parameter.grad.is_meta for parameter in network.parameters())


@pytest.mark.parametrize(
    "design",
    [
        Design(),
        Design("basic", mirror=True),
        Design("lookahead", mirror=True, history=3),
    ],
)
def test_the_kernels_and_torch_run_the_same_network(design):
    torch.manual_seed(0)
    network, (batch, step) = PolicyNetwork(SPEC, design, [70, 9], [16, 8]), played(30, history=3)
    for parameter in network.parameters():
        parameter.data.normal_(std=0.2)
    history = step.history if design.history else NO_HISTORY
    inputs, moves = make_inputs(design, step.observation, step.action_mask, history)
    logits, values = network(inputs)
    policy = Checkpoint(SPEC, design, weights_of(network), {}).policy()
    assert as_player(policy, SPEC).assesses_batches
    probabilities, same_values = policy.assess_batch(batch.views())
    expected = logits.softmax(1)[moves.rows, inputs["move_actions"]].tolist()
    assert probabilities[moves.rows, moves.actions] == pytest.approx(expected, abs=1e-5)
    assert same_values == pytest.approx(values.tolist(), abs=1e-4)
    assert (policy.act_batch(batch.views()) == probabilities.argmax(axis=1)).all()


def test_the_move_head_is_a_dot_product_with_its_gradient():
    inputs, head = network_inputs(played(9)[0].views()), MoveHead(6)
    hidden, weights = torch.randn(40, 6), torch.randn(40, 176)
    dense = torch.zeros(40, 176, inputs["move_features"].shape[1])
    dense[inputs["action_mask"]] = inputs["move_features"]
    expected = torch.einsum("naf,nf->na", dense, hidden @ head.weight.T + head.bias)
    found = head(hidden, inputs)
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(each, head.weight, weights) for each in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


def test_moves_are_sampled_by_their_softmax():
    logits = np.log(np.tile(np.array([0.2, 0.5, 0.3], np.float32), 1000)) + 7
    picks = pick_moves(logits, np.arange(0, 3001, 3), (np.arange(1000) + 0.5) / 1000)
    assert np.bincount(picks % 3).tolist() == [200, 500, 300]


def test_the_mirror_is_a_symmetry_of_the_rules():
    def flip(cards):
        if isinstance(cards, list):
            return [flip(card) for card in cards]
        return cards if cards == "L" else 9 - cards

    batch, _ = played(23)
    for index in range(batch.num_envs):
        game = batch.game(index)
        position = game.position()
        for key in ("hands", "cell", "deck", "tunnel", "tunnel_leaders", "known"):
            position[key] = flip(position[key])
        view, twin = game.view(game.to_move), Game.from_position(position).view(game.to_move)
        assert (view.observation[encoding.MIRRORED_OBSERVATION] == twin.observation).all()
        assert (view.action_mask[encoding.MIRRORED_ACTIONS] == twin.action_mask).all()
        if index < 10:
            game = Game.from_position(game.position())
            other, action = Game.from_position(position), game.legal_actions()[-1]
            game.step(action), other.step(encoding.MIRRORED_ACTIONS[action])
            event = game.view(view.seat).history_array(1)[0]
            assert (event[encoding.MIRRORED_EVENT] == other.view(view.seat).history_array(1)).all()


@functools.cache
def fewest_groups(hand):
    """By trying every set and run that holds the lowest card."""
    if not any(hand):
        return 0
    low = next(card for card, count in enumerate(hand) if count)
    rests = [(*hand[:low], left, *hand[low + 1 :]) for left in range(hand[low])]
    for high in itertools.takewhile(lambda card: hand[card], range(low + 1, 8)):
        rests.append(tuple(n - (low <= card <= high) for card, n in enumerate(hand)))
    return 1 + min(map(fewest_groups, rests))


def largest_group(counts):
    *numbered, leaders = counts
    spans = itertools.combinations(range(9), 2)
    runs = [high - low for low, high in spans if numbered[low:high].count(0) <= leaders]
    return max(max(numbered) + leaders, *runs)


def test_move_features_describe_the_hand_that_the_rules_leave():
    batch, step = played(9, num_players=2, hand_size=8, leaders=5)
    older, _ = make_inputs(Design("basic"), step.observation, step.action_mask, NO_HISTORY)
    inputs, checked, cards = network_inputs(batch.views()), 0, [*range(1, 9), "L"]
    released = basic.MOVE.structs(older["move_features"].numpy())
    moves = zip(inputs["move_rows"].tolist(), inputs["move_actions"].tolist(), strict=True)
    for (row, action), old, new in zip(moves, released, inputs["move_features"], strict=True):
        game = batch.game(row)
        game.step(action)
        view = game.view(step.to_move[row])
        if action == 165 or view.round > 1:  # a card from the deck cannot be foreseen
            continue
        new = {name: new[columns].tolist() for name, columns in MOVE_FEATURES.items()}
        counts = [view.hand.count(card) for card in cards]
        groups, largest = fewest_groups(tuple(counts[:8])), largest_group(counts)
        assert old["hand_at_least"].sum(axis=1).tolist() == np.minimum(counts, 4).tolist()
        assert old["groups"].sum() == sum(new["groups"]) == min(groups, 6)
        assert new["shape"][-1] == largest / 2
        if view.to_move == view.seat and view.phase not in ("turn", "after_shot"):
            drawn = [
                [n + (c == card) for c, n in zip(cards, counts, strict=True)]
                for card in {*view.cell}
            ]
            changes = [fewest_groups(tuple(hand[:8])) - groups for hand in drawn]
            gain = max(map(largest_group, drawn)) - largest
            fitting = sum(change <= 0 for change in changes)
            assert new["cell_draw"][:5] == [
                min(changes) < 0,
                fitting > 0,
                fitting / 2,
                gain > 0,
                gain > 1,
            ]
            checked += 1
    assert checked > 100
