"""The prompt, and the environment that observes it."""

import contextlib
import json
import random
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from chat_server import legal_moves
from jailbreak_env import (
    OBSERVATION_SLICES,
    Game,
    IllegalActionError,
    View,
    action_id,
    action_name,
    records,
)
from jailbreak_env.language import PROMPT_VERSION, write_prompt
from playing import ENV_ID, eager_action

TEXT_ID = "jailbreak_env/JailbreakText-v0"
TRANSCRIPT = Path(__file__).parents[1] / "data" / "transcript-v1.jsonl"
PHASES = {
    "begin": "turn",
    "play or": "after_shot",
    "draw a card": "draw",
    "draw a second": "optional_draw",
    "draw the first": "pass_draw",
    "draw the second": "last_pass_draw",
}


def moments(players, seed, **options):
    game, rng = Game(players, seed=seed, **options), random.Random(seed)
    while not game.is_over:
        yield game.view(game.to_move)
        game.step(eager_action(game.legal_actions(), rng))


def view_told_by(prompt):
    def after(words):
        return re.search(f"{words}(.*)", prompt)[1].replace("none", "")

    seat = int(after("you are seat ")[0])
    seats = re.findall(
        r"^Seat \d: (\d+) points?, (\d*)[a-z ]*(?:, known to hold )?(.*)", prompt, re.M
    )
    hands = [int(size or 0) for _, size, _ in seats]
    hands[seat] = after("Your hand: ").split()
    number, rounds = re.search(r"Round (\d+) of (\d+)", prompt).groups()
    table = {
        "hands": hands,
        "deck": after("Deck: ").split()[0],
        "cell": after("Cell: "),
        "tunnel": after("Tunnel: "),
        "played": after("Played in this round: "),
        "known": [known for _, _, known in seats],
        "scores": [score for score, _, _ in seats],
        "round": number,
        "phase": next(name for words, name in PHASES.items() if f"Now {words}" in prompt),
    }
    return View.from_position(table, rounds=int(rounds))


@pytest.mark.parametrize("players", [2, 5])
def test_the_prompt_holds_all_that_the_observation_does_and_no_more(players):
    for view in list(moments(players, 0, rounds=2))[::3]:
        prompt = write_prompt(view)
        assert np.array_equal(view_told_by(prompt).observation, view.observation)
        assert list(map(action_id, legal_moves(prompt))) == view.legal_actions()
        assert f"opened by seat {(view.round - 1) % players}\n" in prompt
        unseen = re.search("other hands: (.*)", prompt)[1].split()
        counts = view.observation[OBSERVATION_SLICES["unseen"]] * 4
        assert [unseen.count(card) for card in "12345678L"] == counts.tolist()
        assert write_prompt(view.sample_game(1).view(view.seat)) == prompt


def test_a_prompt_begins_with_what_changes_least():
    first, *_, later = [write_prompt(v) for v in moments(2, 0, rounds=1) if v.seat == 0][1:]
    assert later.startswith(first[: first.index("\n\nRound 1")])


def test_the_prompt_changes_only_with_its_version():
    stored = json.loads(TRANSCRIPT.read_text().splitlines()[0])
    assert stored["prompt_version"] == PROMPT_VERSION
    assert stored["prompt"] == write_prompt(list(moments(2, 0))[45])


@pytest.mark.filterwarnings("error")
def test_gymnasiums_checker_passes():
    env = gymnasium.make(TEXT_ID, num_players=2).unwrapped
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    assert "\\boxed{♠}" in env.action_space
    assert env.step("\\boxed{♠}")[0] in env.observation_space


@pytest.mark.parametrize(("players", "reward", "seed"), [(2, "margin", 0), (4, "win", 1)])
def test_it_is_the_usual_game_less_its_forced_moves(players, reward, seed, tmp_path):
    options = {"num_players": players, "reward": reward, "hand_size": 5, "rounds": 6}
    text = gymnasium.make(TEXT_ID, record=tmp_path / "games.jsonl", **options)
    plain = gymnasium.make(ENV_ID, **options)
    (prompt, info), (_, facts) = text.reset(seed=seed), plain.reset(seed=seed)
    paid, expected, forced, is_over, rng = 0, 0, 0, False, random.Random(0)
    while not is_over:
        legal = np.flatnonzero(facts["action_mask"]).tolist()
        action = eager_action(legal, rng)
        forced += len(legal) == 1
        if len(legal) > 1:
            assert prompt == write_prompt(plain.unwrapped.game.view(facts["seat"]))
            assert list(map(action_id, info["legal_moves"])) == legal
            paid += text.step("I fold")[1]  # and then thinks better of it
            prompt, gain, ended, _, info = text.step(f"\\boxed{{{action_name(action)}}}")
            paid += gain
        _, gain, is_over, _, facts = plain.step(action)
        expected += gain
    assert ended and forced and not info["illegal_action"]
    assert (paid, info["score"]) == (pytest.approx(expected), facts["score"])
    assert next(records.read(tmp_path / "games.jsonl")).scores == plain.unwrapped.game.scores


