"""Another history that a player could not tell from the real one.

Every hidden card is dealt again, so that each seat can still make the moves that it made. A seat
that laid a leader for a value must also have run out of that value, since numbered cards go first.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from jailbreak_env.one_am.actions import DRAW_CELL, STOP, values_laid
from jailbreak_env.one_am.state import LEADER
from jailbreak_env.openspiel.node import CELL, Deal, Move, Node, rounds_of

DECK = -2  # in place of a seat
SWAPS_PER_CARD = 20


class Clue(NamedTuple):
    """Among a seat's first `among` hidden cards are at least, or exactly, `copies` of a card."""

    among: int
    copies: int
    exact: bool


Clues = Mapping[tuple[int, int], list[Clue]]  # by seat and card, in the order of play


def resample(
    node: Node, player: int, options: Mapping[str, Any], rng: np.random.Generator
) -> list[int]:
    """The actions of such a history. They depend on nothing that the player has not seen."""
    pack = Counter(dict.fromkeys(range(options["highest_value"]), options["copies"]))
    pack[LEADER] = options["leaders"]
    actions = []
    for events in rounds_of(node, options["num_players"]):
        unseen, sizes, clues = _read_round(events, player, pack)
        piles = _any_fit(unseen, sizes, clues, rng)
        if clues:  # without any, the matching is already a uniform shuffle
            _mix(piles, clues, rng)
        deck = pack.total()
        for event in events:
            if isinstance(event, Move):
                actions.append(event.action)
            elif not (deck := deck - len(event.cards)):
                continue  # the deck's last cards need no chance node
            elif event.seat in (player, CELL):
                actions += event.cards
            else:
                actions += sorted(piles[event.seat].pop(0) for _ in event.cards)
    return actions


def _read_round(
    events: Sequence[Deal | Move], player: int, pack: Counter[int]
) -> tuple[list[int], Counter[int], Clues]:
    """The cards that the player never saw leave the deck, how many each pile got, and clues."""
    unseen = pack.copy()
    sizes: Counter[int] = Counter()
    short: Counter[tuple[int, int]] = Counter()  # laid, less taken from the cell
    clues = defaultdict(list)
    for event in events:
        seat = event.seat
        if isinstance(event, Deal):
            if seat in (player, CELL):
                unseen.subtract(event.cards)
            else:
                sizes[seat] += len(event.cards)
        elif seat != player and DRAW_CELL <= event.action < STOP:
            short[seat, event.action - DRAW_CELL] -= 1
        elif seat != player and (values := values_laid(event.action)):
            laid = Counter(value - 1 for value in values)
            laid.subtract(event.leaders)
            laid[LEADER] = len(event.leaders)
            for card, count in laid.items():
                short[seat, card] += count
                exact = card in event.leaders
                if exact or (count and short[seat, card] > 0):
                    clues[seat, card].append(Clue(sizes[seat], short[seat, card], exact))
    sizes[DECK] = unseen.total() - sizes.total()
    return sorted(unseen.elements()), sizes, dict(clues)


def _any_fit(
    unseen: list[int], sizes: Counter[int], clues: Clues, rng: np.random.Generator
) -> dict[int, list[int]]:
    """Some deal that agrees with the clues: a matching of the unseen cards to places."""
    seats = np.array(list(sizes.elements()), int)
    places = np.concatenate([np.arange(size) for size in sizes.values()])
    fits = np.ones((len(unseen), len(seats)), bool)
    spare = {card: [row for row, each in enumerate(unseen) if each == card] for card in unseen}
    barred = []
    for (seat, card), known in clues.items():
        placed = first = 0
        for among, count, exact in known:
            for _ in range(placed, count):
                fits[spare[card].pop()] = (seats == seat) & (first <= places) & (places < among)
            placed = max(placed, count)
            first = among if exact else first
        barred.append((card, (seats == seat) & (places < first)))
    for card, where in barred:
        fits[spare.get(card, [])] &= ~where

    rows, columns = linear_sum_assignment(np.where(fits, rng.random(fits.shape), np.inf))
    cards = np.array(unseen, int)[rows[np.argsort(columns)]]
    return {seat: cards[seats == seat].tolist() for seat in sizes}


def _mix(piles: dict[int, list[int]], clues: Clues, rng: np.random.Generator) -> None:
    """Swap random cards wherever the clues allow, which tends to a uniform choice of deal."""

    def agrees(seat: int, card: int) -> bool:
        for among, count, exact in clues.get((seat, card), ()):
            held = piles[seat][:among].count(card)
            if held < count or (exact and held > count):
                return False
        return True

    places = [(seat, place) for seat, pile in piles.items() for place in range(len(pile))]
    for one, other in rng.integers(len(places), size=(SWAPS_PER_CARD * len(places), 2)).tolist():
        (left, i) = places[one]
        (right, j) = places[other]
        a = piles[left][i]
        b = piles[right][j]
        piles[left][i] = b
        piles[right][j] = a
        if not (agrees(left, a) and agrees(right, b) and agrees(left, b) and agrees(right, a)):
            piles[left][i] = a
            piles[right][j] = b
