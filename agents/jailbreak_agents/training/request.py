"""What a run was asked for, gathered from its keywords, a preset and a config file."""

import dataclasses
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from jailbreak_agents.algorithms import ALGORITHMS
from jailbreak_agents.algorithms.settings import overridden
from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import LANGUAGE_MODEL, OBJECT, PROGRAM, runs_code
from jailbreak_agents.networks.checkpoint import as_list
from jailbreak_agents.users_code import code_name
from jailbreak_env.engine.policy import policy_name
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import brief, check_choice, check_flag, check_integer
from jailbreak_env.support.files import PathLike, read_text, typed_number, user_path

MOST_CONFIG_BYTES = 1 << 16
MOST_PROCESSES = 256
BACKENDS = ("torch", "jax")
DEFAULT_NETWORK = "default"  # as the first network: the user's classes only load other runs


@dataclasses.dataclass(frozen=True)
class Request:
    """Settings are stored as JSON, so `given` has only the names of the user's objects.

    The objects themselves are in `algorithm`, `reward`, `networks` and `policies`.
    """

    folder: Path
    given: dict[str, Any]  # the settings that the user gave, not yet checked
    given_as_none: list[str]  # not given, unless a setting of the user's own can be None
    resume: bool
    show_progress: bool
    processes: int
    backend: str | None
    algorithm: object  # a class, its name, or None
    reward: object  # a function, the name of any reward, or None
    networks: list[object]  # the user's classes of torch modules, or their names
    trains_own_network: bool  # the first of those
    policies: dict[str, object]  # by the names that `given` has for them

    @classmethod
    def of(cls, out: PathLike, arguments: Mapping[str, Any]) -> Self:
        """From the arguments of `selfplay` or `train`."""
        given = gather_settings(arguments)
        resume = check_flag("resume", given.pop("resume", False))
        progress = check_flag("progress", given.pop("progress", True))
        processes = typed_number(given.pop("processes", 1))
        processes = check_integer("processes", processes, 1, MOST_PROCESSES)
        backend = given.pop("backend", None)
        if backend is not None:
            check_choice("backend", backend, BACKENDS)
        networks = as_list(given.pop("network", None))
        trains_own_network = bool(networks) and networks[0] != DEFAULT_NETWORK
        if not trains_own_network:
            networks = networks[1:]

        algorithm = given.get("algorithm")
        if algorithm is not None:
            given["algorithm"] = _algorithm_name(algorithm)
        reward = given.get("reward")
        if callable(reward):
            given["reward"] = code_name(reward)
        policies: dict[str, object] = {}
        if "opponents" in given:
            given["opponents"] = _add_policy(policies, given["opponents"])
        if "eval_against" in given:
            names = [_add_policy(policies, each) for each in _split_names(given["eval_against"])]
            given["eval_against"] = list(dict.fromkeys(names))
        if isinstance(given.get("warm_start"), os.PathLike):
            given["warm_start"] = os.fspath(given["warm_start"])
        return cls(
            folder=user_path(out),
            given=given,
            given_as_none=[name for name, value in arguments.items() if value is None],
            resume=resume,
            show_progress=progress,
            processes=processes,
            backend=backend,
            algorithm=algorithm,
            reward=reward,
            networks=networks,
            trains_own_network=trains_own_network,
            policies=policies,
        )


def gather_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The config file, overridden by the preset, and that by the rest. None means not given."""
    typed = {name: value for name, value in arguments.items() if value is not None}
    config = typed.pop("config", None)
    given = {} if config is None else read_config(user_path(config))

    options = typed.pop("options", {})
    if not isinstance(options, Mapping):
        raise ValueError(f"options must be a table, such as {{'rounds': 1}}, not {brief(options)}")
    game = typed.get("game", given.get("game", MAIN_GAME))
    options = preset_options(game, typed.pop("preset", None)) | dict(options)

    size = typed.pop("num_players", options.pop("num_players", None))
    if size is not None:
        players = typed_number(typed.setdefault("players", size))
        if players not in (size, [size], (size,)):
            raise ValueError(f"--players differs from num_players={brief(size)}")
    if options and isinstance(given.setdefault("options", {}), dict):
        given["options"] |= options
        given = {name: value for name, value in given.items() if name not in options}
    return overridden(given, typed)


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a TOML file. Keys may be spelled as the flags are."""
    try:
        config = tomllib.loads(read_text(path, MOST_CONFIG_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None

    settings = {key.strip().lower().replace("-", "_"): value for key, value in config.items()}
    if len(settings) < len(config):
        raise ValueError(f"{path} gives a setting twice, in two spellings")
    for name in ("progress", "resume"):
        if name in settings:
            raise ValueError(f"{path} gives {name}, which is no setting of a run")
    for name in ("opponents", "eval_against", "warm_start", "network", "algorithm", "reward"):
        for each in _split_names(settings.get(name)):
            imports = name in ("network", "algorithm", "reward") and ":" in str(each)
            if imports or runs_code(str(each)):
                raise ValueError(
                    f"{path} names code to run in {name}, {brief(each)}, which only a flag may do"
                )
    return settings


def preset_options(game: str, preset: str | None) -> dict[str, Any]:
    """The rule options of a game's preset. Without one, there are none."""
    if preset is None:
        return {}
    spec = find_spec(game)
    if not spec.presets:
        raise ValueError(f"{spec.title} has no presets")
    return dict(spec.presets[check_choice("preset", preset, spec.presets)])


def _algorithm_name(algorithm: object) -> str:
    for name, ours in ALGORITHMS.items():
        if algorithm is ours:
            return name
    return code_name(algorithm) if isinstance(algorithm, type) else str(algorithm)


def _add_policy(policies: dict[str, object], policy: object) -> str:
    """Keep a policy under a name that no other has, and return that name."""
    if isinstance(policy, str | os.PathLike):
        name = os.fspath(policy)
    elif isinstance(policy, Entrant) and policy.source:
        name = policy.source
    else:
        name = OBJECT + policy_name(policy)
        number = 1
        while policies.get(name, policy) is not policy:
            number += 1
            name = f"{OBJECT}{policy_name(policy)} {number}"
    policies[name] = policy
    return name


def _split_names(given: object) -> list[object]:
    """The policies in a list, or in "greedy,champion". A path or a command may have commas."""
    found: list[object] = []
    for item in as_list(given):
        is_whole = (
            not isinstance(item, str)
            or item.startswith((PROGRAM, LANGUAGE_MODEL))
            or os.path.exists(item)  # noqa: PTH110 (Path.exists raises for long names)
        )
        found += [item] if is_whole else [name.strip() for name in item.split(",")]
    return found
