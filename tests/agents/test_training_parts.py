"""The parts of the trainer whose mistakes would only make it learn a little worse."""

import functools
import itertools

import numpy as np
import pytest
import torch

from jailbreak_agents.networks.features import MOVE
from jailbreak_agents.networks.inputs import aids_for, list_moves, pick_moves
from jailbreak_agents.networks.policy import NetworkPolicy
from jailbreak_agents.training.experience import advantages_by_seat
from jailbreak_agents.training.model import Model
from jailbreak_agents.training.settings import SelfPlaySettings
from jailbreak_agents.training.tensors import weights_of
from jailbreak_env import Batch, Game
from jailbreak_env.one_am.spec import SPEC


def played(steps, **options):
    batch, rng = Batch(40, seed=0, **options), np.random.default_rng(0)
    step = batch.reset()
    for _ in range(steps):
        step = batch.step((rng.random(step.action_mask.shape) * step.action_mask).argmax(axis=1))
    return batch, step


def test_advantages_follow_each_seats_own_decisions():
    seats = np.array([0, 1, 1, 0, 1, 0])[:, None]
    values = np.array([1, 2, 3, 4, 5, 6], np.float32)[:, None]
    rewards, ended = np.zeros((6, 1, 2), np.float32), np.zeros((6, 1), bool)
    rewards[1, 0], rewards[3, 0], ended[3] = (1, -1), (10, -10), True
    advantages, complete = advantages_by_seat(seats, values, rewards, ended, 0.5)
    # Seat 0: 10 - 4 = 6, then 1 + 4 - 1 + 6/2. Seat 1: -10 - 3 = -13, then -1 + 3 - 2 - 13/2.
    assert advantages[:4, 0].tolist() == [7, -6.5, -13, 6]
    assert complete[:, 0].tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize("move_features", [False, True])
def test_numpy_and_torch_run_the_same_network(move_features):
    torch.manual_seed(0)
    settings = SelfPlaySettings(move_features=move_features, mirror=False, move_layers=(16, 8))
    model, (_, step) = Model(settings), played(30)
    hands = np.zeros((40, 36), np.float32)
    logits, values = model(step.observation, hands, list_moves(step.action_mask))
    policy = NetworkPolicy(SPEC, model.design, weights_of(model))
    _, same_logits, hidden = policy.score(step.observation, step.action_mask)
    assert same_logits == pytest.approx(logits.detach().numpy(), abs=1e-5)
    assert policy.values(hidden) == pytest.approx(values[:, 0].detach().numpy(), abs=1e-4)


def test_moves_are_sampled_by_their_softmax():
    logits = np.log(np.tile(np.array([0.2, 0.5, 0.3], np.float32), 1000)) + 7
    picks = pick_moves(logits, np.arange(0, 3001, 3), (np.arange(1000) + 0.5) / 1000)
    assert np.bincount(picks % 3).tolist() == [200, 500, 300]


def test_the_mirror_is_a_symmetry_of_the_rules():
    def flip(cards):
        if isinstance(cards, list):
            return [flip(card) for card in cards]
        return cards if cards == "L" else 9 - cards

    mirror, (batch, _) = aids_for(SPEC, True, True).mirror, played(23)
    for index in range(batch.num_envs):
        game = batch.game(index)
        position = game.position()
        for key in ("hands", "cell", "deck", "tunnel", "tunnel_leaders", "known"):
            position[key] = flip(position[key])
        view, twin = game.view(game.to_move), Game.from_position(position).view(game.to_move)
        assert (view.observation[mirror.observation] == twin.observation).all()
        assert (view.action_mask[mirror.actions] == twin.action_mask).all()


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


def test_move_features_describe_the_hand_that_the_rules_leave():
    batch, step = played(9, num_players=2, hand_size=8)
    moves = list_moves(step.action_mask)
    features = MOVE.records(
        aids_for(SPEC, True, True).move_features.of(SPEC, step.observation, moves)
    )
    checked = 0
    for row, action, move in zip(moves.rows, moves.actions, features, strict=True):
        game = batch.game(row)
        game.step(action)
        view = game.view(step.to_move[row])
        if action != 165 and view.round == 1:  # a card from the deck cannot be foreseen
            counts = [view.hand.count(card) for card in [*range(1, 9), "L"]]
            assert move["hand_at_least"].sum(axis=1).tolist() == np.minimum(counts, 4).tolist()
            assert move["groups"].sum() == min(fewest_groups(tuple(counts[:8])), 6)
            checked += 1
    assert checked > 200
