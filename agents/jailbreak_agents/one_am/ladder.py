"""The policies that ship with the package, by their versioned names."""

import functools
from collections.abc import Callable
from pathlib import Path

from jailbreak_agents.networks.checkpoint import Checkpoint, load_checkpoint
from jailbreak_agents.networks.policy import NetworkPolicy
from jailbreak_agents.one_am.beliefs import ShapeBeliefs, shipped_beliefs
from jailbreak_agents.one_am.heuristic import Heuristic
from jailbreak_agents.one_am.master import Master
from jailbreak_agents.one_am.planner import Planner
from jailbreak_agents.one_am.search import Search
from jailbreak_env.engine.policy import Policy

SHIPPED = Path(__file__).parents[1] / "weights"
BEST_CHAMPION, BEST_MASTER = "champion-v2", "master-v2"
NETWORKS = {"v0": "champion-v0", "v1": "champion-v1", "v2": "champion-v1"}  # by version


@functools.cache
def shipped(name: str) -> Checkpoint:
    """The checkpoint of one of our networks."""
    return load_checkpoint(SHIPPED / name)


def network_in(name: str) -> str | None:
    """The shipped network that a policy of the ladder plays by, if any."""
    kind, _, version = name.partition("-")
    return NETWORKS[version] if kind in ("champion", "master") else None


def champion(name: str, seed: int | None = None) -> NetworkPolicy:
    network = shipped(network_in(name)).policy(seed)
    return with_scout(network, seed) if name == "champion-v2" else network


def with_scout(network: NetworkPolicy, seed: int | None = None) -> Planner:
    """`champion-v2`'s way of playing, for its network or one that was trained on from it."""
    return Planner(network, shipped("scout-v2").policy(), seed)


def _master(version: str, seed: int) -> Policy:
    name, network = f"master-{version}", champion(f"champion-{version}")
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
    "champion-v0": functools.partial(champion, "champion-v0"),
    "master-v0": functools.partial(_master, "v0"),
    "champion-v1": functools.partial(champion, "champion-v1"),
    "master-v1": functools.partial(_master, "v1"),
    "champion-v2": functools.partial(champion, "champion-v2"),
    "master-v2": functools.partial(_master, "v2"),
}
