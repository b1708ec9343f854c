"""Replies as models write them."""

import pytest
from hypothesis import strategies as st

from fuzzing import check_message, fuzz
from jailbreak_env import Game, IllegalActionError
from jailbreak_env.language import read_reply

TABLE = {"hands": ["34557L", "118"], "cell": "22467", "deck": "8 3 1", "tunnel": "1 2"}


def read(reply, phase="turn"):
    return read_reply(Game.from_position(TABLE | {"phase": phase}).view(0), reply)


@pytest.mark.parametrize(
    "reply",
    [
        "play 3 4 5",
        "  PLAY 5, 4, 3.\r\n",
        "I could pass, but I shed most with \\boxed{play 3 4 5}",
        "It goes inside \\boxed{}.\n\\[ \\boxed{\\text{play } 3\\ 4\\ 5} \\]",
        "$$\\boxed{\\textbf{Play 3-4-5}}$$ I will draw from the deck.",
        "\\boxed{play 3 4 5}, since to play 3, 4, 5 sheds most.",
        "\\boxed{play 345} Yes: \\boxed{play 3 4 5}",
        "<answer>\nplay 3 4 5\n</answer>",
        "<answer>\\boxed{play 3 4 5}</answer>",
        "<think>\\boxed{play 7}? No.</think>\n<move>play [3, 4, 5]</move>",
        "Move: pass</think>play 3 4 5",
        '{"move": "play 3 4 5", "reason": "I could pass, or play 7."}',
        '{"move": "play 3 4 5", "alternatives": [{"move": "pass"}]}',
        '```json\n{\n  "thought": "I will pass",\n  "action": "play 3 4 5"\n}\n```',
        '{"text": "I choose \\\\boxed{play 3 4 5}"}',
        "```\nplay 3 4 5\n```",
        "**play 3 4 5**",
        "“Play 3 4 5.”",
        "Let me think.\nMy move: **play 3 4 5**.\n",
        "**Final Answer:** play 3 4 5\nReason: it is the longest group.",
        "### Move:\n\nplay 3 4 5",
        "**Action**: Lay the run.\nAnswer: I choose \\boxed{play 3 4 5}",
        "Options:\n- play 7\n- play 5 5\n- pass\n\nplay 3 4 5",
        "**Pass**\nCostly.\n\nplay 3 4 5",
        "\\boxed{play 3 4 5}\nSo I play 5 4 3.",
        "\\boxed{play 3 4 5}\nWith play 3 4 5, 60 percent of my hand is gone.",
        '{"hand": [3, 4, 5]}\n{"move": "play 3 4 5"}',
        "\\boxed{play 3 4 5}\nSo I play 3 L4 5.",
    ],
)
def test_a_marked_answer_is_read(reply):
    assert read(reply) == "play 3 4 5"


@pytest.mark.parametrize(
    ("move", "phase"),
    [
        ("play 3 L4 5", "turn"),
        ("shoot 3", "turn"),
        ("pass", "turn"),
        ("draw deck", "draw"),
        ("draw 4", "draw"),
        ("stop", "optional_draw"),
    ],
)
def test_every_kind_of_move_is_read_in_every_mark(move, phase):
    for mark in ("\\boxed{%s}", "<answer>%s</answer>", '{"move": "%s"}', "Move: %s", "So:\n%s"):
        assert read(mark % move, phase) == move


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (" \n", "empty"),
        ("<think>I will pass.</think>", "empty"),
        ("<think>So \\boxed{play 3 4 5}, unless", "cut off"),
        ("\\boxed{pass} No: \\boxed{play 3 4", "never closed"),
        ("<answer>play 3 4", "never closed"),
        # Prose is not read.
        ("I pass.", "marks no move"),
        ("I'll play the 3, the 4 and the 5.", "marks no move"),
        ("play 5 (x2)", "marks no move"),
        ("~~pass~~", "marks no move"),
        ("Should I\npass?", "marks no move"),
        ("Legal moves: play 3, play 4, pass", "marks no move"),
        ("Options:\n- play 7\n- pass", "marks no move"),
        ("Options:\n* play 7\n* pass", "marks no move"),
        ("**Pass**\nCostly. The run is better.", "marks no move"),
        # All of an answer must be a move.
        ("Shoot \\boxed{3}", "'3' is not a move"),
        ("\\boxed{pass} No: \\boxed{fold}", "'fold' is not a move"),
        ("\\boxed{play 3 or play 7}", "is not a move"),
        ("\\boxed{draw from the cell}", "is not a move"),
        ("Move: play 3 to 5", "is not a move"),
        ("Move: play 7\nFinal answer: the run", "is not a move"),
        ('{"action": "play", "card": 5, "count": 2}', "is not a move"),
        ("\\boxed{play 5 L}", "join each leader to the value"),
        ("\\boxed{play 3-5}", "is not a group"),
        ("\\boxed{play 8 8}", "does not hold those cards"),
        ("\\boxed{draw deck}", "drawing comes after"),
        # It must be the only choice.
        ("\\boxed{play 3 4 5} rather than \\boxed{play 7}", "more than one move"),
        ("Move: shoot 3\n\\boxed{play 3 4 5}", "more than one move"),
        ('{"move": "pass", "answer": "play 7"}', "more than one move"),
        ("play 3\nplay 4\npass", "more than one move"),
        ("\\boxed{play 3}\nActually, I will play 3, 4, 5.", "names 'play 3 4 5' after its answer"),
        ("\\boxed{play 3}\nWait, better: play 3 L4 5", "names 'play 3 4 5' after its answer"),
        ("\\boxed{play 7}\nNo, play 345.", "names 'play 3 4 5' after its answer"),
        ("\\boxed{play 7}\nNo, play L6.", "names 'play 6' after its answer"),
        ("\\boxed{play 5}\nBetter: play 5 4 3", "names 'play 3 4 5' after its answer"),
        ("Move: play 3 4 5 (the run)\nThe one I rejected:\npass", "is not a move"),
        ('{"move": "play 7"}\n{"move": "pass"}', "more than one move"),
    ],
)
def test_no_move_is_guessed(reply, why):
    with pytest.raises(IllegalActionError, match=why):
        read(reply)


@pytest.mark.parametrize("piece", ["\\boxed{", "<answer>", "my ", "* ", '{"move": ', " ", "\n"])
def test_a_model_that_loops_is_refused(piece):
    with pytest.raises(IllegalActionError):
        read(piece * 30_000 + "x")


@pytest.mark.slow
def test_any_reply_gives_a_legal_move_or_a_reason():
    def is_made(reply):
        game = Game.from_position(TABLE)
        try:
            move = read_reply(game.view(0), reply)
        except IllegalActionError as error:
            check_message(error)
            return False
        game.step(move)
        return True

    pieces = ["\\boxed{", "}", "<answer>", "</answer>", "I ", "play ", "pass", "3", " 4", "L", "\n"]
    fuzz(st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=6).map("".join), is_made)
