"""Where a run starts from and who takes part, all settled before anything is written."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from jailbreak_agents import legacy
from jailbreak_agents.algorithms import ALGORITHMS
from jailbreak_agents.algorithms.ranks import Ranks
from jailbreak_agents.algorithms.settings import Settings, fields_of, overridden, users_defaults
from jailbreak_agents.code_digests import code_digest, is_same_code
from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.identity import UNCHANGED, check_unchanged
from jailbreak_agents.entrants.names import DECLARED, OBJECT, runs_code
from jailbreak_agents.entrants.provenance import Training
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.networks.checkpoint import Checkpoint, errors_about, load_checkpoint
from jailbreak_agents.networks.inputs import Design, Tensors
from jailbreak_agents.training.folder import NO_RUN, last_sound_checkpoint, steps_to_resume
from jailbreak_agents.training.kinds import Kind, Plan
from jailbreak_agents.training.request import Request
from jailbreak_agents.users_code import find_attribute
from jailbreak_env.engine.rewards import Reward, check_reward
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import brief

# A run derives an independent seed from its own for each of these uses.
TRAINING = 1
EVALUATION = 2
OPPONENTS = 3

MAY_CHANGE = ("steps", "seconds", "eval_every", "eval_against", "device", "threads")


class Ledger(msgspec.Struct):
    """What a run has done so far. Each checkpoint holds it, and a resumed run carries it on."""

    steps: int = 0
    # The time spent on training. A trainer keeps one of the two, and the other stays None.
    cpu_seconds: float | None = None
    wall_seconds: float | None = None
    digests: dict[str, str | None] = {}  # of its opponents and those of its evaluations, by name
    code_digests: dict[str, str] = {}  # of the user's own "algorithm" and "reward"
    # The digests of the opponents that the network has trained against, also before a warm start.
    opponents_met: dict[str, str | None] = {}
    evaluations: list[dict[str, Any]] = []


@dataclasses.dataclass(frozen=True)
class Start:
    """All that a trainer is built from."""

    kind: Kind
    request: Request
    ranks: Ranks
    plan: Plan
    ledger: Ledger
    latest_steps: int  # of the folder's last checkpoint; above the ledger's if that is damaged
    weights: Tensors  # empty for a new network
    state: Tensors | None  # what the trainer's `state` returned, if the run is resumed
    reward: Reward  # as an environment takes it
    opponent: Entrant | None  # None in self-play
    eval_opponents: list[Entrant]  # only the writer evaluates, so the other ranks have none


def settle_start(kind: Kind, request: Request, ranks: Ranks) -> Start:
    """Check a request, and find all that it names. Every rank calls this."""
    folder = request.folder
    # Ranks are numbered anew at each start, so the writer is whichever has the furthest run.
    found = ranks.gather(lambda: steps_to_resume(folder, request.resume))
    latest = max(found)
    ranks.writer = found.index(latest)

    warm_start = overridden(kind.defaults, request.given).get("warm_start")
    weights: Tensors = {}
    state = None
    former_opponent = ""
    if latest != NO_RUN:
        checkpoint, state = _read_by_writer(ranks, lambda: last_sound_checkpoint(folder))
        maker = checkpoint.training.get("trainer")
        if maker != kind.name or not checkpoint.settings:
            raise ValueError(
                f"the run in {folder} was not made by `jailbreak {kind.name}`: "
                f"its trainer is {brief(maker)}"
            )
        stored = kind.stored(request, checkpoint)
        plan = dataclasses.replace(stored, settings=_resumed_settings(stored.settings, request))
        ledger = _read_ledger(folder, checkpoint)
        weights = checkpoint.weights
        former_opponent = stored.settings.opponent_name
    elif warm_start and isinstance(warm_start, str):
        source, _ = _read_by_writer(ranks, lambda: (_read_warm_start(warm_start, request), {}))
        plan = _for_new_run(kind.warm(request, warm_start, source), request)
        source.policy(network=plan.network).check_game(plan.settings.spec)
        # A network keeps what it learned against its opponents, under whatever run.
        ledger = Ledger(opponents_met=Training.read(source.training).opponents)
        weights = source.weights
    else:
        plan = _for_new_run(kind.new(request), request)
        ledger = Ledger()

    settings = plan.settings
    _note_own_algorithm(plan, ranks, ledger, folder)
    reward = _find_reward(request, settings, ranks, ledger)

    opponent = None
    if settings.opponent_name:
        opponent = _load_opponent(
            settings.opponent_name, former_opponent, request, settings, ledger
        )
        for met in (opponent, *opponent.members):
            ledger.opponents_met[met.name] = met.digest
    _check_ranks_agree(ranks, plan, ledger)

    eval_opponents = []
    if ranks.is_writer:
        eval_opponents = _load_eval_opponents(opponent, request, settings, ledger)
    return Start(
        kind=kind,
        request=request,
        ranks=ranks,
        plan=plan,
        ledger=ledger,
        latest_steps=latest,
        weights=weights,
        state=state,
        reward=reward,
        opponent=opponent,
        eval_opponents=eval_opponents,
    )


def _read_by_writer(
    ranks: Ranks, read: Callable[[], tuple[Checkpoint, Tensors]]
) -> tuple[Checkpoint, Tensors]:
    """Machines share no disk, so the writer reads a checkpoint and sends it to the others."""
    weights: Tensors = {}
    state: Tensors = {}

    def describe() -> tuple[str, dict[str, Any], dict[str, Any]]:
        nonlocal weights, state
        checkpoint, state = read()
        weights = checkpoint.weights
        return checkpoint.spec.name, checkpoint.design.as_json(), checkpoint.training

    game, design, training = ranks.from_writer(describe)
    weights = ranks.tensors_from_writer(weights)
    state = ranks.tensors_from_writer(state)
    return Checkpoint(find_spec(game), Design.from_json(design), weights, training), state


def _read_warm_start(name: str, request: Request) -> Checkpoint:
    path = None if runs_code(name) else resolve(name, network=request.networks).checkpoint
    if path is None:
        raise ValueError(f"warm_start needs a run, a checkpoint or a champion with one, not {name}")
    return load_checkpoint(path)


def _for_new_run(plan: Plan, request: Request) -> Plan:
    """Take care of what depends on the user's own class of settings."""
    settings = plan.settings
    for name in ("options", "warm_start"):
        if name in users_defaults(type(settings)):
            raise ValueError(f"{name} takes no default in a Settings class: give it to selfplay")
    nones = settings.nones(request.given_as_none)
    return dataclasses.replace(plan, settings=msgspec.structs.replace(settings, **nones))


