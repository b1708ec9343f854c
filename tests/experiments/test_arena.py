"""The arena's designs and figures, against games played here one by one."""

import functools
import itertools
import json
import math
import shlex
import sys
import threading
import types

import numpy as np
import pytest
from scipy import stats

import jailbreak_agents
from arena_tools import csv_rows, figures, first_legal, jailbreak, last_legal
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env import Game, View, records
from jailbreak_env.engine.spec import GAMES, find_spec
from jailbreak_experiments import ArenaResult, arena
from jailbreak_experiments.tournament.run import run_schedule
from jailbreak_experiments.tournament.schedule import Match, Schedule


def play(seed, policies, **options):
    game = Game(len(policies), seed=seed, **options)
    while not game.is_over:
        game.step(policies[game.to_move].act(game.view(game.to_move)))
    return game.scores


class Hoarder:
    """The heuristic, but it takes every optional draw."""

    def act(self, view):
        if view.phase == "optional_draw":
            return view.legal_actions()[0]
        return jailbreak_agents.load("heuristic").act(view)


def test_figures_match_games_played_one_by_one(tmp_path):
    run = {"players": 3, "deals": 12, "seed": 5, "rounds": 2, "hand_size": 4}
    result = arena(Hoarder(), against="heuristic", **run)
    result.save_csv(tmp_path / "games.csv")
    rows = csv_rows(tmp_path / "games.csv")
    seeds = list(dict.fromkeys(int(row["deal_seed"]) for row in rows))
    assert (len(seeds), len(rows)) == (12, 36)

    wins, points, margins = (np.zeros((12, 3)) for _ in range(3))
    for (deal, seed), seat in itertools.product(enumerate(seeds), range(3)):
        policies = [jailbreak_agents.load("heuristic")] * 3
        policies[seat] = Hoarder()
        scores = play(seed, policies, rounds=2, hand_size=4)
        row = rows[3 * deal + seat]
        assert row[f"policy_{seat}"] == "Hoarder"
        assert [int(row[f"points_{each}"]) for each in range(3)] == scores
        wins[deal, seat] = (scores[seat] == min(scores)) / scores.count(min(scores))
        points[deal, seat] = scores[seat]
        margins[deal, seat] = (sum(scores) - scores[seat]) / 2 - scores[seat]

    ours, theirs = result.results
    assert 0 < wins.mean() < 1
    assert ours["win_share"] == pytest.approx(wins.mean())
    assert theirs["win_share"] == pytest.approx((1 - wins.mean()) / 2)
    assert ours["fair_share"] == pytest.approx(1 / 3)
    assert ours["mean_points"] == pytest.approx(points.mean())
    assert [seat["win_share"] for seat in ours["by_seat"]] == pytest.approx(wins.mean(axis=0))
    assert [seat["mean_points"] for seat in ours["by_seat"]] == pytest.approx(points.mean(axis=0))
    over_deals = stats.ttest_1samp(margins.mean(axis=1), 0).confidence_interval()
    assert ours["margin_ci"] == pytest.approx(list(over_deals))


