"""Where a run starts from and who takes part, all checked before anything is written."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from jailbreak_agents.networks import own
from jailbreak_agents.networks.checkpoint import (
    OPTIMIZER,
    checkpoints_of,
    load_checkpoint,
    naming,
    read_tensors,
)
from jailbreak_agents.networks.design import Design, has_features
from jailbreak_agents.networks.policy import Tensors
from jailbreak_agents.programs.program import PREFIX as PROGRAM
from jailbreak_agents.registry import shipped_or_given
from jailbreak_agents.training.evaluation import OPPONENTS
from jailbreak_agents.training.folder import refuse_to_overwrite
from jailbreak_agents.training.ranks import Ranks
from jailbreak_agents.training.settings import (
    POOL,
    READ_ONLY_BY,
    ExploitSettings,
    SelfPlaySettings,
    Settings,
    TrainSettings,
)
from jailbreak_env.engine.policy import Player, as_player, policy_name
from jailbreak_env.engine.spec import MAIN_GAME
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import check_integer

MAY_CHANGE = ("steps", "eval_every", "eval_against", "device", "threads")
OUR_SHAPE = ("layers", "move_layers", "critic_sees_hands")
SHAPE = (*OUR_SHAPE, "algorithm", "move_features", "mirror", "history")
UNSTORED = {"muon_rate": 0.0, "history": 0, "algorithm": "ppo"}  # what runs of 0.1.0 had
# A response that starts from nothing spends its budget on learning the game, and misses the rest.
FROM_THE_CHAMPION = {
    "warm_start": "champion-v1",
    "reward": "win",
    "steps": 8_000_000,
    "eval_every": 2_000_000,
    "batch_size": 2048,
    "muon_rate": 0.002,
    "learning_rate": 2e-4,
    "temperature": 0.1,
}
OBJECT = "object:"  # marks the stored name of a policy that was given as a Python object


@dataclasses.dataclass(frozen=True)
class Start:
    """What the keeper reads from disk and tells the other ranks."""

    settings: Any
    design: Design
    weights: Tensors = dataclasses.field(default_factory=dict)  # none for a new network
    optimizer: Tensors | None = None  # None unless the run is resumed
    steps: int = 0
    evaluations: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    opponents: str = ""  # as the run last knew them
    digests: dict[str, str] = dataclasses.field(default_factory=dict)  # of its policies, by name


@dataclasses.dataclass(frozen=True)
class Plan:
    folder: Path
    start: Start
    network: Any
    opponent: Player | None
    rivals: list[Player]  # in the evaluations
    digests: dict[str, str]


def make_plan(
    kind: type[Settings], folder: Path, given: dict[str, Any], resume: bool, ranks: Ranks
) -> Plan:
    given = dict(given)
    network, sources = given.pop("network", None), _name_policies(given)
    # Ranks are numbered anew at each start, so the keeper is whoever has the furthest checkpoint.
    found = ranks.gather(lambda: _latest_steps(folder, resume))
    ranks.keeper = found.index(max(found))
    if max(found) >= 0:
        start = ranks.from_keeper(lambda: _resumed(kind, folder, given, network))
    else:
        start = ranks.from_keeper(lambda: _fresh(kind, given, network))
        _refuse_unread(start.settings, given)

    settings, digests = start.settings, dict(start.digests)

    def seat(name: str, known_as: str) -> Player:
        if name not in sources and name.startswith((PROGRAM, OBJECT)):
            raise ValueError(
                f"the run in {folder} cannot bring back {name!r} itself: give it again"
            )
        seed = derive_seed(settings.seed, OPPONENTS) >> 32
        source, shown = sources.get(name, name), name.removeprefix(OBJECT)
        player = as_player(source, settings.spec, name=shown, seed=seed, network=network)
        digest = getattr(player.policy, "digest", None)
        if known_as in start.digests and digest != start.digests[known_as]:
            raise ValueError(
                f"the run in {folder} has played against {known_as!r}, and {name!r} is not that "
                "policy now. Give the one that it was, such as an earlier checkpoint"
            )
        if isinstance(digest, str):
            digests[name] = digest
        return player

    opponent = None
    if settings.opponents and (kind, settings.opponents) != (TrainSettings, POOL):
        opponent = seat(settings.opponents, start.opponents or settings.opponents)
    names = (settings.eval_against or [settings.spec.yardstick]) if ranks.is_keeper else []
    rivals = [seat(name, name) for name in names]
    used = any(isinstance(each.policy, own.OwnPolicy) for each in [*rivals, opponent] if each)
    if kind is TrainSettings and network is not None and not used:
        raise ValueError(
            "train uses Stable-Baselines3's network. To train your own against fixed opponents, "
            "give network and opponents to selfplay"
        )
    return Plan(folder, start, network, opponent, rivals, digests)


def _name_policies(given: dict[str, Any]) -> dict[str, Any]:
    """Replace the given policies by their names, and return them by name."""
    sources: dict[str, Any] = {}

    def name_of(source: Any) -> str:
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
        else:
            name, number = OBJECT + policy_name(source), 1
            while sources.get(name, source) is not source:
                name = f"{OBJECT}{policy_name(source)} {(number := number + 1)}"
        sources[name] = source
        return name

    if "opponents" in given:
        given["opponents"] = name_of(given["opponents"])
    if "eval_against" in given:
        listed = given["eval_against"]
        listed = listed if isinstance(listed, list | tuple) else [listed]
        given["eval_against"] = [name_of(each) for item in listed for each in _split(item)]
    if isinstance(given.get("warm_start"), os.PathLike):
        given["warm_start"] = os.fspath(given["warm_start"])
    return sources


def _split(item: Any) -> list[Any]:
    """The policies in "greedy,champion". A path or a command may have commas of its own."""
    if not isinstance(item, str) or item.startswith(PROGRAM) or os.path.exists(item):  # noqa: PTH110
        return [item]
    return [name.strip() for name in item.split(",")]


def _latest_steps(folder: Path, resume: bool) -> int:
    if resume and (found := checkpoints_of(folder)):
        return int(found[-1].name)
    refuse_to_overwrite(folder, resume)
    return -1


def _resumed(kind: type[Settings], folder: Path, given: dict[str, Any], network: Any) -> Start:
    latest = checkpoints_of(folder)[-1]
    checkpoint = load_checkpoint(latest)
    training, stored = checkpoint.training, checkpoint.settings
    if training.get("trainer") != kind.trainer or not stored:
        raise ValueError(f"the run in {folder} was not made by `jailbreak {kind.trainer}`")
    stored = UNSTORED | stored if issubclass(kind, SelfPlaySettings) else stored
    before, after = kind.of(stored), kind.of(stored | given)
    with naming(latest):
        checkpoint.require_network(network)
        optimizer = read_tensors(latest / OPTIMIZER)
        steps = check_integer("steps", training.get("steps"), 0)
        evaluations, digests = training.get("evaluations", []), training.get("digests", {})
        try:
            evaluations = [{"opponent": before.spec.yardstick, **row} for row in evaluations]
            digests = dict(digests)
        except (TypeError, ValueError):
            raise ValueError("its evaluations or digests are malformed") from None
    moved = (
        ("opponents",) if before.opponents in digests and after.opponents not in ("", POOL) else ()
    )
    for name in given:
        if name not in MAY_CHANGE + moved and getattr(before, name) != getattr(after, name):
            raise ValueError(
                f"the run in {folder} has {name} = {getattr(before, name)}; "
                f"a resumed run can change only {', '.join(MAY_CHANGE)}"
            )
    if kind is SelfPlaySettings and network is not None and not checkpoint.design.module:
        raise ValueError(f"the run in {folder} trains the default network, so it takes no other")
    rest = steps, evaluations, before.opponents, digests
    return Start(after, checkpoint.design, checkpoint.weights, optimizer, *rest)


def _fresh(kind: type[Settings], given: dict[str, Any], network: Any) -> Start:
    settings = kind.of(given)
    if kind is ExploitSettings and _champion_fits(settings, given):
        given = FROM_THE_CHAMPION | given
        settings = kind.of(given)
    if not isinstance(settings, SelfPlaySettings):
        return Start(settings, Design())
    trains_own = network is not None and kind is SelfPlaySettings  # else it is an opponent's
    if settings.warm_start:
        return _warm(settings, given, network, trains_own)
    if trains_own:
        if settings.algorithm == "td":
            raise ValueError("td trains only the default network: your own needs ppo")
        for name in given.keys() & OUR_SHAPE:
            if given[name] is not False:
                raise ValueError(f"{name} shapes the default network, and cannot apply to your own")
        asked = {"move_features": own.has_move_head(own.build(network)), "mirror": False}
        settings = settings.of({**asked, "critic_sees_hands": False, **given})
    offered = has_features(settings.spec)
    design = Design(
        move_features=settings.move_features and offered,
        mirror=settings.mirror and offered,
        lookahead=settings.move_features and offered and not settings.move_layers,
        afterstates=settings.algorithm == "td",
        module=own.network_name(network) if trains_own else "",
        history=settings.history,
    )
    return Start(settings, design)


def _champion_fits(settings: Settings, given: dict[str, Any]) -> bool:
    """Whether the rules are those that it learned, and no setting asks for another learner."""
    usual = settings.game == MAIN_GAME and settings.options.keys() <= {"rounds"}
    return usual and not given.keys() & {"warm_start", *SHAPE, *READ_ONLY_BY["ppo"]}


def _refuse_unread(settings: Settings, given: dict[str, Any]) -> None:
    if isinstance(settings, SelfPlaySettings):
        for algorithm, names in READ_ONLY_BY.items():
            if algorithm != settings.algorithm and (unread := sorted(given.keys() & names)):
                raise ValueError(
                    f"only {algorithm} reads {', '.join(unread)}, and this run's algorithm is "
                    f"{settings.algorithm}"
                )


def _warm(settings: SelfPlaySettings, given: dict[str, Any], network: Any, own: bool) -> Start:
    """The source decides the network's shape and, unless that is given, whether Muon trains it."""
    path = shipped_or_given(settings.warm_start)
    source = load_checkpoint(path)
    with naming(path):
        source.policy(network=network).check_game(settings.spec)
    used = UNSTORED | source.settings
    if not used.keys() >= set(SHAPE):
        raise ValueError(f"warm_start needs a network from selfplay, not {settings.warm_start}")
    if own and not source.design.module:
        raise ValueError(f"warm_start needs a run of your own network, not {settings.warm_start}")
    taken = {name: used[name] for name in SHAPE}
    warm = settings.of({"muon_rate": used["muon_rate"], **given, **taken})
    for name in SHAPE:
        if name in given and getattr(warm, name) != getattr(settings, name):
            raise ValueError(
                f"warm_start takes the shape of {settings.warm_start}, which has {name} = "
                f"{used[name]}: leave out --{name.replace('_', '-')}"
            )
    return Start(warm, source.design, source.weights)
