"""The afterstate learner: what it sees, what a round pays it, and the runs that it makes."""

import json
import math

import numpy as np
import pytest
import torch

from jailbreak_agents import load, selfplay
from jailbreak_agents.algorithms import PPO, TD
from jailbreak_agents.algorithms.games import TrainingGames
from jailbreak_agents.features import afterstates
from jailbreak_agents.features.prospects import round_rewards, win_chances, win_rewards
from jailbreak_agents.networks.checkpoint import Checkpoint, load_checkpoint
from jailbreak_agents.networks.inputs import NO_HISTORY, Design, input_arrays
from jailbreak_agents.networks.modules import AfterstateNetwork, as_inputs, weights_of
from jailbreak_env import Batch, Game, action_id
from jailbreak_env.engine.policy import as_player
from jailbreak_env.one_am.game import SPEC
from jailbreak_experiments import arena
from playing import pick

AFTER = Design("afterstates")
SMALL = {"games": 8, "rollout": 16, "steps": 256, "eval_deals": 1, "progress": False}


def played(steps, **options):
    batch, rng = Batch(40, seed=0, **options), np.random.default_rng(0)
    step = batch.reset()
    for _ in range(steps):
        step = batch.step(pick(step.action_mask, rng))
    return batch, step


def test_an_afterstate_is_the_table_that_the_rules_leave():
    batch, step = played(10, num_players=3, hand_size=9, leaders=5)
    inputs, moves = input_arrays(AFTER, step.observation, step.action_mask, NO_HISTORY)
    described = afterstates.MOVE.structs(inputs["move_features"])
    phases, cards = set(), [*range(1, 9), "L"]
    for row, action, after in zip(moves.rows, moves.actions, described, strict=True):
        game, seat = batch.game(row), step.to_move[row]
        before = game.view(seat)
        game.step(action)
        view = game.view(seat)
        hand = before.hand if action == action_id("draw deck") else view.hand
        assert after["hand_at_least"].sum(axis=1).tolist() == [min(hand.count(c), 4) for c in cards]
        assert after["deck_card"] == (len(hand) < len(view.hand))
        assert after["tunnel_size"].sum() == len(view.tunnel)
        assert after["stock"] * 16 == view.deck_size + len(view.cell)
        seen = SPEC.observation.structs(view.observation[None])[0]
        assert after["phase"].tolist() == seen["phase"].tolist()
        assert after["tunnel_shots"].tolist() == seen["tunnel_shots"].tolist()
        if game.to_move == seat:  # else the cell has been refilled
            in_cell = [min(view.cell.count(card), 2) for card in cards]
            assert after["cell_at_least"].sum(axis=1).tolist() == in_cell
        phases.add(view.phase)
    assert len(phases) == 6


@pytest.mark.parametrize("history", [0, 3])
def test_the_kernels_and_torch_give_the_same_values(history):
    torch.manual_seed(0)
    design = Design("afterstates", mirror=True, history=history)
    network, (batch, step) = AfterstateNetwork(SPEC, design, [70], [80, 8]), played(30, history=3)
    for parameter in network.parameters():
        parameter.data.normal_(std=0.1)
    events = step.history if history else NO_HISTORY
    inputs, moves = input_arrays(design, step.observation, step.action_mask, events)
    values = np.full(step.action_mask.shape, -np.inf)
    values[moves.rows, moves.actions] = network.score_moves(as_inputs(inputs))[0].tolist()
    policy = Checkpoint(SPEC, design, weights_of(network), {}).policy()
    assert policy.assess_batch(batch.views())[1] == pytest.approx(values.max(axis=1), abs=1e-5)
    assert policy.move_values(inputs) == pytest.approx(values[moves.rows, moves.actions], abs=1e-5)
    chosen = values[range(40), policy.act_batch(batch.views())]
    assert chosen == pytest.approx(values.max(axis=1), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("temperature", "least", "most"), [(1e-3, 0, 0.01), (100, 0.5, 1)])
def test_the_temperature_decides_how_often_the_best_move_is_passed_over(
    temperature, least, most, tmp_path
):
    passed_over = []

    class Watched(TD):
        def after_update(self):
            passed_over.append(np.mean(self.rollout.values < self.rollout.bootstraps - 1e-3))

    given = {"temperature": temperature, "players": 2, **SMALL}
    selfplay(tmp_path, algorithm=Watched, warm_start="champion-v1", **given)
    assert least <= passed_over[0] <= most


def test_chances_are_exact_after_the_last_round_and_a_softmax_before():
    totals = np.array([[4, 9, 4], [10, 5, 15]])
    odds = np.array([1 / math.e, 1, math.e**-2])  # five points, with four rounds of 2.5 to come
    expected = np.array([[0.5, 0, 0.5], odds / odds.sum()])
    assert win_chances(totals, np.array([0, 4])) == pytest.approx(expected)


