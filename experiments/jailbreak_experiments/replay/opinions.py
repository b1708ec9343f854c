"""What a policy makes of one decision."""

from typing import Any

import numpy as np

from jailbreak_env.engine.moves import read_move
from jailbreak_env.support.errors import as_integer, brief

LISTED = 5


def choice(policy: Any, game: Any) -> int:
    """The policy's move for the seat to move, checked to be legal."""
    action = policy.act(game.view(game.to_move))
    number = as_integer(action)
    if number is None or number not in game.legal_actions():
        raise ValueError(f"it chose {brief(action)}, which is not a legal action")
    return number


def opinion(policy: Any, game: Any, move: str) -> dict[str, Any]:
    """The likeliest moves and the one made, with the value; without `assess`, only its choice."""
    names = game.spec.action_names
    if not hasattr(policy, "assess"):
        return {"choice": names[choice(policy, game)]}
    probabilities, value = policy.assess(game.view(game.to_move))
    probabilities = np.asarray(probabilities, float)
    if probabilities.shape != (len(names),) or not np.isfinite([*probabilities, value]).all():
        raise ValueError(f"assess must return {len(names)} probabilities and a value, all finite")
    made = read_move(game.spec, game.states, move)[0]
    ranked = sorted(game.legal_actions(), key=lambda action: -probabilities[action])
    listed = ranked[:LISTED] if made in ranked[:LISTED] else [*ranked[: LISTED - 1], made]
    return {
        "value": round(float(value), 4),
        "chances": [[names[a], round(float(probabilities[a]), 4), a == made] for a in listed],
    }
