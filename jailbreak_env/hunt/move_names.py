"""The names of the two moves."""

from jailbreak_env.hunt.state import NAMES
from jailbreak_env.support.errors import brief, check_integer


def action_name(action: int) -> str:
    """The name of an action id.

    Args:
        action: 0 or 1.

    Returns:
        "pass" for 0, and "hunt" for 1.
    """
    return NAMES[check_integer("action", action, 0, len(NAMES) - 1)]


def action_id(name: str) -> int:
    """The id of a move's name.

    Args:
        name: "pass" or "hunt". Case and surrounding spaces make no difference.

    Returns:
        0 for "pass", and 1 for "hunt".
    """
    if not isinstance(name, str) or name.strip().lower() not in NAMES:
        raise ValueError(f"{brief(name)} is not a move: the moves are 'pass' and 'hunt'")
    return NAMES.index(name.strip().lower())
