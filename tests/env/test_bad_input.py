"""Whatever is refused is refused by name, and changes nothing."""

import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest

import jailbreak_env
from jailbreak_env import Batch, Game, IllegalActionError, action_id, action_name
from playing import ENV_ID, game_at, margins, position

HANDS = [[3, 5], [1, 8, 8]]
MAKERS = {
    "Game": Game,
    "env": jailbreak_env.env,
    "Batch": lambda **options: Batch(2, **options),
    "make": lambda **options: gymnasium.make(ENV_ID, **options),
    "make_vec": lambda **options: gymnasium.make_vec(ENV_ID, 2, **options),
}
NOT_IDS = [
    (176, "out of range"),
    (-1, "out of range"),
    (np.int64(-174), "out of range"),
    pytest.param(10**5000, "out of range", id="huge"),
    (2.0, "not the float"),
    (np.float32(2), "not the float32"),
    (float("nan"), "not the float"),
    (True, "not the bool"),
    (np.True_, "not the bool"),
    (None, "not the NoneType"),
    ([2], "not the list"),
    (np.array([2]), "not the ndarray"),
]


def started(api, **options):
    """Something to step, at a position whose legal moves are "play 3" (2) and "play 5" (4)."""
    if api == "Game":
        return game_at(HANDS)
    env = MAKERS[api](num_players=2, **options)
    env.reset(options={"position": position(HANDS)})
    return env.unwrapped


@pytest.mark.parametrize("api", ["Game", "env", "make"])
@pytest.mark.parametrize(("action", "why"), [(0, "'play 1' .0. is illegal"), *NOT_IDS])
def test_a_bad_action_says_why_and_lists_the_legal_moves(api, action, why):
    table = started(api, on_illegal="raise")
    before = getattr(table, "game", table).position()
    with pytest.raises(IllegalActionError, match=f"{why}.*seat 0: play 3, play 5$"):
        table.step(action)
    assert getattr(table, "game", table).position() == before
    table.step(2)


@pytest.mark.parametrize("api", ["env", "make"])
@pytest.mark.parametrize(("action", "why"), NOT_IDS)
def test_what_is_no_action_at_all_is_never_a_forfeit(api, action, why):
    env = started(api, on_illegal="forfeit")
    with pytest.raises(IllegalActionError, match=why):
        env.step(action)
    assert not env.game.is_over


@pytest.mark.parametrize(
    ("tunnel", "moves", "why"),
    [
        ([], ["pass"], "not allowed on an empty tunnel"),
        ([], ["play 4 4 4 4"], "an empty tunnel takes 1 to 3 cards, not 4"),
        ([5, 5, 5], ["play 4"], "a tunnel of 3 takes 2 to 4 cards, not 1"),
        ([], ["play 8"], "does not hold"),
        ([], ["shoot 4"], "no group in the tunnel"),
        ([5, 5], ["shoot 4"], "does not extend"),
        ([3], ["shoot 4", "shoot 5"], "only one shot"),
        ([], ["draw deck"], "drawing comes after"),
        ([], ["play 4", "play 4"], "moved on to drawing"),
        ([], ["play 4", "stop"], "still owed"),
        ([], ["play 4", "draw leader"], "holds no leader"),
        ([], ["play 4", "draw deck", "draw deck"], "deck is empty"),
        ([], ["play 4 6"], "not a group"),
        ([], ["shoot 4 4"], "one card"),
        ([], ["fold"], "not a move"),
    ],
)
def test_the_reason_names_the_rule(tunnel, moves, why):
    game = game_at([[4, 4, 4, 4, 5], [1]], *moves[:-1], tunnel=tunnel, deck=[1])
    with pytest.raises(IllegalActionError, match=f"{why}.*Legal moves"):
        game.step(moves[-1])


@pytest.mark.parametrize("name", ["play L 4 4", "play 3 L 5", "play 4 L", "play L,4", "shoot L"])
def test_a_leader_with_no_value_is_not_guessed_at(name):
    with pytest.raises(ValueError, match="value that it stands for"):
        action_id(name)