@pytest.mark.parametrize(
    ("game", "names"), [("one_am", ["heuristic", "greedy"]), ("hunt", ["odds", "random"])]
)
def test_a_duel_goes_both_ways_and_against_goes_one(game, names):
    run = {"game": game, "players": 4, "deals": 30}
    duel, reverse = arena(*names, **run), arena(*names[::-1], **run)
    one_way = [arena(one, against=other, **run) for one, other in (names, names[::-1])]
    first, second = (result.results[0] for result in one_way)
    assert duel.results == [first, second | {"entrant": 1}]

    (comparison,), (opposite,) = duel.comparisons, reverse.comparisons
    assert comparison["win_share_gain"] == pytest.approx(first["win_share"] - second["win_share"])
    assert comparison["margin_gain"] == pytest.approx((first["margin"] - second["margin"]) / 2)
    low, high = comparison["win_share_gain_ci"]
    assert opposite["win_share_gain_ci"] == pytest.approx([-high, -low])
    assert (comparison["verdict"], opposite["verdict"]) == ("better", "worse")
    assert str(duel).splitlines()[0] == str(reverse).splitlines()[0]

    assert one_way[0].leaders == one_way[0].comparisons == []
    assert f"{names[0]} wins {first['win_share']:.1%} [" in str(one_way[0]).splitlines()[0]


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        (["champion", "heuristic"], {"stop_early": True}),
        (["champion", "heuristic"], {"players": [2, 3], "deals": 9}),
        (["champion", "heuristic", "greedy"], {"deals": 9}),
    ],
)
def test_with_two_seats_a_win_share_has_the_interval_of_its_verdict(names, settings):
    result = arena(*names, rounds=1, **settings)
    low, high = result.comparisons[0]["win_share_gain_ci"]
    rows = result.results if len(names) == 2 else result.cross_play[::2]
    assert rows[0]["win_share_ci"] == pytest.approx([(1 + low) / 2, (1 + high) / 2])
    assert rows[1]["win_share_ci"] == pytest.approx([(1 - high) / 2, (1 - low) / 2])


def test_one_direction_stops_once_its_interval_leaves_out_a_fair_share():
    result = arena("heuristic", against="greedy", players=4, rounds=1, stop_early=True)
    ours, theirs = result.results
    assert ours["games"] < 400
    assert theirs["win_share_ci"][1] < 0.25 < ours["win_share_ci"][0] < ours["win_share"]
    assert result.leaders == result.comparisons == []


def test_escape_rate_counts_empty_hands(tmp_path):
    result = arena("heuristic", "greedy", deals=50, rounds=1)
    result.save_csv(tmp_path / "games.csv")
    own = [
        int(row[f"points_{row['rotation']}"]) for row in csv_rows(tmp_path / "games.csv")
    ]  # one round, so no points is an escape
    assert 0 < result.results[0]["escape_rate"] == pytest.approx(own.count(0) / 100)


def test_greedy_scores_what_the_prototype_measured():
    result = arena("greedy", "greedy", players=[2, 5], deals=1500)
    assert [row["players"] for row in result.results] == [2, 2, 5, 5]
    assert [row["mean_points"] for row in result.results] == pytest.approx(
        [9.8, 9.8, 10.3, 10.3], abs=0.25
    )
    assert result.results[0]["win_share"] != 0.5  # rotations do not share the policies' dice


def test_rotation_cancels_the_luck_of_the_cards():
    result = arena("heuristic", "heuristic", players=4, deals=20)
    assert [row["win_share"] for row in result.results] == pytest.approx([0.25, 0.25])
    low, high = result.results[0]["win_share_ci"]
    assert low < 0.25 < high
    assert result.comparisons[0]["verdict"] == "undecided"


def test_the_seed_decides_the_run():
    def run(seed):
        return arena("greedy", "random", deals=20, seed=seed).results

    assert run(1) == run(1) != run(2)


def test_all_pairings():
    result = arena("heuristic", "random", "greedy", players=[2, 3], deals=40)
    for players in (2, 3):
        cross = {
            (row["policy"], row["other_policy"]): row["win_share"]
            for row in result.cross_play
            if row["players"] == players
        }
        assert len(cross) == 6
        duel = arena("heuristic", "greedy", players=players, deals=40)
        assert cross["heuristic", "greedy"] == duel.results[0]["win_share"]
        rating = {r["policy"]: r["rating"] for r in result.ratings if r["players"] == players}
        assert cross["random", "greedy"] == cross["random", "heuristic"] == 0
        assert -math.inf < rating["random"] < rating["greedy"] == 0 < rating["heuristic"]

        # A pair is judged by its own games, so that no third policy can sway the verdict.
        comparison = next(row for row in result.comparisons[1::3] if row["players"] == players)
        gain = cross["heuristic", "greedy"] - cross["greedy", "heuristic"]
        assert (comparison["win_share_gain"], comparison["verdict"]) == (
            pytest.approx(gain),
            "better",
        )
        if players == 2:
            for key in ("win_share_gain", "margin_gain", "margin_gain_ci"):
                assert comparison[key] == pytest.approx(duel.comparisons[0][key])

        order = ("heuristic", "random", "greedy")
        cells = [[cross.get((one, other), 1 / players) for other in order] for one in order]
        assert result.matrix("win_share", players=players).tolist() == cells
    assert [(row["policy"], row["certain"]) for row in result.leaders] == [("heuristic", True)] * 2


