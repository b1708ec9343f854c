"""`champion-v2`: its table of hands, its search of a turn, and its training."""

import itertools
import math
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
import torch

from jailbreak_agents import load
from jailbreak_agents.ladder.foresight import solitaire
from jailbreak_agents.ladder.foresight.planner import Planner
from jailbreak_agents.ladder.foresight.turn import make_mind
from jailbreak_agents.ladder.names import SHIPPED
from jailbreak_agents.networks.checkpoint import read_tensors
from jailbreak_agents.networks.modules import set_weights
from jailbreak_env import Batch, Game, action_name
from jailbreak_experiments import arena

WEIGHTS = SHIPPED / "champion-v2.safetensors"


def test_the_table_knows_the_most_that_a_hand_can_shed_on_each_tunnel():
    rng = random.Random(0)
    for _ in range(100):
        hand = rng.sample([*range(1, 9)] * 4 + ["L"] * 3, rng.randint(1, 12))
        running = itertools.accumulate(hand.count(card) for card in [*range(1, 9), "L"])
        row = solitaire.solitaire()[sum(math.comb(n + i, i + 1) for i, n in enumerate(running))]
        for size in range(solitaire.SIZES):
            table = {"hands": [hand, [1]], "tunnel": [*range(1, size + 1)], "cell": [2, 3, 4, 5, 6]}
            game = Game.from_position({**table, "deck": [7, 8]}, copies=9, leaders=3)
            names = [action_name(action).split() for action in game.legal_actions()]
            shed = max((len(name) - 1 for name in names if name[0] == "play"), default=0)
            left = len(hand) - shed + (0 if shed == len(hand) else 1 if shed else 2)
            assert list(row[size * solitaire.OUTCOMES :][:2]) == [16 * left, 128 * (left > 0)]


@pytest.mark.parametrize(
    "options",
    [
        {"num_players": 4},
        {"num_players": 2, "cell_size": 1, "pass_on_empty_tunnel": True},
        {"num_players": 2, "hand_size": 40, "copies": 14, "leaders": 2, "cell_size": 16},
        {"num_players": 2, "hand_size": 7, "copies": 1, "leaders": 15},
        {"num_players": 5, "hand_size": 2, "highest_value": 2, "escapes_to_end": 4},
    ],
)
def test_it_values_every_legal_move_and_plays_the_best_without_seeing_hidden_cards(options):
    champion, wanderer = load("champion-v2"), load("random", seed=0)
    batch = Batch(16, seed=0, **options)
    batch.reset()
    for step in range(60):
        views = batch.views()
        moves, logits, _ = champion.score_movers(views.states)
        assert np.abs(logits).max() < 1e5
        assert np.array_equal(moves.actions, views.action_mask.nonzero()[1])
        assert np.array_equal(champion.act_batch(views), champion.assess_batch(views)[0].argmax(1))
        dealt = views[0].sample_game(step).states
        assert np.array_equal(champion.score_movers(dealt)[1], logits[: moves.starts[1]])
        batch.step((champion if step % 2 else wanderer).act_batch(views))


def test_it_finds_the_shot_after_which_it_escapes():
    table = {"hands": [[2, 5, 5, 5], [1, 3, 3, 6, 8, 8]], "tunnel": [3, 4], "deck": [8, 1, 6, 4]}
    game = Game.from_position({**table, "cell": [2, 2, 6, 7, 7]}, rounds=1)
    champion, made = load("champion-v2"), []
    while not game.is_over and game.to_move == 0:
        made.append(action_name(champion.act(game.view(0))))
        game.step(made[-1])
    assert made == ["shoot 2", "play 5 5 5"]


def test_a_pickle_leaves_the_table_behind():
    champion, view = load("champion-v2"), Game(seed=0).view(0)
    assert len(stored := pickle.dumps(champion)) < 2_000_000
    assert np.array_equal(pickle.loads(stored).assess(view)[0], champion.assess(view)[0])


@pytest.fixture
def trainer(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "experiments")
    from champion_v2 import __main__ as trainer

    threads = torch.get_num_threads()
    yield trainer
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)


@pytest.mark.slow
def test_torch_and_the_kernels_agree_on_the_worth_of_an_ending(trainer):
    weights, network = read_tensors(WEIGHTS), trainer.Network()
    set_weights(network, weights)
    style = trainer.Style(0.1, 0, load("champion-v1")._network)
    turns = trainer.collect(3, 0, make_mind(weights, trainer.LEEWAYS), style, 2000)
    # A record of a turn's last decision has no draw to come, and so the worth that was chosen.
    stopped = turns[(turns["ending"][:, 0] == 1) & turns["hand"].any(axis=1)]
    worth = network({name: torch.from_numpy(stopped[name].copy()) for name in turns.dtype.names})
    assert len(stopped) > 100
    assert worth["worth"].detach().numpy() == pytest.approx(stopped["worth"], abs=5e-3)


@pytest.mark.slow
def test_training_learns_and_a_finished_run_stays_as_it_is(trainer, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "STEP", 512)
    monkeypatch.setattr(trainer, "BATCH", 128)
    out = tmp_path / "weights.safetensors"
    command = f"--turns 20000 --teachers-seats 50 --trust 10 10 --out {out}".split()
    trainer.main(command)
    saved = out.read_bytes()
    trainer.main(command)
    with pytest.raises(SystemExit, match="other settings"):
        trainer.main([*command, "--seed", "1"])
    out.with_suffix(".resume").unlink()
    with pytest.raises(SystemExit, match="exists"):
        trainer.main(command)
    assert out.read_bytes() == saved
    result = arena(Planner(read_tensors(out)), "greedy", players=2, deals=50, seed=0)
    assert result.results[0]["win_share"] > 0.9
