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
        "345",
        "  PLAY 5, 4, and 3.\r\n",
        "I shed most with \\boxed{play 3 4 5}",
        "$$\\boxed{\\text{play } 3\\ 4\\ 5}$$",
        "\\boxed{3, 4, 5}",
        "\\boxed{\\textbf{Play 3-4-5}}. I will draw from the deck.",
        "<answer>\nplay 3 4 5\n</answer>",
        "<think>\\boxed{play 7}? No.</think>\n<move>play [3, 4, 5]</move>",
        "Maybe pass. I will pass.</think>play 3 4 5",
        '{"move": "play 3 4 5", "reason": "I could pass, or play 7."}',
        '```json\n{\n  "thought": "I will pass",\n  "action": "play 3 4 5"\n}\n```',
        '{"action": "play", "cards": [3, 4, 5]}',
        "{'move': [3, 4, 5]}",
        "```\nplay 3 4 5\n```",
        "**play 3 4 5**",
        "'play 3 4 5'",
        "“Play 3 4 5.”",
        "Let me think.\nMy move: **play 3 4 5**.\n",
        "**Final Answer:** 3 4 5",
        "### Move\n\nplay 3 4 5",
        "Answer:\n- play 3 4 5",
        "Move: play 3 4 5\nReason: I would pass with a worse hand.",
        "play 3 4 5\n\nThis is better than **play 7**.",
        "A run sheds most, so I\u2019ll play 3, 4, 5 and then draw.",
        'After some thought, I choose "play 3 4 5" because it is long.',
        "The best move is `play 3 4 5` (three cards).",
        "I will play 3 4 5. Next turn I will play 7. Then I'll draw from the deck.",
        "Options:\n- play 7\n- play 5 5\n- pass\n\nplay 3 4 5",
        "I'll play 3 4 5.\nPass: this would cost two cards.",
        "**Pass**\nCostly.\n\nplay 3 4 5",
        "play 3\u20134\u20135<|im_end|>",
        "- play 3 - 4 - 5",
        "My move is 3 4 5.",
        "I would play 7, but I'll play the run 3-4-5 🎉",
        "Since seat 1 may escape next turn, I'll play 3 4 5.",
        "Going with **play 3 4 5** here!",
        "\\boxed{play 7}\nWait, that is poor. \\boxed{play 3 4 5}",
        "\\boxed{play 7}\nActually, I will play 3 4 5.",
        "\\boxed{play 7}\nFinal answer: play 3 4 5",
        "I'll play 7. Hmm. I'll play 3 4 5.",
    ],
)
def test_the_last_clear_choice_counts(reply):
    assert read(reply) == "play 3 4 5"


@pytest.mark.parametrize(
    ("reply", "phase", "move"),
    [
        ("\\boxed{play 3 L4 5}", "turn", "play 3 L4 5"),
        ("I play 5, leader, 7", "turn", "play 5 L6 7"),
        ("I'll shoot ahead with a 3, then play 5 5 5.", "turn", "shoot 3"),
        ("I pass.", "turn", "pass"),
        ("I will draw a card from the deck.", "draw", "draw deck"),
        ("Take the 4 from the cell", "draw", "draw 4"),
        ("\\boxed{4}", "draw", "draw 4"),
        ('{"action": "draw", "card": 6}', "draw", "draw 6"),
        ("<answer>deck</answer>", "draw", "draw deck"),
        ("Stop!", "optional_draw", "stop"),
    ],
)
def test_every_kind_of_move_is_read(reply, phase, move):
    assert read(reply, phase) == move


@pytest.mark.parametrize(
    ("reply", "phase", "why"),
    [
        (" \n", "turn", "empty"),
        ("<think>I will pass.</think>", "turn", "empty"),
        ("<think>So \\boxed{play 3 4 5}, unless", "turn", "cut off"),
        ("\\boxed{pass} No: \\boxed{play 3 4", "turn", "never closed"),
        ("<answer>play 3 4", "turn", "never closed"),
        ("\\boxed{pass} No: \\boxed{fold}", "turn", "'fold' is not one move"),
        ("\\boxed{MOVE}", "turn", "not one move"),
        ("\\boxed{play 3 or play 7}", "turn", "not one move"),
        ("\\boxed{play 3, play 7}", "turn", "not one move"),
        ("\\boxed{play 8 8}", "turn", "does not hold those cards"),
        ("\\boxed{play 3 7}", "turn", "neither a set nor a run"),
        ("\\boxed{play 5 L}", "turn", "as in 5 L5 or 5 L6"),
        ("\\boxed{play 10}", "turn", "is not a move"),
        ("\\boxed{draw deck}", "turn", "drawing comes after"),
        ("Legal moves: play 3, play 4, pass", "turn", "no one move"),
        ("play 3\nplay 4\npass", "turn", "no one move"),
        ("1. **play 3**: weak\n2. **pass**: worse", "turn", "no one move"),
        ("**Play 3**\nSafe.\n**Pass**\nCostly.\nThe first is better.", "turn", "no one move"),
        ("I would play 7, but that is weak", "turn", "no one move"),
        ("On my next turn, I'll play 7", "turn", "no one move"),
        ("play 3.4.5", "turn", "no one move"),
        ("If I play 3 4 5, seat 1 escapes", "turn", "no one move"),
        ("Should I pass?", "turn", "no one move"),
        ("I must not **pass**.", "turn", "no one move"),
        ("I will play 3 cards.", "turn", "no one move"),
        ("I play 3 of a kind", "turn", "no one move"),
        ("I play 3 4 with a leader", "turn", "no one move"),
        ("no", "optional_draw", "no one move"),
        ("I draw 2 cards.", "draw", "no one move"),
        ('{"action": "draw", "from": "cell"}', "draw", "not one move"),
    ],
)
def test_no_move_is_guessed(reply, phase, why):
    with pytest.raises(IllegalActionError, match=why):
        read(reply, phase)


@pytest.mark.parametrize("piece", ["\\boxed{", "<answer>", "i ", "3 and ", "* ", '"move": "', "\n"])
def test_a_model_that_loops_is_read_to_its_end(piece):
    assert read(piece * 30_000 + "\n\\boxed{pass}") == "pass"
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