def _resumed_settings(before: Settings, request: Request) -> Settings:
    given = request.given | before.nones(request.given_as_none)
    settings = before.of(overridden(before.as_json(), given))
    # The user's code and policies are known by their digests, so their names may change.
    free = {*MAY_CHANGE, "algorithm"}
    if before.opponent_name and settings.opponent_name:
        free.add("opponents")
    if before.has_own_reward and settings.has_own_reward:
        free.add("reward")
    if before.tables() == settings.tables():  # a default may have been spelled out
        free.add("options")
    for name in fields_of(type(before)):
        if name not in free and getattr(before, name) != getattr(settings, name):
            raise ValueError(
                f"the run in {request.folder} has {name} = {getattr(before, name)}; "
                f"a resumed run can change only {', '.join(MAY_CHANGE)}"
            )
    return settings


def _read_ledger(folder: Path, checkpoint: Checkpoint) -> Ledger:
    stored = legacy.ledger(checkpoint.training, checkpoint.spec.yardstick)
    with errors_about(folder):
        try:
            ledger = msgspec.convert(stored, Ledger)
        except msgspec.ValidationError as error:
            raise ValueError(f"its record of the run is malformed: {error}") from None
        rows_are_whole = all({"steps", "players"} <= row.keys() for row in ledger.evaluations)
        if ledger.steps < 0 or not rows_are_whole:
            raise ValueError("its steps or evaluations are malformed")
    return ledger


