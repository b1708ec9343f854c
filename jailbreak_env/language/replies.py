"""Finding the move that a reply chooses. This finds the words; the game's parser reads them.

A choice is marked (boxed, tagged, in JSON or after a label) or stated (in a sentence of its own,
such as "I will pass"). The last counts, but a stated one must say that it corrects a marked one.
Whatever could mean two things is no choice: to ask again is better than to guess.
"""

import re
from typing import Any

from jailbreak_env.language.prompts import check_view
from jailbreak_env.one_am.actions import NAMES
from jailbreak_env.one_am.game import View
from jailbreak_env.one_am.notation import name_move, parse_move, read_typed, why_illegal
from jailbreak_env.support.errors import IllegalActionError, brief

RETRIES, MOST_RETRIES = 2, 100  # how often a reply with no legal move is asked for again
LONGEST_REPLY = 65_536  # characters that are read, from its end
LONGEST_SENTENCE = 600


class CutOff(str):
    """A reply that a limit on its length stopped."""


_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")
# The patterns are for text in lower case.
_THOUGHT = r"(?:think|thinking|thought|reasoning)"
_END_OF_THOUGHT = re.compile(rf"</{_THOUGHT}>|\[/think\]|<\|channel\|>final<\|message\|>")
_START_OF_THOUGHT = re.compile(rf"<{_THOUGHT}>|\[think\]|<\|channel\|>analysis")
_MARKED = re.compile(
    r"\\?boxed ?\{(?P<box>(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}"
    r"|<((?:final_)?answer|move|action)>(?P<tag>[^<]*+)</\2>"
    r"|[\"'](?:move|action|answer|choice)[\"']\s*:\s*"
    r"(?P<json>[\"'][^\"'{}]*+[\"'](?:,\s*[\"'](?:cards?|value)[\"']:(?: ?\[[^\[\]]*+\]|[^,}]*+))?"
    r"|\[[^\[\]{}]*+\]|\d++)"
    r"|(?P<open>\\boxed ?\{|<(?:answer|move|action)>)"
)
_DECORATION = re.compile(
    r"<\|\w+\|>|\\[a-z]+\{|\\quad|,\s*+[\"'](cards?|value)[\"']:|\\.|[*_`\"$#>{}~]"
)
_QUOTE = re.compile(r"(?<![a-z])'|'(?![a-z])")
_EMPHASIS = re.compile(r"(\*\*|[`\"])([^*`\"\n]{1,80})\1")

_CARD = r"(?:leader|l(?![a-km-z])|\d)"
_CARDS = rf"[(\[]?{_CARD}(?:(?:[ ,+-]|and |an? )*+{_CARD})*+[)\]]?"
_FROM_DECK = r"(?:draw|take) (?:(?:a|one|1|the top) )?(?:card )?(?:from )?(?:the )?deck"
_VERB = r"(?:play|shoot|draw|take)"
_MOVE = (
    rf"(?:(?P<deck>{_FROM_DECK})|pass|stop"
    rf"|{_VERB}:? ?(?:ahead )?(?:with )?(?:the (?:run |set )?|an? |my )?"
    rf"{_CARDS}(?: from (?:the )?cell)?)"
)
# What may follow: a reason or a later move. "cards" or "of a kind" would change the meaning.
_REST = (
    rf"(?![ ,;/]*or\b|[,;/] ?(?:{_VERB}|pass|stop)|[^\w(]*+\d|.*\bbut\b)(?:\W*$| ?[.,;:!(-]"
    r"| (?:and|as|because|here|instead|now|since|so|then|this turn|to|which)\b)"
)
_NOUN = r"(?:move|answer|action|choice|decision)"
_LABEL = rf"(?:(?:my|the|final|best|chosen) )*+{_NOUN}(?:(?: is)? ?[:=] ?| is )"
_INTENT = (
    r"\b(?:(?:i|we)(?: will|'ll| shall| would|'d| should| am going to|'m going to)?"
    r"(?: just| now)?(?: (?:choose|chose|pick|select|decide|want|go with)(?: to)?)?|let's"
    rf"|(?:my|final|best|chosen|the) (?:{_NOUN}|option|play)(?: here)? (?:is|would be)(?: to)?):? "
)
_CHOICE = re.compile(rf"(?P<lead>{_LABEL}|.*?{_INTENT}|)[(\[]?(?P<move>{_MOVE})[)\]]?{_REST}")
_BARE = re.compile(rf"(?P<lead>{_LABEL}|)(?P<move>{_CARDS}|deck)\.?")
_DOUBT = re.compile(
    r"\?|n't|\b(?:if|unless|whether|could|might|may|maybe|perhaps|not|cannot|never|than"
    r"|otherwise|alternatively|next|later|afterwards?|after that|option \w:)(?!\w)|^\W*then\b"
)
_EARLIER_CLAUSE = re.compile(r"^.*(?:;|\bbut\b)|^(?:since|because|rather than) [^,]*,")
_CORRECTION = re.compile(r"\b(?:actually|instead|wait|second thoughts?|my mind)\b")


