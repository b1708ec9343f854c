"""Between Stable-Baselines3 models and our policies and checkpoints."""

from pathlib import Path
from typing import Any

import numpy as np
from sb3_contrib import MaskablePPO
from torch import nn

from jailbreak_agents.networks.modules import weights_of
from jailbreak_agents.networks.policy import digest_of
from jailbreak_env.engine.policy import BatchPolicy
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.engine.view import Views


class ModelPolicy(BatchPolicy):
    """A MaskablePPO model that plays its likeliest move."""

    reads_history = False

    def __init__(self, model: MaskablePPO) -> None:
        super().__init__(0)
        self._network = model.policy

    @property
    def digest(self) -> str:
        """A SHA-256 of the model's layers and weights."""
        return digest_of(repr(self._network), weights_of(self._network))

    def check_game(self, spec: GameSpec) -> None:
        shape = self._network.observation_space.shape
        actions = getattr(self._network.action_space, "n", None)
        if (shape, actions) != ((spec.observation.size,), spec.num_actions):
            raise ValueError(
                f"this model was made for another game or observation version: it takes {shape} "
                f"and has {actions} actions, which do not fit {spec.env_id}"
            )

    def act_batch(self, views: Views) -> np.ndarray:
        self.check_game(views.spec)
        masks = views.action_mask.astype(bool)
        return self._network.predict(views.observation, deterministic=True, action_masks=masks)[0]


def load_zip(path: Path) -> ModelPolicy:
    """Unpickles the file: call it only when the user has asked for that."""
    try:
        return ModelPolicy(MaskablePPO.load(path, device="cpu"))
    except Exception as error:
        raise ValueError(f"{path} is truncated, or not a MaskablePPO model: {error}") from error


def as_layers(network: Any) -> nn.Module:
    """The same parameters as an MlpPolicy, under the names that checkpoints use."""

    def linear(hidden: nn.Sequential, last: nn.Linear) -> nn.ModuleList:
        return nn.ModuleList([*(layer for layer in hidden if isinstance(layer, nn.Linear)), last])

    return nn.ModuleDict(
        {
            "policy": linear(network.mlp_extractor.policy_net, network.action_net),
            "value": linear(network.mlp_extractor.value_net, network.value_net),
        }
    )