def _load_eval_opponents(
    opponent: Entrant | None, request: Request, settings: Settings, ledger: Ledger
) -> list[Entrant]:
    """Each policy is loaded once, since a run that is still training changes between two loads."""
    loaded = {} if opponent is None else {settings.opponent_name: opponent}
    for name in settings.eval_opponent_names:
        if name not in loaded:
            former = name if _without_digest(name) in ledger.digests else ""
            loaded[name] = _load_opponent(name, former, request, settings, ledger)
    return [loaded[name] for name in settings.eval_opponent_names]


def _load_opponent(
    name: str, former: str, request: Request, settings: Settings, ledger: Ledger
) -> Entrant:
    """Load a policy, and note its digest in the ledger.

    `former` names the policy that had this role before a resume, if any. This one must be the same.
    """
    if name not in request.policies and runs_code(name):
        raise ValueError(
            f"the run in {request.folder} cannot bring back {name!r} itself, since a stored "
            "file never runs code: give it again"
        )
    entrant = resolve(
        request.policies.get(name, name),
        settings.spec,
        name=name.removeprefix(OBJECT) if name.startswith(OBJECT) else None,
        seed=derive_seed(settings.seed, OPPONENTS) >> 32,
        network=request.networks,
    )
    recorded = ledger.digests.get(_without_digest(former))
    try:
        if name == former:
            entrant.check_unchanged(recorded)
        elif former:
            check_unchanged(entrant.name, recorded, entrant.digest, entrant.is_vouched)
    except ValueError as error:
        raise ValueError(f"the run in {request.folder} has played {former}; {error}") from None
    ledger.digests[_without_digest(name)] = entrant.digest or recorded
    return entrant


def _find_reward(request: Request, settings: Settings, ranks: Ranks, ledger: Ledger) -> Reward:
    if not settings.has_own_reward:
        return settings.reward
    if request.reward is None:
        raise ValueError(
            f"the run in {request.folder} trains on your own reward, {settings.reward[:200]!r}, "
            "and a checkpoint never imports code by itself: give it again as --reward, or "
            "reward= in Python"
        )
    function = request.reward
    declared = DECLARED.fullmatch(settings.reward)
    if isinstance(function, str):
        function = find_attribute(_without_digest(function))
    if not callable(function):
        raise ValueError(f"the reward {settings.reward} is {brief(function)}, and not a function")
    reward = check_reward(settings.spec, function)
    attributes = [(type(function), getattr(function, "__dict__", {}))]
    digest = declared["digest"] if declared else code_digest(function, attributes)
    _note_code(ledger, "reward", settings.reward, ranks.from_writer(lambda: digest), request.folder)
    return reward


def _note_own_algorithm(plan: Plan, ranks: Ranks, ledger: Ledger, folder: Path) -> None:
    algorithm = plan.algorithm
    if algorithm is None or algorithm in ALGORITHMS.values():
        return
    own_defaults = [(algorithm.Settings, users_defaults(algorithm.Settings))]
    digest = ranks.from_writer(lambda: code_digest(algorithm, own_defaults))
    _note_code(ledger, "algorithm", algorithm.__name__, digest, folder)


def _note_code(ledger: Ledger, role: str, name: str, digest: str, folder: Path) -> None:
    """Record the digest of the user's code, unless the run began with other code in that role."""
    if digest == UNCHANGED:
        return
    recorded = ledger.code_digests.setdefault(role, digest)
    if not is_same_code(digest, recorded):
        raise ValueError(
            f"the run in {folder} began with another {role} than {name} is now, so train this one "
            f'in a new folder. If the change does not matter, set its digest = "{UNCHANGED}"'
        )


def _without_digest(name: str) -> str:
    return name.partition("@digest=")[0]


def _check_ranks_agree(ranks: Ranks, plan: Plan, ledger: Ledger) -> None:
    shared = plan.settings.as_json() | {"device": None, "threads": None}
    first, *others = ranks.gather(lambda: [shared, ledger.opponents_met])
    if any(other != first for other in others):
        raise ValueError("the processes of this run were given different settings or opponents")
