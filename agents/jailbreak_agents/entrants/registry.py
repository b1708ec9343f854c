"""Whatever names a policy, resolved once into that policy and the facts about it."""

import copy
import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import msgspec

from jailbreak_agents.entrants.language import from_server
from jailbreak_agents.ladder.names import LADDER, SHIPPED
from jailbreak_agents.networks.checkpoint import (
    DESCRIPTION,
    WEIGHTS,
    checkpoints_of,
    find_checkpoint,
    load_checkpoint,
    naming,
)
from jailbreak_agents.programs import PROGRAM, Program
from jailbreak_agents.users_code import MODULE_ATTR, find_attribute, loading, random_state_kept
from jailbreak_env.engine.policy import (
    Baseline,
    FunctionPolicy,
    Player,
    Policy,
    as_player,
    check_policy,
    is_network,
    policy_name,
    takes_seed,
)
from jailbreak_env.engine.spec import GAMES, GameSpec, find_spec
from jailbreak_env.support.errors import (
    OUR_PACKAGES,
    brief,
    check_choice,
    check_flag,
    check_seed,
    require_extra,
)
from jailbreak_env.support.files import user_path

BUILT_IN, LANGUAGE_MODEL, SAMPLED = "builtin:", "llm:", "@sampled"
OBJECT = "object:"  # marks the stored name of a policy that was given as a Python object
DECLARED = re.compile(r"(?P<policy>.+)@digest=(?P<digest>[\w.-]+)")
LONGEST_NAME = 1000
# Options that change nothing within a round, so that what was learned under others carries over.
BETWEEN_ROUNDS = ("rounds", "opener")