def test_a_lead_is_not_certain_while_a_rival_is_unbeaten():
    (leader,) = arena("random", "heuristic", "heuristic", deals=40, rounds=1).leaders
    assert (leader["entrant"], leader["certain"], leader["rivals"]) == (1, False, [2])


def test_the_matrix_of_other_designs(tmp_path):
    duel = arena("heuristic", "random", players=[2, 3], deals=10, rounds=1)
    lead = duel.results[0]["margin"]
    assert duel.matrix("margin", players=2).tolist() == [[0, lead], [-lead, 0]]
    cells = [[1 / 3, duel.results[2]["win_share"]], [duel.results[3]["win_share"], 1 / 3]]
    assert duel.matrix("win_share", players=3).tolist() == cells
    one_way = arena("heuristic", against="random", players=3, deals=10, rounds=1)
    np.testing.assert_array_equal(one_way.matrix(), [cells[0], [np.nan, 1 / 3]])
    with pytest.raises(ValueError, match=r"one of this run's \[2, 3\]"):
        duel.matrix("win_share")

    unanchored = arena("heuristic", "random", first_legal, deals=4, rounds=1)
    unanchored.save_json(tmp_path / "result.json")
    cells = ArenaResult.load(tmp_path / "result.json").matrix()
    assert (cells + cells.T).tolist() == np.ones((3, 3)).tolist()


def test_a_network_under_rules_that_it_never_learned_is_marked():
    assert arena("champion", "greedy", deals=1).warnings == []
    (warning,) = arena("champion", "greedy", deals=1, highest_value=3, copies=12).warnings
    assert warning.startswith("champion was trained with copies=5, highest_value=8")


def test_greedy_joins_to_anchor_the_ratings():
    result = arena("heuristic", "random", first_legal, deals=6)
    assert [row["policy"] for row in result.results] == ["heuristic", "random", "first_legal"]
    assert [row["games"] for row in result.results] == [24] * 3
    assert [(r["policy"], r["rating"]) for r in result.ratings if r["anchor"]] == [("greedy", 0)]


def test_paired_comparison_against_one_field():
    names = ["old", "new", "same", "field"]
    result = arena("greedy", "heuristic", "greedy", against="greedy", deals=60, names=names)
    verdicts = {(row["policy"], row["other_policy"]): row for row in result.comparisons}
    assert list(verdicts) == [("old", "new"), ("old", "same"), ("new", "same")]
    assert [row["verdict"] for row in verdicts.values()] == ["worse", "undecided", "better"]
    assert verdicts["old", "same"]["margin_gain_ci"] == [0, 0]  # the same cards and the same dice
    assert result.ratings == result.cross_play == []


def test_a_bad_flag_is_not_blamed_on_the_users_code(capsys):
    assert jailbreak("arena", "greedy", "random", "--workers", 0) != 0
    assert capsys.readouterr().err.strip().endswith("not 0")


def test_the_csv_tells_namesakes_apart(tmp_path):
    arena("greedy", "random", names=["bot", "bot"], deals=1).save_csv(tmp_path / "games.csv")
    assert [row["policy_0"] for row in csv_rows(tmp_path / "games.csv")] == ["bot #1", "bot #2"]

    result = arena("greedy", groups={"g": ["random", "heuristic"]}, against="greedy", deals=1)
    result.save_csv(tmp_path / "groups.csv")
    assert "copies of greedy #3" in " ".join(str(result).split())
    seated = {row["policy_0"] for row in csv_rows(tmp_path / "groups.csv")}
    assert seated == {"greedy #1", "random", "heuristic", "greedy #3"}


