"""Reading the move in a language model's reply.

Only a marked answer is read, and all of it must be the name of a move. Prose is never interpreted:
to ask again costs little, while a wrong guess would be played with no sign of it.
"""

import json
import re

from jailbreak_env.language.prompts import check_view, legal_moves
from jailbreak_env.one_am.actions import NAMES
from jailbreak_env.one_am.game import View
from jailbreak_env.one_am.move_names import action_id, name_move, parse_move
from jailbreak_env.one_am.refusals import why_illegal
from jailbreak_env.support.errors import IllegalActionError, brief

RETRIES = 2  # how often a reply with no legal move is asked for again, by default
MOST_RETRIES = 100


class CutOff(str):
    """A reply that was stopped before the model had finished it."""


# The patterns are for text in lower case.
_THOUGHT = "(?:think|thinking|thought|reasoning)"
_START_OF_THOUGHT = re.compile(rf"<{_THOUGHT}>|\[think\]|<\|channel\|>analysis")
_END_OF_THOUGHT = re.compile(rf"</{_THOUGHT}>|\[/think\]|<\|channel\|>final<\|message\|>")

_LATEX_FONT = re.compile(r"\\(?:text|math)[a-z]*\{([^{}]*)\}")
_LATEX_SPACE = re.compile(r"\\[^a-z\n]|\\quad|(?<!~)~(?!~)")  # "~~" strikes text out
_EMPHASIS = re.compile(r"[$`#_\"'\u2018\u2019\u201c\u201d]|\*(?=\S)|(?<=\S)\*")  # not a bullet

_MARKS = ("move", "answer", "action")  # as a tag, a label or a key in JSON
_MARK = f"(?:{'|'.join(_MARKS)})"
_BOX_START = "boxed{"
_BOX = re.compile(r"boxed\{([^{}]*)(\}?)")
_TAG = re.compile(rf"<({_MARK})>([^<]*)(</\1>)?")
_LABEL = re.compile(rf"^ *+(?:(?:my|the|final) ++)*+{_MARK}(?: is)? *+:(.*)", re.MULTILINE)
_LAYING = re.compile(r"\b(?:play|shoot)(?: (?:l?[1-8])+\b){1,8}")
_JSON_START = re.compile(r'\{\s*+"')


def read_reply(view: View, reply: str) -> str:
    r"""Find the move that a reply chooses.

    The reply must mark its answer in one of these ways, and name no other move after it:

        \boxed{play 3 4 5}
        <answer>play 3 4 5</answer>
        {"move": "play 3 4 5"}
        Move: play 3 4 5
        play 3 4 5                      (alone on the last line)

    Args:
        view: The view of the seat to move, for which the prompt was written.
        reply: The model's text. Anything up to the end of a think block is skipped.

    Returns:
        The name of a legal move, which `Game.step` takes.

    Raises:
        IllegalActionError: The reply does not mark exactly one legal move. The message says why,
            in words that can be sent back to the model.
    """
    check_view(view)
    if not isinstance(reply, str):
        raise TypeError(f"a reply is text, not {brief(reply)}")
    state = view.states[0]
    try:
        answers, remarks = _marked_answers(_after_thinking(reply))
        moves = {parse_move(state, answer) for answer in answers}
    except ValueError as error:
        raise IllegalActionError(str(error)) from None
    if len(moves) > 1:
        raise IllegalActionError("the reply marks more than one move")
    action, leaders = moves.pop()
    if action not in view.legal_actions():
        raise IllegalActionError(f"'{NAMES[action]}' is illegal: {why_illegal(state, action)}")
    if others := _moves_named(view, remarks) - {NAMES[action]}:
        raise IllegalActionError(f"the reply names '{min(others)}' after its answer")
    return name_move(action, leaders)


def _after_thinking(reply: str) -> str:
    text = _END_OF_THOUGHT.split(reply.lower())[-1]
    if isinstance(reply, CutOff) or _START_OF_THOUGHT.search(text):
        raise ValueError("the reply was cut off before its end")
    if not text.strip():
        raise ValueError("the reply was empty")
    return text


def _marked_answers(text: str) -> tuple[list[str], str]:
    """Each marked answer, and the text after the last. Every mark is first rewritten as a box."""
    text = _without_formatting(_box_json(text))
    text = _box_last_lines(_box_labels(_TAG.sub(_box_tag, text)))
    answers = []
    end = 0
    for box in _BOX.finditer(text):
        if not box[2]:
            raise ValueError("the reply's answer was never closed")
        if box[1].strip():  # an empty box only quotes the prompt
            answers.append(box[1].strip().rstrip(".!"))
            end = box.end()
    if not answers:
        raise ValueError("the reply marks no move")
    return list(dict.fromkeys(answers)), text[end:]


def _without_formatting(text: str) -> str:
    """Without the Markdown, LaTeX and quotation marks that models put around a move."""
    return _EMPHASIS.sub(" ", _LATEX_SPACE.sub(" ", _LATEX_FONT.sub(r" \1 ", text)))


def _boxed(answer: str) -> str:
    return answer if _BOX_START in answer else f"{_BOX_START}{answer}}}"


def _box_json(text: str) -> str:
    """Replace each JSON object by its answer. Its other entries are no part of the choice."""
    parts = []
    done = 0
    while opening := _JSON_START.search(text, done):
        try:
            entries, end = json.JSONDecoder().raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            break
        boxes = [_boxed(str(entries[key])) for key in _MARKS if key in entries]
        parts.append(text[done : opening.start()])
        parts.append("".join(boxes) or text[opening.start() : end])
        done = end
    return "".join(parts) + text[done:]


def _box_tag(tag: re.Match[str]) -> str:
    return _boxed(tag[2]) if tag[3] else _BOX_START + tag[2]


def _box_labels(text: str) -> str:
    last_box = text.rfind(_BOX_START)

    def box(label: re.Match[str]) -> str:
        is_heading = label.start() < last_box and not _is_move(label[1])  # "Answer: The run..."
        return label[0] if is_heading else _boxed(label[1])

    return _LABEL.sub(box, text)


def _box_last_lines(text: str) -> str:
    """Box all the moves that end the text, so that a list of them is not read as its last item."""
    lines = [line for line in text.splitlines() if line.strip()]
    for index in reversed(range(len(lines))):
        if not _is_move(lines[index]):
            break
        lines[index] = _boxed(lines[index])
    return "\n".join(lines)


def _is_move(line: str) -> bool:
    line = line.strip().rstrip(".!")
    try:
        action_id(line)
    except ValueError:
        return False
    return line[0].isalpha()  # "- pass" is an item in a list


def _moves_named(view: View, text: str) -> set[str]:
    longest_first = sorted(legal_moves(view), key=len, reverse=True)  # "play 3 4" before "play 3"
    words = " ".join(re.findall(r"\w+", text))
    words = _LAYING.sub(_as_listed, words)
    return set(re.findall(rf"\b(?:{'|'.join(longest_first)})\b", words))


def _as_listed(laying: re.Match[str]) -> str:
    """As the legal moves are listed: "play 5 l4 3" is "play 3 4 5". Other numbers may follow."""
    words = laying[0].split()
    while len(words) > 1 and not _is_move(" ".join(words)):
        words.pop()
    return NAMES[action_id(" ".join(words))] if len(words) > 1 else laying[0]