def test_an_async_vector_gives_the_prompts_that_a_sync_one_does():
    def prompts(mode):
        with contextlib.closing(gymnasium.make_vec(TEXT_ID, 2, mode, num_players=2)) as envs:
            first, infos = envs.reset(seed=[0, 1])
            return first, envs.step([moves[0] for moves in infos["legal_moves"]])[0]

    assert prompts("async") == prompts("sync")


def test_a_seed_gives_its_deal_again():
    one, other = (gymnasium.make(TEXT_ID, opponents="heuristic") for _ in range(2))
    assert one.reset(seed=3) == other.reset(seed=3) != other.reset(seed=4)


@pytest.mark.parametrize(("reward", "worst"), [("margin", -3 * 42 / 12), ("win", -1)])
def test_an_invalid_reply_pays_the_worst_at_once_and_at_last_forfeits(reward, worst):
    env = gymnasium.make(TEXT_ID, num_players=2, reward=reward)
    first, _ = env.reset(seed=0)
    steps = [env.step("\\boxed{stop}") for _ in range(3)]
    assert [step[1] for step in steps] == pytest.approx([worst, 0, 0])
    assert [(step[2], step[4]["illegal_action"]) for step in steps] == [(0, 0), (0, 0), (1, 1)]
    assert steps[0][0].startswith(f"{first}\n\nNo move was made: 'stop' is illegal: drawing")
    with pytest.raises(IllegalActionError, match="call reset"):
        env.step("pass")


def test_a_function_pays_for_rounds_and_never_for_an_invalid_reply():
    def face_value(end):
        return -(end.hands[:, :, :8] @ np.arange(1, 9))

    def rewards(function, *replies):
        env = gymnasium.make(TEXT_ID, num_players=2, rounds=1, reward=function)
        env.reset(options={"position": {"hands": ["345", "118"], "cell": "22467", "deck": "831"}})
        return [env.step(reply)[1] for reply in replies]

    pack = 5 * sum(range(1, 9))
    assert rewards(face_value, "I fold", "play 3 4 5") == [-pack, pack]
    assert rewards(lambda end: -face_value(end)[:, ::-1], "play 3 4 5") == [1 + 1 + 8]
    assert rewards(lambda end: np.ones(end.totals.shape), "I fold", "play 3 4 5") == [0, 1]


def test_a_round_that_a_function_failed_to_pay_needs_a_reset():
    env = gymnasium.make(TEXT_ID, num_players=2, reward=lambda end: 1 / 0)
    env.reset(options={"position": {"hands": ["345", "118"], "cell": "22467", "deck": "831"}})
    with pytest.raises(ZeroDivisionError):
        env.step("play 3 4 5")
    with pytest.raises(IllegalActionError, match="call reset"):
        env.step("pass")


def test_a_placed_leader_is_the_one_spent():
    env = gymnasium.make(TEXT_ID, num_players=2)
    env.reset(options={"position": {"hands": ["345L", "118"], "cell": "22467", "deck": "831"}})
    assert "Your hand: 4\n" in env.step("play 3 L4 5")[0]


def test_mistakes_are_named():
    env = gymnasium.make(TEXT_ID, num_players=2, rounds=1, retries=0, on_illegal="raise")
    forced = {"hands": ["3", "118"], "cell": "22467", "deck": "831"}
    for call, kind, words in [
        (lambda: env.step("pass"), IllegalActionError, "call reset"),
        (lambda: env.reset(options={"position": forced}), ValueError, "has a choice"),
        (lambda: (env.reset(seed=0), env.step(156)), TypeError, "a reply is text"),
        (lambda: env.step(""), IllegalActionError, "empty"),
        (lambda: gymnasium.make(TEXT_ID, game="hunt"), ValueError, "game must be"),
        (lambda: gymnasium.make(TEXT_ID, retries=-1), ValueError, "retries must be"),
        (lambda: write_prompt(Game(seed=0).view(1)), IllegalActionError, "no move to make"),
    ]:
        with pytest.raises(kind, match=words):
            call()
