"""Cards, moves and the table as people write and see them.

A written card is "3", "L" for a leader, or "L4" for a leader that stands for a 4. Cards may be run
together, as in "348L". `parse_move` takes a move's name; `read_typed` makes one from shorthand.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from jailbreak_env.engine.observations import legal_actions
from jailbreak_env.engine.positions import read_integer, read_list
from jailbreak_env.engine.rewards import verdict
from jailbreak_env.one_am.actions import (
    DRAW_CELL,
    DRAW_DECK,
    GROUPS,
    NAMES,
    PASS,
    SHOOT,
    STOP,
    values_laid,
)
from jailbreak_env.one_am.rules import shots_at, window
from jailbreak_env.one_am.state import AFTER_SHOT, LARGEST_SET, LEADER, POINT_VALUE, TURN, VALUES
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
from jailbreak_env.support.errors import as_integer, brief

Face = int | str
FACES: tuple[Face, ...] = (*range(1, LEADER + 1), "L")
LONGEST_NAME = 200
MOVE_HELP = """\
Shed your cards: each one left after a round is a point, and fewest points win.
Play a set or a run, as many cards as the tunnel holds, one fewer or one more
(1 to 3 if it is empty). Leaders (L) fill in for missing cards. Then draw one
or two cards; after a pass, two.
  345, 3 4 5, 55  play a run or a set        3 L4 5  place a leader yourself
  shoot 6, s6     first add to the tunnel    pass    clear the tunnel
  4, L, deck      draw from cell or deck     stop    decline the second draw"""

_IDS = {name.upper().replace("LEADER", "L").replace(" ", ""): i for i, name in enumerate(NAMES)}
_CARDS = "[1-8L][1-8L ]*"
_FILLER = re.compile(r"\b(AN?|AND|THE|WITH|AHEAD|FROM|CELL)\b")
_SHORTHAND = {
    **dict.fromkeys(("P", "PASS"), "pass"),
    **dict.fromkeys(("D", "DECK", "DRAW", "DRAW DECK", "TAKE DECK"), "draw deck"),
    **dict.fromkeys(("N", "NO", "DONE", "STOP"), "stop"),
}
_WHY_NOT = {
    PASS: "passing is not allowed on an empty tunnel",
    DRAW_DECK: "the deck is empty",
    STOP: "a draw is still owed",
}

# Writing cards and moves


def faces(counts: Any) -> list[Face]:
    """Sorted cards, from a count of each."""
    cards: list[Face] = []
    for each, count in zip(FACES, counts.tolist(), strict=False):
        cards += [each] * count
    return cards


def with_leaders(values: Sequence[int], leaders: Sequence[Face]) -> list[str]:
    """Declared values, marked as in "L4" for each of `leaders`. In a set, leaders come last."""
    return [
        f"L{value}" if values[index:].count(value) <= leaders.count(value) else str(value)
        for index, value in enumerate(values)
    ]


def tunnel_values(state: Any) -> list[int]:
    low, high = int(state["tunnel_low"]) + 1, int(state["tunnel_high"]) + 1
    return [low] * int(state["tunnel_size"]) if low == high else list(range(low, high + 1))


def tunnel_cards(state: Any) -> list[str]:
    return with_leaders(tunnel_values(state), faces(state["tunnel_leaders"]))


def name_move(action: int, placed: int) -> str:
    """The name that `parse_move` reads back as this action with these leaders placed."""
    if not placed:
        return NAMES[action]
    leaders = [card + 1 for card in range(VALUES) for _ in range((placed >> 8 * card) & 0xFF)]
    return " ".join([NAMES[action].split()[0], *with_leaders(values_laid(action), leaders)])


def spell_move(state: Any, action: int) -> str:
    """Such as "play 3 L4 5", for a hand in which a leader has to fill in."""
    hand, laid = state["hands"][state["to_move"]].tolist(), Counter(values_laid(action))
    missing = {value - 1: max(count - hand[value - 1], 0) for value, count in laid.items()}
    return name_move(action, sum(count << 8 * card for card, count in missing.items()))


# Reading cards


def _tidy(text: str) -> str:
    """In capitals, with L for "leader", and one space for whatever sets cards apart."""
    return " ".join(re.sub(r"[,;+\-()\[\]]", " ", text.upper()).replace("LEADER", "L").split())


def _cards_as_text(name: str, pile: Any) -> str:
    """Tidy text, from text or from a list of cards and groups. A number is one card."""
    words = []
    for entry in [pile] if isinstance(pile, str) else read_list(name, pile):
        for card in read_list(name, entry) if isinstance(entry, list | tuple) else [entry]:
            text = _tidy(card) if isinstance(card, str) else None
            if text is None or not re.fullmatch(f"({_CARDS})?", text):
                text = str(read_integer(f'a card in {name}, if not "L",', card, 1, VALUES))
            words += text.split()
    return " ".join(words)


def read_pile(name: str, pile: Any, *, laid: bool = False) -> list[int]:
    """Cards in the order given. Among cards that were `laid`, the word "L4" is one leader."""
    text = _cards_as_text(name, pile)
    letters = list((re.sub(r"\bL[1-8]\b", "L", text) if laid else text).replace(" ", ""))
    return [LEADER if letter == "L" else int(letter) - 1 for letter in read_list(name, letters)]


def read_tunnel(tunnel: Any) -> tuple[list[int], list[int]]:
    """The declared values, and those of them that leaders stand for."""
    number = as_integer(tunnel)  # 5 or 56, which cannot be a count here
    text = _cards_as_text("tunnel", tunnel if number is None or number < 0 else brief(number))
    ways = _groups(text, "the tunnel ") if text else [[]]
    if len(ways) > 1:
        raise ValueError(
            "a group has declared values: say what each leader in the tunnel stands for, "
            f"as in {_examples(ways)}"
        )
    return _values(ways[0]), _placed(ways[0])


def _groups(text: str, where: str = "") -> list[list[str]]:
    """Each group that the cards can make, with a value for every leader, in the order written."""
    cards = re.findall("L?[1-8]|L", text)
    if len(cards) > LARGEST_SET:
        raise ValueError(
            f"{where}{brief(text)} is not a group: the largest has {LARGEST_SET} cards"
        )
    # 3L5 is no group as 3 and L5, but is as 3, L and 5.
    for reading in (cards, re.findall(r"\bL[1-8]\b|[1-8L]", text)):
        named = Counter(_values([card for card in reading if card != "L"]))
        ways = []
        for group in GROUPS:
            if len(group) == len(reading) and named <= Counter(group):
                gaps = (Counter(group) - named).elements()
                ways.append([f"L{next(gaps)}" if card == "L" else card for card in reading])
        if ways:
            return ways
    raise ValueError(f"{where}{brief(text)} is neither a set nor a run, so it is not a group")


def _values(cards: Sequence[str]) -> list[int]:
    return sorted(int(card[-1]) for card in cards)


def _placed(cards: Sequence[str]) -> list[int]:
    return _values([card for card in cards if card[0] == "L"])


def _examples(ways: Sequence[Sequence[str]]) -> str:
    return " or ".join(spaced(with_leaders(_values(way), _placed(way))) for way in ways[:3])


# Reading moves


def read_typed(state: Any, typed: str) -> str:
    """A move's name. Bare cards are played, or drawn if the turn has come to drawing."""
    text = " ".join(_FILLER.sub(" ", _tidy(typed)).split())
    if text in _SHORTHAND:
        return _SHORTHAND[text]
    found = re.fullmatch(f"(PLAY|SHOOT|DRAW|TAKE|P|S|D|T|) ?({_CARDS})", text)
    if not found or len(text) > LONGEST_NAME:
        return typed
    verb, cards = found[1][:1], found[2]
    if verb in ("D", "T") or (not verb and state["phase"] > AFTER_SHOT):
        if len(cards) > 1:
            raise ValueError("it is time to draw, one card at a time")
        return f"draw {cards}"
    if verb == "S":
        if cards == "L":
            raise ValueError("say what the leader stands for, as in 'shoot L6'")
        return f"shoot {cards}"
    ways = _groups(cards)
    ways = [way for way in ways if [int(card[-1]) for card in way] == _values(way)] or ways
    if len(ways) > 1:
        raise ValueError(f"say what the leader stands for, as in {_examples(ways)}")
    return " ".join(["play", *ways[0]])