def test_a_round_pays_its_margin_or_what_it_does_for_the_win():
    before, last = np.array([[0, 6]]), np.array([0])
    lost, narrowly_won = np.array([[5, 6]]), np.array([[7, 6]])
    assert round_rewards(before, lost, last, False) == pytest.approx(np.array([[-5, 5]]) / 12)
    # Seat 1 wins both rounds. Only the second wins it the game.
    pays = [round_rewards(before, after, last, True)[0, 1] for after in (lost, narrowly_won)]
    before_it = 1 / (1 + math.exp(6 / 2.5))
    gains = (np.array([0, 1]) - before_it) / (math.sqrt(before_it * (1 - before_it)) / 2 * 12 / 2.5)
    assert pays == pytest.approx(2 / 3 * gains + 1 / 3 * np.array([5, 7]) / 12)
    # With many rounds to come, a point is a point.
    far = round_rewards(0 * before, np.array([[0, 3]]), np.array([99]), True)
    assert far == pytest.approx(np.array([[3, -3]]) / 12, rel=0.01)


def test_a_value_is_shown_as_the_reward_for_winning():
    game = Game(2, rounds=1, seed=0)
    # At even odds in the last round, a sure win gains half of the game, or five points.
    shown = [win_rewards(game.states, np.array([value / 12]))[0] for value in (0, 2.5, 5, -40)]
    assert shown == pytest.approx([0, 0.5, 1, -1])


@pytest.mark.parametrize("opponent", [None, "greedy"])
def test_each_round_is_an_episode_that_pays_its_own_margin(opponent):
    given = {"algorithm": "td", "players": 3, "games": 6, "options": {"hand_size": 8, "rounds": 2}}
    settings, rng = TD.Settings.of(given), np.random.default_rng(0)
    by_round, whole = (
        TrainingGames(settings, design, opponent and as_player(opponent, SPEC, seed=0), 1, "cpu")
        for design in (AFTER, Design())
    )
    rounds, games = np.zeros((2, 6), int)
    for _ in range(400):
        actions = pick(whole.observe()[0]["action_mask"].numpy(), rng)
        (rewards, ended, _), (expected, over, _) = by_round.step(actions), whole.step(actions)
        assert rewards == pytest.approx(expected, abs=1e-6)
        rounds, games = rounds + ended, games + over
        assert (rounds[over] == 2 * games[over]).all()
    assert games.min() >= 2


def test_every_game_begins_at_even_odds_with_all_its_rounds_to_come():
    given = {"players": 2, "games": 1, "options": {"hand_size": 5, "rounds": 2}}
    by_round, margins = (
        TrainingGames(PPO.Settings.of(given | {"reward": reward}), design, None, 1, "cpu")
        for reward, design in [("win", AFTER), ("margin", Design())]
    )
    rng, first_rounds = np.random.default_rng(0), 0
    while first_rounds < 4:
        actions = pick(margins.observe()[0]["action_mask"].numpy(), rng)
        (paid, ended, _), (margin, over, _) = by_round.step(actions), margins.step(actions)
        if ended[0] and not over[0]:
            gain = 1 / (1 + np.exp(-12 * margin / 2.5)) - 1 / 2
            assert paid == pytest.approx(2 / 3 * gain * 4 * 2.5 * 2**0.5 / 12 + margin / 3)
            first_rounds += 1


@pytest.mark.slow
def test_td_learns(tmp_path):
    given = {"players": 2, "steps": 150_000, "games": 128, "eval_deals": 1, "progress": False}
    run = selfplay(tmp_path, algorithm="td", options={"rounds": 1}, **given)
    assert arena(run, "greedy", players=2, deals=100, progress=False).results[0]["win_share"] > 0.8


@pytest.mark.slow
def test_a_td_run_reproduces_and_resumes(tmp_path):
    given = {"algorithm": "td", "reward": "win", "history": 2, **SMALL}
    first, twin = (selfplay(tmp_path / name, **given).policy for name in "ab")
    assert first.digest == twin.digest
    resumed = selfplay(tmp_path / "a", resume=True, steps=512, progress=False)
    assert (resumed.steps, resumed.policy.reward) == (512, "win")
    assert resumed.policy.digest != first.digest


def test_a_warm_start_takes_the_champions_algorithm(tmp_path):
    selfplay(tmp_path, warm_start="champion-v1", **SMALL)
    started = load_checkpoint(tmp_path / "checkpoints" / "000000000000")
    assert started.policy().digest == load("champion-v1").digest
    stored = json.loads(next(tmp_path.glob("checkpoints/*256/checkpoint.json")).read_text())
    assert (stored["settings"]["algorithm"], stored["settings"]["gae_lambda"]) == ("td", 0.5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"algorithm": "dqn"}, "algorithm must be"),
        ({"algorithm": "td", "game": "hunt"}, "Hunt has no afterstates"),
        ({"algorithm": "td", "reward": lambda end: end.totals}, "reward function: use ppo"),
        ({"algorithm": "td", "move_features": False}, "td needs move_features"),
        ({"algorithm": "td", "entropy": 0.1}, "only ppo reads entropy"),
        ({"temperature": 0.1}, "only td reads temperature"),
        ({"algorithm": "ppo", "warm_start": "champion-v1"}, "leave out --algorithm"),
    ],
)
def test_what_td_cannot_do_is_refused_before_anything_is_written(given, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        selfplay(tmp_path / "run", **SMALL, **given)
    assert not (tmp_path / "run").exists()
