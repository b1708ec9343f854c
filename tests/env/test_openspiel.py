"""The game as OpenSpiel sees it."""

import copy
import itertools
import json
import math
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pyspiel
import pytest
from open_spiel.python import rl_environment
from open_spiel.python.algorithms import best_response
from open_spiel.python.observation import make_observation
from scipy.stats import chisquare
from shimmy import OpenSpielCompatibilityV0

import jailbreak_env
from jailbreak_env import PRESETS, Game, IllegalActionError, action_id, action_name
from jailbreak_env.openspiel import as_policy, load_game
from openspiel_states import CARDS, reach, tiny, walk

DATA = Path(__file__).parents[1] / "data"
SMALL = {"rounds": 2, "hand_size": 4, "cell_size": 2, "copies": 6, "leaders": 4, "highest_value": 4}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "games"),
    [
        ("python_jailbreak", 1),
        ("python_jailbreak(players=2,reward=win)", 2),
        ("python_jailbreak(players=3,rounds=1,pass_on_empty_tunnel=True)", 2),
        ("python_jailbreak(players=5,rounds=1)", 1),
        ("python_jailbreak(players=2,rounds=1,copies=16,leaders=0)", 1),  # 128 cards
        ("python_jailbreak(players=4,hand_size=1,copies=1,leaders=3,cell_size=1)", 10),
    ],
)
def test_random_sim_test(name, games):
    pyspiel.random_sim_test(pyspiel.load_game(name), games, serialize=True, verbose=False)


def test_random_sim_test_on_tiny():
    pyspiel.random_sim_test(load_game(**PRESETS["tiny"]), 30, serialize=True, verbose=False)


@pytest.mark.parametrize("players", [2, 3, 4, 5])
def test_defaults_follow_the_table_size(players):
    state = pyspiel.load_game("python_jailbreak", {"players": players}).new_initial_state()
    assert state.view(0).options == Game(players).options


@pytest.mark.parametrize("policy", ["random", "greedy"])
@pytest.mark.parametrize("players", [2, 4])
def test_a_round_is_the_game_that_its_cards_would_give(players, policy):
    game = load_game(players, rounds=1)
    *_, end = walk(game, players, policy)
    cards = [CARDS[step.action] for step in end.full_history() if step.player < 0]
    pack = Counter(dict.fromkeys(range(1, 9), 2 * players + 1), L=players)
    cards += (pack - Counter(cards)).elements()
    hands = [cards[12 * seat : 12 * seat + 12] for seat in range(players)]
    rest = cards[12 * players :]
    ours = Game.from_position({"hands": hands, "cell": rest[:5], "deck": rest[5:]}, rounds=1)

    state = game.new_initial_state()
    for action in end.history():
        if state.is_player_node():
            assert (state.current_player(), state.legal_actions()) == (
                ours.to_move,
                ours.legal_actions(),
            )
            for seat in range(players):
                assert state.observation_tensor(seat) == ours.view(seat).observation.tolist()
                assert (state.view(seat).history_array(2) == ours.view(seat).history_array(2)).all()
            ours.step(action)
        state.apply_action(action)
    assert ours.is_over
    assert end.view(1).history == ours.view(1).history
    points = np.array(ours.scores)
    assert end.returns() == pytest.approx(((points.sum() - points) / (players - 1) - points) / 12)


def test_returns_add_up_the_rounds():
    for reward, seed in itertools.product(["margin", "win"], range(5)):
        *earlier, end = walk(load_game(2, reward=reward, **SMALL), seed, "greedy")
        first, second = end.view(0).scores
        gain = (second - first) / 12 if reward == "margin" else np.sign(second - first)
        assert end.returns() == pytest.approx([gain, -gain])
        assert not any(any(state.returns()) for state in earlier)


def test_deals_are_as_likely_as_from_a_shuffled_pack():
    def deals(state, chance):
        if not state.is_chance_node():
            yield (
                (tuple(state.view(0).hand), tuple(state.view(1).hand), *state.view(0).cell),
                chance,
            )
            return
        for card, odds in state.chance_outcomes():
            yield from deals(state.child(card), chance * odds)

    game = load_game(2, hand_size=2, cell_size=1, copies=2, leaders=1, highest_value=3)
    shuffles = Counter(
        (tuple(sorted(cards[:2], key=str)), tuple(sorted(cards[2:4], key=str)), cards[4])
        for cards in itertools.permutations([1, 1, 2, 2, 3, 3, "L"], 5)
    )
    found = list(deals(game.new_initial_state(), 1))
    assert len(found) == len(shuffles)
    assert dict(found) == pytest.approx({deal: n / math.perm(7, 5) for deal, n in shuffles.items()})


def test_a_draw_is_as_likely_as_the_deck_makes_it():
    state = tiny(1, 1, 1, 2, 1, 2, 2, "L", 1, "play 2", "draw deck")
    assert dict(state.chance_outcomes()) == pytest.approx({1: 2 / 3, 8: 1 / 3})


