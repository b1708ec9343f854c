"""`selfplay` and `train`, and the run that they return. Torch is imported only when they run."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jailbreak_agents.training.settings import (
    SelfPlaySettings,
    Settings,
    TrainSettings,
    read_config,
)
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import brief, check_choice, check_flag, require_extra
from jailbreak_env.support.files import typed_number, user_path


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A finished run. It can stand for its folder's path, and in a notebook shows its curve.

    Each of `evaluations` has `steps`, `players`, `opponent`, `win_share` and `mean_points`. Under
    torchrun, only the rank that keeps the folder has those, and on the others `folder` is None.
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
        from jailbreak_agents.training.curve import draw_curve

        return draw_curve(self.evaluations) if self.evaluations else None


PathLike = str | os.PathLike[str]


def selfplay(
    out: PathLike,
    *,
    network: Any = None,
    resume: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train one network in every seat, and keep its checkpoints in the folder `out`.

    `settings` are those of `jailbreak selfplay --help`, such as `players=2`, `steps=10**6`,
    `options={"rounds": 1}`, `algorithm="td"`, `preset` and `config`. `eval_against` takes one
    policy or a list, and `opponents` one, by name or as objects.

    `network` is your own `torch.nn.Module` class, built with no arguments, or its "module:attr".
    Its `forward` gets a dict of tensors and returns logits and values, `[n, 176]` and `[n]`.

    An interrupted run saves a checkpoint and raises KeyboardInterrupt. `resume=True` goes on.
    """
    return fit(SelfPlaySettings, out, network=network, resume=resume, progress=progress, **settings)


def train(out: PathLike, *, resume: bool = False, progress: bool = True, **settings: Any) -> Run:
    """Train sb3-contrib's MaskablePPO against fixed opponents, and keep the run in `out`.

    It takes the settings of `jailbreak train --help`, and otherwise behaves as `selfplay` does.
    """
    return fit(TrainSettings, out, resume=resume, progress=progress, **settings)


def fit(
    kind: type[Settings], out: PathLike, *, resume: bool, progress: bool = True, **settings: Any
) -> Run:
    """Run any trainer. A setting that is None counts as not given."""
    require_extra("train", "torch", "stable_baselines3", "sb3_contrib", "tensorboard", "matplotlib")
    given = _merged({name: value for name, value in settings.items() if value is not None})
    from jailbreak_agents.training.run import run_training

    flags = check_flag("resume", resume), check_flag("progress", progress)
    return run_training(kind, user_path(out), given, *flags)


def _merged(typed: dict[str, Any]) -> dict[str, Any]:
    """The config file, overridden by the preset, and that by the rest. No defaults are added."""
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
    size = options.pop("num_players", None)
    if size is not None and typed_number(typed.setdefault("players", size)) not in (
        size,
        [size],
        (size,),
    ):
        raise ValueError(f"--players differs from num_players={brief(size)}")
    if options and isinstance(given.setdefault("options", {}), dict):
        given["options"] |= options
    return given | typed
