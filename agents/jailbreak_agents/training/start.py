"""Where a run starts from and who takes part, all checked before anything is written."""

import hashlib
import json
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jailbreak_agents import legacy
from jailbreak_agents.algorithms import ALGORITHMS, TD
from jailbreak_agents.algorithms.learner import OUR_SHAPE, SHAPE, Learner
from jailbreak_agents.algorithms.ranks import Ranks
from jailbreak_agents.algorithms.settings import fields_of, overridden
from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import OBJECT, PROGRAM, runs_code
from jailbreak_agents.entrants.provenance import Training
from jailbreak_agents.entrants.registry import resolve
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.checkpoint import (
    Checkpoint,
    DamagedError,
    checkpoints_of,
    load_checkpoint,
    load_to_resume,
    naming,
)
from jailbreak_agents.networks.inputs import Design, Tensors
from jailbreak_agents.networks.user_module import build, code_name, has_move_head, short_name
from jailbreak_agents.training.api import Request
from jailbreak_agents.users_code import MODULE_ATTR, find_attribute, random_state_seeded
from jailbreak_env.engine.play import deal
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.spec import find_spec
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.support.errors import brief

TRAINING, EVALUATION, OPPONENTS = 1, 2, 3  # streams of a run's seed
MAY_CHANGE = ("steps", "seconds", "eval_every", "eval_against", "device", "threads")
CHECKED_GAMES = 8  # by whose moves a policy with no digest is known

_CLUTTER = (
    *(".DS_Store", "._*", ".ipynb_checkpoints", ".gitkeep", ".gitignore"),
    *("[Tt]humbs.db", "[Dd]esktop.ini"),
)
_BEGINNINGS = ("*.lock", "checkpoints", "tensorboard")


class Ledger(msgspec.Struct):
    """What a run has done so far. Each checkpoint holds it, and a resumed run carries it on."""

    steps: int = 0
    cpu_seconds: float | None = None  # of training alone; unknown if an earlier release began it
    digests: dict[str, str] = {}  # of its policies, by name
    behaviours: dict[str, str] = {}  # of those that have no digest: a hash of their moves
    opponents_met: dict[str, str | None] = {}  # in training, a warm start's too; with any digest
    evaluations: list[dict[str, Any]] = []


