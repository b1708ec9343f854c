"""`selfplay` and `train`: what they are asked for, and the run that they return.

Torch is imported only when one of them runs.
"""

import dataclasses
import functools
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from jailbreak_agents.algorithms.settings import Settings, Sizes, about, overridden
from jailbreak_agents.entrants.entrant import Entrant
from jailbreak_agents.entrants.names import BUILT_IN, LANGUAGE_MODEL, OBJECT, PROGRAM, runs_code
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.checkpoint import listed
from jailbreak_agents.networks.inputs import Design
from jailbreak_env.engine.policy import policy_name
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import (
    brief,
    check_choice,
    check_flag,
    check_integer,
    require_extra,
)
from jailbreak_env.support.files import PathLike, read_text, typed_number, user_path

MOST_CONFIG_BYTES = 1 << 16
MOST_PROCESSES = 256
POOL = "self"  # as `train`'s opponents


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A finished run. It can stand for its folder's path, and in a notebook shows its curve.

    Each of `evaluations` has `steps`, `cpu_seconds`, `players`, `opponent`, `win_share` and
    `mean_points`. Under torchrun, only the rank that keeps the folder has those, and on the others
    `folder` is None.
    """

    folder: Path | None
    steps: int
    policy: Any = dataclasses.field(repr=False)
    evaluations: list[dict[str, Any]] = dataclasses.field(repr=False)

    def __fspath__(self) -> str:
        if self.folder is None:
            raise ValueError("another rank keeps this run's folder")
        return str(self.folder)

    def __str__(self) -> str:
        return str(self.folder)

    def _repr_png_(self) -> bytes | None:
        from jailbreak_agents.training.run import draw_curve

        return draw_curve(self.evaluations) if self.evaluations else None


class Stopped(KeyboardInterrupt):
    """A run was asked to stop, and has saved its work in `folder` unless another rank has."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__(f"Stopped and saved in {folder}. With resume=True it goes on from there.")
        self.folder = folder

    def _render_traceback_(self) -> list[str]:
        return [str(self)]  # all that a notebook shows of it


