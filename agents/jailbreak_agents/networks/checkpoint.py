"""Checkpoints: a folder with safetensors weights and a JSON description. Nothing is pickled."""

import contextlib
import dataclasses
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import ArrayLike

from jailbreak_agents.networks.inputs import Design, Tensors
from jailbreak_agents.networks.packing import check_all_used
from jailbreak_agents.networks.trained import OWN_REWARD, NetworkPolicy, TrainedPolicy
from jailbreak_agents.users_code import MODULE_ATTR
from jailbreak_env.engine.policy import is_network
from jailbreak_env.engine.rewards import REWARDS
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec, find_spec
from jailbreak_env.support.errors import brief, check_integer, require_extra
from jailbreak_env.support.files import (
    PathLike,
    atomic_folder,
    read_json,
    user_path,
    write_atomically,
)

if TYPE_CHECKING:
    from torch import nn

FORMAT = "jailbreak-checkpoint"
VERSION = 1
DESCRIPTION = "checkpoint.json"
WEIGHTS = "weights.safetensors"
OPTIMIZER = "optimizer.safetensors"
MOST_DESCRIPTION_BYTES = 16 << 20
MOST_WEIGHT_BYTES = 1 << 30
FIRST_IS_TRAINED = "In selfplay, the first network is trained: put 'default' first to train ours"


class DamagedError(ValueError):
    """A file of a checkpoint is missing, truncated or corrupt."""


@dataclasses.dataclass
class Checkpoint:
    spec: GameSpec
    design: Design
    weights: Tensors
    training: dict[str, Any]  # the rest of its description: how the weights were made

    @property
    def settings(self) -> dict[str, Any]:
        """Those of the trainer, or none if it was not one of ours."""
        settings = self.training.get("settings")
        return settings if isinstance(settings, dict) else {}

    @property
    def reward(self) -> str:
        """The reward that it learned. That of a module from the user's own loop is unknown."""
        reward = self.settings.get("reward", OWN_REWARD if self.design.module else "margin")
        return reward if reward in REWARDS else OWN_REWARD

    def policy(
        self, seed: int | None = None, deterministic: bool = True, network: object = None
    ) -> TrainedPolicy:
        """`network` is as for `own_network`, and is ignored if the network is one of ours."""
        policy: TrainedPolicy
        if self.design.module:
            _, module = self._find_network(network)
            from jailbreak_agents.networks.user_module import UserPolicy

            policy = UserPolicy(module, self.spec, self.design, seed, deterministic)
        else:
            policy = NetworkPolicy(self.spec, self.design, self.weights, seed, deterministic)
        policy.reward = self.reward
        policy.training = self.training
        return policy

    def own_network(self, network: object) -> object:
        """The user's class that it was trained with: `network`, or one in that list."""
        return self._find_network(network)[0]

    def _find_network(self, network: object) -> tuple[object, "nn.Module"]:
        makers = as_list(network)
        if not makers:
            name = self.design.module[:200]
            importable = MODULE_ATTR.fullmatch(name) and "__main__" not in name
            raise ValueError(
                f"it holds the user's own network, {name!r}, and a checkpoint never imports code "
                f"by itself. Add --network {name if importable else 'module:attr'}, or in Python "
                f"pass the class as network=. {FIRST_IS_TRAINED}"
            )
        require_extra("train", "torch")
        from jailbreak_agents.networks.matching import find_network

        return find_network(makers, self.spec, self.design, self.weights, self.training)

    def save(self, folder: Path, optimizer: Tensors | None = None) -> None:
        """Write a new folder, which appears whole or not at all. `optimizer` is what resumes it."""
        with atomic_folder(folder) as draft:
            write_atomically(draft / WEIGHTS, serialised(self.weights))
            if optimizer is not None:
                write_atomically(draft / OPTIMIZER, serialised(optimizer))
            self.write_description(draft)

    def write_description(self, folder: Path) -> None:
        """Write or replace the description, beside weights that are already there."""
        description = {
            "format": FORMAT,
            "version": VERSION,
            "game": self.spec.name,
            "environment": self.spec.env_id,
            "network": self.design.as_json(),
            "weights_sha256": _sha256(folder / WEIGHTS),
        }
        if (folder / OPTIMIZER).exists():
            description["optimizer_sha256"] = _sha256(folder / OPTIMIZER)
        clashes = description.keys() & self.training.keys()
        if clashes:
            raise ValueError(f"a checkpoint fills in {', '.join(sorted(clashes))} itself")
        text = json.dumps(description | self.training, indent=1)
        write_atomically(folder / DESCRIPTION, text + "\n")


def as_list(given: object) -> list[Any]:
    """What was given as None, as one, or as several."""
    if isinstance(given, list | tuple):
        return list(given)
    return [] if given is None else [given]


