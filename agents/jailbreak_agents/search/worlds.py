"""Worlds: whole games that a seat cannot tell from the real one."""

from typing import Any, Protocol

import numpy as np

from jailbreak_agents.search.beliefs import shipped_beliefs
from jailbreak_env.engine.batch import Batch
from jailbreak_env.engine.game_array import MOST_GAMES
from jailbreak_env.engine.log import EventLog
from jailbreak_env.engine.view import BaseView
from jailbreak_env.kernels.chance import POLICIES, derive_seed, derive_seeds
from jailbreak_env.kernels.loops import sample_games
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.support.copies import repeated
from jailbreak_env.support.errors import check_flag, check_integer, check_seed


def sample_worlds(
    view: BaseView, count: int, seed: int | None = 0, *, uniform: bool = False, **arguments: Any
) -> Batch:
    """Sample games that the view's seat could not tell from the real one, as a search needs them.

    Args:
        view: What one seat sees of a game that is not over, `game.view(seat)`.
        count: How many games to sample.
        seed: The same seed gives the same games. None draws a fresh one.
        uniform: Make every deal of the hidden cards equally likely, as it always is in Hunt.
            Otherwise they fit what the other seats did, as in the play of a champion.
        **arguments: Those of `Batch`, such as `reward`.

    Returns:
        A `Batch` of `count` games, whose `reset()` gives the position of the view in each.
    """
    if not isinstance(view, BaseView):
        raise ValueError(f"sample_worlds takes one game.view(seat), not a {type(view).__name__}")
    if view.is_over:
        raise ValueError("the game is over, so there is nothing to play on from")
    seed = check_seed(seed)
    count = check_integer("count", count, 1, MOST_GAMES)
    is_uniform = check_flag("uniform", uniform) or view.spec is not SPEC
    sampler: Sampler = UniformBeliefs() if is_uniform else shipped_beliefs()
    states = sampler.worlds(view.states, view.log, derive_seeds(seed, np.arange(count)))
    return Batch._from_states(view, states, view.log, seed=derive_seed(seed, POLICIES), **arguments)


class Sampler(Protocol):
    """Where a search gets its worlds from."""

    @property
    def reads_history(self) -> bool: ...

    @property
    def settings(self) -> tuple[object, ...]:
        """All that decides its worlds, for a digest."""

    def worlds(self, view: np.ndarray, log: EventLog, seeds: np.ndarray) -> np.ndarray:
        """A playable state for each seed. `view` and `log` hold one game, as a seat sees it."""


class UniformBeliefs:
    """Every deal of the hidden cards is equally likely."""

    reads_history = False
    settings = ()

    def worlds(self, view: np.ndarray, log: EventLog, seeds: np.ndarray) -> np.ndarray:
        worlds = repeated(view, len(seeds))
        sample_games(worlds, seeds)
        return worlds