def selfplay(
    out: PathLike,
    *,
    network: Any = None,
    resume: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train one network in every seat, and keep its checkpoints in the folder `out`.

    `settings` are those of `jailbreak selfplay --help`, such as `players=2`, `steps=10**6` or
    `seconds=60`, `options={"rounds": 1}`, `processes`, `preset` and `config`. `eval_against` takes
    one policy or a list, and `opponents` one, by name or as objects.

    `algorithm` is "ppo", "td", or your own subclass from `jailbreak_agents.algorithms`.
    `network` is your own `torch.nn.Module` class, built with no arguments, or its "module:attr".
    Its `forward` gets a dict of tensors and returns logits and values, `[n, 176]` and `[n]`.

    An interrupted run saves a checkpoint and raises KeyboardInterrupt. `resume=True` goes on.
    """
    return fit(out, {**settings, "network": network, "resume": resume, "progress": progress})


def train(out: PathLike, *, resume: bool = False, progress: bool = True, **settings: Any) -> Run:
    """Train sb3-contrib's MaskablePPO against fixed opponents, and keep the run in `out`.

    It takes the settings of `jailbreak train --help`, and otherwise behaves as `selfplay` does.
    """
    require_extra("train", "torch", "stable_baselines3", "sb3_contrib")
    request = Request(out, {**settings, "resume": resume, "progress": progress}, "train", {})
    from jailbreak_agents.algorithms.ranks import Ranks
    from jailbreak_agents.training.maskable_ppo import MaskablePPOTrainer
    from jailbreak_agents.training.run import run

    return run(MaskablePPOTrainer, request, Ranks())


class TrainSettings(Settings, frozen=True):
    """`jailbreak train`: MaskablePPO against fixed opponents, or against its own past."""

    policy: Annotated[str, about("'MovePolicy', or 'MlpPolicy' as in Hunt.")] = "MovePolicy"
    players: Annotated[Sizes, about("The table size.")] = (2,)
    steps: int = 300_000
    epochs: int = 2
    gae_lambda: float = 0.8
    eval_every: int = 50_000
    eval_against: tuple[str, ...] = (f"{BUILT_IN}heuristic",)
    opponents: Annotated[
        str, about("A policy, or 'self' for a pool of past snapshots. In Hunt, its yardstick.")
    ] = f"{BUILT_IN}heuristic"
    final_learning_rate: Annotated[float, about("Adam's step size at the end.", 0, 1)] = 2e-5
    entropy: Annotated[float, about("Weight of the entropy bonus.", 0, 100)] = 0.01
    clip: Annotated[float, about("PPO's clipping range.", 0, 100)] = 0.2
    pool_size: Annotated[int, about("With 'self': how many snapshots play.", 1, 1000)] = 8
    gamma: Annotated[float, about("The discount.", 0, 1)] = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("policy", self.policy, ("MovePolicy", "MlpPolicy"))
        self.design().check_game(self.spec)
        if len(self.players) > 1:
            raise ValueError("train takes one table size in players; selfplay can mix several")
        if self.games * self.rollout % self.batch_size == 1:
            raise ValueError(
                "games times rollout leaves a last batch of one decision, which MaskablePPO "
                "turns into NaN: change batch_size"
            )

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Other games have neither move features nor `heuristic`."""
        if has_features(find_spec(values.get("game", MAIN_GAME))):
            return super().of(values)
        return super().of({"policy": "MlpPolicy", "opponents": "", "eval_against": [], **values})

    def design(self) -> Design:
        return Design("lookahead", mirror=True) if self.policy == "MovePolicy" else Design()

    @property
    def opponent_name(self) -> str:
        return "" if self.opponents == POOL else self.opponents or BUILT_IN + self.spec.yardstick


def fit(
    out: PathLike,
    arguments: Mapping[str, Any],
    *,
    trainer: str = "selfplay",
    defaults: Mapping[str, Any] = {},
) -> Run:
    """`selfplay` for another command. `defaults` are for a new run, if its algorithm reads them."""
    request = Request(out, arguments, trainer, defaults)
    processes = typed_number(request.given.pop("processes", 1))
    processes = check_integer("processes", processes, 1, MOST_PROCESSES)
    from jailbreak_agents.algorithms.ranks import on_every_rank
    from jailbreak_agents.training.run import run
    from jailbreak_agents.training.selfplay import SelfPlay

    objects = [*request.networks, *request.policies.values(), *request.given.values()]
    return on_every_rank(functools.partial(run, SelfPlay, request), processes, objects)


class Request:
    """What a trainer was asked for. Its name labels the run, which no other trainer resumes."""

    def __init__(
        self, out: PathLike, arguments: Mapping[str, Any], trainer: str, defaults: Mapping[str, Any]
    ) -> None:
        require_extra("train", "torch", "tensorboard", "matplotlib")
        self.folder, self.trainer, self.defaults = user_path(out), trainer, defaults
        self.given = given = gather_settings(arguments)
        self.resume = check_flag("resume", given.pop("resume", False))
        self.progress = check_flag("progress", given.pop("progress", True))
        self.networks = listed(given.pop("network", None))
        self.policies: dict[str, Any] = {}  # by the names that replace them among the settings
        if "opponents" in given:
            given["opponents"] = self._name(given["opponents"])
        if "eval_against" in given:
            names = map(self._name, _split_names(given["eval_against"]))
            given["eval_against"] = list(dict.fromkeys(names))
        if isinstance(given.get("warm_start"), os.PathLike):
            given["warm_start"] = os.fspath(given["warm_start"])

    def _name(self, policy: Any) -> str:
        if isinstance(policy, str | os.PathLike):
            name = os.fspath(policy)
        elif isinstance(policy, Entrant) and policy.source:
            name = policy.source
        else:
            name, number = OBJECT + policy_name(policy), 1
            while self.policies.get(name, policy) is not policy:
                name = f"{OBJECT}{policy_name(policy)} {(number := number + 1)}"
        self.policies[name] = policy
        return name


def gather_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The config file, overridden by the preset, and that by the rest. None means not given."""
    typed = {name: value for name, value in arguments.items() if value is not None}
    config, preset = typed.pop("config", None), typed.pop("preset", None)
    given = {} if config is None else read_config(user_path(config))
    options = typed.pop("options", {})
    if not isinstance(options, Mapping):
        raise ValueError(f"options must be a table, such as {{'rounds': 1}}, not {brief(options)}")
    if preset is not None:
        spec = find_spec(typed.get("game", given.get("game", MAIN_GAME)))
        if not spec.presets:
            raise ValueError(f"{spec.title} has no presets")
        options = {**spec.presets[check_choice("preset", preset, spec.presets)], **options}
    options = dict(options)
    if (size := options.pop("num_players", None)) is not None:
        players = typed_number(typed.setdefault("players", size))
        if players not in (size, [size], (size,)):
            raise ValueError(f"--players differs from num_players={brief(size)}")
    if options and isinstance(given.setdefault("options", {}), dict):
        given["options"] |= options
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
    if flags := sorted(settings.keys() & {"resume", "progress"}):
        raise ValueError(f"{path} gives {flags[0]}, which is no setting of a run")
    for name in ("opponents", "eval_against", "warm_start", "network", "algorithm"):
        for each in _split_names(settings.get(name)):
            imports = name in ("network", "algorithm") and ":" in str(each)
            if imports or runs_code(str(each)):
                raise ValueError(
                    f"{path} names code to run in {name}, {brief(each)}, which only a flag may do"
                )
    return settings


def _split_names(given: Any) -> list[Any]:
    """The policies in a list, or in "greedy,champion". A path or a command may have commas."""
    found: list[Any] = []
    for item in listed(given):
        whole = not isinstance(item, str) or item.startswith((PROGRAM, LANGUAGE_MODEL))
        found += [item] if whole or os.path.exists(item) else map(str.strip, item.split(","))  # noqa: PTH110
    return found
