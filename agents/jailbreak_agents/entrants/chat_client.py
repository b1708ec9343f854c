"""The client of an OpenAI-compatible server, which is the `ask` of "llm:MODEL"."""

import os
from multiprocessing.pool import ThreadPool
from typing import Annotated

import msgspec

from jailbreak_env.language.replies import CutOff
from jailbreak_env.support.errors import brief

Conversation = list[dict[str, str]]

SHORTEST_KEY = 8  # a shorter one is a placeholder, such as "EMPTY"
LONGEST_PROBLEM = 500  # characters of a server's error that are shown
SAMPLING = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "reasoning_effort")
# Values of `finish_reason`. Any other, such as "abort" or "error", is the server's failure.
FINISHED = "stop"
UNFINISHED = ("length", "content_filter", "tool_calls")

_Positive = Annotated[int, msgspec.Meta(ge=1)]


class NoAnswerError(ConnectionError, ValueError):
    """The model could not be asked. That is no fault of its play, so it stops a run."""


class _Message(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None
    # Servers that split off the model's reasoning use one of these two names.
    reasoning: object = None
    reasoning_content: object = None


class _Choice(msgspec.Struct):
    message: _Message = msgspec.field(default_factory=_Message)
    finish_reason: str | None = None
    error: object = None


class _Usage(msgspec.Struct):
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice] | None = None
    model: str | None = None
    usage: _Usage | None = None
    error: object = None  # OpenRouter reports a provider's failure here, with status 200


class ChatClient(msgspec.Struct):
    """Asks for many replies at once. It holds no key or connection, so it can go to workers."""

    url: str
    model: str
    # Sent with each request. The server has its own default for any that is left out.
    temperature: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None
    top_p: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    max_tokens: _Positive | None = None
    max_completion_tokens: _Positive | None = None
    reasoning_effort: str | None = None
    # For the client.
    concurrency: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 16
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86_400)] = 600
    max_retries: Annotated[int, msgspec.Meta(ge=0, le=100)] = 5
    # The model that the first reply named. llama.cpp answers any name with the one it has loaded.
    answered_by: str | None = None

    @property
    def sampling(self) -> dict[str, object]:
        """The settings that were given, among those that bear on the replies."""
        return {name: getattr(self, name) for name in SAMPLING if getattr(self, name) is not None}

    def __call__(self, conversations: list[Conversation]) -> list[str]:
        import openai

        try:
            return self._ask(conversations)
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            problem = f"error {error.status_code}; check OPENAI_API_KEY"  # it may quote the key
        except msgspec.DecodeError as error:
            problem = f"its answer is not a chat completion: {error}"
        except (openai.OpenAIError, ValueError) as error:
            problem = without_key(str(error))[:LONGEST_PROBLEM]
        raise NoAnswerError(f"the server at $OPENAI_BASE_URL failed for {self.model}: {problem}")

    def _ask(self, conversations: list[Conversation]) -> list[str]:
        import openai

        connect_timeout = min(self.timeout, openai.DEFAULT_TIMEOUT.connect or self.timeout)
        client = openai.OpenAI(
            base_url=self.url,
            api_key=_key() or "none",  # a local server needs none
            timeout=openai.Timeout(self.timeout, connect=connect_timeout),
            max_retries=self.max_retries,
        )

        def complete(index: int) -> tuple[int, bytes]:
            request = {"model": self.model, "messages": conversations[index], **self.sampling}
            response = client.chat.completions.with_raw_response.create(**request)  # type: ignore[call-overload]
            return index, response.http_response.content

        replies = [""] * len(conversations)
        # This pool's threads are daemons, so neither a failure nor Ctrl-C waits for a stalled one.
        with client, ThreadPool(min(self.concurrency, len(conversations))) as pool:
            for index, body in pool.imap_unordered(complete, range(len(conversations))):
                completion = msgspec.json.decode(body, type=_Completion)
                replies[index] = _reply_in(completion)
                self._check_model(completion)
                self._check_length(completion)
        return replies

    def _check_model(self, completion: _Completion) -> None:
        model = without_key(completion.model or self.model)
        self.answered_by = self.answered_by or model
        if model != self.answered_by:
            raise ValueError(
                f"it answered first with {self.answered_by!r} and then with {model!r}, "
                "but a result must be that of one model"
            )

    def _check_length(self, completion: _Completion) -> None:
        """Ollama ignores `max_completion_tokens`, and says nothing."""
        limit = self.max_completion_tokens
        length = completion.usage.completion_tokens if completion.usage else None
        if limit and length and length > limit:
            raise ValueError(
                f"it ignored max_completion_tokens={limit}, and wrote {length} tokens. "
                "Give max_tokens instead"
            )


def _reply_in(completion: _Completion) -> str:
    """The reply, after any reasoning that the server has split off."""
    if completion.error:
        raise ValueError(completion.error)
    if not completion.choices:
        raise ValueError("its answer is not a chat completion")
    choice = completion.choices[0]
    if choice.error:
        raise ValueError(choice.error)
    if choice.finish_reason not in (FINISHED, *UNFINISHED):
        raise ValueError(f"it broke off a reply, with finish_reason {brief(choice.finish_reason)}")
    message = choice.message
    text = message.refusal or message.content or ""
    if thought := message.reasoning_content or message.reasoning:
        text = f"<think>{thought}</think>{text}"
    return text if choice.finish_reason == FINISHED else CutOff(text)


def without_key(text: str) -> str:
    """The text with the API key blanked out, since a server may quote it."""
    key = _key()
    if len(key) < SHORTEST_KEY or key not in text:
        return text
    return type(text)(text.replace(key, "[key]"))  # a `CutOff` stays one


def _key() -> str:
    return os.environ.get("OPENAI_API_KEY", "").strip()
