"""What a program is sent, and what it may answer."""

import dataclasses
import functools
import re
from typing import Any

import msgspec
import numpy as np

from jailbreak_env.engine.moves import read_move
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import BaseView
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import IllegalActionError, brief
from jailbreak_env.support.files import typed_number

VERSION = 1  # keys may be added within a version


def write_request(view: BaseView, game_id: str | None, seed: int) -> bytes:
    """One line of JSON, made from the view alone, so that it can hold no hidden card."""
    legal, names, history = view.legal_actions(), view.spec.action_names, view.log.of(0)
    raw_events = history.view(f"V{history.itemsize}").tolist()
    request = {
        "protocol": VERSION,
        "game": view.spec.name,
        "game_id": game_id,
        "seed": derive_seed(seed, len(history)) >> 33,  # 31 bits suit any language
        "legal_actions": legal,
        "legal_moves": [names[action] for action in legal],
        **{name: getattr(view, name) for name in _facts(type(view))},
        "text": str(view),
        "observation": view.observation.tolist(),
        "history": [_write_event(view.spec, history.dtype, event) for event in raw_events],
    }
    return msgspec.json.encode(request) + b"\n"


def read_answer(view: BaseView, answer: str) -> int | str:
    """The legal action that an answer means, or its name if that places leaders."""
    move = typed_number(re.sub(r'^"(.*)"$', r"\1", answer))  # a JSON string is welcome too
    try:
        view.sample_game(0).step(move)
    except IllegalActionError as error:
        raise IllegalActionError(f"the program answered {brief(answer)}: {error}") from None
    action, detail = read_move(view.spec, view.states, move)
    return move if detail else action


def _facts(kind: type) -> list[str]:
    """The public properties of a game's view, but for those that are sent in another form."""
    names = {name for name in dir(kind) if name[0] != "_"} - {
        "action_mask",
        "history",
        "observation",
    }
    return sorted(name for name in names if isinstance(getattr(kind, name), property))


@functools.lru_cache(maxsize=1 << 14)  # every request repeats the events of the one before
def _write_event(spec: GameSpec, dtype: np.dtype, raw: bytes) -> dict[str, Any]:
    (event,) = spec.read_events(np.frombuffer(raw, dtype))
    move = spec.action_names[event.action]
    return {**dataclasses.asdict(event), "move": move, "text": str(event)}