def save_network(
    folder: PathLike,
    weights: "nn.Module | Mapping[str, ArrayLike]",
    *,
    game: str = MAIN_GAME,
    seed: int | None = None,
    steps: int | None = None,
    **notes: object,
) -> None:
    """Write a network that you trained yourself as a checkpoint, which `load` plays.

    Checkpoints saved as `RUN/checkpoints/STEPS` make `RUN` a run: its name means the latest of
    them, and `evaluate` draws its learning curve.

    Args:
        folder: Where to write. It must not exist yet.
        weights: A torch module that reads `network_inputs`. If it reads a history, its attribute
            `history` is the number of events. Loading it needs its class, as `network=`.
            Or the arrays of a ReLU network from any library, by name. The observation passes
            through the layers `trunk.0`, `trunk.1`, ..., and then through `policy.0`, ... to a
            logit for each action and through `value.0`, ... to one number. Each layer has a
            `.weight` of shape `[outputs, inputs]` and a `.bias` of shape `[outputs]`.
        game: The game that it plays, "one_am" or "hunt".
        seed: The seed of its training. The runs of a group must differ in it.
        steps: How many decisions it was trained on.
        **notes: Anything else to keep in its description, as JSON.
    """
    path = user_path(folder)
    if path.exists():
        raise ValueError(f"{path} already exists, and a checkpoint is never overwritten")
    notes = json.loads(json.dumps(notes, default=_array_as_json))
    if seed is not None:
        notes["seed"] = check_integer("seed", seed, 0)
    if steps is not None:
        notes["steps"] = check_integer("steps", steps, 0)
    spec = find_spec(game)
    if isinstance(weights, Mapping):
        check_all_used(weights)
        arrays = {name: np.asarray(tensor, np.float32) for name, tensor in weights.items()}
        checkpoint = Checkpoint(spec, Design(), arrays, notes)
        checkpoint.policy()  # checks the weights
    elif is_network(weights):
        checkpoint = _of_module(weights, spec, notes)
    else:
        raise ValueError(
            "weights must be a torch module that reads network_inputs, or arrays by name, "
            f"not {brief(weights)}"
        )
    checkpoint.save(path)


def _array_as_json(note: object) -> object:
    """A number or an array of NumPy, torch or JAX, as Python's own."""
    if not hasattr(note, "tolist"):
        raise ValueError(f"a note is kept as JSON, which cannot hold {brief(note)}")
    return note.tolist()


def _of_module(module: "nn.Module", spec: GameSpec, notes: dict[str, object]) -> Checkpoint:
    from jailbreak_agents.networks.user_module import NETWORK_DIGEST, ModulePolicy

    policy = ModulePolicy(module)
    policy.check_game(spec)
    training = notes | {NETWORK_DIGEST: policy.network.code_digest}
    return Checkpoint(spec, policy.design, policy.weights, training)


def checkpoints_of(run: Path) -> list[Path]:
    """A run's checkpoints, oldest first."""
    folders = (path for path in run.glob("checkpoints/*") if re.fullmatch("[0-9]+", path.name))
    return sorted(folders, key=lambda path: int(path.name))


def find_checkpoint(path: PathLike) -> Path:
    """The checkpoint that a path means: itself, the one that it is a file of, or a run's latest."""
    path = user_path(path)
    if path.name in (DESCRIPTION, WEIGHTS) and path.is_file():
        return path.parent
    if (path / DESCRIPTION).exists() or (path / WEIGHTS).exists():
        return path
    if found := checkpoints_of(path):
        return found[-1]
    raise ValueError(f"{path} is neither a checkpoint nor a run that has one")


def load_checkpoint(path: PathLike) -> Checkpoint:
    folder = find_checkpoint(path)
    with errors_about(folder):
        return _read(folder)[0]


def load_to_resume(folder: Path) -> tuple[Checkpoint, Tensors]:
    """A checkpoint, and the state of its optimizer and its algorithm."""
    with errors_about(folder):
        checkpoint, sha256 = _read(folder)
        return checkpoint, read_tensors(folder / OPTIMIZER, sha256)


@contextlib.contextmanager
def errors_about(folder: Path) -> Iterator[None]:
    """Say which checkpoint an error is about."""
    try:
        yield
    except (ValueError, OSError) as error:
        kind = DamagedError if isinstance(error, DamagedError | FileNotFoundError) else ValueError
        raise kind(f"cannot load the checkpoint {folder}: {error}") from error.__cause__


def read_tensors(path: Path, sha256: str | None = None) -> Tensors:
    if path.stat().st_size > MOST_WEIGHT_BYTES:
        raise ValueError(f"{path.name} is larger than the limit of {MOST_WEIGHT_BYTES:,} bytes")
    content = path.read_bytes()
    if sha256 is not None and hashlib.sha256(content).hexdigest() != sha256:
        raise DamagedError(f"{path.name} is truncated or corrupt: its checksum does not match")
    try:
        return safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise DamagedError(f"{path.name} is truncated or corrupt ({error})") from None


def serialised(tensors: Tensors) -> bytes:
    contiguous = {name: np.require(tensor, requirements="C") for name, tensor in tensors.items()}
    return safetensors.numpy.save(contiguous)


def pop_game(description: dict[str, Any], readable_version: int) -> GameSpec:
    """Remove and check a description's `version`, `game` and `environment`, and give its game."""
    version = description.pop("version", None)
    if type(version) is not int or version != readable_version:
        raise ValueError(
            f"its format version is {brief(version)}, "
            f"and this release reads version {readable_version}"
        )
    spec = find_spec(description.pop("game", None))
    environment = description.pop("environment", None)
    if environment != spec.env_id:
        raise ValueError(
            f"it was made for another environment version, {brief(str(environment)[-28:])}, "
            f"whose observations differ from those of {spec.env_id}"
        )
    return spec


def _read(folder: Path) -> tuple[Checkpoint, str | None]:
    """The checkpoint, and the checksum of its optimizer's file if it has one."""
    try:
        description = read_json(folder / DESCRIPTION, MOST_DESCRIPTION_BYTES)
    except ValueError as error:
        raise DamagedError(f"its description is truncated or corrupt ({error})") from None
    if not isinstance(description, dict) or description.pop("format", None) != FORMAT:
        raise ValueError(f"{DESCRIPTION} does not describe a checkpoint")
    spec = pop_game(description, VERSION)
    design = Design.from_json(description.pop("network", None))
    weights = read_tensors(folder / WEIGHTS, str(description.pop("weights_sha256", None)))
    optimizer_sha256 = description.pop("optimizer_sha256", None)
    checkpoint = Checkpoint(spec, design, weights, description)
    if not design.module:
        checkpoint.policy()  # checks the weights
    return checkpoint, optimizer_sha256


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
