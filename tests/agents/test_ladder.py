import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import jailbreak_agents
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.ladder.shape_beliefs import pick_worlds
from jailbreak_env import Batch, Game, IllegalActionError, action_id, action_name
from jailbreak_env.engine.view import make_game
from jailbreak_experiments import arena

DATA = Path(__file__).parents[1] / "data"
RUNGS = [
    "random",
    "greedy",
    "heuristic",
    "search",
    "champion",
    "master",
    "champion-v1",
    "master-v1",
    "champion-v2",
    "master-v2",
    "champion-v3",
]
TABLE = {"cell": [2, 2, 6, 7, 7], "deck": [8, 3, 1, 6, 4]}


def share(first, second, players, deals, **options):
    result = arena(first, against=second, players=players, deals=deals, seed=5, **options)
    return result.results[0]["win_share"]


def mid_game(players, moves):
    game, greedy = Game(players, seed=players), jailbreak_agents.load("greedy", seed=0)
    for _ in range(moves):
        game.step(greedy.act(game.view(game.to_move)))
    return game


@pytest.mark.slow
@pytest.mark.parametrize(("players", "least"), [(2, 0.85), (4, 0.65)])
def test_heuristic_beats_greedy(players, least):
    assert share("heuristic", "greedy", players, 300) >= least


@pytest.mark.slow
@pytest.mark.parametrize("players", [2, 3, 4, 5])
def test_champion_beats_heuristic(players):
    assert share("champion", "heuristic", players, 150) > 1.2 / players