def test_an_information_state_is_all_that_the_player_saw():
    state = tiny(1, 1, 1, 2, 1, 2, 2, "L", 1, "play 1 1", "draw deck", "L", "stop", "play 2 2 2")
    assert state.information_state_string(1) == (
        "Seen by seat 1\nRound 1: p0 gets ? ? ? ?, p1 gets 1 2 2 L, cell gets 1, "
        "p0 play 1 1, p0 draw deck, p0 gets ?, p0 stop, p1 play L2 2 2"
    )
    assert "p0 gets 1 1 1 2, p1 gets ? ? ? ?" in state.information_state_string(0)
    assert "p0 gets L" in state.information_state_string(0)


def test_tensors_tell_apart_what_strings_do():
    game, pairs = load_game(**PRESETS["tiny"]), set()
    for seed in range(40):
        for state, seat in itertools.product(walk(game, seed), range(2)):
            tensor = np.float32(state.information_state_tensor(seat)).tobytes()
            pairs.add((state.information_state_string(seat), tensor))
    strings, tensors = zip(*pairs, strict=True)
    assert len(set(strings)) == len(set(tensors)) == len(pairs) > 300


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["random", "greedy"])
@pytest.mark.parametrize(("players", "options", "stride"), [(3, SMALL, 1), (4, {}, 47)])
def test_resampling_keeps_all_that_the_player_saw(players, options, stride, policy):
    rng, changed = np.random.default_rng(0), 0
    states = list(walk(load_game(players, **options), 1, policy))[::-stride]
    for index, state in enumerate(states):
        seat = index % players
        other = state.resample_from_infostate(seat, rng.random)
        assert other.information_state_string(seat) == state.information_state_string(seat)
        assert other.information_state_tensor(seat) == state.information_state_tensor(seat)
        assert other.observation_string(seat) == state.observation_string(seat)
        assert other.observation_tensor(seat) == state.observation_tensor(seat)
        assert other.current_player() == state.current_player()
        changed += other.history() != state.history()
        # The same luck from the other world gives the same sample, so the truth plays no part.
        one, two = (each.resample_from_infostate(seat, lambda: 0.5) for each in (state, other))
        assert one.history() == two.history()
    assert changed > 0.8 * len(states)


def test_resampling_follows_the_exact_odds():
    game = load_game(2, rounds=1, hand_size=3, cell_size=1, copies=3, leaders=2, highest_value=4)
    # The leader shows that seat 0 was dealt exactly one 1.
    real = reach(game, 1, 3, "L", 2, 2, 4, 4, "play 1 1", "draw deck", 1, "stop")
    exact = {}

    def search(state, chance, depth):
        if depth == len(real.history()):
            if state.information_state_string(1) == real.information_state_string(1):
                exact[tuple(state.history())] = chance
            return
        odds = dict(state.chance_outcomes()) if state.is_chance_node() else {}
        for action in state.legal_actions():
            if depth in (0, 1, 2, 9) or action == real.history()[depth]:
                search(state.child(action), chance * odds.get(action, 1), depth + 1)

    search(game.new_initial_state(), 1, 0)
    rng, draws = np.random.default_rng(0), 800
    seen = Counter(
        tuple(real.resample_from_infostate(1, rng.random).history()) for _ in range(draws)
    )
    assert seen.keys() == exact.keys()
    expected = np.array(list(exact.values())) * draws / sum(exact.values())
    assert chisquare([seen[history] for history in exact], expected).pvalue > 0.001


def test_copies_are_independent():
    state = tiny(1, 1, 1, 2, 1, 2, 2, "L", 1, "play 2", "draw deck")
    before = str(state)
    for other in (state.clone(), copy.deepcopy(state), pickle.loads(pickle.dumps(state))):
        assert (str(other), other.history()) == (before, state.history())
        other.apply_action(8)
        assert other.view(0).hand == [1, 1, 1, "L"]
        assert str(state) == before
    game = pickle.loads(pickle.dumps(state.get_game()))
    assert game.new_initial_state().view(0).options == state.view(0).options


def test_a_state_that_a_release_serialised_plays_on():
    stored = json.loads((DATA / "0.2.0" / "openspiel-state.json").read_text())
    game, state = pyspiel.deserialize_game_and_state(stored["serialized"])
    assert (str(state), state.history()) == (stored["text"], stored["history"])
    for action in stored["rest"]:
        state = state.child(action)
    assert state.information_state_string(1) == stored["information_state"]
    assert state.returns() == pytest.approx(stored["returns"])
    assert game.new_initial_state().view(0).options["hand_size"] == 4


def test_the_compiled_bots_do_not_crash():
    # Only a shot lets seat 1 lay all four cards.
    state = tiny(1, 1, 2, 2, 1, 2, 2, 2, 1, "play 1 1", "draw 1", "stop", 1)
    evaluator = pyspiel.RandomRolloutEvaluator(1, 0)

    def mcts(game):
        return pyspiel.MCTSBot(game, evaluator, 1.0, 500, 10, True, 0, False)

    assert mcts(state.get_game()).step(state) == action_id("shoot 1")
    with pytest.raises(pyspiel.SpielError, match="ResampleFromInfostate"):
        pyspiel.ISMCTSBot(0, evaluator, 1.0, 5).step(state)
    other = pyspiel.load_game("tic_tac_toe")
    assert mcts(other).step(other.new_initial_state()) in range(9)


