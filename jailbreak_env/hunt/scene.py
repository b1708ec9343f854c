"""The table as a scene to draw."""

from typing import Any

from jailbreak_env.hunt.cards import FACES
from jailbreak_env.hunt.state import IS_RED, NONE, SUITS
from jailbreak_env.hunt.text import deed, exposed, last_move, pot_in_order, status
from jailbreak_env.pictures.scene import FACE_DOWN, Card, Pile, Scene, Seat
from jailbreak_env.pictures.words import plural


def scene(state: Any, shown: tuple[int, ...]) -> Scene:
    return Scene(
        stage=f"{plural(state['hunts'], 'hunt')} played",
        status=status(state),
        to_move=None if state["is_over"] else int(state["to_move"]),
        middle=(
            Pile("Pot", _cards(pot_in_order(state)), 9),
            Pile("Reserve", (FACE_DOWN,) * int(state["reserve_size"]), 1, stacked=True),
            Pile("Out", (FACE_DOWN,) * int(state["out_size"]), 1, stacked=True),
        ),
        seats=tuple(_seat(state, seat, shown) for seat in range(state["num_players"])),
        last_move=last_move(state),
    )


def _seat(state: Any, seat: int, shown: tuple[int, ...]) -> Seat:
    card, convicts = exposed(state, seat, shown), int(state["convicts"][seat])
    hand = _cards([card]) if card != NONE else (FACE_DOWN,) * int(state["hands"][seat] != NONE)
    prison = _cards(state["prisons"][seat, :convicts])
    note = ", ".join(filter(None, [plural(convicts, "convict"), deed(state, seat)]))
    return Seat(
        int(state["scores"][seat]), note, (Pile("Card", hand, 1), Pile("Prison", prison, 10))
    )


def _cards(cards: Any) -> tuple[Card, ...]:
    return tuple(
        Card(FACES[card][:-1], "red" if IS_RED[card] else "black", "♣♦♥♠"[card % SUITS])
        for card in cards
    )