@pytest.mark.parametrize("name", ["", "play", "play 0", "play 9", "play 8 1", "draw 1 2", 5, None])
def test_action_id_refuses(name):
    with pytest.raises(ValueError, match=r"move|group"):
        action_id(name)


@pytest.mark.parametrize("action", [-1, 176, 1.0, True, "1"])
def test_action_name_refuses(action):
    with pytest.raises(ValueError, match="from 0 to 175"):
        action_name(action)


@pytest.mark.parametrize("api", ["env", "make", "Batch", "make_vec"])
def test_a_step_before_reset(api):
    with pytest.raises(IllegalActionError, match=r"call reset\(\)"):
        MAKERS[api]().step([0, 0] if api in ("Batch", "make_vec") else 0)


@pytest.mark.parametrize("api", ["Game", "env", "make"])
def test_a_step_after_the_end(api):
    table = game_at([[3], [1]], options={"rounds": 1})
    if api != "Game":
        start, table = table.position(), MAKERS[api](num_players=2, rounds=1)
        table.reset(options={"position": start})
    table.step(2)
    with pytest.raises(IllegalActionError, match="the game is over"):
        table.step(2)


@pytest.mark.slow
def test_checks_hold_under_python_dash_o():
    script = """
import jailbreak_env as j
env, batch = j.env(), j.Batch(2, seed=0)
env.reset(seed=0), batch.reset()
before = env.game.position(), batch.game(0).position()
for action in (175, 176, -1, 1.5, True, None):
    for step in (env.step, env.game.step, lambda action: batch.step([action] * 2)):
        try:
            step(action)
        except j.IllegalActionError:
            print("refused")
print(before == (env.game.position(), batch.game(0).position()))
"""
    output = subprocess.run([sys.executable, "-O", "-c", script], capture_output=True, check=True)
    assert output.stdout.split() == [b"refused"] * 18 + [b"True"]


@pytest.mark.parametrize("api", MAKERS)
@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"players": 4}, "unknown option 'players'.*num_players"),
        ({"num_players": 1}, "num_players must be an integer from 2 to 5"),
        ({"num_players": 6}, "num_players"),
        ({"num_players": "4"}, "num_players"),
        ({"rounds": 0}, "rounds"),
        ({"rounds": 101}, "rounds"),
        ({"rounds": True}, "rounds"),
        ({"hand_size": 2.5}, "hand_size"),
        ({"cell_size": 0}, "cell_size"),
        ({"highest_value": 9}, "highest_value"),
        ({"leaders": -1}, "leaders"),
        ({"copies": 13}, "copies .13. plus leaders .4. must be at most 16"),
        ({"escapes_to_end": 4}, "escapes_to_end must be an integer from 1 to 3"),
        ({"pass_on_empty_tunnel": "no"}, "pass_on_empty_tunnel"),
        ({"hand_size": 17, "cell_size": 8}, "no deck is left"),
    ],
)
def test_bad_rule_options(api, options, why):
    with pytest.raises(ValueError, match=why):
        MAKERS[api](**options)


@pytest.mark.filterwarnings("ignore:.*render_mode")
@pytest.mark.parametrize(
    ("apis", "name", "value"),
    [
        ("env Batch make make_vec", "reward", "points"),
        ("env Batch make make_vec", "on_illegal", "ignore"),
        ("env Batch make make_vec", "game", "poker"),
        ("env make make_vec", "render_mode", "hologram"),
        ("make make_vec", "seat", 4),
        ("make make_vec", "opponents", ["greedy"]),
        ("make_vec", "autoreset_mode", gymnasium.vector.AutoresetMode.DISABLED),
        ("Game Batch", "seed", -1),
        ("Game Batch", "seed", 2**64),
        ("Batch", "threads", 0),
        ("Batch", "full_state", "yes"),
    ],
)
def test_bad_arguments(apis, name, value):
    for api in apis.split():
        with pytest.raises(ValueError, match=f"{name} must"):
            MAKERS[api](**{name: value})