def read_reply(view: View, reply: Any) -> str:
    """The name of the legal move that a reply chooses. `IllegalActionError` says why none is."""
    check_view(view)
    if not isinstance(reply, str):
        raise TypeError(f"a reply is text, not {brief(reply)}")
    state = view.states[0]
    try:
        action, placed = parse_move(state, read_typed(state, _chosen(reply)))
    except ValueError as error:
        raise IllegalActionError(str(error)) from None
    if action not in view.legal_actions():
        raise IllegalActionError(f"'{NAMES[action]}' is illegal: {why_illegal(state, action)}")
    return name_move(action, placed)


def _chosen(reply: str) -> str:
    text = _END_OF_THOUGHT.split(reply.lower().translate(_TYPOGRAPHY))[-1]
    if isinstance(reply, CutOff) or _START_OF_THOUGHT.search(text):
        raise ValueError("the reply was cut off before its end")
    text, chosen = text[-LONGEST_REPLY:], None
    if marks := list(_MARKED.finditer(text)):
        chosen, text = marks[-1], text[marks[-1].end() :]
    move, is_marked = None, chosen is not None
    for found, sentence in _statements(text):
        is_label = bool(re.fullmatch(f"{_LABEL}(?<! is )", found["lead"]))
        if is_label or not is_marked or _CORRECTION.search(sentence):
            move, is_marked = _words(found), is_marked or is_label
    if move:
        return move
    if chosen is None:
        return _only_move(text)
    if chosen["open"]:
        raise ValueError(f"the reply's last {chosen['open']} was never closed")
    inside = _plain(chosen["box"] or chosen["tag"] or chosen["json"] or "")
    if choice := _choice_in(inside) or _BARE.fullmatch(inside):
        return _words(choice)
    raise ValueError(f"{brief(inside)} is not one move")


def _statements(text: str) -> list[tuple[re.Match[str], str]]:
    """Each sentence that chooses, and its match."""
    text = re.sub(r"(?m)^[ *#]*+\d+[.)] ", "- ", text)  # a list's items are options, not choices
    text = re.sub(rf"(\b{_NOUN}(?: is)?)[:* ]*+\n[\s-]*", r"\1: ", text)  # a label above its move
    sentences = re.split(r"\n|(?<=[a-z\d*)\]`\"][.!?])\s", text)
    sentences = [plain for plain in map(_plain, sentences) if plain]
    found = [_choice_in(each) or _labelled(each) for each in sentences]
    # A move on its own may be a heading. It counts if no other is named, or as the last word.
    only_one = len({_words(match) for match in found if match}) == 1
    after_another = len(found) > 1 and found[-2] and not found[-2]["lead"]
    last_word = None if after_another or not found else found[-1]
    return [
        (match, sentence)
        for match, sentence in zip(found, sentences, strict=True)
        if match
        and (match["lead"] or only_one or (match is last_word and match.end() == len(sentence)))
    ]


def _only_move(text: str) -> str:
    """With no choice made: a reply of one item or of cards alone, or the one move emphasised."""
    whole = re.sub(r"^(?:-|1[.)]) ", "", _plain(text))
    if found := _BARE.fullmatch(whole) or re.fullmatch(f"(?P<move>{_MOVE})\\.?", whole):
        return _words(found)
    spans = [re.fullmatch(f"(?P<move>{_MOVE})\\.?", _plain(s)) for _, s in _EMPHASIS.findall(text)]
    moves = {_words(span) for span in spans if span}
    if len(moves) != 1 or _DOUBT.search(text):
        raise ValueError("the reply chooses no one move" if text.strip() else "the reply was empty")
    return moves.pop()


def _choice_in(sentence: str) -> re.Match[str] | None:
    found = _CHOICE.match(sentence[:LONGEST_SENTENCE])
    if not found or "?" in sentence or _DOUBT.search(_EARLIER_CLAUSE.sub("", found["lead"])):
        return None
    return found


def _labelled(sentence: str) -> re.Match[str] | None:
    found = _BARE.fullmatch(sentence)
    return found if found and found["lead"] else None


def _words(found: re.Match[str]) -> str:
    return (
        "draw deck" if found.groupdict().get("deck") else re.sub(":|my|run|set", "", found["move"])
    )


def _plain(text: str) -> str:
    """Without Markdown, LaTeX or quotes."""
    return " ".join(_QUOTE.sub(" ", _DECORATION.sub(" ", text)).split()).replace(" :", ":")
