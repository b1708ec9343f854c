"""The table in words."""

from typing import Any

from jailbreak_env.engine.rewards import verdict
from jailbreak_env.hunt.actions import PASS
from jailbreak_env.hunt.cards import FACES, faces, prisons
from jailbreak_env.hunt.state import IS_RED_ACE, IS_RED_JACK, NONE, POINT_VALUE
from jailbreak_env.pictures.words import plural, seat_line, spaced


def text(state: Any, shown: tuple[int, ...]) -> str:
    out = f", {state['out_size']} out of play" if state["out_size"] else ""
    lines = [
        f"{stage(state)}: {status(state)}",
        f"Pot:     {spaced(faces(pot_in_order(state))) or 'empty'}",
        f"Reserve: {plural(state['reserve_size'], 'card')}{out}",
    ]
    for seat, prison in enumerate(prisons(state)):
        convicts = plural(len(prison), "convict") + (f" ({spaced(prison)})" if prison else "")
        card = exposed(state, seat, shown)
        facts = [deed(state, seat), card != NONE and f"holds {FACES[card]}", convicts]
        lines.append(seat_line(state, seat, ", ".join(fact for fact in facts if fact)))
    if move := last_move(state):
        lines.append(f"Last move: {move}")
    return "\n".join(lines)


def exposed(state: Any, seat: int, shown: tuple[int, ...]) -> int:
    """A face-down card is never shown to its holder, only to an onlooker who sees every hand."""
    return int(state["hands"][seat]) if len(shown) == state["num_players"] else NONE


def stage(state: Any) -> str:
    if state["is_over"]:
        return f"After {plural(state['hunts'], 'hunt')}"
    return f"Hunt {state['hunts'] + 1}"


def status(state: Any) -> str:
    if not state["is_over"]:
        return f"seat {state['to_move']} to hunt or pass"
    return verdict(state, POINT_VALUE)


def turn_order(state: Any) -> list[int]:
    players = int(state["num_players"])
    return [(int(state["opener"]) + steps) % players for steps in range(players)]


def pot_in_order(state: Any) -> list[int]:
    return [card for card in state["pot"][turn_order(state)].tolist() if card != NONE]


def deed(state: Any, seat: int) -> str:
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
    passed = state["last_action"] == PASS
    move = "passed" if passed else turned(state["last_card"], int(state["last_change"]))
    hunt_ended = state["is_over"] or state["to_move"] == state["opener"]
    return f"seat {state['last_seat']} {move}" + (f"; {_outcome(state)}" if hunt_ended else "")


def turned(card: int, change: int) -> str:
    convicts = plural(abs(change), "convict")
    if IS_RED_JACK[card]:
        return f"turned {FACES[card]}, which freed {convicts}"
    if IS_RED_ACE[card] and change:
        return f"turned {FACES[card]} and {'took' if change > 0 else 'gave away'} {convicts}"
    return f"turned {FACES[card]}"


def _outcome(state: Any) -> str:
    if state["last_winner"] == NONE:
        return "nobody won the hunt"
    pot, hunters = faces(state["last_pot"][: state["last_pot_size"]]), state["last_hunters"]
    tie_breaks = f" and the tie-breaks {spaced(pot[hunters:])}" if pot[hunters:] else ""
    return f"seat {state['last_winner']} took {spaced(pot[:hunters])}{tie_breaks}"
