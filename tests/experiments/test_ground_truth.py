from pathlib import Path

import pytest
from open_spiel.python.algorithms.best_response import BestResponsePolicy

import jailbreak_agents
from jailbreak_env import PRESETS
from jailbreak_env.openspiel import as_policy, load_game
from jailbreak_experiments.ground_truth.__main__ import main

NETWORK = str(Path(__file__).parents[1] / "data" / "checkpoint-v1-selfplay")
SMALLER = {"hand_size": 2, "copies": 2, "leaders": 1, "highest_value": 3}


def run(capsys, *arguments, options=SMALLER):
    flags = [f"-o{name}={value}" for name, value in options.items()]
    with pytest.raises(SystemExit) as stop:
        main([*arguments, *flags])
    output = capsys.readouterr()
    if stop.value.code:
        return output.err
    rows = (line.rsplit(maxsplit=3) for line in output.out.splitlines()[2:])
    return {name: [float(figure) for figure in figures] for name, *figures in rows}


def directly(name):
    """OpenSpiel's Python best response on the registered game, with no copy of the tree."""
    game = load_game(**PRESETS["tiny"] | SMALLER)
    policy = jailbreak_agents.load(name.removesuffix("@sampled"))
    if name.endswith("@sampled"):
        policy.deterministic = False
    root, policy = game.new_initial_state(), as_policy(game, policy)
    seats = [12 * BestResponsePolicy(game, seat, policy).value(root) for seat in range(2)]
    return [sum(seats) / 2, *seats]


@pytest.mark.parametrize("name", ["greedy", f"{NETWORK}@sampled"], ids=["greedy", "network"])
def test_the_copied_tree_gives_the_games_own_values(capsys, name):
    assert run(capsys, name)[name] == pytest.approx(directly(name), abs=1e-4)


def test_cfr_approaches_an_equilibrium(capsys):
    rows = run(capsys, "random", "greedy", "cfr", NETWORK, "--iterations", "100")
    assert 0 <= rows["cfr"][0] < 0.002
    assert rows["random"][0] > rows["greedy"][0] > 10 * rows["cfr"][0]
    # No policy concedes less, in either seat, than an equilibrium does.
    for row in rows.values():
        assert all(mine > cfrs - 0.004 for mine, cfrs in zip(row, rows["cfr"], strict=True))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["greedy"], {"rounds": 3}, "too many to solve"),
        (["greedy"], {"num_players": 3, "hand_size": 2}, "needs 2 players"),
        (["greedy@sampled"], {}, "is for networks"),
        (["nobody"], {}, "unknown policy"),
    ],
)
def test_bad_input_is_refused_before_the_long_work(capsys, arguments, options, message):
    assert message in run(capsys, *arguments, options=options)
