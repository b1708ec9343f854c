"""Each recipe runs briefly. Its environments and the arena raise at any illegal move."""

import ast
import importlib
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from jailbreak_agents import load, sample_worlds
from jailbreak_env import Game, action_id, action_name

pytestmark = pytest.mark.slow

RECIPES = Path(__file__).parents[2] / "experiments" / "recipes"
BRIEFLY = ["--steps", "1000", "--deals", "4"]


def recipe(name):
    return runpy.run_path(str(RECIPES / f"{name}.py"))


@pytest.fixture
def updates(monkeypatch):
    """For each step of an Adam optimiser, whether it moved the weights and left them finite."""
    found, step = [], torch.optim.Adam.step

    def watched(self, *arguments, **keywords):
        weights = [weight for group in self.param_groups for weight in group["params"]]
        before = torch.nn.utils.parameters_to_vector(weights)
        result = step(self, *arguments, **keywords)
        after = torch.nn.utils.parameters_to_vector(weights)
        found.append(bool(after.isfinite().all() and (after != before).any()))
        return result

    monkeypatch.setattr(torch.optim.Adam, "step", watched)
    return found


@pytest.fixture
def without_ray(monkeypatch):
    """Starting Ray opens ports and looks for a cloud, so any attempt fails before it begins."""
    monkeypatch.setenv("RAY_ENABLE_AUTO_CONNECT", "0")
    ray, attempts = importlib.import_module("ray"), []

    def refuse(*arguments, **keywords):
        attempts.append(arguments)
        raise AssertionError("something tried to start Ray")

    monkeypatch.setattr("ray.init", refuse)
    monkeypatch.setattr("ray._private.worker.init", refuse)
    monkeypatch.setattr("ray._private.auto_init_hook.auto_init_ray", refuse)
    yield
    assert not attempts
    assert not ray.is_initialized()


def check_result(result):
    learner, greedy = result.results
    assert greedy["policy"] == "greedy"
    assert learner["win_share"] + greedy["win_share"] == pytest.approx(1)
    assert learner["margin"] == pytest.approx(greedy["mean_points"] - learner["mean_points"])


@pytest.mark.filterwarnings("ignore:PettingZoo in TorchRL is tested")
@pytest.mark.parametrize(
    "command",
    [
        "sb3_masked --start-method spawn",
        "sb3_unmasked",
        "torchrl_ppo",
        "tianshou_ppo",
    ],
)
def test_a_recipe_trains_and_enters_the_arena(command, updates):
    name, *flags = command.split()
    check_result(recipe(name)["main"]([*BRIEFLY, *flags]))
    assert len(updates) >= 16
    assert all(updates)


def test_a_recurrent_network_trains_by_self_play(tmp_path, updates):
    check_result(recipe("recurrent_selfplay")["main"]([*BRIEFLY, "--out", str(tmp_path)]))
    assert updates and all(updates)


def test_ppo_in_a_single_file_learns_and_saves_a_run(tmp_path):
    names = recipe("single_file_ppo")
    result = names["main"](["--steps", "50000", "--deals", "20", "--out", str(tmp_path / "run")])
    assert result.results[0]["mean_points"] < 17  # half of random play's
    saved = load(tmp_path / "run", network=names["Net"])
    assert (saved.training["seed"], saved.training["steps"]) == (0, 3 * 512 * 32)


def test_rllib_trains_without_starting_ray(without_ray, updates):
    check_result(recipe("rllib_ppo")["main"](BRIEFLY))
    assert len(updates) >= 16
    assert all(updates)


def test_rllib_credits_each_seat_with_its_own_margin(without_ray):
    names = recipe("rllib_ppo")
    runner = names["MultiAgentEnvRunner"](names["make_config"](0))
    margins = []
    for episode in runner.sample(num_episodes=8):
        seats = [episode.agent_episodes[f"player_{seat}"] for seat in range(2)]
        first, second = (seat.get_infos(-1)["score"] for seat in seats)
        margins.append((second - first) / 12)
        assert [seat.get_return() for seat in seats] == pytest.approx([margins[-1], -margins[-1]])
    runner.stop()
    assert any(margins)


@pytest.mark.filterwarnings("ignore:.*The game is forfeited")
def test_pettingzoos_checks_pass_and_its_parallel_view_teaches(capsys):
    result = recipe("pettingzoo_tools")["main"](["--steps", "20000", "--deals", "20"])
    assert "Passed Parallel API test" in capsys.readouterr().out
    check_result(result)
    assert result.results[0]["mean_points"] < 17  # half of random play's


def test_ismcts_plays_from_both_seats():
    points = recipe("openspiel_ismcts")["main"](["--steps", "8", "--deals", "2"])
    assert points.shape == (2, 2)
    assert np.all(points.sum(axis=1) > 0)


def test_the_search_blocks_a_hand_that_it_can_work_out():
    # The 8 was taken from the cell in the open. Only three cards keep it from being played.
    table = {"hands": [[1, 1, 1, 4, 4, 6], [8]], "known": [[], [8]], "cell": [2, 2, 6, 7, 7]}
    view = Game.from_position({**table, "deck": [8, 3, 1, 6, 4]}, rounds=1).view(0)
    names = recipe("search")
    search, worlds = names["Search"]("champion-v0"), sample_worlds(view, 48)
    blocks, allows = (search.try_move(worlds, 0, action_id(m)) for m in ("play 1 1 1", "play 6"))
    assert allows <= -6 / 12 < blocks
    assert action_name(search.choose(view, 0)) == "play 1 1 1"
    assert names["main"](["--deals", "2"]).results[0]["games"] == 4


def test_the_study_of_hidden_cards_shows_its_search_the_hands_but_not_the_deck():
    names, game = runpy.run_path(str(RECIPES.parent / "hidden_cards.py")), Game(3, seed=0)
    worlds = names["TrueHands"](game).worlds(None, None, np.arange(4, dtype=np.uint64))
    assert (worlds["hands"] == game.states["hands"]).all()
    assert len({deck.tobytes() for deck in [*worlds["deck"], *game.states["deck"]]}) == 5
    assert [len(each) for each in names["main"](["--deals", "2"]).values()] == [2, 2, 2]


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.py")), ids=lambda path: path.stem)
def test_a_recipe_imports_only_public_names(path):
    modules = {"jailbreak_env", "jailbreak_agents", "jailbreak_agents.nn", "jailbreak_experiments"}
    modules |= {"jailbreak_env.wrappers", "jailbreak_env.openspiel", "jailbreak_env.jax"}
    modules |= {"jailbreak_env.language", "jailbreak_agents.algorithms", "jailbreak_agents.sb3"}
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            assert {a.name for a in node.names if a.name.startswith("jailbreak")} <= modules
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("jailbreak"):
            assert node.module in modules
            assert {a.name for a in node.names} <= {*importlib.import_module(node.module).__all__}