@pytest.mark.parametrize(("opener", "pick"), [("most_points", max), ("fewest_points", min)])
def test_the_opener_is_a_parameter(opener, pick):
    game = pyspiel.load_game(str(load_game(3, opener=opener, **SMALL)))
    for seed in range(4):
        views = (state.view(0) for state in walk(game, seed, "greedy") if state.is_player_node())
        view = next(view for view in views if view.round == 2)
        assert view.scores[view.to_move] == pick(view.scores)


def test_the_rl_environment_plays_a_game():
    env = rl_environment.Environment(load_game(**PRESETS["tiny"]))
    step = env.reset()
    while not step.last():
        seat = step.observations["current_player"]
        step = env.step(step.observations["legal_actions"][seat][:1])
    first, second = env.get_state.view(0).scores
    assert step.rewards == pytest.approx([(second - first) / 12, (first - second) / 12])


@pytest.mark.parametrize("players", [2, 3, 5])
def test_shimmy_plays_a_game_to_its_end_and_pays_it(players):
    config = {"players": players, "rounds": 1}
    env = OpenSpielCompatibilityV0(game_name="python_jailbreak", config=config)
    env.reset(seed=0)
    while not any([*env.terminations.values(), *env.truncations.values()]):
        env.step(np.flatnonzero(env.last()[4]["action_mask"])[-1])  # draws as little as it may
    assert all(env.terminations.values()) and not any(env.truncations.values())
    points = np.array(env.game_state.view(0).scores)
    margins = ((points.sum() - points) / (players - 1) - points) / 12
    assert list(env.rewards.values()) == pytest.approx(margins)


@pytest.mark.parametrize(
    ("steps", "best"),
    [
        # Only a shot lets seat 1 lay all four cards.
        ((1, 1, 2, 2, 1, 2, 2, 2, 1, "play 1 1", "draw 1", "stop", 1), {"shoot 1"}),
        # Both ways out need the leader.
        (
            (1, 1, 1, 2, 2, 2, 2, "L", 2, "play 1 1 1", "draw 2", "stop", 1),
            {"play 2 2 2 2", "shoot 1"},
        ),
    ],
    ids=["shot", "leader"],
)
def test_in_tiny_shots_and_leaders_decide_escapes(steps, best):
    def can_escape(state):
        if state.is_terminal():
            return not state.view(1).hand
        return any(can_escape(state.child(a)) for a in state.legal_actions() if a < 165)

    state = tiny(*steps)
    moves = {action_name(a) for a in state.legal_actions() if can_escape(state.child(a))}
    assert moves == best


@pytest.mark.slow
def test_in_tiny_the_cell_can_beat_the_deck():
    """Seat 0 holds 2 2, and the cell's 2 makes a set with which to escape."""
    state = tiny(1, 1, 2, 2, 1, 1, 2, "L", 2, "play 1 1")
    game = state.get_game()
    response = best_response.BestResponsePolicy(game, 0, as_policy(game, "random"), state)
    cell, deck = (response.q_value(state, action_id(move)) for move in ("draw 2", "draw deck"))
    assert cell > deck + 0.001


def test_presets_are_read_only():
    assert jailbreak_env.env(**PRESETS["tiny"]).possible_agents == ["player_0", "player_1"]
    with pytest.raises(TypeError):
        PRESETS["tiny"]["rounds"] = 2


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"players": 6}, "players must be an integer from 2 to 5"),
        ({"hand_size": 40}, "no deck is left"),
        ({"leaders": -2}, "leaders must be"),
        ({"reward": "points"}, "reward must be one of"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        pyspiel.load_game("python_jailbreak", parameters)


@pytest.mark.parametrize(
    ("steps", "action", "message"),
    [
        ((), 2, "chance outcome 2 is impossible"),
        ((2,), 0, "chance outcome 0 is impossible"),
        ((1, 1, 2, 2, 1, 2, 2, "L", 1), 156, "passing is not allowed"),
        ((1, 1, 2, 2, 1, 2, 2, "L", 1), 999, "out of range"),
    ],
)
def test_a_refused_action_changes_nothing(steps, action, message):
    state = tiny(*steps)
    before = str(state), state.history()
    with pytest.raises(IllegalActionError, match=message):
        state.apply_action(action)
    assert (str(state), state.history()) == before


def test_unsupported_requests_are_refused():
    game = load_game(2)
    public = pyspiel.IIGObservationType(
        perfect_recall=False, private_info=pyspiel.PrivateInfoType.NONE
    )
    assert make_observation(game, public) is game.make_observer(public, {}) is None
    assert game.make_observer({}) is not None
    with pytest.raises(ValueError, match="no observation parameters"):
        make_observation(game, params={"colour": 1})
    with pytest.raises(ValueError, match="python_jailbreak"):
        as_policy(pyspiel.load_game("kuhn_poker"), "greedy")
    with pytest.raises(ValueError, match="unknown option 'decks'"):
        load_game(decks=2)
