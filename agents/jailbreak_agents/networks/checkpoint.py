"""Checkpoints: a folder with safetensors weights and a JSON description. Nothing is pickled."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from jailbreak_agents.networks.design import Design
from jailbreak_agents.networks.policy import HistoryPolicy, NetworkPolicy, Tensors, TrainedPolicy
from jailbreak_agents.users_code import MODULE_ATTR
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec, find_spec
from jailbreak_env.support.errors import brief, require_extra
from jailbreak_env.support.files import read_json, user_path, write_atomically

FORMAT, VERSION = "jailbreak-checkpoint", 1
DESCRIPTION, WEIGHTS, OPTIMIZER = "checkpoint.json", "weights.safetensors", "optimizer.safetensors"
MOST_DESCRIPTION_BYTES, MOST_WEIGHT_BYTES = 16 << 20, 1 << 30


@dataclasses.dataclass
class Checkpoint:
    spec: GameSpec
    design: Design
    weights: Tensors
    training: dict[str, Any]  # trainer, options, settings, seed, steps and evaluations

    @property
    def settings(self) -> dict[str, Any]:
        """Those of the trainer, or none if it was not one of ours."""
        settings = self.training.get("settings")
        return settings if isinstance(settings, dict) else {}

    def policy(
        self, seed: int | None = None, deterministic: bool = True, network: Any = None
    ) -> Any:
        """`network` is needed, and used, only if the weights are those of the user's own."""
        parts = self.spec, self.design, self.weights, seed, deterministic
        policy: TrainedPolicy
        if self.design.module:
            self.require_network(network)
            require_extra("train", "torch")
            from jailbreak_agents.networks.own import OwnPolicy

            policy = OwnPolicy(network, *parts)
        else:
            policy = (HistoryPolicy if self.design.history else NetworkPolicy)(*parts)
        policy.reward = "win" if self.settings.get("reward") == "win" else "margin"
        return policy

    def require_network(self, network: Any) -> None:
        if self.design.module and network is None:
            name = self.design.module[:200]
            example = (
                name if MODULE_ATTR.fullmatch(name) and "__main__" not in name else "module:attr"
            )
            raise ValueError(
                f"it holds the user's own network, {name!r}, and a checkpoint never imports code "
                f"by itself. Add --network {example}, or in Python pass the class as network="
            )

    def save(self, folder: Path, optimizer: Tensors | None = None) -> None:
        """Write a new folder, which appears whole or not at all."""
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        try:
            write_atomically(partial / WEIGHTS, _serialised(self.weights))
            self.describe(partial)
            if optimizer is not None:
                write_atomically(partial / OPTIMIZER, _serialised(optimizer))
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def describe(self, folder: Path) -> None:
        """Write or replace the description, beside weights that are already there."""
        description = {
            "format": FORMAT,
            "version": VERSION,
            "game": self.spec.name,
            "environment": self.spec.env_id,
            "network": self.design.as_json(),
            "weights_sha256": hashlib.sha256((folder / WEIGHTS).read_bytes()).hexdigest(),
        }
        if clashes := description.keys() & self.training.keys():
            raise ValueError(f"a checkpoint fills in {', '.join(sorted(clashes))} itself")
        text = json.dumps(description | self.training, indent=1)
        write_atomically(folder / DESCRIPTION, text + "\n")


def save_network(
    folder: str | os.PathLike[str],
    weights: Mapping[str, Any],
    *,
    game: str = MAIN_GAME,
    **notes: Any,
) -> None:
    """Write a plain ReLU network, trained with any library, as a checkpoint that `load` plays.

    The observation passes through the layers `trunk.0`, `trunk.1`, ..., and then through
    `policy.0`, ... to a logit for each action and through `value.0`, ... to one number. Each has a
    `.weight` of shape `[outputs, inputs]` and a `.bias`. `notes` go into its description as JSON.
    """
    path = user_path(folder)
    arrays = {name: np.asarray(tensor, np.float32) for name, tensor in weights.items()}
    checkpoint = Checkpoint(find_spec(game), Design(), arrays, notes)
    checkpoint.policy()
    if path.exists():
        raise ValueError(f"{path} already exists, and a checkpoint is never overwritten")
    checkpoint.save(path)


def checkpoints_of(run: Path) -> list[Path]:
    """A run's checkpoints, oldest first."""
    folders = (path for path in run.glob("checkpoints/*") if re.fullmatch("[0-9]+", path.name))
    return sorted(folders, key=lambda path: int(path.name))


def find_checkpoint(path: str | os.PathLike[str]) -> Path:
    """The checkpoint that a path means: itself, the one that it is a file of, or a run's latest."""
    path = user_path(path)
    if path.name in (DESCRIPTION, WEIGHTS) and path.is_file():
        return path.parent
    if (path / DESCRIPTION).exists() or (path / WEIGHTS).exists():
        return path
    if found := checkpoints_of(path):
        return found[-1]
    raise ValueError(f"{path} is neither a checkpoint nor a run that has one")


def load_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    folder = find_checkpoint(path)
    with naming(folder):
        checkpoint = _read(folder)
        if not checkpoint.design.module:
            checkpoint.policy()
    return checkpoint


def load_policy(path: str | os.PathLike[str], seed: int | None = None, network: Any = None) -> Any:
    """The policy of a run or checkpoint. Only a run with the user's own network needs `network`."""
    folder = find_checkpoint(path)
    with naming(folder):
        return _read(folder).policy(seed, network=network)


@contextlib.contextmanager
def naming(folder: Path) -> Iterator[None]:
    """Say which checkpoint an error is about."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"cannot load the checkpoint {folder}: {error}") from error.__cause__


def read_tensors(path: Path, sha256: str | None = None) -> Tensors:
    if path.stat().st_size > MOST_WEIGHT_BYTES:
        raise ValueError(f"{path.name} is larger than the limit of {MOST_WEIGHT_BYTES:,} bytes")
    content = path.read_bytes()
    if sha256 is not None and hashlib.sha256(content).hexdigest() != sha256:
        raise ValueError(f"{path.name} is truncated or corrupt: its checksum does not match")
    try:
        return safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise ValueError(f"{path.name} is truncated or corrupt ({error})") from None


def _read(folder: Path) -> Checkpoint:
    try:
        description = read_json(folder / DESCRIPTION, MOST_DESCRIPTION_BYTES)
    except ValueError as error:
        raise ValueError(f"its description is truncated or corrupt ({error})") from None
    if not isinstance(description, dict) or description.pop("format", None) != FORMAT:
        raise ValueError(f"{DESCRIPTION} does not describe a checkpoint")
    version = description.pop("version", None)
    if type(version) is not int or version != VERSION:
        raise ValueError(
            f"its format version is {brief(version)}, and this release reads version {VERSION}"
        )
    spec = find_spec(description.pop("game", None))
    if (environment := description.pop("environment", None)) != spec.env_id:
        raise ValueError(
            f"it was made for another environment version, {brief(str(environment)[-28:])}, "
            f"whose observations differ from those of {spec.env_id}"
        )
    design = Design.from_json(description.pop("network", None))
    weights = read_tensors(folder / WEIGHTS, str(description.pop("weights_sha256", None)))
    return Checkpoint(spec, design, weights, description)


def _serialised(tensors: Tensors) -> bytes:
    contiguous = {name: np.require(tensor, requirements="C") for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous)
