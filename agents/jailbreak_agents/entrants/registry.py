"""Loading: from whatever names a policy to an `Entrant`."""

import copy
import dataclasses
import os
from pathlib import Path
from typing import Any, NamedTuple

from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.language import from_server
from jailbreak_agents.entrants.names import (
    BUILT_IN,
    DECLARED,
    LANGUAGE_MODEL,
    PROGRAM,
    SAMPLED,
    check_name,
    exists,
)
from jailbreak_agents.entrants.program import Program
from jailbreak_agents.ladder.names import LADDER, SHIPPED
from jailbreak_agents.networks.checkpoint import (
    DESCRIPTION,
    WEIGHTS,
    checkpoints_of,
    errors_about,
    find_checkpoint,
    load_checkpoint,
)
from jailbreak_agents.users_code import MODULE_ATTR, find_attribute, loading, random_state_kept
from jailbreak_env.engine.policy import (
    Baseline,
    Policy,
    check_policy,
    is_network,
    policy_name,
    takes_seed,
)
from jailbreak_env.engine.spec import GAMES, GameSpec, find_spec
from jailbreak_env.support.errors import (
    brief,
    check_choice,
    check_flag,
    check_seed,
    require_extra,
)
from jailbreak_env.support.files import user_path


class _Arguments(NamedTuple):
    """Those of `load`, once checked."""

    seed: int
    allow_pickle: bool
    network: object


def load(
    source: object, seed: int | None = None, *, allow_pickle: bool = False, network: object = None
) -> Policy:
    """Load a policy by its name or its path.

    The caller's global random generators are left as they were.

    Args:
        source: one of
            - a built-in name, such as "heuristic" or "champion-v1";
            - the path of a run (for its latest checkpoint), a checkpoint, an ONNX file or a
              Stable-Baselines3 zip;
            - "module:attr" for a function, an object or a class of yours;
            - "exec:COMMAND" for an outside program, or "llm:MODEL" for a language model;
            - a Stable-Baselines3 model, or a torch module that reads `network_inputs`.
            With "@sampled" after its name, a network samples its moves instead of playing the
            likeliest.
        seed: for the policy's random choices when you ask it yourself. None draws one.
        allow_pickle: accept a Stable-Baselines3 zip, whose pickles can run any code.
        network: for a run that trained your own torch module: its class or its "module:attr",
            or a list of candidates.

    Returns:
        An object whose `act(view)` gives a move. It plays wherever a policy is taken.

    Raises:
        ValueError: the source names no policy, or its file is damaged.
    """
    if not (isinstance(source, str | os.PathLike) or _is_sb3_model(source) or is_network(source)):
        raise ValueError(f"a policy is loaded from a name or a path, not {brief(source)}")
    return resolve(source, seed=seed, allow_pickle=allow_pickle, network=network).policy


def resolve(
    given: object,
    spec: GameSpec | None = None,
    *,
    name: str | None = None,
    seed: int | None = 0,
    allow_pickle: bool = False,
    network: object = None,
) -> Entrant:
    """The entrant for a policy, a function, an entrant, or anything that `load` takes.

    Pass the result on instead of the text, so that a run that is still training cannot change
    under a command. With `spec`, it must be able to play that game. `name` renames it.
    """
    arguments = _Arguments(check_seed(seed), check_flag("allow_pickle", allow_pickle), network)
    entrant = _from_anything(given, arguments)
    name = check_name(entrant.name if name is None else name)
    if name != entrant.name:
        entrant = dataclasses.replace(entrant, name=name)
    if spec is not None:
        entrant.player(spec)  # raises if it cannot play that game
    return entrant


def built_in_names() -> list[str]:
    """The built-in policies of every game."""
    baselines = [name for game in GAMES for name in find_spec(game).baselines]
    return list(dict.fromkeys([*baselines, *(name.removesuffix("-v0") for name in LADDER)]))


def _from_anything(given: Any, arguments: _Arguments) -> Entrant:
    if isinstance(given, Entrant):
        return given
    if isinstance(given, str | os.PathLike):
        with random_state_kept():  # building a torch network draws its first weights
            if isinstance(given, str):
                return _from_name(given, arguments)
            return _from_path(os.fspath(given), arguments)
    if _is_sb3_model(given):
        return Entrant(type(given).__name__, _from_sb3(given, arguments.seed))
    if is_network(given):
        from jailbreak_agents.networks.user_module import ModulePolicy

        return Entrant(policy_name(given), ModulePolicy(given, arguments.seed))
    return Entrant(policy_name(given), check_policy(given))


