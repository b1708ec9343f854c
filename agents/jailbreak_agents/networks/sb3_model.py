"""A Stable-Baselines3 model, or its zip, as a policy."""

import base64
import copy
import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3.common.base_class import BaseAlgorithm

from jailbreak_agents.networks.inputs import Design, Moves, list_moves
from jailbreak_agents.networks.modules import weights_of
from jailbreak_agents.networks.trained import TrainedPolicy, weights_digest
from jailbreak_env.adapters.spaces import learner_space
from jailbreak_env.engine.spec import GAMES, GameSpec, find_spec
from jailbreak_env.engine.view import Views

# What stands in for a zip's schedules, which play does not need.
_NO_SCHEDULES = {
    "learning_rate": 0.0,
    "lr_schedule": None,
    "clip_range": 0.0,
    "clip_range_vf": None,
}


class ModelPolicy(TrainedPolicy):
    """A copy of a model's network, on the CPU. Further training does not change it.

    Args:
        model: A MaskablePPO that was trained on our observations as they are.
        seed: Of its samples.
    """

    reward = "unknown"  # a model does not keep what its environment paid
    stateless = True

    def __init__(self, model: BaseAlgorithm, seed: int | None = None) -> None:
        if not isinstance(model, MaskablePPO):
            raise ValueError(
                f"a {type(model).__name__} model knows no action masks. Use MaskablePPO, or give a "
                "function of observation and mask that turns its choice into a legal move"
            )
        spec, history = game_of(model.observation_space, model.action_space)
        design = getattr(model.policy, "design", None)
        if not isinstance(design, Design):  # else a MovePolicy, which checks what it observes
            design = Design(history=history)
            _check_observations(model, spec, history)
        super().__init__(spec, design, {}, seed)
        # Play needs no optimizer, and torch cannot copy the last distribution of an update.
        unneeded = (model.policy.optimizer, getattr(model.policy.action_dist, "distribution", None))
        self.network = copy.deepcopy(model.policy, {id(each): None for each in unneeded})
        self.network.cpu().eval()
        self.reads_history = history > 0
        self.training = {
            "steps": model.num_timesteps,
            "updates": model._n_updates,
            "seed": model.seed,
        }

    @property
    def digest(self) -> str:
        """A SHA-256 of the model's layers and weights."""
        layers = repr(self.network) + ("" if self.deterministic else "@sampled")
        return weights_digest(layers, weights_of(self.network))

    @torch.no_grad()
    def _score_views(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        observations: np.ndarray | dict[str, np.ndarray] = views.observation
        if self.reads_history:
            observations = {"observation": views.observation, "history": self._histories(views)}
        inputs, _ = self.network.obs_to_tensor(observations)
        masks = views.action_mask
        distribution: Any = self.network.get_distribution(inputs, masks.astype(bool)).distribution
        moves = list_moves(masks)
        logits = distribution.logits.numpy()[moves.rows, moves.actions]
        return moves, logits, self.network.predict_values(inputs).numpy()[:, 0]


def _check_observations(model: MaskablePPO, spec: GameSpec, history: int) -> None:
    """Refuse a model that learned on other observations than those it would be given in play."""
    normalizer = model.get_vec_normalize_env()
    last = model._last_obs  # a zip holds it too, but giving the model an environment erases it
    if normalizer is not None and normalizer.norm_obs:
        is_changed = True
    elif last is not None:
        is_changed = not is_unchanged(spec, last["observation"] if history else last)  # type: ignore[arg-type]
    elif normalizer is None and model._last_original_obs is not None:
        raise ValueError(
            "this model was trained under VecNormalize, and has since been given an environment "
            "without it, so nothing says whether its observations were normalised. Give the zip "
            "that was saved in training"
        )
    else:
        is_changed = model.observation_space != learner_space(spec, history)
    if is_changed:
        raise ValueError(
            "this model was trained on observations that a wrapper such as VecNormalize had "
            "changed. Give a function of observation and mask that changes them likewise"
        )


def read_zip(path: Path) -> MaskablePPO:
    """Load a model for play. This unpickles the file, so call it only when the user has asked."""
    try:
        foreign = _foreign_code(path)
        if not foreign & {"policy_class", "policy_kwargs"}:
            left_out = dict.fromkeys(foreign) | _NO_SCHEDULES
            # With no room for a rollout, which would take a gigabyte at SB3's default length.
            return MaskablePPO.load(path, device="cpu", custom_objects=left_out, n_steps=1)
    except Exception as error:
        raise ValueError(f"{path} is truncated, or not a MaskablePPO model: {error}") from error
    raise ValueError(
        f"{path} holds the code of its own policy, compiled by another version of Python, which "
        "would crash this one. Use the version that its system_info.txt names, or export it to "
        "ONNX there"
    )


def _foreign_code(path: Path) -> set[str]:
    """The entries of a zip that hold bytecode of another version of Python.

    cloudpickle stores a lambda, or a class from a script or a notebook, as its bytecode.
    """
    with zipfile.ZipFile(path) as archive:
        entries = json.loads(archive.read("data"))
        system = archive.read("system_info.txt").decode()
    version = re.search(r"Python: (\d+)\.(\d+)", system)
    if version and tuple(map(int, version.groups())) == sys.version_info[:2]:
        return set()
    return {
        name
        for name, entry in entries.items()
        if isinstance(entry, dict)
        and b"CodeType" in base64.b64decode(entry.get(":serialized:", ""))
    }


def game_of(observations: spaces.Space, actions: spaces.Space) -> tuple[GameSpec, int]:
    """The game that has these spaces, and how many events of history they hold."""
    parts = getattr(observations, "spaces", {"observation": observations})
    shapes = {name: part.shape for name, part in parts.items()}
    history = shapes["history"][0] if "history" in shapes else 0
    for spec in map(find_spec, GAMES):
        expected: dict[str, tuple[int, ...]] = {"observation": (spec.observation.size,)}
        if history:
            expected["history"] = (history, spec.history.size)
        if shapes == expected and getattr(actions, "n", None) == spec.num_actions:
            return spec, history
    raise ValueError(
        f"this model is for another game or observation version, or a wrapper has changed the "
        f"spaces: no environment of ours has the observations {shapes} and the actions {actions}"
    )


def is_unchanged(spec: GameSpec, observations: np.ndarray) -> bool:
    """Whether the game could have given these: within bounds, with a 1 for the observer's seat."""
    layout = spec.observation
    within = (observations >= 0) & (observations <= layout.high)
    return bool(within.all() and (observations[:, layout.slices["seated"].start] == 1).all())
