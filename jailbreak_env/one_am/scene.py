"""The table as a scene to draw."""

from typing import Any

from jailbreak_env.one_am.actions import DRAW_DECK, PASS, SHOOT
from jailbreak_env.one_am.cards import faces, tunnel_cards
from jailbreak_env.one_am.state import TURN
from jailbreak_env.one_am.text import last_move, status
from jailbreak_env.pictures.scene import FACE_DOWN, Card, Pile, Scene, Seat
from jailbreak_env.pictures.words import plural, spaced

_TONES = ("coral", "orange", "yellow", "green", "teal", "blue", "violet", "pink")


def scene(state: Any, shown: tuple[int, ...]) -> Scene:
    tunnel = tuple(
        Card(str(value), "night", "L") if leader else _card(value)
        for value, leader in tunnel_cards(state)
    )
    return Scene(
        stage=f"Round {state['round']} of {state['rounds']}",
        status=status(state),
        to_move=None if state["is_over"] else int(state["to_move"]),
        middle=(
            Pile("Tunnel", tunnel, 8),
            Pile("Cell", _cards(state["cell"]), 5),
            Pile("Deck", (FACE_DOWN,) * int(state["deck_size"]), 1, stacked=True),
        ),
        seats=tuple(_seat(state, seat, seat in shown) for seat in range(state["num_players"])),
        last_move=_last_move(state) + _round_ended(state),
    )


def _seat(state: Any, seat: int, shown: bool) -> Seat:
    size = int(state["hand_sizes"][seat])
    cards = _cards(state["hands" if shown else "known"][seat])
    note = plural(size, "card") if size else "escaped"
    if cards and not shown:
        note += f", {len(cards)} seen"
    hand = Pile("Hand", cards + (FACE_DOWN,) * (size - len(cards)), 1)
    return Seat(int(state["scores"][seat]), note, (hand,))


def _last_move(state: Any) -> str:
    """With the leaders that it laid, which a reader of the moves alone would otherwise miss."""
    action = state["last_action"]
    group = spaced(f"L{value}" if leader else value for value, leader in tunnel_cards(state))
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


def _card(face: int | str) -> Card:
    return Card(face, "night") if isinstance(face, str) else Card(str(face), _TONES[face - 1])