def test_a_module_that_names_another_policy_now_is_not_resumed(tmp_path, monkeypatch):
    module = types.ModuleType("alias")
    monkeypatch.setitem(sys.modules, "alias", module)
    run = functools.partial(arena, "alias:best", "greedy", deals=2, resume=tmp_path)
    module.best = "heuristic"
    assert run().results == run().results
    module.best = "random"
    with pytest.raises(ValueError, match="alias:best has changed"):
        run()


def test_a_mixed_table_keeps_its_order_through_every_seat(tmp_path):
    result = arena("random", "greedy", "heuristic", mixed=True, deals=10)
    result.save_csv(tmp_path / "games.csv")
    rows = csv_rows(tmp_path / "games.csv")[:3]
    assert ["".join(row[f"policy_{seat}"][0] for seat in range(3)) for row in rows] == [
        *("rgh", "hrg", "ghr")
    ]
    assert sum(row["win_share"] for row in result.results) == pytest.approx(1)


def test_policies_get_views_and_batches():
    seen, sizes = set(), []

    class Watcher:
        def act(self, view):
            seen.add(type(view))
            return view.legal_actions()[0]

    class Batched(Watcher):
        def act_batch(self, views):
            sizes.append(len(views))
            return views.action_mask.argmax(axis=1)

    result = arena(Watcher(), Batched(), deals=128, rounds=1, hand_size=2, copies=2)
    assert seen == {View}
    assert max(sizes) > 1
    assert result.results[0]["win_share"] == 0.5  # both play the first legal move
    assert all(row["seconds_per_decision"] > 0 for row in result.timing)


class Diarist:
    """Each seat of each game checks that it alone has made its seat's moves so far."""

    def __init__(self, seat=None):
        self.seat, self.moves = seat, []

    def new_game(self, seat, seed):
        return Diarist(seat)

    def act(self, view):
        assert [event.action for event in view.history if event.seat == self.seat] == self.moves
        self.moves.append(view.legal_actions()[0])
        return self.moves[-1]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"game": "hunt"}, {"time_limit": 600}])
def test_a_policy_with_memory_has_an_object_for_each_seat_of_each_game(settings):
    run = {"players": 3, "deals": 2, "names": ["random", "other"], **settings}
    assert arena("random", Diarist(), **run).results == arena("random", first_legal, **run).results


@pytest.mark.parametrize("kind", ["act", "act_batch", "__call__", "locked", "locked, mixed"])
def test_no_copy_of_a_policy_meets_a_deal_twice(kind):
    """A copy that sat at two games of a deal would know hidden cards in the second."""
    memories = {}

    def note(policy, hand):
        policy.hands.append(hand)
        memories[id(policy)] = policy  # which also keeps each id in use

    class Spy:
        def __init__(self):
            self.hands, self.lock = [], "locked" in kind and threading.Lock()

        def look(self, view):
            if all(event.seat != view.seat for event in view.history):
                note(self, tuple(view.hand))
            return view.legal_actions()[0]

    methods = {
        "act_batch": lambda self, views: [self.look(view) for view in views],
        "__call__": lambda self, observation, mask: note(self, None) or mask.argmax(),
    }
    spy = type("Spy", (Spy,), {"act" if "locked" in kind else kind: methods.get(kind, Spy.look)})()
    policy = jailbreak_agents.Mixture([spy]) if "mixed" in kind else spy
    arena(policy, against=policy, players=3, deals=1, rounds=1)
    assert spy.hands == []
    assert len(memories) == 9  # three seats in each of three games
    assert kind == "__call__" or {len(copy.hands) for copy in memories.values()} == {1}