def _from_name(text: str, arguments: _Arguments) -> Entrant:
    declared = DECLARED.fullmatch(text)
    if declared:
        entrant = _from_name(declared["policy"], arguments)
        return dataclasses.replace(entrant, declared=declared["digest"])
    if text.startswith(BUILT_IN) or text in LADDER or text in built_in_names():
        return _built_in(text, arguments.seed)
    if text.startswith(PROGRAM):
        return Entrant(text, Program(text.removeprefix(PROGRAM), arguments.seed), text)
    if text.startswith(LANGUAGE_MODEL):
        policy = from_server(text.removeprefix(LANGUAGE_MODEL))
        return Entrant(policy.name, policy, policy.name)  # without settings that leave play alone
    if not exists(text):
        if text.endswith(SAMPLED):
            return _sampled(_from_name(text.removesuffix(SAMPLED), arguments))
        if MODULE_ATTR.fullmatch(text):
            return _imported(text, arguments)
    return _from_path(text, arguments)


def _from_path(text: str, arguments: _Arguments) -> Entrant:
    if not exists(text):
        if text.endswith(SAMPLED):
            return _sampled(_from_path(text.removesuffix(SAMPLED), arguments))
        raise _unknown(text)
    path = user_path(text)
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix == ".onnx":
        require_extra("onnx", "onnx", "onnxruntime")
        from jailbreak_agents.networks import onnx_file

        return Entrant(text, onnx_file.read(path, arguments.seed), text, file=path)
    if suffix == ".zip":
        if not arguments.allow_pickle:
            raise ValueError(
                f"{path} is a Stable-Baselines3 zip, and unpickling it can run any code. If you "
                "trust it, give --allow-pickle (allow_pickle=True in Python) where a command "
                "takes it. A run's folder holds no pickle, and works everywhere"
            )
        return Entrant(text, _from_sb3(path, arguments.seed), text, file=path)
    folder = find_checkpoint(path)
    checkpoint = load_checkpoint(folder)
    with errors_about(folder):
        policy = checkpoint.policy(arguments.seed, network=arguments.network)
    is_run = folder not in (path, path.parent)
    return Entrant(
        text, policy, text, checkpoint=folder, file=folder / WEIGHTS, is_latest_of_run=is_run
    )


def _built_in(text: str, seed: int) -> Entrant:
    if text.endswith(SAMPLED):
        return _sampled(_built_in(text.removesuffix(SAMPLED), seed))
    name = text.removeprefix(BUILT_IN)
    check_choice("a built-in policy", name, dict.fromkeys([*built_in_names(), *LADDER]))
    if name == text and (checkpoints_of(Path(name)) or Path(name, DESCRIPTION).is_file()):
        raise ValueError(
            f"{name} is both a built-in policy and a run in the current folder. "
            f"Write ./{name} for the run, or {BUILT_IN}{name} for the built-in one"
        )
    versioned = name if name in LADDER else f"{name}-v0"
    if versioned not in LADDER:
        return Entrant(name, Baseline(name, seed), name, built_in=True)
    policy = LADDER[versioned](seed)
    folder = SHIPPED / versioned
    if not folder.is_dir():
        return Entrant(name, policy, name, built_in=True)
    return Entrant(name, policy, name, built_in=True, checkpoint=folder, file=folder / WEIGHTS)


def _imported(text: str, arguments: _Arguments) -> Entrant:
    """`module:attr` may name a policy, a class of one, or another name."""
    value = find_attribute(text)
    if isinstance(value, type):
        with loading(text):
            value = value(seed=arguments.seed) if takes_seed(value) else value()
    if isinstance(value, str) and value == text:
        raise _unknown(text)
    found = _from_anything(value, arguments)
    # Even if it names a frozen policy now, the module may name another later.
    return dataclasses.replace(found, name=text, source=text, built_in=False)


def _sampled(entrant: Entrant) -> Entrant:
    if not hasattr(entrant.policy, "deterministic"):
        raise ValueError(f"{SAMPLED} is for networks, and {entrant.name} is none")
    policy = copy.copy(entrant.policy)  # it may be an object of the user's
    policy.deterministic = False
    text = f"{entrant.source}{SAMPLED}"
    return dataclasses.replace(entrant, name=text, policy=policy, source=text)


def _is_sb3_model(given: object) -> bool:
    """By the class's name, so that nobody else has to import Stable-Baselines3."""
    return any(kind.__name__ == "BaseAlgorithm" for kind in type(given).__mro__)


def _from_sb3(model_or_zip: Any, seed: int) -> Policy:
    require_extra("train", "sb3_contrib")
    from jailbreak_agents.networks.sb3_model import ModelPolicy, read_zip

    model = read_zip(model_or_zip) if isinstance(model_or_zip, Path) else model_or_zip
    return ModelPolicy(model, seed)


def _unknown(text: str) -> ValueError:
    return ValueError(
        f"unknown policy {text[:200]!r}: it is not a checkpoint's path, not module:attr, "
        f"not exec:COMMAND or llm:MODEL, and not one of {', '.join(built_in_names())}"
    )
