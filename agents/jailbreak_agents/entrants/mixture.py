"""A population of policies, of which each seat of each game draws one."""

import bisect
import functools
import hashlib
import itertools
import json
import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.program import Program
from jailbreak_agents.entrants.registry import resolve
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels.chance import MEMBER, derive_seed
from jailbreak_env.support.errors import brief, check_seed


class Mixture:
    """A policy that draws one of its members for each seat of each game, from the game's seed.

    Args:
        members: a dict of policies and their weights, a list of (policy, weight) pairs, or a list
            of policies of equal weight. A policy is a name, an object, a function or a mixture.
        name: what results and records call it.
        allow_pickle: as for `load`, which loads each member that is a name, once.
        network: as for `load`.
    """

    members: tuple[Entrant, ...]  # with those of any inner mixture in its place
    weights: tuple[float, ...]  # they sum to 1

    def __init__(
        self,
        members: object,
        *,
        name: str = "mixture",
        allow_pickle: bool = False,
        network: object = None,
    ) -> None:
        shares: list[tuple[Entrant, float]] = []
        for given, share in _shares(members):
            entrant = resolve(given, allow_pickle=allow_pickle, network=network)
            if type(entrant.policy) is Mixture:
                inner = zip(entrant.policy.members, entrant.policy.weights, strict=True)
                shares += [(member, share * weight) for member, weight in inner]
            else:
                shares.append((entrant, share))
        self.name = name
        self.members, self.weights = zip(*shares, strict=True)
        # The last is exactly 1, which no draw reaches, however the sums were rounded.
        self._bounds = (*itertools.accumulate(self.weights[:-1]), 1.0)

    @functools.cached_property  # which lets a user declare another
    def digest(self) -> str | None:
        """Covers the weights and the members. None unless every member has a digest."""
        digests = [member.digest for member in self.members]
        if None in digests:
            return None
        described = json.dumps(["mixture", digests, self.weights])
        return hashlib.sha256(described.encode()).hexdigest()

    def new_game(self, seat: int, seed: int) -> Any:
        """Draw the member for one seat of one game.

        Args:
            seat: passed on to the member's own `new_game`, if it has one.
            seed: decides which member is drawn.

        Returns:
            The policy to ask for that seat's moves.
        """
        drawn = (derive_seed(check_seed(seed), MEMBER) >> 11) * 2.0**-53  # uniform in [0, 1)
        policy: Any = self.members[bisect.bisect(self._bounds, drawn)].policy
        return policy.new_game(seat, seed) if hasattr(policy, "new_game") else policy

    def act(self, _view: object) -> NoReturn:
        """Always raises TypeError: ask the policy that `new_game` returns."""
        raise TypeError(
            "a view does not tell which game it is from, so a Mixture cannot keep to one member: "
            "call new_game(seat, seed) when a game starts, and ask the policy that it returns"
        )

    act_batch = act

    def mixed_players(self, spec: GameSpec) -> tuple[tuple[Player, ...], tuple[float, ...]]:
        """For the engine, which draws as `new_game` does and asks each member for a whole batch.

        Args:
            spec: the game to play.

        Returns:
            The members as the engine seats them, and the running sums of their weights.
        """
        return tuple(member.player(spec) for member in self.members), self._bounds

    def close(self) -> None:
        """Stop the members that are programs."""
        for member in self.members:
            if isinstance(member.policy, Program):
                member.policy.close()

    def __repr__(self) -> str:
        pairs = zip(self.members, self.weights, strict=True)
        return f"Mixture({[(member.name, round(weight, 6)) for member, weight in pairs]})"


def _shares(members: object) -> Iterator[tuple[object, float]]:
    """Each member of some weight, with weights that sum to 1."""
    entries = list(members.items()) if isinstance(members, Mapping) else members
    if not isinstance(entries, list | tuple) or not entries:
        raise ValueError(
            f'a Mixture takes members like {{"heuristic": 3, "greedy": 1}}, not {brief(members)}'
        )
    pairs = [
        each if isinstance(each, list | tuple) and len(each) == 2 else (each, 1) for each in entries
    ]
    for given, weight in pairs:
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(
                f"the weight of {brief(given)} must be a number of 0 or more, not {brief(weight)}"
            )
    total = sum(float(weight) for _, weight in pairs)
    if not 0 < total < math.inf:
        raise ValueError(f"a Mixture's weights must have a positive, finite sum, not {total}")
    return ((given, float(weight) / total) for given, weight in pairs if weight)
