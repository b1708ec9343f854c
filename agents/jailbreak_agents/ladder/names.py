"""The policies that ship with the package, by their versioned names."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import cast

from jailbreak_agents.ladder.foresight.planner import Planner
from jailbreak_agents.ladder.heuristic import Heuristic
from jailbreak_agents.ladder.search import Search
from jailbreak_agents.ladder.shape_beliefs import ShapeBeliefs
from jailbreak_agents.networks.checkpoint import Checkpoint, load_checkpoint, read_tensors
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.networks.trained import NetworkPolicy
from jailbreak_agents.search.beliefs import shipped_beliefs
from jailbreak_agents.search.master import Master
from jailbreak_agents.search.trials import Guide
from jailbreak_env.engine.policy import Policy

SHIPPED = Path(__file__).parents[1] / "weights"
LATEST_CHAMPION = "champion-v3"  # whom a person meets by default
BEST_CHAMPION = "champion-v2"  # guides the search of `exploit`
BEST_CHECKPOINT = "champion-v1"  # from which `exploit` trains on


@functools.cache
def shipped(name: str) -> Checkpoint:
    """The checkpoint of one of our networks."""
    return load_checkpoint(SHIPPED / name)


@functools.cache
def _planners_weights() -> Tensors:
    return read_tensors(SHIPPED / "champion-v2.safetensors")


def champion(name: str, seed: int | None = None) -> Guide:
    if name == "champion-v2":
        return Planner(_planners_weights(), seed)
    return cast(NetworkPolicy, shipped(name).policy(seed))


def _master(version: str, seed: int) -> Policy:
    name = f"master-{version}"
    network = champion(f"champion-{version}")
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
    "champion-v3": functools.partial(champion, "champion-v3"),
}
