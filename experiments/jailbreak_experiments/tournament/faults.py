"""What stops a run when a policy raises or cheats."""

import json
import traceback
from pathlib import Path
from typing import Any

from jailbreak_experiments.tournament.entrants import OUR_PACKAGES


class PolicyError(ValueError):
    """A policy raised, or chose an illegal move.

    `policy` is its name, `seed` the run's seed, `deal` the deal's number, and `position` the table
    that it faced, which `Game.from_position(position, **options)` restores.
    """

    def __init__(
        self,
        policy: str,
        problem: str,
        seed: int,
        deal: int,
        position: dict[str, Any],
        options: dict[str, Any],
    ) -> None:
        super().__init__(policy, problem, seed, deal, position, options)  # so that it pickles
        self.policy, self.seed, self.deal, self.position = policy, seed, deal, position
        self.options, self._problem = options, problem

    def __str__(self) -> str:
        return (
            f"policy {self.policy} {self._problem}\n"
            f"This was deal {self.deal} of seed {self.seed}. "
            "Game.from_position(position, **options) restores the decision:\n"
            f"options = {self.options}\nposition = {json.dumps(self.position)}"
        )


def describe_exception(error: BaseException) -> str:
    """The exception and the last line of the policy's own code that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = {*OUR_PACKAGES, "site-packages"}
    own = [frame for frame in frames if not foreign & set(Path(frame.filename).parts)] or frames
    return f"raised {type(error).__name__}: {error} ({own[-1].filename}, line {own[-1].lineno})"
