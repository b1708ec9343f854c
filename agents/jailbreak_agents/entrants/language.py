"""A language model as a policy: behind any function, or behind an OpenAI-compatible server."""

import copy
import dataclasses
import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool
from typing import Annotated, Any, Self

import msgspec

from jailbreak_env.engine.moves import WrongAnswerError
from jailbreak_env.engine.policy import BatchPolicy
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec
from jailbreak_env.language.prompts import PROMPT_VERSION, write_correction, write_prompt
from jailbreak_env.language.replies import MOST_RETRIES, RETRIES, CutOff, read_reply
from jailbreak_env.one_am.game import View
from jailbreak_env.support.errors import (
    IllegalActionError,
    brief,
    check_integer,
    check_names,
    describe_exception,
    require_extra,
)
from jailbreak_env.support.files import PathLike, locked, real_path, typed_number
from jailbreak_env.support.outputs import Kind, check_outputs

Conversation = list[dict[str, str]]

TRANSCRIPTS = Kind("a file of transcripts", rb'\{"format": "jailbreak-transcript"')
LONGEST_ECHO = 2000  # characters of a bad reply that go back: a whole one may fill the context
SHORTEST_KEY = 8  # a shorter one is a placeholder, such as "EMPTY"


class NoAnswerError(ConnectionError, ValueError):
    """The model could not be asked. That is no fault of its play, so it stops a run."""


@dataclasses.dataclass
class _Decision:
    view: View
    conversation: Conversation
    replies: list[dict[str, str | None]] = dataclasses.field(default_factory=list)
    move: str | None = None


class LanguageModel(BatchPolicy):
    """Plays by `ask(conversations)`, which returns a reply for each, or None if one was cut off.

    A conversation is a list of `{"role", "content"}`. A reply with no legal move is told why and
    asked again `retries` times, and is then a fault. `counts` has the numbers of `replies` and
    `invalid_replies`. Each decision is added to the file `transcripts`, as a line of JSON.
    """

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
        check_outputs((transcripts, TRANSCRIPTS))
        self.ask, self.name, self.counts = ask, name, Counter[str]()
        self.retries = check_integer("retries", retries, 0, MOST_RETRIES)
        self._transcripts = None if transcripts is None else real_path(transcripts)

    def __deepcopy__(self, _memo: Any) -> Self:
        """The arena plays copies. They share `ask`, which may hold gigabytes of weights."""
        twin = copy.copy(self)
        twin.counts = self.counts.copy()
        return twin

    def check_game(self, spec: GameSpec) -> None:
        if spec.name != MAIN_GAME:
            raise ValueError(f"a language model has no prompt for {spec.title}")

    def act(self, view: Any) -> Any:
        (move,) = self.act_batch(view)
        if isinstance(move, WrongAnswerError):
            raise move
        return move

    def act_batch(self, views: Any) -> Any:
        """For each view a move, or else the error that is the fault in that one game."""
        views = list(self._checked(views))
        asked = {
            place: _Decision(view, [{"role": "user", "content": write_prompt(view)}])
            for place, view in enumerate(views)
            if len(view.legal_actions()) > 1
        }
        try:
            for _ in range(1 + self.retries):
                if waiting := [decision for decision in asked.values() if decision.move is None]:
                    for decision, reply in zip(waiting, self._replies(waiting), strict=True):
                        self._hear(decision, reply)
        finally:
            self._transcribe([decision for decision in asked.values() if decision.replies])
        return [
            _answer(asked[place]) if place in asked else view.legal_actions()[0]
            for place, view in enumerate(views)
        ]

    def _replies(self, waiting: list[_Decision]) -> list[str]:
        try:
            replies = self.ask([copy.deepcopy(decision.conversation) for decision in waiting])
        except NoAnswerError:
            raise
        except Exception as error:
            problem = f"{self.name} was not asked: ask {describe_exception(error)}"
            raise NoAnswerError(_without_key(problem)) from None
        is_list = isinstance(replies, list | tuple) and len(replies) == len(waiting)
        if not is_list or not all(isinstance(reply, str | None) for reply in replies):
            raise NoAnswerError(
                f"ask must return a list with one text for each of {len(waiting)} "
                f"conversation(s), not {brief(replies)}"
            )
        return [CutOff() if reply is None else reply for reply in replies]

    def _hear(self, decision: _Decision, reply: str) -> None:
        problem, text = None, _without_key(reply)
        try:
            decision.move = read_reply(decision.view, reply if text == reply else type(reply)(text))
        except IllegalActionError as error:
            problem = str(error)
            decision.conversation += [
                {"role": "assistant", "content": text[-LONGEST_ECHO:].strip() or "(no reply)"},
                {"role": "user", "content": write_correction(decision.view, problem)},
            ]
        decision.replies.append({"text": text, "problem": problem})
        self.counts.update(replies=1, invalid_replies=int(problem is not None))

    def _transcribe(self, decisions: list[_Decision]) -> None:
        if self._transcripts is None or not decisions:
            return
        head = {"format": "jailbreak-transcript", "version": 1, "model": self.name}
        head["prompt_version"] = PROMPT_VERSION
        lines = [
            head | {"prompt": d.conversation[0]["content"], "replies": d.replies, "move": d.move}
            for d in decisions
        ]
        try:
            self._transcripts.parent.mkdir(parents=True, exist_ok=True)
            with locked(self._transcripts), self._transcripts.open("a+b") as file:
                file.seek(max(file.tell() - 1, 0))
                start = "" if file.read(1) in (b"", b"\n") else "\n"  # after a line cut short
                file.write((start + "".join(f"{json.dumps(line)}\n" for line in lines)).encode())
        except OSError as error:
            raise NoAnswerError(f"cannot add to {self._transcripts}: {error.strerror}") from None


