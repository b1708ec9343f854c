"""The policies that ship with the package, by their versioned names."""

import functools
from collections.abc import Callable
from pathlib import Path

from jailbreak_agents.networks.checkpoint import Checkpoint, load_checkpoint
from jailbreak_agents.one_am.beliefs import ShapeBeliefs, shipped_beliefs
from jailbreak_agents.one_am.heuristic import Heuristic
from jailbreak_agents.one_am.master import Master
from jailbreak_agents.one_am.search import Search
from jailbreak_env.engine.policy import Policy

SHIPPED = Path(__file__).parents[1] / "weights"
BEST_CHAMPION, BEST_MASTER = "champion-v1", "master-v1"


@functools.cache
def shipped(name: str) -> Checkpoint:
    """The checkpoint of a champion."""
    return load_checkpoint(SHIPPED / name)


def champion_in(name: str) -> str | None:
    """The champion whose network a policy of the ladder plays by, if any."""
    kind, _, version = name.partition("-")
    return f"champion-{version}" if kind in ("champion", "master") else None


def _champion(name: str, seed: int) -> Policy:
    return shipped(name).policy(seed)


def _master(version: str, seed: int) -> Policy:
    name, network = f"master-{version}", shipped(f"champion-{version}").policy()
    if version != "v0":
        return Master(name, network, shipped_beliefs(), seed)
    # Its values are cruder, so it looks further.
    return Master(
        name,
        network,
        ShapeBeliefs(),
        seed,
        evaluations=16000,
        least_logit=-7.0,
        depth=16,
        worlds=48,
    )


# Released names are frozen: a better policy gets the next version, and the bare name stays on v0.
LADDER: dict[str, Callable[[int], Policy]] = {
    "heuristic-v0": Heuristic,
    "search-v0": Search,
    "champion-v0": functools.partial(_champion, "champion-v0"),
    "master-v0": functools.partial(_master, "v0"),
    "champion-v1": functools.partial(_champion, "champion-v1"),
    "master-v1": functools.partial(_master, "v1"),
}
