"""The two actions: 0 keeps the face-down card, and 1 turns it up."""

from jailbreak_env.support.errors import brief, check_integer

NAMES = ("pass", "hunt")
PASS, HUNT = range(len(NAMES))


def action_name(action: int) -> str:
    """The name of an action id: "pass" for 0 and "hunt" for 1."""
    return NAMES[check_integer("action", action, PASS, HUNT)]


def action_id(name: str) -> int:
    """The id of a move's name. Case and surrounding spaces make no difference."""
    if not isinstance(name, str) or name.strip().lower() not in NAMES:
        raise ValueError(f"{brief(name)} is not a move: the moves are 'pass' and 'hunt'")
    return NAMES.index(name.strip().lower())
