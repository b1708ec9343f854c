"""Exact exploitability, against OpenSpiel's solvers on the registered game."""

import sys
import types
from pathlib import Path

import pytest
from open_spiel.python.algorithms.best_response import BestResponsePolicy

import jailbreak_agents
from jailbreak_env import PRESETS
from jailbreak_env.openspiel import as_policy, load_game
from jailbreak_experiments import cli

pytestmark = pytest.mark.slow

NETWORK = str(Path(__file__).parents[1] / "data" / "checkpoint-v1-selfplay")
SEVEN_CARDS = {"hand_size": 2, "copies": 3, "leaders": 1}
TWO_ROUNDS = {"hand_size": 2, "copies": 3, "leaders": 0, "rounds": 2, "opener": "most_points"}


class Superstitious:
    """What it does depends on the order of earlier moves and draws, which no table shows."""

    def act(self, view):
        omen = sum(
            index * len(str(event)) + event.action for index, event in enumerate(view.history)
        )
        return view.legal_actions()[omen % len(view.legal_actions())]


class Remembering:
    def new_game(self, seat, seed):
        return Superstitious()


@pytest.fixture(autouse=True)
def bots(monkeypatch):
    module = types.SimpleNamespace(Superstitious=Superstitious, Remembering=Remembering)
    monkeypatch.setitem(sys.modules, "bots", module)


def run(capsys, *arguments, options=SEVEN_CARDS):
    flags = [f"-o{name}={value}" for name, value in options.items()]
    with pytest.raises(SystemExit) as stop:
        cli.main(["ground-truth", *arguments, *flags])
    output = capsys.readouterr()
    if stop.value.code:
        return output.err
    rows = (line.rsplit(maxsplit=3) for line in output.out.splitlines()[2:])
    return {name: [float(figure) for figure in figures] for name, *figures in rows}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (f"{NETWORK}@sampled", SEVEN_CARDS),
        ("bots:Superstitious", SEVEN_CARDS),
        ("bots:Superstitious", TWO_ROUNDS),
    ],
    ids=["network", "history", "two rounds"],
)
def test_best_responses_are_openspiels(capsys, name, options):
    game = load_game(**PRESETS["tiny"] | options)
    policy = jailbreak_agents.load(name.removesuffix("@sampled"))
    policy.deterministic = False
    root, policy = game.new_initial_state(), as_policy(game, policy)
    seats = [12 * BestResponsePolicy(game, seat, policy).value(root) for seat in range(2)]
    found = run(capsys, name, options=options)[name]
    assert found == pytest.approx([sum(seats) / 2, *seats], abs=1e-4)


def test_tiny_has_the_values_that_openspiels_compiled_solvers_gave(capsys):
    rows = run(capsys, "random", "greedy", "cfr", options={})
    assert rows == {
        "random": pytest.approx([2.544, 2.257, 2.831], abs=6e-4),
        "greedy": pytest.approx([1.390, 1.452, 1.329], abs=6e-4),
        "cfr": pytest.approx([0.073, 0.222, -0.077], abs=6e-4),
    }


def test_cfr_approaches_an_equilibrium(capsys):
    rows = run(capsys, "random", "greedy", "cfr", NETWORK, "--iterations", "200")
    assert 0 <= rows["cfr"][0] < 0.002
    # No policy concedes less, in either seat, than an equilibrium does.
    for row in rows.values():
        assert all(mine > cfrs - 0.004 for mine, cfrs in zip(row, rows["cfr"], strict=True))


def test_a_game_that_its_deal_decides_has_no_decisions(capsys):
    assert run(capsys, "random", "cfr", options={"hand_size": 1, "copies": 2, "leaders": 0}) == {
        "random": [0, 1, -1],  # the opener lays its only card
        "cfr": [0, 1, -1],
    }


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["greedy"], {"rounds": 3}, "too many to solve"),
        (["greedy"], {"copies": 14, "highest_value": 8, "hand_size": 40}, "too many to solve"),
        (["greedy"], {"num_players": 3, "hand_size": 2}, "needs 2 players"),
        (["greedy@sampled"], {}, "is for networks"),
        (["bots:Remembering"], {}, "has new_game"),
        (["nobody"], {}, "unknown policy"),
    ],
)
def test_bad_input_is_refused_before_the_long_work(capsys, arguments, options, message):
    assert message in run(capsys, *arguments, options=options)
