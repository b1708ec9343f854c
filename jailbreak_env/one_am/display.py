"""The table in words, and as a scene to draw."""

from collections.abc import Sequence
from typing import Any

from jailbreak_env.engine.rewards import verdict
from jailbreak_env.one_am.actions import DRAW_CELL, DRAW_DECK, PASS, SHOOT, STOP, values_laid
from jailbreak_env.one_am.notation import FACES, Face, faces, tunnel_cards, with_leaders
from jailbreak_env.one_am.state import POINT_VALUE, TURN
from jailbreak_env.pictures.scene import (
    FACE_DOWN,
    Card,
    Pile,
    Scene,
    Seat,
    plural,
    spaced,
    table_text,
)

_TASKS = (
    "to play",
    "to play after a shot",
    "to draw",
    "to draw again or stop",
    "to draw two",
    "to draw one more",
)
_TONES = ("coral", "orange", "yellow", "green", "teal", "blue", "violet", "pink")


def describe(state: Any, shown: tuple[int, ...]) -> str:
    middle = (
        f"Round {state['round']} of {state['rounds']}: {status(state)}",
        f"Tunnel: {spaced(tunnel_cards(state)) or 'empty'}",
        f"Cell:   {spaced(faces(state['cell'])) or 'empty'}",
        f"Deck:   {plural(state['deck_size'], 'card')}",
    )
    hands = (_hand(state, seat, seat in shown) for seat in range(state["num_players"]))
    return table_text(state, middle, hands, last_move(state))


def status(state: Any) -> str:
    if not state["is_over"]:
        return f"seat {state['to_move']} {_TASKS[state['phase']]}"
    if state["forfeited"]:
        return verdict(state, POINT_VALUE)
    if state["deck_size"] > 0 and state["escaped"] < state["escapes_to_end"]:
        return "game over"  # a position can say so, and does not say why
    if state["round"] < state["rounds"] and state["last_action"] >= 0:
        return "the round is over"  # a table that is held back from its next deal
    return verdict(state, POINT_VALUE)


def last_move(state: Any) -> str:
    """The latest move as everyone saw it; empty before the first."""
    action = int(state["last_action"])
    return "" if action < 0 else f"seat {state['last_seat']} {move_in_words(action)}"


def move_in_words(action: int, leaders: Sequence[int] = (), drawn: Face | None = None) -> str:
    """What a seat did, with the values that its leaders stood for and its card, where known."""
    if action == PASS:
        return "passed"
    if action < DRAW_DECK:
        cards = spaced(with_leaders(values_laid(action), leaders))
        return f"{'played' if action < SHOOT else 'shot ahead with'} {cards}"
    if action == STOP:
        return "declined a second draw"
    card = drawn if action == DRAW_DECK else FACES[action - DRAW_CELL]
    named = "" if card is None else "a leader " if card == "L" else f"{card} "
    return f"drew {named}from the deck" if action == DRAW_DECK else f"took {named}from the cell"


def _hand(state: Any, seat: int, shown: bool) -> str:
    size = state["hand_sizes"][seat]
    if size == 0:
        return "escaped"
    if shown:
        return spaced(faces(state["hands"][seat]))
    known = spaced(faces(state["known"][seat]))
    return plural(size, "card") + (f", known: {known}" if known else "")


def scene(state: Any, shown: tuple[int, ...]) -> Scene:
    return Scene(
        stage=f"Round {state['round']} of {state['rounds']}",
        status=status(state),
        to_move=None if state["is_over"] else int(state["to_move"]),
        middle=(
            Pile("Tunnel", tuple(map(_card, tunnel_cards(state))), 8),
            Pile("Cell", _cards(state["cell"]), 5),
            Pile("Deck", (FACE_DOWN,) * int(state["deck_size"]), 1, stacked=True),
        ),
        seats=tuple(_seat(state, seat, seat in shown) for seat in range(state["num_players"])),
        last_move=_last_move_in_full(state) + _round_ended(state),
    )


def _seat(state: Any, seat: int, shown: bool) -> Seat:
    size = int(state["hand_sizes"][seat])
    cards = _cards(state["hands" if shown else "known"][seat])
    note = plural(size, "card") if size else "escaped"
    if cards and not shown:
        note += f", {len(cards)} seen"
    hand = Pile("Hand", cards + (FACE_DOWN,) * (size - len(cards)), 1)
    return Seat(int(state["scores"][seat]), note, (hand,))


def _last_move_in_full(state: Any) -> str:
    """With the leaders that it laid, which a reader of the moves alone would otherwise miss."""
    action = state["last_action"]
    group = spaced(tunnel_cards(state))
    escaped = "" if state["hand_sizes"][state["last_seat"]] else " and escaped"
    if group and 0 <= action < PASS:
        return f"seat {state['last_seat']} played {group}{escaped}"
    if group and SHOOT <= action < DRAW_DECK:
        return f"{last_move(state)}, making {group}{escaped}"
    return last_move(state)


def _round_ended(state: Any) -> str:
    """What the last move led to, if the cards have since been scored."""
    players = int(state["num_players"])
    points = state["points"][:players].tolist()
    just_dealt = (
        state["phase"] == TURN
        and not state["played"].any()
        and (state["hand_sizes"][:players] == state["hand_size"]).all()
    )
    # A forfeit also ends the game, but scores nothing.
    finished = state["is_over"] and points == state["hand_sizes"][:players].tolist()
    if state["last_action"] < 0 or not any(points) or not (just_dealt or finished):
        return ""
    number = int(state["round"]) - (not finished)
    how = "with an escape" if points.count(0) >= state["escapes_to_end"] else "at daybreak"
    return f". Round {number} ended {how}; points by seat: {', '.join(map(str, points))}"


def _cards(counts: Any) -> tuple[Card, ...]:
    return tuple(map(_card, faces(counts)))


def _card(written: Face) -> Card:
    """Of 3, "L" or "L4"."""
    mark = str(written)[:-1]
    value = str(written)[-1]
    return Card(value, "night" if "L" in (mark, value) else _TONES[int(value) - 1], mark)