@dataclasses.dataclass(frozen=True)
class Training:
    """How a network was trained, as far as its checkpoint says."""

    steps: int | None = None
    planned_steps: int | None = None
    finished: bool = True
    cpu_seconds: float | None = None
    seed: int | None = None
    warm_start: str = ""  # the network that it began as
    tables: tuple[Mapping[str, Any], ...] = ()  # all rule options, for each table size
    # Their names and any digests; none in self-play.
    opponents: dict[str, str | None] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        """From a checkpoint's description. `save_network` lets a user note anything there."""

        def entry(table: Mapping[str, Any], key: str, kind: Any, default: Any = None) -> Any:
            try:
                return msgspec.convert(table.get(key), kind)
            except msgspec.ValidationError:
                return default

        settings, digests = entry(stored, "settings", dict, {}), entry(stored, "digests", dict, {})
        steps, planned = entry(stored, "steps", int), entry(settings, "steps", int)
        opponent = entry(settings, "opponents", str, "")
        met = entry(stored, "opponents_met", dict[str, str | None])
        if met is None:
            met = {opponent: entry(digests, opponent, str)} if opponent else {}
        tables = entry(stored, "options", list[dict[str, Any]], [])
        return cls(
            steps=steps,
            planned_steps=planned,
            finished=entry(stored, "finished", bool, None in (steps, planned) or steps >= planned),
            cpu_seconds=entry(stored, "cpu_seconds", float),
            seed=entry(stored, "seed", int),
            warm_start=entry(settings, "warm_start", str, ""),
            tables=tuple(table for table in tables if entry(table, "num_players", int)),
            opponents=met,
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Entrant:
    """A policy, and what was true of it when it was loaded."""

    name: str
    policy: Any
    source: str | None = None  # the text that named it; None for a Python object
    built_in: bool = False
    checkpoint: Path | None = None  # the folder that was read; a shipped champion has one too
    file: Path | None = None  # that holds its weights
    file_sha256: str | None = None
    is_latest_of_run: bool = False  # a run was named, and not one checkpoint on purpose
    declared: str | None = None  # a digest that came with its name

    def __post_init__(self) -> None:
        if self.file and not self.file_sha256:  # now, for the file may change while it plays
            vars(self)["file_sha256"] = hashlib.sha256(self.file.read_bytes()).hexdigest()

    @functools.cached_property
    def digest(self) -> str | None:
        """Changes whenever its play does. None if nothing here covers all that decides that."""
        return self.declared or stated_digest(self.policy)

    @property
    def training(self) -> Training | None:
        """Of its network, if it has one. A master's is its champion's."""
        found = getattr(self.policy, "training", None)
        return Training.read(found) if isinstance(found, Mapping) else None

    @property
    def members(self) -> Sequence["Entrant"]:
        """Those of a mixture."""
        found = getattr(self.policy, "members", ())
        listed = found if isinstance(found, list | tuple) else ()
        return [each for each in listed if isinstance(each, Entrant)]

    def describe(self) -> dict[str, Any]:
        """What a stored result says of it. `sha256` is that of its file, or else its digest."""
        return {
            "name": self.name,
            "source": self.source,
            "sha256": self.file_sha256 or self.digest,
            "digest": self.digest,
            "checkpoint": None if self.built_in or not self.checkpoint else str(self.checkpoint),
            "steps": self.training and self.training.steps,
        }

    def player(self, spec: GameSpec) -> Player:
        """As the engine seats it. Raises ValueError if it cannot play that game."""
        try:
            player = as_player(self.policy, spec, name=self.name)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from None
        return dataclasses.replace(player, source=self.source)

    def unlearned(self, options: Mapping[str, Any]) -> str | None:
        """A sentence, if its network was never trained under these rules. Give all the options."""
        training, size = self.training, options["num_players"]
        if not (training and training.tables):
            return next(filter(None, (each.unlearned(options) for each in self.members)), None)
        tables = {table["num_players"]: table for table in training.tables}
        if (learned := tables.get(size)) is None:
            sizes = ",".join(map(str, sorted(tables)))
            return f"{self.name} was trained only with {sizes} players."
        differ = [name for name in options if learned.get(name, options[name]) != options[name]]
        if differ := [name for name in differ if name not in BETWEEN_ROUNDS]:
            then, now = (", ".join(f"{n}={each[n]}" for n in differ) for each in (learned, options))
            return f"{self.name} was trained with {then}, never with {now}."
        return None


def load(
    source: Any, seed: int | None = None, *, allow_pickle: bool = False, network: Any = None
) -> Policy:
    """A policy from a built-in name, a path, "module:attr", "exec:COMMAND" or "llm:MODEL".

    A path is that of a run, a checkpoint, an ONNX file or a Stable-Baselines3 zip. A zip holds
    pickles, which can run any code, so it needs `allow_pickle`. With "@sampled" after its name,
    a network samples its moves instead of playing the likeliest.

    A run that trained your own network needs its class, or its "module:attr", as `network`, which
    may be a list of several. The caller's global random generators are left as they were.
    """
    if not (isinstance(source, str | os.PathLike) or _is_sb3_model(source) or is_network(source)):
        raise ValueError(f"a policy is loaded from a name or a path, not {brief(source)}")
    return resolve(source, seed=seed, allow_pickle=allow_pickle, network=network).policy


def resolve(
    given: Any,
    spec: GameSpec | None = None,
    *,
    name: Any = None,
    seed: int | None = 0,
    allow_pickle: bool = False,
    network: Any = None,
) -> Entrant:
    """Settle once what `load`'s text, a policy, a function or a Stable-Baselines3 model is.

    Pass the result on instead of the text: a run that is still training cannot then change under
    a command. An entrant resolves to itself. With `spec`, it must be able to play that game.
    """
    seed, allow_pickle = check_seed(seed), check_flag("allow_pickle", allow_pickle)
    if isinstance(given, Entrant):
        entrant = given
    elif isinstance(given, str | os.PathLike):
        with random_state_kept():  # building a torch network draws its first weights
            entrant = _from_text(given, seed, allow_pickle, network)
    elif _is_sb3_model(given):
        entrant = Entrant(type(given).__name__, _from_sb3(given, seed))
    elif is_network(given):
        from jailbreak_agents.networks.user_module import ModulePolicy

        entrant = Entrant(policy_name(given), ModulePolicy(given, seed))
    else:
        entrant = Entrant(policy_name(given), check_policy(given))
    name = check_name(entrant.name if name is None else name)
    entrant = entrant if name == entrant.name else dataclasses.replace(entrant, name=name)
    if spec is not None:
        entrant.player(spec)
    return entrant


def names() -> list[str]:
    """The built-in policies of every game."""
    baselines = [name for game in GAMES for name in find_spec(game).baselines]
    return list(dict.fromkeys([*baselines, *(name.removesuffix("-v0") for name in LADDER)]))


def runs_code(name: str) -> bool:
    """Whether that policy is an import, a program or a server, which no file may ask for."""
    plain = re.sub(f"({SAMPLED})+$", "", name)
    if plain.startswith((PROGRAM, LANGUAGE_MODEL, OBJECT)):
        return True
    is_module = MODULE_ATTR.fullmatch(plain) and not plain.startswith(BUILT_IN)
    return bool(is_module) and not os.path.exists(user_path(plain))  # noqa: PTH110


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= LONGEST_NAME:
        raise ValueError(f"a name is text of 1 to {LONGEST_NAME} characters, not {brief(name)}")
    # A path that is not valid UTF-8 must not fail later, when a report is written.
    return name.encode(errors="backslashreplace").decode()


def stated_digest(policy: Any) -> str | None:
    """The `digest` text of a policy or a function, unless that misses some of its play."""
    if type(policy) is Baseline:
        return _baseline_digest(policy.name)
    owner = policy.function if isinstance(policy, FunctionPolicy) else policy
    is_ours = type(owner).__module__.partition(".")[0] in OUR_PACKAGES
    # One that a user's class only inherits misses what the class adds, and a program's what it
    # imports or opens.
    stated = "digest" in getattr(owner, "__dict__", ()) or (
        not isinstance(owner, Program) and (is_ours or "digest" in vars(type(owner)))
    )
    digest = getattr(owner, "digest", None) if stated else None
    return digest if isinstance(digest, str) else None


def _baseline_digest(name: str) -> str:
    """Of its class and name, nested so that it equals the one that stored results quote."""

    def sha(*parts: bytes) -> bytes:
        return hashlib.sha256(b"".join(parts)).digest()

    named = sha(b"dict", sha(b"tuple", sha(b"'name'"), sha(repr(name).encode())))
    return sha(b"Baseline", sha(b"type", sha(b"'Baseline'")), named).hex()


def _from_text(given: Any, seed: int, allow_pickle: bool, network: Any) -> Entrant:
    text, path = os.fspath(given), user_path(given)
    is_name = isinstance(given, str)  # a Path is never anything but a path
    if is_name and (found := DECLARED.fullmatch(text)):
        entrant = _from_text(found["policy"], seed, allow_pickle, network)
        return dataclasses.replace(entrant, declared=found["digest"])
    if is_name and (text.startswith(BUILT_IN) or text in (*LADDER, *names())):
        return _built_in(text, seed)
    if is_name and text.startswith(PROGRAM):
        return Entrant(text, Program(text.removeprefix(PROGRAM), seed), text)
    if is_name and text.startswith(LANGUAGE_MODEL):
        policy = from_server(text.removeprefix(LANGUAGE_MODEL))
        return Entrant(policy.name, policy, policy.name)  # without settings that leave play alone
    if text and os.path.exists(path):  # noqa: PTH110 (Path.exists raises for long names)
        return _from_path(text, path, seed, allow_pickle, network)
    if text.endswith(SAMPLED):
        plain = text.removesuffix(SAMPLED)
        return _sampled(_from_text(plain if is_name else Path(plain), seed, allow_pickle, network))
    if is_name and MODULE_ATTR.fullmatch(text):
        value = find_attribute(text)
        if isinstance(value, type):
            with loading(text):
                value = value(seed=seed) if takes_seed(value) else value()
        if not (isinstance(value, str) and value == text):
            inner = resolve(value, seed=seed, allow_pickle=allow_pickle, network=network)
            return dataclasses.replace(inner, name=text, source=text)
    raise ValueError(
        f"unknown policy {text[:200]!r}: it is not a checkpoint's path, not module:attr, "
        f"not exec:COMMAND or llm:MODEL, and not one of {', '.join(names())}"
    )


def _built_in(text: str, seed: int) -> Entrant:
    name = text.removeprefix(BUILT_IN)
    if name.endswith(SAMPLED):
        return _sampled(_built_in(text.removesuffix(SAMPLED), seed))
    check_choice("a built-in policy", name, dict.fromkeys([*names(), *LADDER]))
    if name == text and (checkpoints_of(Path(name)) or Path(name, DESCRIPTION).is_file()):
        raise ValueError(
            f"{name} is both a built-in policy and a run in the current folder. "
            f"Write ./{name} for the run, or {BUILT_IN}{name} for the built-in one"
        )
    versioned = name if name in LADDER else f"{name}-v0"
    if versioned not in LADDER:
        return Entrant(name, Baseline(name, seed), name, built_in=True)
    policy, folder = LADDER[versioned](seed), SHIPPED / versioned
    if not folder.is_dir():
        return Entrant(name, policy, name, built_in=True)
    return Entrant(name, policy, name, built_in=True, checkpoint=folder, file=folder / WEIGHTS)


def _sampled(entrant: Entrant) -> Entrant:
    if not hasattr(entrant.policy, "deterministic"):
        raise ValueError(f"{SAMPLED} is for networks, and {entrant.name} is none")
    policy = copy.copy(entrant.policy)  # it may be an object of the user's
    policy.deterministic = False
    text = f"{entrant.source}{SAMPLED}"
    return dataclasses.replace(entrant, name=text, policy=policy, source=text)


def _from_path(text: str, path: Path, seed: int, allow_pickle: bool, network: Any) -> Entrant:
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix == ".onnx":
        require_extra("onnx", "onnx", "onnxruntime")
        from jailbreak_agents.networks import onnx_file

        return Entrant(text, onnx_file.read(path, seed), text, file=path)
    if suffix == ".zip":
        if not allow_pickle:
            raise ValueError(
                f"{path} is a Stable-Baselines3 zip, and unpickling it can run any code. If you "
                "trust it, give --allow-pickle (allow_pickle=True in Python) where a command "
                "takes it. A run's folder holds no pickle, and works everywhere"
            )
        return Entrant(text, _from_sb3(path, seed), text, file=path)
    folder = find_checkpoint(path)
    checkpoint = load_checkpoint(folder)
    with naming(folder):
        policy = checkpoint.policy(seed, network=network)
    is_run = folder not in (path, path.parent)
    return Entrant(
        text, policy, text, checkpoint=folder, file=folder / WEIGHTS, is_latest_of_run=is_run
    )


def _is_sb3_model(given: Any) -> bool:
    return any(kind.__name__ == "BaseAlgorithm" for kind in type(given).__mro__)


def _from_sb3(model_or_zip: Any, seed: int) -> Policy:
    require_extra("train", "sb3_contrib")
    from jailbreak_agents.networks.sb3_model import ModelPolicy, read_zip

    model = read_zip(model_or_zip) if isinstance(model_or_zip, Path) else model_or_zip
    return ModelPolicy(model, seed)
