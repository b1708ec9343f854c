"""A table as one seat sees it and a person types it, with counts for the cards out of sight."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from jailbreak_env.engine.positions import check_keys, read_integer, read_list, read_options
from jailbreak_env.one_am.actions import GROUPS
from jailbreak_env.one_am.cards import faces
from jailbreak_env.one_am.position import REQUIRED, count_cards, rest_of_pack
from jailbreak_env.one_am.state import LARGEST_PACK, LEADER, TABLE_SIZES, check_options
from jailbreak_env.pictures.words import plural
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import typed_number

PROGRESS = ("to_move", "round", "scores", "phase")
OPTIONAL = ("played", "tunnel", "tunnel_leaders", "known", *PROGRESS)


def fill_in(seen: Any, given: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
    """A whole position that looks like `seen` to the seat whose hand it lists, and that seat.

    The unseen cards are dealt in order: the seat's view erases them again.
    """
    check_keys(seen, REQUIRED, OPTIONAL)
    seen = {key: value for key, value in seen.items() if value is not None or key in REQUIRED}
    options = read_options(seen, given, TABLE_SIZES, check_options)
    seat, hands, sizes = _read_hands(read_list("hands", seen["hands"]))
    known = read_list("known", seen.get("known", [[]] * len(hands)), len(hands))
    known = [_pile(f"known[{other}]", cards) for other, cards in enumerate(known)]
    for other, cards in enumerate(known):
        if other != seat:
            hands[other] = cards
            if cards.sum() > sizes[other]:
                raise ValueError(
                    f"known[{other}] lists {plural(cards.sum(), 'card')}, "
                    f"but hands[{other}] has only {sizes[other]}"
                )
    cell, deck = _pile("cell", seen["cell"]), _read_deck(seen["deck"])
    tunnel, leaders = _read_tunnel(seen)
    laid = _pile("tunnel", tunnel) - _pile("tunnel", leaders or [])
    laid[LEADER] = len(leaders or [])
    played = _pile("played", seen["played"]) if "played" in seen else laid

    unseen = faces(rest_of_pack(options, np.sum(hands, axis=0) + cell + played))
    gaps = [size - int(hand.sum()) for size, hand in zip(sizes, hands, strict=True)]
    piles = {"hands": sum(sizes), "cell": cell.sum(), "deck": deck, "played": played.sum()}
    _check_counts(piles, len(tunnel), options)
    lacking = np.maximum(laid - played, 0)
    if lacking.sum() > (played[LEADER] if leaders is None else 0):  # a leader may stand in unsaid
        raise ValueError(f"played must include the tunnel's cards, but lacks {faces(lacking)}")

    position = {
        "hands": [
            [*faces(hand), *(unseen.pop() for _ in range(gap))]
            for hand, gap in zip(hands, gaps, strict=True)
        ],
        "deck": unseen,
        "cell": faces(cell),
        "tunnel": tunnel,
        "known": list(map(faces, known)),
        "to_move": seat,
    }
    if leaders is not None:
        position["tunnel_leaders"] = leaders
    return position | {key: seen[key] for key in PROGRESS if key in seen}, seat


def _read_hands(entries: list[Any]) -> tuple[int, list[np.ndarray], list[int]]:
    """The seat whose hand is listed, the cards listed for each seat, and each hand's size."""
    hands, sizes, listed = [], [], []
    for seat, entry in enumerate(entries):
        name = f"hands[{seat}]"
        if _is_pile(entry):
            hands.append(_pile(name, entry))
            sizes.append(int(hands[-1].sum()))
            listed.append(seat)
        else:
            hands.append(_pile(name, []))
            sizes.append(read_integer(f"{name}, if not a list of cards,", entry, 0, LARGEST_PACK))
    listed = [seat for seat in listed if sizes[seat]] or listed  # [] may be another's empty hand
    if len(listed) != 1:
        raise ValueError(
            f"hands must list the cards of one seat, not of {len(listed)}, and give a count for "
            'each other, as in [[3, 4, "L"], 6]. Cards that you saw others take go in known'
        )
    return listed[0], hands, sizes


def _read_deck(deck: Any) -> int:
    if _is_pile(deck):
        raise ValueError(f"the deck is face down: give its number of cards, not {brief(deck)}")
    return read_integer("deck", deck, 0, LARGEST_PACK)


def _read_tunnel(seen: Mapping[str, Any]) -> tuple[list[Any], list[Any] | None]:
    """The declared values and, if the table says, those that leaders stand for."""
    cards = _split("tunnel", seen.get("tunnel", []))
    counts = _pile("tunnel", [_stands_for(card) or card for card in cards])
    leaders = list(filter(None, map(_stands_for, cards)))
    values = [int(card) for card in faces(counts) if card != "L"]
    if counts[LEADER]:
        named = Counter(values)
        fits = [group for group in GROUPS if len(group) == len(cards) and named <= Counter(group)]
        if not fits:
            raise ValueError(f"the tunnel {brief(cards)} is neither a set nor a run")
        if len(fits) > 1:
            raise ValueError('say what each leader in the tunnel stands for, as in [5, "L6"]')
        values, leaders = list(fits[0]), [*leaders, *(Counter(fits[0]) - named).elements()]
    if "tunnel_leaders" not in seen:
        return values, leaders or None
    stated = faces(_pile("tunnel_leaders", seen["tunnel_leaders"]))
    if leaders and sorted(leaders) != stated:
        raise ValueError(f"tunnel_leaders is {stated}, but the tunnel has leaders for {leaders}")
    if not Counter(stated) <= Counter(values):
        raise ValueError("tunnel_leaders lists a value that is not in the tunnel")
    return values, stated


def _check_counts(piles: Mapping[str, int], tunnel: int, options: Mapping[str, Any]) -> None:
    total, pack = sum(piles.values()), rest_of_pack(options, _pile("pack", [])).sum()
    if total != pack:
        parts = ", ".join(f"{name} {count}" for name, count in piles.items())
        hint = "Check the counts, and that played has every card laid in this round"
        if total + tunnel == pack:
            hint = "Does played include the tunnel's cards?"
        raise ValueError(
            f"the table has {total} cards ({parts}), but the pack has {pack}: "
            f"{abs(total - pack)} too {'many' if total > pack else 'few'}. {hint}"
        )
    undealt = pack - options["num_players"] * options["hand_size"] - options["cell_size"]
    if piles["deck"] > undealt:
        raise ValueError(
            f"the deck has {piles['deck']} cards, but a deal with hand_size {options['hand_size']} "
            f"leaves only {undealt}. Cards that were laid go in played"
        )


def _is_pile(value: Any) -> bool:
    """A lone number is a count, even as text."""
    return isinstance(typed_number(value), list | tuple | np.ndarray | str)


def _pile(name: str, value: Any) -> np.ndarray:
    """A count of each card. Outside the tunnel, what a leader stood for no longer matters."""
    return count_cards(name, ["L" if _stands_for(card) else card for card in _split(name, value)])


def _stands_for(card: Any) -> int | None:
    """5 for "L5"."""
    return int(card[1]) if isinstance(card, str) and re.fullmatch("L[1-8]", card) else None


def _split(name: str, value: Any) -> list[Any]:
    """The cards of a list, or of text such as "3 4 L" or "3, 4, leader"."""
    cards = re.findall(r"[^\s,;]+", value) if isinstance(value, str) else value
    return [
        card.strip().upper().replace("LEADER", "L") if isinstance(card, str) else card
        for card in read_list(name, cards)
    ]
