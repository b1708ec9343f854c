"""A language model against greedy, through any function from a prompt to a reply."""

import argparse
import pkgutil
import re
import sys
from collections.abc import Callable
from typing import Any

from jailbreak_env import IllegalActionError, View, action_name
from jailbreak_experiments import arena

PROMPT = """\
You are seat {seat} in a card game. Each card left in your hand when a round ends is a point, and
the fewest points win. A round ends when enough hands are empty, or the deck is.
On your turn you may first shoot: add one card that extends the group in the tunnel. Then pass,
which clears the tunnel, or play a set or a run of as many cards as the tunnel holds, one more or
one fewer (1 to 3 if it is empty). A leader (L) stands for any value. Then draw from the deck or
the cell: one or two cards after a play, and two after a pass.

The latest moves:
{history}

The table:
{table}

Your legal moves: {moves}
End your reply with one of these moves, alone on its line."""
EVENTS = 24  # of the history, in a prompt


class LanguageModel:
    """Plays the move on a reply's last line. If that is no legal move, it plays the first one."""

    def __init__(self, ask: Callable[[str], str]) -> None:
        self.ask, self.replies, self.not_moves = ask, 0, 0

    def __deepcopy__(self, _memo: Any) -> "LanguageModel":
        return self  # the arena plays copies, which would each count for themselves

    def act(self, view: View) -> int | str:
        legal = view.legal_actions()
        if len(legal) == 1:
            return legal[0]
        prompt = PROMPT.format(
            seat=view.seat,
            history="\n".join(map(str, view.history[-EVENTS:])) or "none",
            table=view,
            moves=", ".join(map(action_name, legal)),
        )
        reply = re.sub(r"[*_`\"'.!]", "", self.ask(prompt) or "")  # models like to decorate
        move = re.split(r"[\n:]", reply.strip())[-1].strip()
        self.replies += 1
        try:
            view.sample_game(0).step(move)
        except IllegalActionError:
            self.not_moves += 1
            return legal[0]
        return move


def main(arguments: list[str] | None = None) -> LanguageModel:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ask", metavar="MODULE:FUNCTION", help="takes a prompt, returns the reply")
    parser.add_argument("--deals", type=int, default=5, help="each is played from both seats")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)

    sys.path.append("")  # the function's module may be in the current folder
    model = LanguageModel(pkgutil.resolve_name(args.ask))
    print(arena(model, "greedy", players=2, deals=args.deals, seed=args.seed))
    print(f"{model.not_moves} of {model.replies} replies were not legal moves")
    return model


if __name__ == "__main__":
    main()