@pytest.mark.slow
@pytest.mark.parametrize("players", [2, 3, 4, 5])
def test_champion_v1_beats_v0(players):
    assert share("champion-v1", "champion-v0", players, 2000 // players) > 1.05 / players


@pytest.mark.slow
def test_champion_v3_beats_v2_with_two_players():
    assert share("champion-v3", "champion-v2", 2, 150) > 0.53


@pytest.mark.slow
def test_search_beats_heuristic_even_on_a_small_budget():
    search = jailbreak_agents.load("search")
    search.simulations = 300
    assert share(search, "heuristic", 2, 40) > 0.55


@pytest.mark.parametrize("name", RUNGS)
@pytest.mark.parametrize(("players", "moves"), [(2, 12), (5, 41)])
def test_a_move_depends_on_the_seed_and_on_no_hidden_card(name, players, moves):
    game = mid_game(players, moves)
    twin = game.view(game.to_move).sample_game(1)
    assert twin.position()["deck"] != game.position()["deck"]
    actions = {jailbreak_agents.load(name, seed=3).act(g.view(g.to_move)) for g in (game, twin)}
    assert len(actions) == 1
    assert actions <= set(game.legal_actions())


@pytest.mark.parametrize("name", RUNGS[2:])
def test_takes_an_escape(name):
    game = Game.from_position({"hands": [[3, "L", 5], [1, 8, 8, 5, 5]], **TABLE}, rounds=1)
    assert action_name(jailbreak_agents.load(name, seed=0).act(game.view(0))) == "play 3 4 5"


@pytest.mark.parametrize("name", ["search", "master", "master-v1", "master-v2"])
def test_search_blocks_a_hand_that_it_can_work_out(name):
    # The 8 was taken from the cell in the open. Only three cards keep it from being played.
    hands = [[1, 1, 1, 4, 4, 6], [8]]
    game = Game.from_position({"hands": hands, **TABLE, "known": [[], [8]]}, rounds=1)
    assert action_name(jailbreak_agents.load(name, seed=0).act(game.view(0))) == "play 1 1 1"


@pytest.mark.parametrize("name", RUNGS)
def test_every_rung_is_an_opponent_by_name_under_odd_options(name):
    options = {"rounds": 1, "hand_size": 5, "highest_value": 4, "copies": 6, "cell_size": 2}
    env = gymnasium.make("jailbreak_env/Jailbreak-v0", num_players=3, opponents=name, **options)
    _, info = env.reset(seed=1)
    done = False
    while not done:
        _, _, done, _, info = env.step(int(np.argmax(info["action_mask"])))
    assert env.unwrapped.game.is_over
    assert not info["illegal_action"]


@pytest.mark.parametrize("name", ["greedy", "heuristic", "champion"])
def test_only_the_movers_view_is_accepted(name):
    game, policy = Game(2, seed=0), jailbreak_agents.load(name)
    with pytest.raises(IllegalActionError, match="seat 1 has no move"):
        policy.act(game.view(1))
    with pytest.raises(TypeError, match="view"):
        policy.act(game)


@pytest.mark.parametrize("name", ["champion", "champion-v1"])
def test_the_champion_treats_a_mirrored_table_alike(name):
    def probabilities(flip):
        position = {"hands": [[1, 2, 2, 3, 7, "L"], [1, 8, 8]], "tunnel": [3, 4], **TABLE}
        for cards in [*position["hands"], position["tunnel"]]:
            cards[:] = map(flip, cards)
        position |= {key: [flip(card) for card in cards] for key, cards in TABLE.items()}
        chances, _ = jailbreak_agents.load(name).assess(Game.from_position(position).view(0))
        assert chances.sum() == pytest.approx(1)
        return np.sort(chances)

    mirrored = probabilities(lambda card: card if card == "L" else 9 - card)
    assert mirrored == pytest.approx(probabilities(lambda card: card), abs=1e-5)


@pytest.mark.slow
def test_the_champion_is_small_and_needs_no_torch():
    weights = Path(jailbreak_agents.__file__).parent / "weights"
    for each in weights.iterdir():
        most = 8_000_000 if each.name == "champion-v3" else 2_000_000
        assert sum(path.stat().st_size for path in [each, *each.rglob("*.*")]) < most
    program = (
        "import sys, jailbreak_env, jailbreak_agents;"
        "jailbreak_agents.load('master-v2').act(jailbreak_env.Game(seed=0).view(0));"
        "print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def first_round(name):
    game, policy = Game(2, seed=11, rounds=1), jailbreak_agents.load(name, seed=0)
    moves = []
    while not game.is_over:
        moves.append(action_name(policy.act(game.view(game.to_move))))
        game.step(moves[-1])
    return ", ".join(moves)


@pytest.mark.parametrize("name", RUNGS[2:])
def test_a_released_policy_is_frozen(name):
    release = name if "-v" in name else f"{name}-v0"
    frozen = json.loads((DATA / f"ladder-{release[-2:]}.json").read_text())
    assert first_round(name) == frozen[release]
    assert jailbreak_agents.load(name).digest == jailbreak_agents.load(release).digest


def test_the_masters_worlds_fit_the_view_and_are_nearer_the_real_hands():
    champion, real, uniform, likely = jailbreak_agents.load("champion"), [], [], []
    seeds = np.arange(20, dtype=np.uint64)
    for seed in range(30):
        game = Game(4, seed=seed, rounds=1)
        while sum(game.view(0).hand_sizes) > 30 and not game.is_over:
            game.step(champion.act(game.view(game.to_move)))
        view = game.view(game.to_move)
        worlds = pick_worlds(view.states, seeds, 64)
        twin = make_game(game.spec, worlds[:1], game.options).view(view.seat)
        assert twin.observation.tolist() == view.observation.tolist()
        # The number of different cards in a hand is none of the fitted features.
        real.append(np.count_nonzero(game.states["hands"]))
        likely.append(np.count_nonzero(worlds["hands"]) / len(seeds))
        uniform.append(np.count_nonzero(pick_worlds(view.states, seeds, 1)["hands"]) / len(seeds))
    assert abs(np.mean(likely) - np.mean(real)) < abs(np.mean(uniform) - np.mean(real))


def test_master_assesses_its_own_play_and_asking_changes_nothing():
    names = ("master", "master", "champion")
    master, unasked, champion = (jailbreak_agents.load(name, seed=0) for name in names)
    master.evaluations = unasked.evaluations = 1
    game, differences = Game(2, seed=2, rounds=1), 0
    while not game.is_over:
        view = game.view(game.to_move)
        probabilities, value = master.assess(view)
        action = master.act(view)
        assert action == unasked.act(view)
        assert probabilities[action] == probabilities.sum() == 1
        assert abs(value) < 1
        differences += action != champion.act(view)
        game.step(action)
    assert differences > 0


def test_a_digest_is_frozen_with_its_policy_and_follows_its_budget():
    digests = {name: jailbreak_agents.load(name).digest[:12] for name in RUNGS[2:]}
    assert list(digests.values()) == [
        "d46a0e16baa5",
        "7128d878ba2d",
        "03843e061ae2",
        "a80a12bc855e",
        "11ef0c871cd3",
        "8c582544f52a",
        "0a679bff1235",
        "8ba31541a8d0",
        "940288086f01",
    ]
    for name, budget in [("search", "simulations"), ("master", "evaluations"), ("master", "depth")]:
        policy = jailbreak_agents.load(name)
        setattr(policy, budget, 5)
        assert policy.digest[:12] != digests[name]


def test_a_master_that_reads_the_history_refuses_views_without_one():
    batch = Batch(2, num_players=2, seed=0)
    batch.reset()
    with pytest.raises(ValueError, match="keep no history"):
        jailbreak_agents.load("master-v1").act_batch(batch.views())


def test_a_master_values_its_candidates_for_a_list_of_views():
    master = jailbreak_agents.load("master-v1", seed=0)
    # In the last round, the run escapes and wins for certain.
    last = Game.from_position({"hands": [[3, "L", 5], [1, 8, 8, 5, 5]], **TABLE}, rounds=1)
    views = [last.view(0), Game(2, rounds=1, seed=0).view(0)]
    values, (chosen, expected) = master.move_values(views), master.assess_batch(views)
    alone = [jailbreak_agents.load("master-v1", seed=0).act(view) for view in views]
    assert chosen.argmax(axis=1).tolist() == alone
    assert expected.tolist() == values[chosen == 1].tolist()
    assert values[0, action_id("play 3 4 5")] == pytest.approx(1, abs=0.1)
    tried = np.flatnonzero(~np.isnan(values[1]))
    assert 1 < len(tried) <= 4 and set(tried) <= set(views[1].legal_actions())


def test_a_search_among_another_policy_asks_that_policy():
    view = Game(3, seed=0).view(0)

    def values_among(name):
        master = jailbreak_agents.load("master-v1", seed=0)
        master.others = name and resolve(name).player(view.spec)
        return np.nanmax(master.move_values(view))

    assert values_among("champion-v1") == values_among(None) < values_among("random")
