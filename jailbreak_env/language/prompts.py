"""What a model is told. Its scores depend on every word, so a change needs a new version.

The parts come in the order of how seldom they change, so that a server can cache the beginning.
"""

import itertools
from typing import Any

import numpy as np

from jailbreak_env.engine.policy import check_turn
from jailbreak_env.one_am.actions import NAMES
from jailbreak_env.one_am.encoding import OBSERVATION
from jailbreak_env.one_am.game import View
from jailbreak_env.one_am.notation import faces
from jailbreak_env.pictures.scene import plural, spaced

PROMPT_VERSION = "jailbreak-prompt-v1"

RULES = """\
You are playing the card game 1 A.M. Jailbreak. Each card left in your hand when a round ends is a \
point, and the fewest points after the last round win.
A group is a set (one or more cards of one value) or a run (two or more consecutive values). A \
leader (L) stands for any value: leaders fill in by themselves for the cards that a move lacks.
A turn is several decisions, and you are asked for one at a time:
1. You may shoot once: add one card to the group in the tunnel, so that it is still a group.
2. Play a group in its place, of as many cards as the tunnel holds, one fewer or one more (1 to 3 \
if it is empty). Values do not matter. Or pass, which empties the tunnel.
3. Draw from the face-down deck or the face-up cell. After a play, draw one card, and then a \
second or stop. After a pass, draw two. The cell is then refilled from the deck.
If your hand is empty you have escaped, and draw nothing. A round ends when enough players have \
escaped, or after the turn that takes the deck's last card. Turns go by rising seat number.
End your reply with one of the legal moves, inside \\boxed{}."""

_OPENERS = {
    "rotate": "each seat in turn",
    "most_points": "the seat with the most points",
    "fewest_points": "the seat with the fewest points",
}
_DECISIONS = {
    "turn": "begin your turn",
    "after_shot": "play or pass, after your shot",
    "draw": "draw a card, after your play",
    "optional_draw": "draw a second card, or stop",
    "pass_draw": "draw the first of two cards, after your pass",
    "last_pass_draw": "draw the second of two cards, after your pass",
}


def write_prompt(view: View) -> str:
    """Put a decision into words for a language model.

    Args:
        view: The view of the seat to move, in a game of 1 A.M. Jailbreak.

    Returns:
        The rules, all that the seat knows of this round, and its legal moves, in ASCII.
    """
    check_view(view)
    this_round = itertools.takewhile(lambda event: not event.ends_round, reversed(view.history))
    moves = "\n".join(map(str, reversed(list(this_round)))) or "none"
    decision = f"Now {_DECISIONS[view.phase]}. {_offer(view)}"
    parts = RULES, _options(view), f"This round's moves:\n{moves}", _table(view), decision
    return "\n\n".join(parts)


def write_correction(view: View, problem: str) -> str:
    """What follows a reply that had no legal move."""
    plain = problem.encode("ascii", "backslashreplace").decode()  # it may quote the reply
    return f"No move was made: {plain}. {_offer(view)}\nPut one of them inside \\boxed{{}}."


def legal_moves(view: View) -> list[str]:
    return [NAMES[action] for action in view.legal_actions()]


def check_view(view: View) -> None:
    check_turn(view)
    if not isinstance(view, View):
        raise ValueError(f"there is a prompt only for 1 A.M. Jailbreak, not for {view.spec.title}")


def _offer(view: View) -> str:
    return f"Legal moves: {', '.join(legal_moves(view))}"


def _options(view: View) -> str:
    options = view.options
    return (
        f"There are {view.num_players} players, and you are seat {view.seat}. The pack has "
        f"{options['copies']} of each value from 1 to {options['highest_value']}, and "
        f"{plural(options['leaders'], 'leader')}. Each round deals {options['hand_size']} to a "
        f"hand and {options['cell_size']} to the cell, and is opened by "
        f"{_OPENERS[options['opener']]}. On an empty tunnel you "
        f"{'may' if options['pass_on_empty_tunnel'] else 'may not'} pass."
    )


def _table(view: View) -> str:
    observation = view.observation
    seen = {name: observation[place] for name, place in OBSERVATION.slices.items()}
    opener = (view.seat + seen["opener"].argmax()) % view.num_players
    piles: dict[str, Any] = {
        "Played in this round": view.played,
        "Unseen, in the deck or other hands": faces(np.int64(seen["unseen"] * 4)),
        "Cell": view.cell,
        "Tunnel": view.tunnel,
        "Values that extend the tunnel": np.flatnonzero(seen["tunnel_shots"]) + 1,
        "Your hand": view.hand,
    }
    lines = [
        f"Round {view.round} of {view.options['rounds']}, opened by seat {opener}",
        f"Escapes until it ends: {view.options['escapes_to_end'] - view.hand_sizes.count(0)}",
        f"Deck: {plural(view.deck_size, 'card')}",
    ]
    for seat, (size, known) in enumerate(zip(view.hand_sizes, view.known, strict=True)):
        holds = plural(size, "card") + (f", known to hold {spaced(known)}" if known else "")
        points = plural(view.scores[seat], "point")
        lines.append(f"Seat {seat}: {points}, {holds if size else 'escaped'}")
    return "\n".join(lines + [f"{name}: {spaced(pile) or 'none'}" for name, pile in piles.items()])
