"""Checkpoints: a folder with safetensors weights and a JSON description. Nothing is pickled."""

import dataclasses
import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from jailbreak_agents.networks.policy import Design, NetworkPolicy
from jailbreak_env.engine.spec import GameSpec, find_spec
from jailbreak_env.support.errors import brief
from jailbreak_env.support.files import read_json, write_atomically

FORMAT, VERSION = "jailbreak-checkpoint", 1
DESCRIPTION, WEIGHTS, OPTIMIZER = "checkpoint.json", "weights.safetensors", "optimizer.safetensors"
MOST_DESCRIPTION_BYTES, MOST_WEIGHT_BYTES = 16 << 20, 1 << 30

Tensors = dict[str, np.ndarray]


@dataclasses.dataclass
class Checkpoint:
    spec: GameSpec
    design: Design
    weights: Tensors
    training: dict[str, Any]  # trainer, options, settings, seed, steps and evaluations

    def policy(self, seed: int | None = None, deterministic: bool = True) -> NetworkPolicy:
        return NetworkPolicy(self.spec, self.design, self.weights, seed, deterministic)

    def save(self, folder: Path, optimizer: Tensors | None = None) -> None:
        """Write a new folder, which appears whole or not at all."""
        weights = safetensors.numpy.save(_contiguous(self.weights))
        description = {
            "format": FORMAT,
            "version": VERSION,
            "game": self.spec.name,
            "environment": self.spec.env_id,
            "network": dataclasses.asdict(self.design),
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
            **self.training,
        }
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        try:
            write_atomically(partial / WEIGHTS, weights)
            write_atomically(partial / DESCRIPTION, json.dumps(description, indent=1) + "\n")
            if optimizer is not None:
                write_atomically(
                    partial / OPTIMIZER, safetensors.numpy.save(_contiguous(optimizer))
                )
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def checkpoints_of(run: Path) -> list[Path]:
    """A run's checkpoints, oldest first."""
    folders = (path for path in run.glob("checkpoints/*") if re.fullmatch("[0-9]+", path.name))
    return sorted(folders, key=lambda path: int(path.name))


def find_checkpoint(path: str | os.PathLike[str]) -> Path:
    """The checkpoint that a path means: itself, the one that it is a file of, or a run's latest."""
    path = Path(path)
    if path.name in (DESCRIPTION, WEIGHTS) and path.is_file():
        return path.parent
    if (path / DESCRIPTION).exists() or (path / WEIGHTS).exists():
        return path
    if found := checkpoints_of(path):
        return found[-1]
    raise ValueError(f"{path} is neither a checkpoint nor a run that has one")


def load_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    folder = find_checkpoint(path)
    try:
        checkpoint = _read(folder)
        checkpoint.policy()
    except (ValueError, OSError) as error:
        raise ValueError(f"cannot load the checkpoint {folder}: {error}") from None
    return checkpoint


def load_policy(
    path: str | os.PathLike[str], seed: int | None = None, network: Any = None
) -> NetworkPolicy:
    """The policy of a run or checkpoint. Only a run with the user's own network needs `network`."""
    return load_checkpoint(path).policy(seed)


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
    network = description.pop("network", None)
    fields = [field.name for field in dataclasses.fields(Design)]
    if not isinstance(network, dict) or set(network) != set(fields):
        raise ValueError(f"its network must give {', '.join(fields)}")
    weights = read_tensors(folder / WEIGHTS, str(description.pop("weights_sha256", None)))
    return Checkpoint(spec, Design(**network), weights, description)


def _contiguous(tensors: Mapping[str, np.ndarray]) -> Tensors:
    return {name: np.require(tensor, requirements="C") for name, tensor in tensors.items()}