class Start:
    """All that a trainer is built from.

    `kind` is the class of its settings. In self-play that is None, for the algorithm decides it.
    """

    settings: Any
    design: Design
    algorithm: Any = None  # in self-play, a subclass of `Learner`
    network: Any = None  # the user's class, if that is what is trained
    state: Tensors | None = None  # of the optimizer and the algorithm, if the run is resumed
    opponent: Player | None = None

    def __init__(self, request: Request, ranks: Ranks, kind: Any) -> None:
        self.request, self.folder, self.ranks, self._kind = request, request.folder, ranks, kind
        self.weights: Tensors = {}  # none for a new network
        self.ledger = Ledger(cpu_seconds=0.0)
        self._given, self._is_selfplay = dict(request.given), kind is None
        # The other trainers take a network only to load their opponents and warm starts.
        self._own_networks = request.networks if request.trainer == "selfplay" else []
        self._found: dict[str, Entrant] = {}
        self._known_as: dict[str, str] = {}  # a resumed run's name for an opponent that has moved

        # Ranks are numbered anew at each start, so the keeper is whoever has the furthest run.
        found = ranks.gather(lambda: _steps_to_resume(self.folder, request.resume))
        self.latest: int = max(found)  # the last checkpoint, which if damaged is not the start
        ranks.keeper = found.index(self.latest)
        source = overridden(request.defaults, self._given).get("warm_start")
        if self.latest >= 0:
            self._resume(*self._read_by_keeper(lambda: _last_sound_checkpoint(self.folder)))
        elif source and isinstance(source, str) and self._is_selfplay:
            self._begin_warm(source)
        else:
            self._begin_new()

        if name := self.settings.opponent_name:
            self.opponent, met = self._player(name), [self._found[name]]
            for each in met:
                self.ledger.opponents_met[each.name] = each.digest
                met += each.members
        self._check_ranks_agree()
        # Those of the evaluations, which the keeper plays.
        self.rivals = [self._player(name) for name in self.settings.rival_names if ranks.is_keeper]

    def _begin_new(self) -> None:
        if self._is_selfplay:
            self._choose_algorithm(self.request.defaults.get("algorithm", "ppo"))
        self._settle(self.request.defaults)
        if not self._own_networks:
            self.design = self.settings.design()
            return
        for name in self._given.keys() & OUR_SHAPE:
            if self._given[name] is not False:
                raise ValueError(f"{name} shapes the default network, and cannot apply to your own")
        self.network, offered = self._own_networks[0], has_features(self.settings.spec)
        headed = has_move_head(build(self.network))
        self._settle({"move_features": headed, "mirror": False, "critic_sees_hands": False})
        self.design = Design(
            features="lookahead" if self.settings.move_features and offered else "",
            mirror=self.settings.mirror and offered,
            module=code_name(self.network),
            history=self.settings.history,
            move_values=issubclass(self.algorithm, TD),
        )

    def _begin_warm(self, name: str) -> None:
        """The source decides the network's shape and, unless they are given, how it is trained."""
        not_ours = ValueError(f"warm_start needs a network from selfplay, not {name}")
        networks = self.request.networks

        def read() -> tuple[Checkpoint, Tensors]:
            if runs_code(name) or not (path := resolve(name, network=networks).checkpoint):
                raise not_ours
            return load_checkpoint(path), {}

        source, _ = self._read_by_keeper(read)
        used = legacy.selfplay_settings(source.settings)
        if not used.keys() >= set(SHAPE) or source.training.get("trainer") == "train":
            raise not_ours
        if self._own_networks and not source.design.module:
            raise ValueError(f"warm_start needs a run of your own network, not {name}")
        used["algorithm"] = "td" if source.design.values_moves else "ppo"
        self._choose_algorithm(used["algorithm"])
        shape = {setting: used[setting] for setting in SHAPE}
        self._settle({"muon_rate": used["muon_rate"], **self.request.defaults, **shape})
        asked = self.settings.as_json()
        asked["algorithm"] = "td" if issubclass(self.algorithm, TD) else "ppo"
        for setting in (*SHAPE, "algorithm"):
            if setting in self._given and asked[setting] != used[setting]:
                raise ValueError(
                    f"warm_start takes the shape of {name}, which has {setting} = {used[setting]}: "
                    f"leave out --{setting.replace('_', '-')}"
                )
        self._take_network(source)
        source.policy(network=self.network).check_game(self.settings.spec)
        # A network keeps what it learned against its opponents, under whatever run.
        self.ledger.opponents_met = Training.read(source.training).opponents

    def _resume(self, checkpoint: Checkpoint, state: Tensors) -> None:
        folder, trainer, given = self.folder, self.request.trainer, self._given
        if checkpoint.training.get("trainer") != trainer or not checkpoint.settings:
            raise ValueError(f"the run in {folder} was not made by `jailbreak {trainer}`")
        upgrade = legacy.selfplay_settings if self._is_selfplay else legacy.train_settings
        stored = upgrade(checkpoint.settings)
        if self._is_selfplay:
            if (was := str(stored["algorithm"])) not in ALGORITHMS and "algorithm" not in given:
                raise ValueError(
                    f"the run in {folder} trains by your own algorithm, {was[:200]!r}, and a "
                    "checkpoint never imports code by itself: give it again as --algorithm, or "
                    "algorithm= in Python"
                )
            self._choose_algorithm(was)
            if short_name(given["algorithm"]) != short_name(was):
                raise _cannot_change(folder, "algorithm", was)
        before = self._kind.of(stored)
        self._settle(before.as_json())
        with naming(folder):
            self._take_network(checkpoint)
            self.ledger, self.state = _read_ledger(checkpoint), state

        free, opponent = {*MAY_CHANGE, "algorithm"}, self.settings.opponent_name
        if opponent and before.opponent_name in self.ledger.digests | self.ledger.behaviours:
            free.add("opponents")  # it can be recognised, so it may have moved
            self._known_as[opponent] = before.opponent_name
        for name in given.keys() - free:
            if getattr(before, name) != getattr(self.settings, name):
                raise _cannot_change(folder, name, getattr(before, name))
        if self._own_networks and self.network is None:
            raise ValueError(f"the run in {folder} trains the default network, and takes no other")
        if self.settings.seconds and self.ledger.cpu_seconds is None:
            raise ValueError(f"the run in {folder} has no record of its CPU time: give it steps")

    def _choose_algorithm(self, usual: str) -> None:
        """Among the given settings, it is then replaced by its name."""
        self.algorithm = found = _find_algorithm(self._given.get("algorithm", usual))
        self._kind, ours = found.Settings, {kind: name for name, kind in ALGORITHMS.items()}
        self._given["algorithm"] = called = ours.get(found) or code_name(found)
        for name in sorted(self._given.keys() - fields_of(self._kind).keys()):
            for other, kind in ALGORITHMS.items():
                if name in fields_of(kind.Settings):
                    raise ValueError(
                        f"only {other} reads {name}, and this run's algorithm is {called}"
                    )

    def _settle(self, defaults: Mapping[str, Any]) -> None:
        """Make the settings: those that were given, over the defaults that this kind reads."""
        read = {name: each for name, each in defaults.items() if name in fields_of(self._kind)}
        self.settings = self._kind.of(overridden(read, self._given))

    def _take_network(self, checkpoint: Checkpoint) -> None:
        self.design, self.weights = checkpoint.design, checkpoint.weights
        if self.design.module:
            self.network = checkpoint.own_network(self.request.networks)

    def _read_by_keeper(
        self, read: Callable[[], tuple[Checkpoint, Tensors]]
    ) -> tuple[Checkpoint, Tensors]:
        """Machines share no disk, so the keeper tells the others."""
        tensors: list[Tensors] = [{}, {}]

        def description() -> list[Any]:
            checkpoint, state = read()
            tensors[:] = checkpoint.weights, state
            return [checkpoint.spec.name, checkpoint.design.as_json(), checkpoint.training]

        game, design, training = self.ranks.from_keeper(description)
        weights, state = map(self.ranks.keepers_tensors, tensors)
        return Checkpoint(find_spec(game), Design.from_json(design), weights, training), state

    def _check_ranks_agree(self) -> None:
        shared = self.settings.as_json() | {"device": None, "threads": None}
        shared["algorithm"] = self.algorithm and self.algorithm.__name__
        first, *others = self.ranks.gather(lambda: [shared, self.ledger.opponents_met])
        if any(other != first for other in others):
            raise ValueError("the processes of this run were given different settings or opponents")

    def _player(self, name: str) -> Player:
        if name not in self._found:  # a run that is still training must not be read twice
            if name not in self.request.policies and runs_code(name):
                raise ValueError(
                    f"the run in {self.folder} cannot bring back {name!r} itself, since a stored "
                    "file never runs code: give it again"
                )
            self._found[name] = resolve(
                self.request.policies.get(name, name),
                self.settings.spec,
                name=name.removeprefix(OBJECT) if name.startswith(OBJECT) else None,
                seed=derive_seed(self.settings.seed, OPPONENTS) >> 32,
                network=self.request.networks,
            )
            self._recognise(name, self._found[name])
        return self._found[name].player(self.settings.spec)

    def _recognise(self, name: str, entrant: Entrant) -> None:
        """Hold a policy to what the ledger knows of it, and note what it is now."""
        ledger, known_as, same = self.ledger, self._known_as.get(name, name), True
        behaviour = None if entrant.digest else self._behaviour(entrant)
        if then := ledger.behaviours.get(known_as):
            # A digest that the user has since declared is their word that it is the same.
            ours = entrant.built_in or entrant.file or entrant.members
            vouched_for = not behaviour and not ours and name == known_as
            same = vouched_for or then == (behaviour or self._behaviour(entrant))
        elif then := ledger.digests.get(known_as):
            # Release 0.2.0 took an inherited digest too, and made one of a program's command.
            program = name.startswith(PROGRAM) and name == known_as and not entrant.digest
            same = program or then in (entrant.digest, getattr(entrant.policy, "digest", None))
        if not same:
            advice = "If it is the same but cannot repeat itself, give it a `digest` text"
            raise ValueError(
                f"the run in {self.folder} has played against {known_as!r}, and {name!r} is not "
                "that policy now. Give the one that it was, such as an earlier checkpoint"
                + (f". {advice}" if behaviour else "")
            )
        for table, value in ((ledger.digests, entrant.digest), (ledger.behaviours, behaviour)):
            table.pop(name, None)
            table.update({name: value} if value else {})

    def _behaviour(self, entrant: Entrant) -> str:
        settings = self.settings
        players, table = [entrant.player(settings.spec)], settings.table(settings.players[0])
        with random_state_seeded(0):
            seats = deal(players, table, np.arange(CHECKED_GAMES), 0, keep_log=True)
            seats.play()
        moves = [seats.games.log.of(row)["action"].tolist() for row in range(CHECKED_GAMES)]
        return hashlib.sha256(json.dumps(moves).encode()).hexdigest()


