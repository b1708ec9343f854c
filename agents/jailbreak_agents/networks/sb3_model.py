"""A Stable-Baselines3 model, or its zip, as a policy."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sb3_contrib import MaskablePPO

from jailbreak_agents.networks.inputs import Design, Moves, list_moves
from jailbreak_agents.networks.modules import weights_of
from jailbreak_agents.networks.policy import TrainedPolicy, weights_digest
from jailbreak_env.engine.spec import GAMES, GameSpec, find_spec
from jailbreak_env.engine.view import Views


class ModelPolicy(TrainedPolicy):
    """A copy of the model's network, on the CPU: further training does not change it."""

    reward = "unknown"  # a model does not keep what its environment paid

    def __init__(self, model: Any, seed: int | None = None) -> None:
        if not isinstance(model, MaskablePPO):
            raise ValueError(
                f"a {type(model).__name__} model knows no action masks. Use MaskablePPO, or give a "
                "function of observation and mask that turns its choice into a legal move"
            )
        spec, history = game_of(model.observation_space, model.action_space)
        # What it saw last in training, which a zip holds too.
        last: Any = model._last_obs
        if last is not None and not is_unchanged(spec, last["observation"] if history else last):
            raise ValueError(
                "this model was trained on observations that a wrapper such as VecNormalize had "
                "changed. Give a function of observation and mask that changes them likewise"
            )
        design = getattr(model.policy, "design", None)  # a MovePolicy has one
        super().__init__(
            spec, design if isinstance(design, Design) else Design(history=history), {}, seed
        )
        # Play needs no optimizer, and torch cannot copy the last distribution of an update.
        unneeded = model.policy.optimizer, getattr(model.policy.action_dist, "distribution", None)
        self.network = copy.deepcopy(model.policy, dict.fromkeys(map(id, unneeded))).cpu().eval()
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
        seen: Any = views.observation
        if self.reads_history:
            seen = {"observation": seen, "history": self._histories(views)}
        network, masks = self.network, views.action_mask
        seen, moves = network.obs_to_tensor(seen)[0], list_moves(masks)
        choice: Any = network.get_distribution(seen, masks.astype(bool)).distribution
        logits = choice.logits.cpu().numpy()[moves.rows, moves.actions]
        return moves, logits, network.predict_values(seen).cpu().numpy()[:, 0]


def read_zip(path: Path) -> MaskablePPO:
    """Unpickles the file: call it only when the user has asked for that."""
    try:
        # With no room for a rollout, which would take a gigabyte at SB3's default length.
        return MaskablePPO.load(path, device="cpu", n_steps=1)
    except Exception as error:
        raise ValueError(f"{path} is truncated, or not a MaskablePPO model: {error}") from error


def game_of(observations: Any, actions: Any) -> tuple[GameSpec, int]:
    """The game that has these spaces, and how many events of history they hold."""
    parts = getattr(observations, "spaces", {"observation": observations})
    shapes = {name: part.shape for name, part in parts.items()}
    events = shapes.get("history", [0])[0]
    for spec in map(find_spec, GAMES):
        ours: dict[str, tuple[int, ...]] = {"observation": (spec.observation.size,)}
        ours |= {"history": (events, spec.history.size)} if events else {}
        if shapes == ours and getattr(actions, "n", None) == spec.num_actions:
            return spec, events
    raise ValueError(
        f"this model is for another game or observation version, or a wrapper has changed the "
        f"spaces: no environment of ours has the observations {shapes} and the actions {actions}"
    )


def is_unchanged(spec: GameSpec, observations: np.ndarray) -> bool:
    """Whether the game could have given these: within bounds, with a 1 for the observer's seat."""
    layout = spec.observation
    within = (observations >= 0) & (observations <= layout.high)
    return bool(within.all() and (observations[:, layout.slices["seated"].start] == 1).all())
