"""The table in words, and as a scene to draw."""

from collections.abc import Sequence
from typing import Any

from jailbreak_env.engine.rewards import verdict
from jailbreak_env.hunt.notation import FACES, faces, prisons
from jailbreak_env.hunt.state import IS_RED, IS_RED_ACE, IS_RED_JACK, NONE, POINT_VALUE, SUITS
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


def describe(state: Any, shown: tuple[int, ...]) -> str:
    hunts = state["hunts"]
    stage = f"After {plural(hunts, 'hunt')}" if state["is_over"] else f"Hunt {hunts + 1}"
    out = f", {state['out_size']} out of play" if state["out_size"] else ""
    middle = (
        f"{stage}: {status(state)}",
        f"Pot:     {spaced(faces(pot_in_order(state))) or 'empty'}",
        f"Reserve: {plural(state['reserve_size'], 'card')}{out}",
    )
    holdings = []
    for seat, prison in enumerate(prisons(state)):
        convicts = plural(len(prison), "convict") + (f" ({spaced(prison)})" if prison else "")
        card = visible_card(state, seat, shown)
        facts = [done_this_hunt(state, seat), card != NONE and f"holds {FACES[card]}", convicts]
        holdings.append(", ".join(fact for fact in facts if fact))
    return table_text(state, middle, holdings, last_move(state))


def visible_card(state: Any, seat: int, shown: tuple[int, ...]) -> int:
    """A face-down card is never shown to its holder, only to an onlooker who sees every hand."""
    return int(state["hands"][seat]) if len(shown) == state["num_players"] else NONE


def status(state: Any) -> str:
    if not state["is_over"]:
        return f"seat {state['to_move']} to hunt or pass"
    return verdict(state, POINT_VALUE)


def turn_order(state: Any) -> list[int]:
    players = int(state["num_players"])
    return [(int(state["opener"]) + steps) % players for steps in range(players)]


def pot_in_order(state: Any) -> list[int]:
    return [card for card in state["pot"][turn_order(state)].tolist() if card != NONE]


def done_this_hunt(state: Any, seat: int) -> str:
    """What a seat has done in this hunt; empty if it has yet to move."""
    order = turn_order(state)
    if state["is_over"] or order.index(seat) >= order.index(state["to_move"]):
        return ""
    if state["hands"][seat] != NONE:
        return "passed"
    return "red jack" if state["pot"][seat] == NONE else f"turned {FACES[state['pot'][seat]]}"


def last_move(state: Any) -> str:
    """The latest move and all that followed from it; empty before the first."""
    if state["last_action"] < 0:
        return ""
    move = (
        f"seat {state['last_seat']} {move_in_words(state['last_card'], int(state['last_change']))}"
    )
    if not state["is_over"] and state["to_move"] != state["opener"]:
        return move
    pot = faces(state["last_pot"][: state["last_pot_size"]])
    hunters = state["last_hunters"]
    tie_breaks = f" and the tie-breaks {spaced(pot[hunters:])}" if pot[hunters:] else ""
    return f"{move}; {pot_in_words(state['last_winner'], pot[:hunters])}{tie_breaks}"


def move_in_words(card: int, change: int) -> str:
    """What a seat did, from the card that it turned, and the convicts that this brought it."""
    if card == NONE:
        return "passed"
    convicts = plural(abs(change), "convict")
    if IS_RED_JACK[card]:
        return f"turned {FACES[card]}, which freed {convicts}"
    if IS_RED_ACE[card] and change:
        return f"turned {FACES[card]} and {'took' if change > 0 else 'gave away'} {convicts}"
    return f"turned {FACES[card]}"


def pot_in_words(winner: int | None, pot: Sequence[str]) -> str:
    return f"seat {winner} took {spaced(pot)}" if pot else "nobody won the hunt"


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
    card = visible_card(state, seat, shown)
    convicts = int(state["convicts"][seat])
    hand = _cards([card]) if card != NONE else (FACE_DOWN,) * int(state["hands"][seat] != NONE)
    prison = _cards(state["prisons"][seat, :convicts])
    note = ", ".join(filter(None, [plural(convicts, "convict"), done_this_hunt(state, seat)]))
    return Seat(
        int(state["scores"][seat]), note, (Pile("Card", hand, 1), Pile("Prison", prison, 10))
    )


def _cards(cards: Any) -> tuple[Card, ...]:
    return tuple(
        Card(FACES[card][:-1], "red" if IS_RED[card] else "black", "♣♦♥♠"[card % SUITS])
        for card in cards
    )
