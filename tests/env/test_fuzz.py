"""The readers of positions, moves and records give a correct value or a clear error."""

import functools
import json
import random

import pytest
from hypothesis import strategies as st

from fuzzing import VALUES, check_message, damaged, fuzz, spliced
from invariants import check_states
from jailbreak_env import IllegalActionError, action_id, action_name, records
from jailbreak_env.engine.spec import GAMES, find_spec
from playing import game_at


def random_game(game, seed, **options):
    """Its start, its moves, and its positions."""
    start = find_spec(game).game_type(seed=seed, **options)
    table, rng, moves, positions = start.copy(), random.Random(seed), [], []
    while not table.is_over:
        moves.append(rng.choice(table.legal_actions()))
        table.step(moves[-1])
        positions.append(table.position())
    return start, moves, positions


@pytest.fixture(scope="module", params=GAMES)
def samples(request, tmp_path_factory):
    """A game's spec, positions, lines of records, and a path to write to."""
    spec, path = find_spec(request.param), tmp_path_factory.mktemp("fuzz") / "games.jsonl"
    start, moves, positions = random_game(spec.name, 0, num_players=2)
    later = spec.game_type.from_position(positions[-12])
    made = [(start, moves), (start, moves[:5]), (later, moves[-11:])]
    records.write(path, [records.Record.from_moves(*each) for each in made])
    positions = [positions[-1], *positions[::5], *random_game(spec.name, 1)[2][::9]]
    return spec, positions, path.read_bytes().splitlines(), path


@pytest.mark.slow
def test_positions(samples):
    spec, positions, _, _ = samples
    fuzz(damaged(positions) | st.sampled_from(positions), functools.partial(plays_soundly, spec))


def plays_soundly(spec, position):
    try:
        game = spec.game_type.from_position(position)
    except ValueError as error:
        check_message(error)
        return False
    rng = random.Random(0)
    for _ in range(8):
        check_states(spec, game.states)
        check_states(spec, game.view(0).sample_game(0).states)
        assert spec.game_type.from_position(game.position()).position() == game.position()
        assert str(game)
        if game.is_over:
            break
        game.step(rng.choice(game.legal_actions()))
    return True


TOKENS = ["play", "shoot", "draw", "deck", "leader", "pass", "L", "L4", "l", *"0345589", "\u0663"]
MOVES = st.builds(
    lambda gap, verb, cards: gap.join([verb, *cards]),
    st.sampled_from([" ", "", ",", "\n"]),
    st.sampled_from(["play", "PLAY", "shoot", "draw", ""]),
    st.lists(st.sampled_from(["3", "4", "5", "L4", "L5"]) | st.sampled_from(TOKENS), max_size=4),
)


def test_moves():
    fuzz(MOVES | VALUES, is_made)


def is_made(move):
    game = game_at([[3, 4, 5, 5, "L"], [1]], tunnel=[3, 4])
    before = game.position()
    try:
        game.step(move)
    except IllegalActionError as error:
        check_message(error)
        assert game.position() == before
        return False
    check_states(game.spec, game.states)
    if isinstance(move, str) and (name := action_name(action_id(move))) != "pass":
        values = sorted(int(letter) for letter in move if letter.isdigit())
        assert game.view(1).tunnel == (values if "play" in name else sorted([3, 4, *values]))
        assert game.view(1).hand_sizes[0] == 5 - len(values)
    return True


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the earlier .* was moved")
def test_records(samples):
    _, _, lines, path = samples
    documents = damaged([json.loads(line) for line in lines]).map(json.dumps).map(str.encode)
    contents = documents | spliced(lines[2]) | st.sampled_from(lines)
    fuzz(contents, functools.partial(holds_games, path))


def holds_games(path, content):
    path.write_bytes(content)
    try:
        found = list(records.read(path))
    except ValueError as error:
        check_message(error)
        return False
    for record in found:
        *_, last = record.games()
        check_states(last.spec, last.states)
        assert last.scores == record.scores
    records.write(path, found)
    assert list(records.read(path)) == found
    return bool(found)