def action_id(name: str) -> int:
    """The id of a move's name. Case, spacing, order and placed leaders make no difference."""
    return _parse_name(name)[0]


def _parse_name(name: Any) -> tuple[int, list[int]]:
    """A move's action, and the values for which the name places a leader."""
    if not isinstance(name, str) or len(name) > LONGEST_NAME:
        raise ValueError(f"a move is text of at most {LONGEST_NAME} characters, not {brief(name)}")
    text = _tidy(name)
    if (action := _IDS.get(text.replace(" ", ""))) is not None:
        return action, []
    found = re.fullmatch(f"(PLAY|SHOOT) ?({_CARDS})", text)
    if not found:
        raise ValueError(
            f"{brief(name)} is not a move: moves look like 'play 3 4 5', 'play 3 L4 5', 'shoot 6', "
            "'pass', 'draw deck', 'draw 4', 'draw leader' or 'stop', with values from 1 to 8"
        )
    cards = re.findall("L?[1-8]|L", found[2])
    if "L" in cards:
        raise ValueError(
            f"{brief(name)} is not a move: join each leader to the value that it stands for, "
            "as in 'play 3 L4 5'"
        )
    if (action := _IDS.get(found[1] + "".join(map(str, _values(cards))))) is not None:
        return action, _placed(cards)
    if found[1] == "SHOOT":
        raise ValueError(f"{brief(name)} is not a move: a shot is one card")
    raise ValueError(
        f"{brief(name)} is not a group: play up to {LARGEST_SET} cards of one value, "
        "or a run of consecutive values"
    )


