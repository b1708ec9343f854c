"""Moves as callers give them, by id or by name, and the errors for those that cannot be made."""

from typing import Any

import numpy as np

from jailbreak_env.engine.observations import INT64, legal_actions
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.support.errors import IllegalActionError, as_integer, brief

_USUAL = (int, np.int64)


class WrongAnswerError(IllegalActionError):
    """A policy answered, but not with a legal move. The message goes on from its name."""


def read_move(spec: GameSpec, states: np.ndarray, move: Any, row: int = 0) -> tuple[int, int]:
    """An action id within range, legal or not, and its detail."""
    action = int(move) if type(move) in _USUAL else as_integer(move)
    if action is not None and 0 <= action < spec.num_actions:
        return action, 0
    state = states[row]
    if not isinstance(move, str) or state["is_over"]:
        raise refusal(spec, state, move)
    try:
        action, detail = spec.parse_move(state, move)
    except ValueError as error:
        raise IllegalActionError(f"{error}. {_offer(spec, state)}") from None
    return int(action), int(detail)


def legal_move(spec: GameSpec, states: np.ndarray, answer: Any, row: int = 0) -> tuple[int, int]:
    """The action and detail of an id or a name that is legal there. Else IllegalActionError."""
    action, detail = read_move(spec, states, answer, row)
    if not states["legal"].item(row, action >> 6) >> (action & 63) & 1:
        raise refusal(spec, states[row], action)
    return action, detail


def list_answers(answers: Any, count: int) -> list[Any]:
    """What `act_batch` gave for that many views, if it is one answer for each."""
    listed = answers.tolist() if hasattr(answers, "tolist") else answers
    if not isinstance(listed, list | tuple) or len(listed) != count:
        raise WrongAnswerError(
            f"did not give one action a view: it gave {brief(answers)} for {count} view(s)"
        )
    return list(listed)


def check_answer(spec: GameSpec, states: np.ndarray, answer: Any, row: int) -> tuple[int, int]:
    """`legal_move` for a policy's answer, which may itself be the error of one game of a batch."""
    if isinstance(answer, WrongAnswerError):
        raise answer
    try:
        return legal_move(spec, states, answer, row)
    except IllegalActionError as error:
        raise WrongAnswerError(f"made an illegal move: {error}") from None


def move_names(spec: GameSpec, events: np.ndarray) -> list[str]:
    """The names that make a game's logged moves again. A view's events have lost their details."""
    moves = zip(events["action"].tolist(), spec.event_details(events).tolist(), strict=True)
    names = spec.action_names
    return [spec.name_move(action, detail) if detail else names[action] for action, detail in moves]


def check_actions(actions: Any, count: int) -> np.ndarray:
    """`count` action ids as a fresh int64 array, whatever their range."""
    if type(actions) is np.ndarray and actions.dtype is INT64 and actions.shape == (count,):
        return actions.copy()
    if isinstance(actions, (list, tuple)):
        # NumPy would quietly turn a bool among integers into 0 or 1, and mixed integers to floats.
        for index, action in enumerate(actions):
            number = int(action) if type(action) in _USUAL else as_integer(action)
            if number is None or not -(2**63) <= number < 2**63:
                why = "not an integer id" if number is None else "out of range"
                raise IllegalActionError(f"game {index}: {brief(action)} is {why}")
        actions = np.array(actions, INT64)
        if len(actions) == count:
            return actions
    array = np.asarray(actions)
    if array.dtype.kind not in "iu":
        raise IllegalActionError(f"actions must be integer ids, not of dtype {array.dtype}")
    if array.shape != (count,):
        raise IllegalActionError(f"actions must have shape ({count},), not {array.shape}")
    return array.astype(np.int64)


def refusal(spec: GameSpec, state: Any, action: Any, prefix: str = "") -> IllegalActionError:
    """The error for an action that was not accepted: why not, and what is legal."""
    number = as_integer(action)
    if state["is_over"]:
        return IllegalActionError(f"{prefix}the game is over, so no move is legal")
    if number is None:
        why = f"an action must be an integer id, not the {type(action).__name__} {brief(action)}"
    elif not 0 <= number < spec.num_actions:
        why = f"action {brief(number)} is out of range: ids run from 0 to {spec.num_actions - 1}"
    else:
        why = f"'{spec.action_names[number]}' ({number}) is illegal: "
        why += spec.why_illegal(state, number)
    return IllegalActionError(f"{prefix}{why}. {_offer(spec, state)}")


def _offer(spec: GameSpec, state: Any) -> str:
    moves = ", ".join(spec.action_names[action] for action in legal_actions(state))
    return f"Legal moves for seat {state['to_move']}: {moves}"
