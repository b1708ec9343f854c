"""`action_values` and `jailbreak advise`, against values that are worked out another way."""

import itertools
import json
import re

import numpy as np
import pytest

import jailbreak_agents
from jailbreak_agents.advice import EVALUATIONS, Trials, advised_move, weigh
from jailbreak_env import Game, IllegalActionError, View, action_id, hunt
from jailbreak_experiments.cli import main

PACK = [*sorted([*range(1, 9)] * 5), "L", "L"]


def endgame(hand, theirs, deck, cell=(1, 2, 2, 7, 8), **more):
    """A table of two players, on which all the other cards have been played."""
    played = list(PACK)
    for card in [*hand, *theirs, *deck, *cell]:
        played.remove(card)
    return {"hands": [hand, len(theirs)], "deck": len(deck), "cell": cell, "played": played} | more


def values(table, evaluations=3000, seed=0, **options):
    view = View.from_position(table, **options)
    return jailbreak_agents.action_values(view, seed=seed, evaluations=evaluations)


def test_an_escape_is_worth_the_cards_that_the_other_holds():
    table = endgame([3, 4, "L"], [1, 1, 5, 5, 6, 8], [6, 6, 7, 7], round=2, scores=[6, 0])
    found = values(table)
    assert set(found) == set(View.from_position(table).legal_actions())
    escape = found[action_id("play 3 4 5")]
    assert escape == found[action_id("play 2 3 4")] == (6, 0)
    assert (escape.win_chance, escape.win_error) == (0.5, 0)  # level, with a round to go


@pytest.mark.parametrize(("behind", "chance"), [(2, 1), (3, 0.5), (4, 0)])
def test_moves_are_ranked_by_the_chance_to_win_and_not_by_points(behind, chance):
    """In the last round an escape gains three points, which may not be enough."""
    hands = [1, 3, 4, "L", "L"], [1, 2, 6], [1, 2, 2, 3, 6, 8]
    table = endgame(*hands, [3, 5, 5, 7, 7], tunnel=[4, 5, 6, 7], round=3, scores=[behind, 0])
    found, escape = values(table, 10_000), action_id("play 1 2 3 4 5")
    assert (found[escape].points, found[escape].win_chance) == (3, chance)
    assert max(found, key=found.get) == escape
    assert next(iter(found)) == (escape if chance else action_id("play 1 2 3 4"))


def test_the_confidence_holds_over_all_the_moves_compared():
    """Among twenty equal moves, none should be called worse than another."""
    dice, wrong = np.random.default_rng(0), 0
    for _ in range(100):
        chances = {move: dice.random(30) for move in range(20)}
        wrong += len(Trials(chances, chances, 30).contenders()) < 20
    assert wrong <= 10  # 5% of 100 is 5, and over 10 has a chance of 1%
    chances[0] = chances[0] + 0.5
    assert Trials(chances, chances, 30).contenders() == [0]


def test_the_last_turn_before_daybreak_is_counted_exactly():
    # Any draw or refill takes the last card. The seat draws one after a play, and two after a pass.
    found = values(endgame([3, 3, 3, 6, 8], [1, 1, 5, 5], [4], tunnel=[5, 5]))
    margins = {"play 3 3 3": 4 - 3, "play 3 3": 4 - 4, "play 8": 4 - 5, "pass": 4 - 7}
    for move, margin in margins.items():
        assert found[action_id(move)] == (margin, 0)


@pytest.mark.parametrize(
    ("hands", "cell", "tunnel"),
    [  # Left to itself, the champion draws once too often, or plays too few cards after its shot.
        ([[3, 6, 7], [1, 2, 3, 5, 6, 7, 8]], [4, 4, 5, 6, 6], []),
        ([[2, 2, 4, 5, 5, 5, 6], [3, 3, 4, 8]], [1, 1, 2, 4, 7], [5]),
    ],
)
def test_a_last_turn_is_worth_the_best_way_to_finish_it(hands, cell, tunnel):
    def worth(game, action):
        game = game.copy()
        game.step(action)
        if game.is_over:
            return game.scores[1] - game.scores[0]
        return max(worth(game, each) for each in game.legal_actions())

    table = {"hands": hands, "cell": cell, "tunnel": tunnel, "deck": ["L" if tunnel else 1]}
    game = Game.from_position(table, rounds=1)
    exact = {action: (worth(game, action), 0) for action in game.legal_actions()}
    assert jailbreak_agents.action_values(game.view(0), evaluations=1) == exact


def test_at_a_larger_table_the_margin_is_against_the_mean_of_the_others():
    hands = [[1, 2], [5, 5], [3, 4, 6, 7, 8]]
    game = Game.from_position({"hands": hands, "cell": [1, 1, 2, 2, 3], "deck": [4], "to_move": 1})
    found = jailbreak_agents.action_values(game.view(1), evaluations=1)
    assert (found[action_id("play 5 5")], found[action_id("play 5")]) == ((3.5, 0), (1.5, 0))


