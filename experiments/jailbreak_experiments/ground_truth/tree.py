"""The whole tree of a `python_jailbreak` game, handed to OpenSpiel's compiled solvers.

They would otherwise call back into Python at each of millions of nodes, on every pass. The tree
goes across once, in Gambit's EFG format.
"""

import functools
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyspiel

from jailbreak_env.core.policy import Policy
from jailbreak_env.one_am.game import View
from jailbreak_env.openspiel.history import History
from jailbreak_env.openspiel.observers import words
from jailbreak_env.openspiel.policy import move_odds

MOST_NODES = 10_000_000
PROBES = 200


class Branching(NamedTuple):
    """A point where play can go several ways. Histories that reach the same table share it."""

    history: History
    odds: tuple[float, ...]  # of the branches, if chance picks one
    branches: tuple[tuple[str, str, "Branching | int"], ...]  # what each seat sees, and what then


class Tree:
    """`game` is the compiled copy. It pays each seat the other's points less its own."""

    def __init__(self, game: Any) -> None:
        if game.num_players() != 2:
            raise ValueError(f"exact exploitability needs 2 players, not {game.num_players()}")
        if _estimate_nodes(game._start) > MOST_NODES:
            raise ValueError(
                f"with these options the game has more than {MOST_NODES:,} histories, "
                "too many to solve; the tiny preset is close to the limit"
            )
        self._options = game._options
        self._numbers: tuple[dict[str, int], ...] = ({}, {})
        self._views: dict[bytes, tuple[View, list[str]]] = {}
        self._lines = ['EFG 2 R "jailbreak" { "0" "1" } ""']
        self._write(_Explorer().explore(game._start), "", "")
        self.nodes = len(self._lines) - 1
        self.information_states = sum(map(len, self._numbers))
        self.game = pyspiel.load_efg_game("\n".join(self._lines))
        del self._lines, self._numbers

    def table(self, policy: Policy) -> Any:
        """Our policy as a `pyspiel.TabularPolicy`, in which action i is the ith legal one."""
        table = {}
        for view, names in self._views.values():
            table.update(dict.fromkeys(names, tuple(enumerate(move_odds(policy, view)))))
        return pyspiel.TabularPolicy(table)

    def _write(self, node: Branching | int, first_saw: str, second_saw: str) -> None:
        if isinstance(node, int):
            self._lines.append(_ending(node))
            return
        if node.odds:
            self._lines.append(_chance(node.odds))
        else:
            seat = node.history.mover or 0
            number = self._number(node.history, seat, second_saw if seat else first_saw)
            self._lines.append(f'p "" {seat + 1} {number} "{number}" {_moves(len(node.branches))}')
        for first_sees, second_sees, child in node.branches:
            self._write(child, first_saw + first_sees, second_saw + second_sees)

    def _number(self, history: History, seat: int, saw: str) -> int:
        numbers = self._numbers[seat]
        if saw not in numbers:
            numbers[saw] = number = len(numbers) + 1
            view = history.view(seat, self._options)
            _, names = self._views.setdefault(view._states.tobytes(), (view, []))
            names.append(f"{seat}-{seat}-{number}-{number}")  # as OpenSpiel spells it
        return numbers[saw]


class _Explorer:
    def __init__(self) -> None:
        self._known: dict[History, Branching | int] = {}

    def explore(self, history: History) -> Branching | int:
        """What can follow. Once nothing can change the result, that is seat 0's margin."""
        if history.mover is None:
            first, second = history.states["scores"][0, :2].tolist()
            return second - first
        history = history._replace(rounds=((),))
        node = self._known.get(history)
        if node is None:
            branches = tuple(self._branches(history))
            node = branches[0][2]
            if not all(isinstance(child, int) and child == node for *_, child in branches):
                odds = tuple(odds for _, odds in history.chances()) if history.owed else ()
                node = Branching(history, odds, branches)
            self._known[history] = node
        return node

    def _branches(self, history: History) -> Iterator[tuple[str, str, Branching | int]]:
        for action in _actions(history):
            after = history.after(action)
            yield *_seen(after.rounds), self.explore(after)


@functools.lru_cache(maxsize=1 << 12)
def _seen(rounds: tuple[Any, ...]) -> tuple[str, str]:
    first, second = (
        "".join(f"{words(event, seat)}," for events in rounds for event in events)
        for seat in range(2)
    )
    return first, second


def _actions(history: History) -> list[int]:
    return [card for card, _ in history.chances()] if history.owed else list(history.legal)


def _estimate_nodes(start: History) -> float:
    """Knuth's estimate, from the branching along random games. It stops once it is too many."""
    rng, total = random.Random(0), 0.0
    for _ in range(PROBES):
        history, width = start, 1 / PROBES
        while history.mover is not None and total <= MOST_NODES:
            actions = _actions(history)
            width *= len(actions)
            total += width
            history = history.after(rng.choice(actions))
    return total


@functools.cache
def _ending(margin: int) -> str:
    return f't "" 1 "" {{ {margin} {-margin} }}'


@functools.cache
def _chance(odds: tuple[float, ...]) -> str:
    outcomes = " ".join(f'"{index}" {chance!r}' for index, chance in enumerate(odds))
    return f'c "" 1 "" {{ {outcomes} }} 0'


@functools.cache
def _moves(count: int) -> str:
    return "{ " + " ".join(f'"{index}"' for index in range(count)) + " } 0"
