"""What results are quoted against: version 0's deals and observations, `random` and `greedy`."""

import re
from collections import Counter
from pathlib import Path

import pytest

import jailbreak_agents
from golden import FOLDER, TRANSCRIPTS, transcript
from jailbreak_env import OBSERVATION_SLICES, Batch, action_name
from jailbreak_env.engine.play import Seats
from jailbreak_env.engine.policy import as_player
from playing import game_at, legal_names, moments


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_golden_transcript(name):
    assert transcript(*TRANSCRIPTS[name]) == (FOLDER / f"{name}.txt").read_text()


def test_the_slices_tile_the_observation():
    edges = [(part.start, part.stop) for part in OBSERVATION_SLICES.values()]
    assert [start for start, _ in edges] == [0] + [stop for _, stop in edges[:-1]]
    assert edges[-1][1] == 200


def greedy_choices(names):
    if "stop" in names:
        return {"stop"}
    if shots := {name for name in names if name.startswith("shoot")}:
        return shots
    if plays := {name for name in names if name.startswith("play")}:
        return {name for name in plays if len(name) == max(map(len, plays))}
    return names


@pytest.mark.parametrize("options", [{}, {"pass_on_empty_tunnel": True, "copies": 12}])
def test_greedy_keeps_to_its_definition(options):
    greedy = jailbreak_agents.load("greedy", seed=0)
    for seed in range(8):
        for game in moments(seed, **options):
            if not game.is_over:
                choice = action_name(greedy.act(game.view(game.to_move)))
                assert choice in greedy_choices(legal_names(game))


@pytest.mark.parametrize(
    ("name", "moves", "tunnel", "choices"),
    [
        ("greedy", [], [], ["play 3 3 3", "play 3 4 5", "play 4 5 6"]),
        ("greedy", [], [4], ["shoot 3", "shoot 4", "shoot 5"]),
        ("greedy", ["play 3"], [], ["draw deck", "draw 2", "draw 6", "draw 7"]),
        ("random", ["play 3", "draw 6"], [], ["draw deck", "draw 2", "draw 7", "stop"]),
    ],
)
def test_baselines_choose_uniformly(name, moves, tunnel, choices):
    view = game_at([[3, 3, 3, 4, 5, 6], [1]], *moves, tunnel=tunnel).view(0)
    policy, draws = jailbreak_agents.load(name, seed=1), 1200
    chosen = Counter(action_name(policy.act(view)) for _ in range(draws))
    assert set(chosen) == set(choices)
    assert list(chosen.values()) == pytest.approx([draws / len(choices)] * len(choices), abs=60)


# Measured on a separate prototype: points a seat, decisions a game, rounds ended by daybreak.
@pytest.mark.parametrize(
    ("name", "players", "points", "decisions", "daybreak"),
    [
        ("random", 2, 34.0, 68.0, 1),
        ("random", 3, 33.9, 93.2, 1),
        ("random", 4, 33.9, 118.7, 1),
        ("random", 5, 33.9, 144.0, 1),
        ("greedy", 2, 9.8, 106.4, 0.755),
        ("greedy", 3, 10.8, 144.3, 0.672),
        ("greedy", 4, 9.9, 198.1, 0.874),
        ("greedy", 5, 10.3, 239.6, 0.843),
    ],
)
def test_means_match_an_independent_engine(name, players, points, decisions, daybreak):
    games = 20_000
    batch = Batch(games, num_players=players, seed=0)
    batch.reset()
    tables = batch._games
    seats = Seats(tables, [as_player(name, tables.spec)])
    seats.fill(tables.rows, 0)
    made = seats.play()
    assert made / games == pytest.approx(decisions, abs=0.3)
    assert tables.states["scores"][:, :players].mean() == pytest.approx(points, abs=0.15)
    assert tables.states["daybreaks"].mean() / 3 == pytest.approx(daybreak, abs=0.008)


def test_the_manual_gives_each_slice():
    manual = (Path(__file__).parents[2] / "docs" / "environment.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| (\d+):(\d+) \|", manual, re.MULTILINE)
    assert {name: slice(int(start), int(stop)) for name, start, stop in rows} == OBSERVATION_SLICES