def test_a_gamble_is_worth_the_mean_over_the_deals_that_are_possible():
    # Three unseen cards, of which the other seat holds one. The beliefs treat 2 to 7 alike.
    unseen, champion = [2, 4, 6], jailbreak_agents.load("champion-v2")
    table = endgame([1, 4, 4, 4, 7], unseen[:1], unseen[1:], tunnel=[5, 5, 5])
    margins = {action: [] for action in View.from_position(table).legal_actions()}
    for theirs, *deck in itertools.permutations(unseen):
        whole = {"hands": [table["hands"][0], [theirs]], "deck": deck, "tunnel": table["tunnel"]}
        for action, found in margins.items():
            game = Game.from_position(whole | {"cell": table["cell"]})
            game.step(action)
            while game.scores == [0, 0]:
                game.step(champion.act(game.view(game.to_move)))
            found.append(game.scores[1] - game.scores[0])
    assert any(len(set(found)) > 1 for found in margins.values())
    for action, (points, error) in values(table, 20_000).items():
        assert points == pytest.approx(np.mean(margins[action]), abs=3.5 * error + 1e-9)
        assert error < 0.1


@pytest.mark.slow
def test_standard_errors_are_the_spread_between_seeds():
    view = View.from_position(endgame([1, 3, 4, 4, 6], [3, 5, 5, 6, 7], [1, 3, 7, 8, "L"]))
    first, second = "play 4 4", "play 3 4"
    trials = [weigh(view, [first, second], seed=seed, deals=32) for seed in range(60)]
    for found in ([t.worth(first) for t in trials], [t.lead(first, second) for t in trials]):
        means, errors = np.array(found).T
        assert means.std(ddof=1) == pytest.approx(errors.mean(), rel=0.25)
        means, errors = np.array([(each.win_chance, each.win_error) for each in found]).T
        assert means.std(ddof=1) == pytest.approx(errors.mean(), rel=0.25)


def test_values_depend_on_the_seed_and_on_no_hidden_card():
    view = Game(3, seed=1).view(0)
    views = (view, view.sample_game(5).view(0))
    moves = view.legal_actions()[:4]
    assert advised_move(views[0]) == advised_move(views[1])
    first, twin = (weigh(each, moves, seed=7, evaluations=1) for each in views)
    other = weigh(view, moves, seed=8, evaluations=1)
    for move, points in first.points.items():
        assert points.tolist() == twin.points[move].tolist() != other.points[move].tolist()


def test_a_name_may_place_leaders():
    view = View.from_position(endgame([3, 3, 6, "L"], [5, 5, 8], [1, 4, 4, 6, 7]))
    trials = weigh(view, [action_id("play 3 3"), "play 3 3", "play 3 L3"], deals=64)
    assert trials.lead(action_id("play 3 3"), "play 3 3") == (0, 0)
    lead, error = trials.lead("play 3 3", "play 3 L3")
    assert lead > 2 * error > 0


def test_what_cannot_be_weighed_is_refused():
    game = Game(2, seed=0)
    with pytest.raises(ValueError, match="seat 1 has no move"):
        jailbreak_agents.action_values(game.view(1))
    with pytest.raises(TypeError, match="view"):
        jailbreak_agents.action_values(game)
    with pytest.raises(ValueError, match="not for Hunt"):
        jailbreak_agents.action_values(hunt.Game(seed=0).view(0))
    with pytest.raises(ValueError, match="evaluations must be"):
        jailbreak_agents.action_values(game.view(0), evaluations=10**9)
    with pytest.raises(IllegalActionError, match="empty tunnel"):
        weigh(game.view(0), ["pass"])


def advise(table, folder, capsys, *flags):
    (folder / "table.json").write_text(json.dumps(table))
    with pytest.raises(SystemExit) as stop:
        main(["advise", str(folder / "table.json"), "--evaluations", "1", *flags])
    return stop.value.code, "".join(capsys.readouterr())


def test_advise_prints_the_table_the_moves_and_how_sure_it_is(tmp_path, capsys):
    status, text = advise(endgame([3, 4, "L"], [1, 1, 5, 5, 6, 8], [6]), tmp_path, capsys)
    assert status == 0
    assert "> Seat 0, 0 points: 3 4 L\n  Seat 1, 0 points: 6 cards" in text
    row = r"play 3 4 L5 +8\d\.\d% ± 0.0% +0.0% ± 0.0% +\+6.00"
    assert re.search(row, text)
    assert "Best: play L2 3 4\nAs likely to win on every deal: play 3 4 L5\nAll other" in text
    assert "never" not in text


def test_advice_under_rules_that_the_champion_never_learned_says_so(tmp_path, capsys):
    table = {"hands": ["1 1 2", 3], "deck": 3, "cell": "1 2 2 3 3"}
    rules = {"highest_value": 3, "copies": 4, "hand_size": 3}
    with pytest.warns(UserWarning, match="never with .*highest_value=3"):
        values(table, 1, **rules)
    flags = [f"--option={name}={value}" for name, value in rules.items()]
    assert re.search("never with .*highest_value=3", advise(table, tmp_path, capsys, *flags)[1])


def test_advise_has_the_budget_of_action_values(capsys):
    with pytest.raises(SystemExit):
        main(["advise", "--help"])
    assert f"[default: {EVALUATIONS}]" in " ".join(capsys.readouterr().out.split())


def test_advise_admits_a_close_call(tmp_path, capsys):
    table = {"hands": ["1 1 2 3 3 4 5 6 6 7 8 8", 12], "deck": 13, "cell": "2 4 5 7 L"}
    assert "Too close to call" in advise(table, tmp_path, capsys)[1]
    status, text = advise(table, tmp_path, capsys, "-o", "leaders=3")
    assert status == 1
    assert "the pack has 43: 1 too few" in text
