"""A language model as a policy: behind any function, or behind an OpenAI-compatible server."""

import copy
import dataclasses
import functools
import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Self

import msgspec

from jailbreak_agents.entrants.chat_client import (
    SAMPLING,
    ChatClient,
    Conversation,
    NoAnswerError,
    without_key,
)
from jailbreak_env.engine.moves import WrongAnswerError
from jailbreak_env.engine.policy import BatchPolicy
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec
from jailbreak_env.language.prompts import PROMPT_VERSION, write_correction, write_prompt
from jailbreak_env.language.replies import MOST_RETRIES, RETRIES, CutOff, read_reply
from jailbreak_env.one_am.game import Game, View
from jailbreak_env.support.errors import (
    IllegalActionError,
    brief,
    check_integer,
    check_names,
    describe_exception,
    require_extra,
)
from jailbreak_env.support.files import PathLike, locked, real_path, typed_number
from jailbreak_env.support.outputs import check_outputs

TRANSCRIPT_START = b'{"format": "jailbreak-transcript"'
LONGEST_ECHO = 2000  # characters of a bad reply that go back: a whole one may fill the context
ANSWERED_BY = "answered by "  # in `counts`, before the name of a model that was not the one asked
SETTINGS = (*SAMPLING, "concurrency", "timeout", "max_retries", "retries", "transcripts")


@dataclasses.dataclass
class _Decision:
    """The talk about one move."""

    view: View
    conversation: Conversation
    replies: list[dict[str, str | None]] = dataclasses.field(default_factory=list)
    move: str | None = None

    def answer(self) -> int | str | WrongAnswerError:
        """An action id, unless the move places a leader, which only its name can say."""
        if self.move is None:
            problem = self.replies[-1]["problem"]
            return WrongAnswerError(
                f"gave no legal move, asked {len(self.replies)} time(s): {problem}"
            )
        names = self.view.spec.action_names
        return names.index(self.move) if self.move in names else self.move