def latest_steps(folder: Path) -> int:
    """Those of a run's last checkpoint, or -1."""
    return max((int(each.name) for each in checkpoints_of(folder)), default=-1)


def _steps_to_resume(folder: Path, resume: bool) -> int:
    """-1 for a new run, which must overwrite nothing."""
    if (steps := latest_steps(folder)) >= 0 and resume:
        return steps
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder for a run")
    # A run that was killed before its first checkpoint has nothing to lose.
    harmless = _CLUTTER if steps >= 0 else (*_CLUTTER, *_BEGINNINGS)
    if any(not any(map(path.match, harmless)) for path in folder.glob("*")):
        advice = "pass --resume (resume=True in Python), or choose another folder"
        advice = "it holds no run to resume" if resume else advice
        raise ValueError(f"{folder} already exists and is not empty: {advice}")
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


def _find_algorithm(named: Any) -> type[Learner]:
    found = named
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
    return found


def _cannot_change(folder: Path, name: str, value: Any) -> ValueError:
    return ValueError(
        f"the run in {folder} has {name} = {value}; "
        f"a resumed run can change only {', '.join(MAY_CHANGE)}"
    )


def _read_ledger(checkpoint: Checkpoint) -> Ledger:
    try:
        ledger = msgspec.convert(checkpoint.training, Ledger)
    except msgspec.ValidationError as error:
        raise ValueError(f"its record of the run is malformed: {error}") from None
    ledger.evaluations = legacy.with_opponents(ledger.evaluations, checkpoint.spec.yardstick)
    if ledger.steps < 0 or not all({"steps", "players"} <= set(row) for row in ledger.evaluations):
        raise ValueError("its steps or evaluations are malformed")
    return ledger