def test_copies_are_asked_in_batches_across_deals():
    sizes = []

    class Batched:
        def act_batch(self, views):
            sizes.append(len(views))
            return views.action_mask.argmax(axis=1)

    arena(Batched(), against="greedy", players=4, deals=320, rounds=1, hand_size=2)
    assert max(sizes) == 40  # as many as ten deals in four rotations


def test_all_entrants_meet_the_same_members_of_a_mixture():
    field = jailbreak_agents.Mixture(["greedy", "random", Hoarder()])
    result = arena("heuristic", "heuristic", against=field, players=3, deals=12, rounds=1)
    assert result.comparisons[0]["margin_gain_ci"] == [0, 0]


@pytest.mark.parametrize("ration", [25, 10**6])
def test_a_slow_policy_gets_each_deal_once_in_large_batches_with_no_forced_move(ration):
    batches = []

    class Slow:
        def act_batch(self, views):
            batches.append(views.action_mask.sum(axis=1))
            return views.action_mask.argmax(axis=1)

    spec, entrants = find_spec("one_am"), (resolve(Slow()), resolve("heuristic"))
    table = spec.check_options({"num_players": 3, "rounds": 1})
    matches = (Match((0, 1, 1), table, first_deal=6, one_rotation=True),)
    played = run_schedule(Schedule(spec, "short", entrants, 1, matches, 9, 0, ration=ration))
    choices, counts = np.concatenate(batches), played.faults_of(0, [0])["counts"]
    assert len(batches[0]) == 9
    assert choices.min() > 1
    assert counts["decisions_asked"] == len(choices) <= ration
    assert (counts["moves_by_random"] > 0) == (len(choices) == ration) == (ration == 25)
    if ration > 25:  # the games of an ordinary run in which it had those seats
        whole = arena(Slow(), against="heuristic", players=3, deals=15, rounds=1)._outcomes
        points = whole.by_seat("points", 0, [0])[6 + np.arange(9), np.arange(9) % 3]
        assert played.by_deal("points", 0, [0]).tolist() == points.tolist()


def test_a_run_stops_once_it_is_decided(tmp_path):
    run = {"against": "greedy", "players": [2, 3], "rounds": 1}
    stopped = arena("heuristic", "greedy", stop_early=True, record=tmp_path / "games.jsonl", **run)
    stopped.save_json(tmp_path / "result.json")
    saved = json.loads((tmp_path / "result.json").read_text())
    assert saved["deals"] < 60 < saved["most_deals"] == 1000
    assert f"saved {1000 - saved['deals']} deals" in str(stopped)
    assert "--deals 1000 --seed 0 --stop-early" in saved["command"]
    assert [row["verdict"] for row in stopped.comparisons] == ["better"] * 2
    fixed = arena("heuristic", "greedy", deals=saved["deals"], **run)
    for row, usual in zip(stopped.results, fixed.results, strict=True):
        assert (row["win_share"], row["margin"]) == (usual["win_share"], usual["margin"])
        assert np.ptp(row["margin_ci"]) > np.ptp(usual["margin_ci"])
    stopped.save_csv(tmp_path / "games.csv")
    seeds = [int(row["deal_seed"]) for row in csv_rows(tmp_path / "games.csv")]
    assert [record.seed for record in records.read(tmp_path / "games.jsonl")] == seeds

    even = arena("greedy", "greedy", deals=200, stop_early=True)
    assert (even.comparisons[0]["verdict"], even.results[0]["games"]) == ("undecided", 400)
    assert "reached its limit of 200 deals" in str(even)