class LanguageModel(BatchPolicy):
    """A policy that asks a language model for each move. A forced move is not asked.

    Args:
        ask: A function from a list of conversations to a list with the reply to each, or None for
            a reply that was cut off. A conversation is a list of `{"role", "content"}`. If `ask`
            raises, the run stops and no game is forfeited.
        retries: How often a reply with no legal move is told why and asked for again. After that
            the decision is a fault.
        transcripts: A file to which each decision is added as a line of JSON, with the prompt,
            every reply and the move.
        name: What results and transcripts call the model.

    Attributes:
        counts: The numbers of `replies` and `invalid_replies` so far.
    """

    waits_for_server = True  # so the arena refuses a time limit, which would blame it for delays

    def __init__(
        self,
        ask: Callable[[list[Conversation]], Sequence[str | None]],
        *,
        retries: int = RETRIES,
        transcripts: PathLike | None = None,
        name: str = "LanguageModel",
    ) -> None:
        if not callable(ask):
            raise ValueError(f"ask must be a function of a list of conversations, not {brief(ask)}")
        super().__init__()
        _check_transcripts(transcripts)
        self.ask = ask
        self.retries = check_integer("retries", retries, 0, MOST_RETRIES)
        self.name = name
        self.counts = Counter[str]()
        self._transcripts = None if transcripts is None else real_path(transcripts)

    def __deepcopy__(self, _memo: object) -> Self:
        """The arena plays copies. They share `ask`, which may hold gigabytes of weights."""
        twin = copy.copy(self)
        twin.counts = self.counts.copy()
        return twin

    @functools.cached_property
    def digest(self) -> str | None:
        """The model's identity, which a resume needs. Set it here, or as `ask.digest`."""
        return getattr(self.ask, "digest", None)

    def check_game(self, spec: GameSpec) -> None:
        """Raise ValueError if there is no prompt for the game that `spec` describes."""
        if spec.name != MAIN_GAME:
            raise ValueError(f"a language model has no prompt for {spec.title}")

    def act(self, view: Any) -> Any:
        """Ask for one move.

        Args:
            view: The view of the seat to move.

        Returns:
            An action id, or the move's name if it places a leader.

        Raises:
            IllegalActionError: No reply had a legal move.
        """
        (move,) = self.act_batch(view)
        if isinstance(move, WrongAnswerError):
            raise move
        return move

    def act_batch(self, views: Any) -> Any:
        """Ask for the moves of many games in one call of `ask`, and one more for each retry.

        Args:
            views: A batch's views, or a list of views.

        Returns:
            A list with what `act` would return for each view. Where `act` would raise, the list
            holds the error, so that a fault costs only its own game.
        """
        views = list(self._checked(views))
        decisions = {
            index: _Decision(view, _opening(view))
            for index, view in enumerate(views)
            if len(view.legal_actions()) > 1
        }
        try:
            self._decide(list(decisions.values()))
        finally:
            self._transcribe([each for each in decisions.values() if each.replies])
        return [
            decisions[index].answer() if index in decisions else view.legal_actions()[0]
            for index, view in enumerate(views)
        ]

    def _decide(self, undecided: list[_Decision]) -> None:
        for _ in range(1 + self.retries):
            if not undecided:
                return
            replies = self._replies([copy.deepcopy(each.conversation) for each in undecided])
            for decision, reply in zip(undecided, replies, strict=True):
                self._read(decision, reply)
            undecided = [each for each in undecided if each.move is None]

    def _replies(self, conversations: list[Conversation]) -> list[str]:
        count = len(conversations)
        try:
            replies = self.ask(conversations)
        except NoAnswerError:
            raise
        except Exception as error:
            problem = f"{self.name} was not asked: ask {describe_exception(error)}"
            raise NoAnswerError(without_key(problem)) from None
        is_list = isinstance(replies, list | tuple) and len(replies) == count
        if not is_list or not all(isinstance(reply, str | None) for reply in replies):
            raise NoAnswerError(
                f"ask must return a list with one text for each of {count} "
                f"conversation(s), not {brief(replies)}"
            )
        return [CutOff() if reply is None else without_key(reply) for reply in replies]

    def _read(self, decision: _Decision, reply: str) -> None:
        problem = None
        try:
            decision.move = read_reply(decision.view, reply)
        except IllegalActionError as error:
            problem = str(error)
            decision.conversation += [
                {"role": "assistant", "content": reply[-LONGEST_ECHO:].strip() or "(no reply)"},
                {"role": "user", "content": write_correction(decision.view, problem)},
            ]
        decision.replies.append({"text": reply, "problem": problem})
        self.counts.update(replies=1, invalid_replies=int(problem is not None))

    def _transcribe(self, decisions: list[_Decision]) -> None:
        if self._transcripts is None or not decisions:
            return
        lines = "".join(f"{json.dumps(self._transcript(each))}\n" for each in decisions)
        try:
            self._transcripts.parent.mkdir(parents=True, exist_ok=True)
            with locked(self._transcripts), self._transcripts.open("a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                if file.read(1) not in (b"", b"\n"):  # a killed run has left half a line
                    lines = "\n" + lines
                file.write(lines.encode())
        except OSError as error:
            raise NoAnswerError(f"cannot add to {self._transcripts}: {error.strerror}") from None

    def _transcript(self, decision: _Decision) -> dict[str, object]:
        return {
            "format": "jailbreak-transcript",
            "version": 1,
            "model": self.name,
            "prompt_version": PROMPT_VERSION,
            "prompt": decision.conversation[0]["content"],
            "replies": decision.replies,
            "move": decision.move,
        }


class ServedModel(LanguageModel):
    """The policy "llm:MODEL". It keeps track of which model the server really answers with."""

    ask: ChatClient

    @functools.cached_property
    def digest(self) -> str:
        """A SHA-256 of the settings, the prompt's version and the model that answers.

        If the server has not answered yet, this costs one request.
        """
        if self.ask.answered_by is None:
            game = Game(2, seed=0)
            self.ask([_opening(game.view(game.to_move))])
        identity = f"{self.name} {PROMPT_VERSION}"
        if self.ask.answered_by != self.ask.model:
            identity += f" {self.ask.answered_by}"
        return hashlib.sha256(identity.encode()).hexdigest()

    def _read(self, decision: _Decision, reply: str) -> None:
        super()._read(decision, reply)
        if self.ask.answered_by != self.ask.model:
            self.counts[f"{ANSWERED_BY}{self.ask.answered_by}"] += 1

    def _transcript(self, decision: _Decision) -> dict[str, object]:
        return super()._transcript(decision) | {"answered_by": self.ask.answered_by}


def _check_transcripts(path: PathLike | None) -> None:
    """They are appended, which would spoil a file of any other format."""
    check_outputs(path)
    if path is not None and real_path(path).exists():
        with real_path(path).open("rb") as file:
            if not TRANSCRIPT_START.startswith(file.read(len(TRANSCRIPT_START))):
                raise ValueError(f"will not add to {path}: it is not a file of transcripts")


def from_server(text: str) -> ServedModel:
    """The policy for what follows "llm:", such as "MODEL,temperature=0,transcripts=talk.jsonl"."""
    require_extra("llm", "openai")
    model, *pairs = (part.strip() for part in text.split(","))
    settings = {key: value for key, _, value in (pair.partition("=") for pair in pairs)}
    check_names("llm: setting", settings, SETTINGS)
    url = os.environ.get("OPENAI_BASE_URL", "").strip()
    if not model or not url.startswith(("http://", "https://")):
        raise ValueError(
            "llm:MODEL needs a model's name, and its server's address in OPENAI_BASE_URL, "
            "such as http://127.0.0.1:8000/v1"
        )
    retries = typed_number(settings.pop("retries", RETRIES))
    transcripts = settings.pop("transcripts", None)
    try:
        client = msgspec.convert({**settings, "url": url, "model": model}, ChatClient, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"a setting of llm:{model} is wrong: {error}") from None
    # The name has only the settings that bear on play, so a run can resume with the others changed.
    name = f"llm:{model}" + "".join(f",{key}={value}" for key, value in client.sampling.items())
    if retries != RETRIES:
        name += f",retries={retries}"
    return ServedModel(client, retries=retries, transcripts=transcripts, name=name)


def _opening(view: View) -> Conversation:
    return [{"role": "user", "content": write_prompt(view)}]
