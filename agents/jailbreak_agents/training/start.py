"""Where a run starts from and who takes part, all checked before anything is written."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from jailbreak_agents import legacy
from jailbreak_agents.algorithms import ALGORITHMS, TD, Learner
from jailbreak_agents.algorithms.ranks import Ranks
from jailbreak_agents.algorithms.settings import Settings, fields_of, overridden
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.checkpoint import (
    Checkpoint,
    DamagedError,
    checkpoints_of,
    listed,
    load_checkpoint,
    load_to_resume,
    naming,
)
from jailbreak_agents.networks.inputs import Design, Tensors
from jailbreak_agents.networks.user_module import (
    UserPolicy,
    build,
    code_name,
    has_move_head,
    short_name,
)
from jailbreak_agents.registry import Training, resolve
from jailbreak_agents.training.folder import refuse_to_overwrite
from jailbreak_agents.training.opponents import Ledger, Opponents, name_policies, runs_code
from jailbreak_agents.users_code import MODULE_ATTR, find_attribute
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.support.errors import brief

MAY_CHANGE = ("steps", "seconds", "eval_every", "eval_against", "device", "threads")
OUR_SHAPE = ("layers", "move_layers", "critic_sees_hands")
SHAPE = (*OUR_SHAPE, "move_features", "mirror", "history")


@dataclasses.dataclass(frozen=True)
class Request:
    """What `fit` was asked for."""

    folder: Path
    trainer: str
    learner: Any  # the class that trains, if it is not self-play's
    given: dict[str, Any]  # the settings
    defaults: Mapping[str, Any]
    network: Any  # the user's classes: none, one or several
    resume: bool
    progress: bool


@dataclasses.dataclass
class Start:
    """All that a learner is built from."""

    folder: Path
    algorithm: Any  # a subclass of `Learner`, or the request's own learner
    settings: Any
    design: Design
    network: Any = None  # the user's class, if that is what is trained
    weights: Tensors = dataclasses.field(default_factory=dict)  # none for a new network
    state: Tensors | None = None  # of the optimizer and the algorithm, if the run is resumed
    ledger: Ledger = dataclasses.field(default_factory=lambda: Ledger(cpu_seconds=0.0))
    latest: int | None = None  # the folder's last checkpoint, which if damaged is not the start
    opponent: Player | None = None
    rivals: list[Player] = dataclasses.field(default_factory=list)  # in the evaluations


def find_start(request: Request, ranks: Ranks) -> Start:
    given = dict(request.given)
    policies = name_policies(given)
    # Ranks are numbered anew at each start, so the keeper is whoever has the furthest checkpoint.
    found = ranks.gather(lambda: _latest_steps(request))
    ranks.keeper = found.index(max(found))
    if max(found) >= 0:
        stored = _read_by_keeper(ranks, lambda: _last_sound_checkpoint(request.folder))
        start, known_as = _resumed(request, given, *stored)
        start.latest = max(found)
    else:
        start = _new(request, given, ranks)
        known_as = start.settings.opponent_name

    opponents = Opponents(request.folder, start.settings, start.ledger, policies, request.network)
    start.opponent = opponents.for_training(known_as)
    shared = start.settings.as_json() | {"algorithm": start.algorithm.__name__}
    shared |= {"device": None, "threads": None, "opponents_met": start.ledger.opponents_met}
    first, *others = ranks.gather(lambda: shared)
    if any(other != first for other in others):
        raise ValueError("the processes of this run were given different settings or opponents")
    start.rivals = opponents.for_evaluation() if ranks.is_keeper else []
    seated = [each.policy for each in (start.opponent, *start.rivals) if each]
    used = any(isinstance(policy, UserPolicy) for policy in seated)
    if request.learner and listed(request.network) and not used:
        raise ValueError(
            "train uses Stable-Baselines3's network. To train your own against fixed opponents, "
            "give network and opponents to selfplay"
        )
    return start


def _latest_steps(request: Request) -> int:
    if request.resume and (found := checkpoints_of(request.folder)):
        return int(found[-1].name)
    refuse_to_overwrite(request.folder, request.resume)
    return -1


def _last_sound_checkpoint(folder: Path) -> tuple[Checkpoint, Tensors]:
    *earlier, latest = checkpoints_of(folder)
    try:
        return load_to_resume(latest)
    except DamagedError as damage:
        try:
            stored = load_to_resume(earlier[-1])
        except (DamagedError, IndexError):
            raise ValueError(
                f"{damage}, and no earlier one can be resumed. A new run can take any checkpoint "
                "that still plays as its warm_start"
            ) from None
        warnings.warn(f"{damage}. The run goes on from {earlier[-1]} instead.", stacklevel=1)
        return stored


def _read_by_keeper(
    ranks: Ranks, read: Callable[[], tuple[Checkpoint, Tensors]]
) -> tuple[Checkpoint, Tensors]:
    """Machines share no disk, so the keeper tells the others."""
    weights: Tensors = {}
    state: Tensors = {}

    def description() -> list[Any]:
        nonlocal weights, state
        checkpoint, state = read()
        weights = checkpoint.weights
        return [checkpoint.spec.name, checkpoint.design.as_json(), checkpoint.training]

    game, design, training = ranks.from_keeper(description)
    weights, state = ranks.keepers_tensors(weights), ranks.keepers_tensors(state)
    return Checkpoint(find_spec(game), Design.from_json(design), weights, training), state


def _algorithm(request: Request, given: dict[str, Any], usual: str) -> Any:
    """The class that trains. Among the given settings, an algorithm is replaced by its name."""
    if request.learner:
        return request.learner
    named = found = given.get("algorithm", usual)
    if isinstance(named, str):
        found = find_attribute(named) if MODULE_ATTR.fullmatch(named) else ALGORITHMS.get(named)
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise ValueError(
            "algorithm must be 'ppo', 'td', or a subclass of PPO, TD or Learner, as the class or "
            f"as module:attr; not {brief(named)}"
        )
    if found.loss is Learner.loss:
        raise ValueError(f"the algorithm {found.__name__} must define loss(self, batch)")
    if not all(issubclass(found.Settings, getattr(b, "Settings", object)) for b in found.__bases__):
        raise ValueError(f"{found.__name__}.Settings must be a subclass of its base's Settings")
    ours = {kind: name for name, kind in ALGORITHMS.items()}
    given["algorithm"] = ours.get(found) or code_name(found)
    for name in sorted(given.keys() - fields_of(found.Settings).keys()):
        for other, kind in ALGORITHMS.items():
            if name in fields_of(kind.Settings):
                raise ValueError(
                    f"only {other} reads {name}, and this run's algorithm is {given['algorithm']}"
                )
    return found


def _resumed(
    request: Request, given: dict[str, Any], checkpoint: Checkpoint, state: Tensors
) -> tuple[Start, str]:
    """The start, and the name that the run had for its opponent."""
    folder, training, stored = request.folder, checkpoint.training, checkpoint.settings
    if training.get("trainer") != request.trainer or not stored:
        raise ValueError(f"the run in {folder} was not made by `jailbreak {request.trainer}`")
    stored = stored if request.learner else legacy.selfplay_settings(stored)
    was = str(stored.get("algorithm"))
    if not (request.learner or was in ALGORITHMS or "algorithm" in given):
        raise ValueError(
            f"the run in {folder} trains by your own algorithm, {was[:200]!r}, and a checkpoint "
            "never imports code by itself: give it again as --algorithm, or algorithm= in Python"
        )
    algorithm = _algorithm(request, given, was)
    if not request.learner and short_name(given["algorithm"]) != short_name(was):
        raise _cannot_change(folder, "algorithm", was)
    before = algorithm.Settings.of_stored(stored)
    after = algorithm.Settings.of(overridden(before.as_json(), given))
    with naming(folder):
        network = checkpoint.own_network(request.network) if checkpoint.design.module else None
        ledger = _ledger(checkpoint)

    known = before.opponent_name in ledger.digests | ledger.behaviours
    may_move = ("opponents",) if known and after.opponent_name else ()
    for name in given.keys() - {*MAY_CHANGE, *may_move, "algorithm"}:
        if getattr(before, name) != getattr(after, name):
            raise _cannot_change(folder, name, getattr(before, name))
    if _trains_given_network(request) and network is None:
        raise ValueError(f"the run in {folder} trains the default network, so it takes no other")
    if after.seconds and ledger.cpu_seconds is None:
        raise ValueError(f"the run in {folder} has no record of its CPU time: give it steps")
    parts = checkpoint.design, network, checkpoint.weights, state, ledger
    return Start(folder, algorithm, after, *parts), before.opponent_name


def _cannot_change(folder: Path, name: str, value: Any) -> ValueError:
    return ValueError(
        f"the run in {folder} has {name} = {value}; "
        f"a resumed run can change only {', '.join(MAY_CHANGE)}"
    )


def _ledger(checkpoint: Checkpoint) -> Ledger:
    try:
        ledger = msgspec.convert(checkpoint.training, Ledger)
    except msgspec.ValidationError as error:
        raise ValueError(f"its record of the run is malformed: {error}") from None
    ledger.evaluations = legacy.with_opponents(ledger.evaluations, checkpoint.spec.yardstick)
    if ledger.steps < 0 or not all({"steps", "players"} <= set(row) for row in ledger.evaluations):
        raise ValueError("its steps or evaluations are malformed")
    return ledger


def _trains_given_network(request: Request) -> bool:
    """The other trainers take a network only to load their opponents and warm starts."""
    return request.trainer == "selfplay" and bool(listed(request.network))


def _new(request: Request, given: dict[str, Any], ranks: Ranks) -> Start:
    source = overridden(request.defaults, given).get("warm_start")
    if source and isinstance(source, str) and not request.learner:
        return _warm(request, given, source, ranks)
    algorithm = _algorithm(request, given, request.defaults.get("algorithm", "ppo"))
    settings = _settings(request, algorithm, given)
    if not _trains_given_network(request):
        return Start(request.folder, algorithm, settings, settings.design())

    for name in given.keys() & OUR_SHAPE:
        if given[name] is not False:
            raise ValueError(f"{name} shapes the default network, and cannot apply to your own")
    network = listed(request.network)[0]
    usual = {"move_features": has_move_head(build(network)), "mirror": False}
    settings = _settings(request, algorithm, {**usual, "critic_sees_hands": False, **given})
    offered = has_features(settings.spec)
    design = Design(
        features="lookahead" if settings.move_features and offered else "",
        mirror=settings.mirror and offered,
        module=code_name(network),
        history=settings.history,
        move_values=issubclass(algorithm, TD),
    )
    return Start(request.folder, algorithm, settings, design, network)


def _settings(request: Request, algorithm: Any, given: Mapping[str, Any]) -> Any:
    kind: type[Settings] = algorithm.Settings
    defaults = {name: each for name, each in request.defaults.items() if name in fields_of(kind)}
    return kind.of(overridden(defaults, given))


def _warm(request: Request, given: dict[str, Any], name: str, ranks: Ranks) -> Start:
    """The source decides the network's shape and, unless they are given, how it is trained."""
    not_ours = ValueError(f"warm_start needs a network from selfplay, not {name}")

    def read() -> tuple[Checkpoint, Tensors]:
        if runs_code(name) or not (path := resolve(name, network=request.network).checkpoint):
            raise not_ours
        return load_checkpoint(path), {}

    source, _ = _read_by_keeper(ranks, read)
    used = legacy.selfplay_settings(source.settings)
    if not used.keys() >= set(SHAPE) or source.training.get("trainer") == "train":
        raise not_ours
    if _trains_given_network(request) and not source.design.module:
        raise ValueError(f"warm_start needs a run of your own network, not {name}")
    used["algorithm"] = "td" if source.design.values_moves else "ppo"
    algorithm = _algorithm(request, given, used["algorithm"])
    taken = {setting: used[setting] for setting in SHAPE}
    rate = {"muon_rate": request.defaults.get("muon_rate", used["muon_rate"])}
    asked, settings = (_settings(request, algorithm, rate | given | each) for each in ({}, taken))
    unlike = [each for each in SHAPE if getattr(asked, each) != getattr(settings, each)]
    unlike += ["algorithm"] if issubclass(algorithm, TD) != source.design.values_moves else []
    for setting in unlike:
        if setting in given:
            raise ValueError(
                f"warm_start takes the shape of {name}, which has {setting} = {used[setting]}: "
                f"leave out --{setting.replace('_', '-')}"
            )
    network = source.own_network(request.network) if source.design.module else None
    source.policy(network=network).check_game(settings.spec)
    start = Start(request.folder, algorithm, settings, source.design, network, source.weights)
    start.ledger.opponents_met = _opponents_met(source)
    return start


def _opponents_met(checkpoint: Checkpoint) -> dict[str, str | None]:
    """A network keeps what it learned against them, under whatever run."""
    digests = _ledger(checkpoint).digests | _ledger(checkpoint).opponents_met
    return {name: digests.get(name) for name in Training.read(checkpoint.training).opponents}