def _answer(decision: _Decision) -> int | str | WrongAnswerError:
    """An id, unless the move places a leader, which only its name can say."""
    names, move = decision.view.spec.action_names, decision.move
    if move is None:
        tries, problem = len(decision.replies), decision.replies[-1]["problem"]
        return WrongAnswerError(f"gave no legal move, asked {tries} time(s): {problem}")
    return names.index(move) if move in names else move


def _without_key(text: str) -> str:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    return text.replace(key, "[key]") if len(key) >= SHORTEST_KEY else text


Positive = Annotated[int, msgspec.Meta(ge=1)]


class Server(msgspec.Struct):
    """The `ask` of "llm:MODEL". It holds no key and no client, so it can travel to workers."""

    url: str
    model: str
    # Sent with each request. The server has its own default for any that is left out.
    temperature: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None
    top_p: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    max_tokens: Positive | None = None
    max_completion_tokens: Positive | None = None
    reasoning_effort: str | None = None
    # For the client.
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 16
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 600
    max_retries: Annotated[int, msgspec.Meta(ge=0, le=100)] = 5

    @property
    def sampling(self) -> dict[str, Any]:
        names = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "reasoning_effort")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def __call__(self, conversations: list[Conversation]) -> list[str]:
        import openai

        key = os.environ.get("OPENAI_API_KEY", "").strip() or "none"  # a local server needs none
        client = openai.OpenAI(
            base_url=self.url, api_key=key, timeout=self.timeout, max_retries=self.max_retries
        )

        def complete(place: int) -> tuple[int, str]:
            request = {"model": self.model, "messages": conversations[place], **self.sampling}
            return place, _text_of(client.chat.completions.create(**request))

        # This pool's threads are daemons, so neither a failure nor Ctrl-C waits for a stalled one.
        with client, ThreadPool(min(self.concurrency, len(conversations))) as pool:
            try:
                replies = dict(pool.imap_unordered(complete, range(len(conversations))))
            except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
                problem = f"error {error.status_code}; check OPENAI_API_KEY"  # it may quote the key
            except (openai.OpenAIError, ValueError) as error:
                problem = _without_key(str(error))[:500]
            else:
                return [replies[place] for place in range(len(conversations))]
        raise NoAnswerError(f"the server at $OPENAI_BASE_URL failed for {self.model}: {problem}")


def _text_of(completion: Any) -> str:
    """The reply, after any reasoning that the server has split off."""
    choices: Any = getattr(completion, "choices", None)
    message = getattr(choices[0], "message", None) if choices else None
    if message is None or not isinstance(message.content, str | None):
        raise ValueError("its answer is not a chat completion")
    thought = getattr(message, "reasoning_content", None) or getattr(message, "reasoning", None)
    text = (f"<think>{thought}</think>" if thought else "") + (message.content or "")
    return CutOff(text) if choices[0].finish_reason == "length" else text


def from_server(text: str) -> LanguageModel:
    """The policy for what follows "llm:", such as "MODEL,temperature=0,transcripts=talk.jsonl"."""
    require_extra("llm", "openai")
    model, *pairs = (part.strip() for part in text.split(","))
    settings = dict(pair.partition("=")[::2] for pair in pairs)
    check_names("llm: setting", settings, [*Server.__struct_fields__[2:], "retries", "transcripts"])
    url = os.environ.get("OPENAI_BASE_URL", "").strip()
    if not model or not url.startswith(("http://", "https://")):
        raise ValueError(
            "llm:MODEL needs a model's name, and its server's address in OPENAI_BASE_URL, "
            "such as http://127.0.0.1:8000/v1"
        )
    retries = typed_number(settings.pop("retries", RETRIES))
    transcripts = settings.pop("transcripts", None)
    try:
        server = msgspec.convert({**settings, "url": url, "model": model}, Server, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"a setting of llm:{model} is wrong: {error}") from None
    # The name has the settings that bear on play, so a run can resume with the others changed.
    play = server.sampling | ({} if retries == RETRIES else {"retries": retries})
    name = ",".join([f"llm:{model}", *(f"{key}={value}" for key, value in play.items())])
    policy = LanguageModel(server, retries=retries, transcripts=transcripts, name=name)
    # A server need not repeat itself, so a resumed run goes by this.
    vars(policy)["digest"] = hashlib.sha256(f"{name} {PROMPT_VERSION}".encode()).hexdigest()
    return policy
