"""The names of moves, as records keep them, such as "play 3 4 5" or "play 3 L4 5".

A name can say more than an action id: for which values it places a leader. `rules.apply` takes
that as `placed`.
"""

import re
from collections import Counter
from typing import Any

from jailbreak_env.engine.observations import legal_actions
from jailbreak_env.one_am.actions import NAMES, values_laid
from jailbreak_env.one_am.notation import (
    CARDS_PATTERN,
    declared_values,
    leader_values,
    tidy,
    with_leaders,
)
from jailbreak_env.one_am.state import LARGEST_SET, LEADER, VALUES
from jailbreak_env.support.errors import brief

LONGEST_NAME = 200

_IDS = {name.upper().replace("LEADER", "L").replace(" ", ""): i for i, name in enumerate(NAMES)}


def name_move(action: int, placed: int) -> str:
    """The name that `parse_move` reads back as this action with these leaders placed."""
    if not placed:
        return NAMES[action]
    leaders = [card + 1 for card in range(VALUES) for _ in range((placed >> 8 * card) & 0xFF)]
    return " ".join([NAMES[action].split()[0], *with_leaders(values_laid(action), leaders)])


def spell_move(state: Any, action: int) -> str:
    """Such as "play 3 L4 5", for a hand in which a leader has to fill in."""
    hand = state["hands"][state["to_move"]].tolist()
    laid = Counter(values_laid(action))
    missing = {value - 1: max(count - hand[value - 1], 0) for value, count in laid.items()}
    return name_move(action, sum(count << 8 * card for card, count in missing.items()))


def action_id(name: str) -> int:
    """The id of a move's name.

    Args:
        name: Such as "play 3 4 5". Case, spacing, order and placed leaders make no difference.

    Returns:
        The action id, from 0 to 175.
    """
    return _parse_name(name)[0]


def _parse_name(name: Any) -> tuple[int, list[int]]:
    """A move's action, and the values for which the name places a leader."""
    if not isinstance(name, str) or len(name) > LONGEST_NAME:
        raise ValueError(f"a move is text of at most {LONGEST_NAME} characters, not {brief(name)}")
    text = tidy(name)
    action = _IDS.get(text.replace(" ", ""))
    if action is not None:
        return action, []
    found = re.fullmatch(f"(PLAY|SHOOT) ?({CARDS_PATTERN})", text)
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
    action = _IDS.get(found[1] + "".join(map(str, declared_values(cards))))
    if action is not None:
        return action, leader_values(cards)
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
