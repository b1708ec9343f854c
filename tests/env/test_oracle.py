"""The compiled rules and the observation against a naive second implementation."""

import random
from collections import Counter

import numpy as np
import pytest

from jailbreak_env import OBSERVATION_SLICES, Game, action_id, action_name
from oracle import NAMES, Oracle, is_group
from playing import PHASES, TABLE_SIZES, eager_action, legal_names, random_options

CARDS = [*range(1, 9), "L"]


def counts(cards):
    return np.array([cards.count(card) for card in CARDS])


def pack_of(options):
    values = range(1, options["highest_value"] + 1)
    return [*values] * options["copies"] + ["L"] * options["leaders"]


def phase_of(oracle):
    if not oracle.draws:
        return "after_shot" if oracle.has_shot else "turn"
    return {
        ("must", "may"): "draw",
        ("may",): "optional_draw",
        ("must", "must"): "pass_draw",
        ("must",): "last_pass_draw",
    }[tuple(oracle.draws)]


def expected_observation(oracle, seat, pack):
    """Each slice as docs/environment.md describes it."""
    n, tunnel = len(oracle.seats), oracle.tunnel
    seats = [(seat + steps) % n for steps in range(n)]
    sizes = [len(oracle.hands[other]) for other in seats]
    hand, known = counts(oracle.hands[seat]), [counts(oracle.known[other]) for other in seats[1:]]
    top = oracle.highest_value
    return {
        "hand": hand / 4,
        "hand_at_least": [[held >= level for level in (1, 2, 3, 4)] for held in hand],
        "cell": counts(oracle.cell) / 2,
        "tunnel": counts(tunnel)[:8] / 2,
        "tunnel_size": [min(len(tunnel), 7) == size for size in range(8)],
        "tunnel_shots": [bool(tunnel) and is_group([*tunnel, v]) for v in range(1, top + 1)],
        "played": counts(oracle.played) / 4,
        "unseen": (counts(pack) - hand - counts(oracle.cell + oracle.played) - sum(known)) / 4,
        "known": np.array(known) / 2,
        "phase": [phase == phase_of(oracle) and not oracle.is_over for phase in PHASES],
        "to_move": [other == oracle.to_move and not oracle.is_over for other in seats],
        "seated": [1] * n,
        "escaped": [size == 0 for size in sizes],
        "hand_sizes": np.array(sizes) / 8,
        "small_hands": [[size == level for level in (1, 2, 3, 4)] for size in sizes],
        "deck_size": [len(oracle.deck) / 16],
        "small_deck": [len(oracle.deck) == size for size in range(8)],
        "escapes_left": [(oracle.escapes_to_end - sizes.count(0)) / 2],
        "opener": [other == oracle.opened_by for other in seats],
        "round": [(oracle.round - 1) / 2, (oracle.rounds - oracle.round) / 2],
        "scores": [oracle.scores[other] / 16 for other in seats],
    }


def check_observation(game, oracle, seat, pack):
    observation, expected = game.view(seat).observation, expected_observation(oracle, seat, pack)
    assert list(expected) == list(OBSERVATION_SLICES)
    for name, values in expected.items():
        found, values = observation[OBSERVATION_SLICES[name]].tolist(), np.ravel(values).tolist()
        assert found == values + [0] * (len(found) - len(values)), name


def play_beside_oracle(seed, **options):
    """Compare one game move for move, and count what it reached."""
    game, oracle, rng = Game(seed=seed, **options), Oracle(**options), random.Random(seed)
    pack, reached = pack_of(game.options), Counter()
    while True:
        table = game.position()
        if oracle.needs_deal:
            oracle.deal(table["hands"], table["cell"], table["deck"])
        assert [Counter(hand) for hand in table["hands"]] == list(map(Counter, oracle.hands))
        assert Counter(table["cell"]) == Counter(oracle.cell)
        for key in ("deck", "tunnel", "to_move", "round", "scores"):
            assert table[key] == getattr(oracle, key), key
        assert game.is_over == oracle.is_over
        assert legal_names(game) == oracle.legal_moves()
        piles = (*table["hands"], table["cell"], table["deck"], game.view(0).played)
        assert Counter(card for pile in piles for card in pile) == Counter(pack)
        if game.is_over or rng.random() < 0.2:
            check_observation(game, oracle, rng.randrange(game.num_players), pack)
        if game.is_over:
            return reached + Counter(oracle.endings)

        action = eager_action(game.legal_actions(), rng)
        reached[phase_of(oracle)] += 1
        reached["play after an escape"] += [] in oracle.hands
        reached["draw at daybreak"] += not oracle.deck
        game.step(action)
        oracle.step(NAMES[action])


def test_ids_and_names_are_as_published():
    assert [action_name(action) for action in range(176)] == NAMES
    assert [action_id(name) for name in NAMES] == list(range(176))
    published = {128: "play 1 2", 137: "play 3 4 5", 156: "pass", 165: "draw deck", 175: "stop"}
    assert {action: NAMES[action] for action in published} == published


@pytest.mark.parametrize("players", TABLE_SIZES)
def test_standard_games_match_the_oracle(players):
    reached = sum((play_beside_oracle(seed, num_players=players) for seed in range(25)), Counter())
    assert set(reached) >= {*PHASES, "escape", "daybreak", "draw at daybreak"}
    assert (reached["play after an escape"] > 0) == (players >= 4)


@pytest.mark.slow
def test_rule_variants_match_the_oracle():
    rng = random.Random(0)
    reached = sum(
        (play_beside_oracle(seed, **random_options(rng)) for seed in range(200)), Counter()
    )
    assert min(reached[event] for event in ("escape", "daybreak", "play after an escape")) > 50