@pytest.mark.parametrize("api", ["env", "make", "make_vec"])
@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"seed": -1}, "seed"),
        ({"seed": 1.5}, "seed"),
        ({"options": {"positon": {}}}, "positon"),
        ({"options": {"rounds": 1}}, "rounds"),
        ({"options": 3}, "reset options"),
        ({"options": {"position": position(HANDS)}}, "num_players is 4|position"),
    ],
)
def test_a_refused_reset_leaves_the_game_running(api, arguments, why):
    env = MAKERS[api]().unwrapped
    look = env.state if api == "env" else env.action_masks
    env.reset(seed=0)
    before = look().tolist()
    with pytest.raises(ValueError, match=why):
        env.reset(**arguments)
    assert look().tolist() == before


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"hand": []}, "unknown position key 'hand'"),
        ({"hands": [[1]]}, "2 to 5 hands"),
        ({"hands": "12"}, "hands must be a list"),
        ({"hands": [[9], [1]]}, r"hands\[0\]"),
        ({"hands": [[1], [True]]}, r"hands\[1\]"),
        ({"hands": [[5] * 6, [1]]}, "6 cards of value 5, but the pack has 5"),
        ({"hands": [["L"] * 3, [1]]}, "3 leaders"),
        ({"hands": [[1], []]}, "round is already over"),
        ({"hands": [[], [1], [1], [1]]}, "whose hand is empty"),
        ({"cell": [1]}, "cell has 1 cards"),
        ({"cell": [2, 2, 6, 7, 7, 7]}, "cell has 6 cards"),
        ({"deck": []}, "daybreak"),
        ({"deck": [1] * 1000}, "limit"),
        ({"tunnel": [3, 5]}, "neither a set nor a run"),
        ({"tunnel": ["L"]}, "declared values"),
        ({"tunnel": [8] * 5}, "more cards than the pack has left"),
        ({"tunnel": [4], "tunnel_leaders": [5]}, "tunnel_leaders"),
        ({"to_move": 2}, "to_move"),
        ({"round": 0}, "round"),
        ({"round": 4}, "round"),
        ({"scores": [0]}, "scores"),
        ({"scores": [0, -1]}, r"scores\[1\]"),
        ({"phase": "lunch"}, "phase"),
        ({"phase": "draw"}, "impossible in phase"),
        ({"phase": "over", "hands": [[], []]}, "escapes_to_end"),
        ({"known": [[8], []]}, r"known\[0\]"),
    ],
)
def test_impossible_positions(changes, why):
    with pytest.raises(ValueError, match=why):
        Game.from_position(position(HANDS) | changes)


@pytest.mark.parametrize(("table", "why"), [("{}", "a mapping"), ({"hands": HANDS}, "no 'cell'")])
def test_what_is_no_position(table, why):
    with pytest.raises(ValueError, match=why):
        Game.from_position(table)


@pytest.mark.parametrize("seat", [-1, 4, None, "player_0"])
def test_a_seat_that_is_not_there(seat):
    with pytest.raises(ValueError, match="seat must be an integer from 0 to 3"):
        Game().view(seat)


@pytest.mark.parametrize(("reward", "worst"), [("margin", 3 * margins([42, 0])[0]), ("win", -1)])
def test_gymnasium_forfeits_at_the_worst_reward_and_warns_once(reward, worst):
    env = gymnasium.make(ENV_ID, num_players=2, reward=reward, render_mode="ansi")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for seed in range(3):
            assert not env.reset(seed=seed)[1]["illegal_action"]
            _, paid, terminated, truncated, info = env.step(175)
            assert (paid, terminated, truncated) == (pytest.approx(worst), True, False)
            assert info["illegal_action"]
    assert len(caught) == 1
    assert "action_masks()" in str(caught[0].message)
    assert "forfeited" in env.render()


def test_an_aec_forfeit_ends_the_game_for_all_and_sums_to_zero():
    env = jailbreak_env.env(3, on_illegal="forfeit", reward="win")
    env.reset(seed=0)
    with pytest.warns(UserWarning, match="forfeited"):
        env.step(175)
    assert list(env.rewards.values()) == [-0.5, 0.25, 0.25]
    assert all(env.terminations.values())
    assert [info["illegal_action"] for info in env.infos.values()] == [True, False, False]