def parse_move(state: Any, name: str) -> tuple[int, int]:
    """A name that places a leader is exact: its other cards must be numbered ones in the hand."""
    action, placed = _parse_name(name)
    if not placed or action not in legal_actions(state):
        return action, 0
    hand = state["hands"][state["to_move"]]
    if len(placed) > hand[LEADER]:
        raise ValueError(
            f"{brief(name)} is illegal: it places {len(placed)} leader(s), "
            f"and the hand has {hand[LEADER]}"
        )
    for value, count in (Counter(values_laid(action)) - Counter(placed)).items():
        if count > hand[value - 1]:
            raise ValueError(
                f"{brief(name)} is illegal: it needs {count} numbered {value}(s), "
                f"and the hand has {hand[value - 1]}"
            )
    return action, sum(1 << 8 * (value - 1) for value in placed)


def why_illegal(state: Any, action: int) -> str:
    drawing = state["phase"] > AFTER_SHOT
    if drawing != (action >= DRAW_DECK):
        too_early = "drawing comes after a play or a pass"
        return "the turn has moved on to drawing" if drawing else too_early
    if drawing or action == PASS:
        return _WHY_NOT.get(action, f"the cell holds no {NAMES[action].split()[-1]}")

    values, size = values_laid(action), int(state["tunnel_size"])
    if max(values) > state["highest_value"]:
        return f"the highest value in this game is {state['highest_value']}"
    if action < PASS:
        fewest, most = window.py_func(size)  # type: ignore[attr-defined]
        if not fewest <= len(values) <= most:
            tunnel = f"a tunnel of {size}" if size else "an empty tunnel"
            return f"{tunnel} takes {fewest} to {most} cards, not {len(values)}"
    elif state["phase"] == AFTER_SHOT:
        return "only one shot is allowed in a turn"
    elif size == 0:
        return "there is no group in the tunnel to shoot at"
    else:
        low, high = int(state["tunnel_low"]), int(state["tunnel_high"])
        if not shots_at.py_func(size, low, high) >> (values[0] - 1) & 1:  # type: ignore[attr-defined]
            return f"a {values[0]} does not extend the group in the tunnel"
    return "the hand does not hold those cards, even with its leaders"


# The table in words, and as a scene to draw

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
    return "" if action < 0 else f"seat {state['last_seat']} {deed(action)}"


def deed(action: int, leaders: Sequence[int] = (), drawn: Face | None = None) -> str:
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
    mark, value = str(written)[:-1], str(written)[-1]
    return Card(value, "night" if "L" in (mark, value) else _TONES[int(value) - 1], mark)