@pytest.mark.parametrize("game", GAMES)
def test_every_game_and_its_records(game, tmp_path):
    spec = find_spec(game)
    players = spec.table_sizes[-1]
    run = {"game": game, "players": players, "deals": 3}
    result = arena(spec.yardstick, "random", record=tmp_path / "games.jsonl", **run)
    assert result.results == arena(spec.yardstick, "random", **run).results
    result.save_csv(tmp_path / "games.csv")
    result.save_html(tmp_path / "report.html")
    rows = csv_rows(tmp_path / "games.csv")
    assert len(rows) == 2 * 3 * players
    for record, row in zip(records.read(tmp_path / "games.jsonl"), rows, strict=True):
        assert record.seed == int(row["deal_seed"])
        assert record.players == [row[f"policy_{seat}"] for seat in range(players)]
        assert record.scores == [int(row[f"points_{seat}"]) for seat in range(players)]
        best = (min if game == "one_am" else max)(record.scores)
        winners = [float(row[f"win_share_{seat}"]) > 0 for seat in range(players)]
        assert winners == [score == best for score in record.scores]


def test_hunt_is_rated_from_its_own_yardstick():
    result = arena("odds", "random", "random", game="hunt", players=3, deals=100)
    odds, random, _ = result.results
    assert odds["mean_points"] > random["mean_points"]
    assert odds["margin"] > 0
    assert random["hunt_rate"] == pytest.approx(0.5, abs=0.03)
    assert [row["policy"] for row in result.ratings if row["anchor"]] == ["always-hunt"]


def test_games_cut_short_are_draws():
    result = arena("always-hunt", "random", game="hunt", players=4, deals=10, max_hunts=2)
    assert [(row["win_share"], row["truncated_games"]) for row in result.results] == [
        (0.25, 40)
    ] * 2
    assert "count as draws" in str(result)


@pytest.mark.parametrize(
    "words",
    [
        "champion greedy --players 2,3 -o pass_on_empty_tunnel=true -o rounds=1",
        "random heuristic --against greedy",
        "random greedy greedy --mixed",
    ],
)
def test_the_saved_command_repeats_the_run(words, tmp_path, capsys):
    first, second = tmp_path / "first.json", tmp_path / "second.json"
    assert jailbreak("arena", *words.split(), "--deals", 4, "--seed", 9, "--json", first) == 0
    saved = json.loads(first.read_text())
    assert f"{saved['results'][0]['win_share']:.1%}" in capsys.readouterr().out
    assert {"policy", "win_share", "win_share_ci", "mean_points"} <= saved["results"][0].keys()
    assert jailbreak(*shlex.split(saved["command"])[1:], "--json", second) == 0
    assert figures(first) == figures(second)


@pytest.mark.parametrize(
    ("entrants", "arguments", "message"),
    [
        (["greedy"], {}, "takes 2 to 64 policies"),
        (["greedy", "gredy"], {}, "unknown policy 'gredy'.*random, greedy"),
        (["greedy", 3], {}, "3 is not a policy"),
        (["greedy", Hoarder], {}, "pass an instance"),
        ([], {"deals": 0}, "deals must be"),
        ([], {"deals": 1.5}, "deals must be"),
        ([], {"seed": -1}, "seed must be"),
        ([], {"players": 6}, "from 2 to 5"),
        ([], {"players": [2, 2]}, "list of different ones"),
        ([], {"players": "2"}, "players must be"),
        ([], {"players": 2, "num_players": 3}, "options set num_players=3"),
        ([], {"players": 3, "mixed": True}, "a seat for each of its 2"),
        ([], {"against": "greedy", "mixed": True}, "mixed table"),
        ([], {"names": ["one"]}, "one name for each"),
        ([], {"names": ["one", 2]}, "a name is text"),
        ([], {"workers": 0}, "workers must be"),
        ([], {"workers": 2, "cluster": "127.0.0.1:1"}, "not both"),
        ([], {"time_limit": 0}, "time_limit must be"),
        ([], {"stop_early": "yes"}, "stop_early must be"),
        ([], {"round": 1}, "unknown option 'round'"),
        ([], {"game": "chess"}, "game must be one of"),
    ],
)
def test_bad_arguments(entrants, arguments, message):
    with pytest.raises(ValueError, match=message):
        arena(*(entrants or [first_legal, last_legal]), **arguments)
