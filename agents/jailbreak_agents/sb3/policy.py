"""`MovePolicy`: the network of `jailbreak selfplay`, as a policy for MaskablePPO.

Stored zips name this module.
"""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableDistribution
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor
from torch.distributions import Categorical

from jailbreak_agents.algorithms.learner import DivergedError
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import ILLEGAL, NO_HISTORY, Design, input_arrays
from jailbreak_agents.networks.modules import PolicyNetwork, as_inputs, spread
from jailbreak_agents.networks.sb3_model import game_of, is_unchanged
from jailbreak_agents.sb3.optimizer import MuonAndAdam
from jailbreak_env.one_am.actions import GROUPS
from jailbreak_env.one_am.state import LEADER
from jailbreak_env.support.errors import brief

Observations = Tensor | dict[str, Tensor]  # a dict if the environment has a history
Masks = np.ndarray | Tensor | None

LONG_ROLLOUT = 1 << 17  # decisions; SB3's default of 2,048 steps gives 256 games four times that
# For each action that plays a group, how many cards of each value it lays.
_CARDS_PLAYED = np.array([np.bincount(group, minlength=LEADER + 1)[1:] for group in GROUPS])


class MovePolicy(MaskableActorCriticPolicy):
    """A policy that scores each legal move by the hand it leaves: `MaskablePPO(MovePolicy, env)`.

    It reads the cards from the observation, so no wrapper may change that. MaskablePPO gives it
    the first three arguments, and you give the others in `policy_kwargs`.

    Args:
        observation_space: That of 1 A.M. Jailbreak, with or without a history.
        action_space: The game's 176 actions.
        lr_schedule: The learning rate, as a function of the share of training that is left.
        net_arch: The widths of the hidden layers, which the policy and the value share.
        optimizer_class: An optimizer such as `torch.optim.AdamW`. By default Adam is used, with
            Muon for the hidden layers if a minibatch has 512 decisions or more.
        optimizer_kwargs: Arguments for `optimizer_class`, such as `weight_decay`.
    """

    net_arch: list[int]

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        net_arch: Sequence[int] = (128, 128),
        optimizer_class: type[torch.optim.Optimizer] | None = None,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if not (isinstance(net_arch, list | tuple) and net_arch):
            raise ValueError(f"net_arch must list widths, as [128, 128], not {brief(net_arch)}")
        if optimizer_class is None and set(optimizer_kwargs or ()) - {"lr"}:
            raise ValueError(
                f"MovePolicy's own optimizer cannot take {brief(optimizer_kwargs)}. Give an "
                "optimizer_class too, such as torch.optim.AdamW"
            )
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            list(net_arch),
            optimizer_class=optimizer_class,  # type: ignore[arg-type]
            optimizer_kwargs=optimizer_kwargs,
        )
        self._decisions_since_update = 0

    def _build(self, lr_schedule: Schedule) -> None:
        self.spec, history = game_of(self.observation_space, self.action_space)
        if not has_features(self.spec):
            raise ValueError(f'{self.spec.title} has no move features: use "MlpPolicy"')
        self.design = Design("lookahead", mirror=True, history=history)
        self.network = PolicyNetwork(self.spec, self.design, self.net_arch)
        settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        if self.optimizer_class is None:
            self.optimizer = MuonAndAdam(self.network, **settings)
        else:
            self.optimizer = self.optimizer_class(self.parameters(), **settings)

    def forward(
        self, obs: Observations, deterministic: bool = False, action_masks: Masks = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Choose the actions of one step of a rollout.

        Args:
            obs: `[n, 200]` observations, or a dict that also has `[n, events, 40]` histories.
            deterministic: Whether to take the likeliest action instead of sampling one.
            action_masks: `[n, 176]`, true for the legal actions. It is required.

        Returns:
            The `[n]` actions, the `[n, 1]` values, and the actions' `[n]` log probabilities.
        """
        logits, values = self._logits_and_values(obs, action_masks)
        distribution = Categorical(logits=logits, validate_args=False)
        actions = logits.argmax(dim=1) if deterministic else distribution.sample()
        self._count_decisions(len(actions))
        return actions, values, distribution.log_prob(actions)

    def evaluate_actions(
        self, obs: Observations, actions: Tensor, action_masks: Masks = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Score a minibatch for an update.

        Args:
            obs: As for `forward`.
            actions: The `[n]` actions that were taken.
            action_masks: As for `forward`.

        Returns:
            The `[n, 1]` values, the actions' `[n]` log probabilities, and the `[n]` entropies.
        """
        self._decisions_since_update = 0
        if isinstance(self.optimizer, MuonAndAdam):
            self.optimizer.batch_size = len(actions)
        logits, values = self._logits_and_values(obs, action_masks)
        distribution = Categorical(logits=logits, validate_args=False)
        log_probs = distribution.log_prob(actions)
        for output in (values, log_probs):
            if output.requires_grad:
                output.register_hook(_check_gradient)
        return values, log_probs, distribution.entropy()

    def get_distribution(
        self, obs: Observations, action_masks: Masks = None
    ) -> MaskableDistribution:
        """Returns the distribution of actions, for `obs` and `action_masks` as in `forward`."""
        logits, _ = self._logits_and_values(obs, action_masks)
        return self.action_dist.proba_distribution(logits)

    def predict_values(self, obs: Observations) -> Tensor:
        """Returns the `[n, 1]` values, for `obs` as `forward` takes it."""
        count = len(obs["observation"] if isinstance(obs, dict) else obs)
        no_moves = np.zeros((count, self.spec.num_actions), bool)
        return self._logits_and_values(obs, no_moves)[1]

    def _logits_and_values(self, obs: Observations, action_masks: Masks) -> tuple[Tensor, Tensor]:
        """`[n, actions]` masked logits and `[n, 1]` values."""
        if action_masks is None:
            raise ValueError(
                "MovePolicy scores the legal moves, so it needs action_masks: pass them to "
                "predict, and evaluate with sb3-contrib's MaskableEvalCallback or evaluate_policy"
            )
        parts = obs if isinstance(obs, dict) else {"observation": obs}
        given = {name: part.cpu().float().numpy() for name, part in parts.items()}
        observations = given["observation"]
        histories = given.get("history", NO_HISTORY)
        shape = (len(observations), self.spec.num_actions)
        masks = torch.as_tensor(action_masks).cpu().numpy().reshape(shape) != 0
        self._check_inputs(observations, masks)

        arrays, moves = input_arrays(self.design, observations, masks.view(np.int8), histories)
        inputs = as_inputs(arrays, self.device)
        logits, values = self.network.score_moves(inputs)
        if not logits.detach().sum().isfinite():
            raise DivergedError("the network's output")
        # The network saw some hands mirrored, and the game knows their moves by other ids.
        inputs["move_actions"] = torch.as_tensor(moves.actions, device=self.device)
        return spread(logits, inputs, *shape, ILLEGAL), values

    def _check_inputs(self, observations: np.ndarray, masks: np.ndarray) -> None:
        """The compiled features trust their inputs, and check no bounds."""
        if not is_unchanged(self.spec, observations):
            raise ValueError(
                "MovePolicy reads the cards from the observation, which something has changed. "
                "Remove the wrapper that does so, or give VecNormalize norm_obs=False"
            )
        rows, plays = masks[:, : len(GROUPS)].nonzero()
        hands = 4 * observations[rows, self.spec.observation.slices["hand"]]
        missing_cards = np.maximum(_CARDS_PLAYED[plays] - hands[:, :LEADER], 0).sum(axis=1)
        if (missing_cards > hands[:, LEADER]).any():
            raise ValueError("action_masks allow a play of cards that the observed hand lacks")

    def _count_decisions(self, count: int) -> None:
        before = self._decisions_since_update
        self._decisions_since_update += count
        if before <= LONG_ROLLOUT < self._decisions_since_update:
            warnings.warn(
                f"no update in {LONG_ROLLOUT:,} decisions. With many games, MaskablePPO learns far "
                "sooner given n_steps=32, batch_size=1024, n_epochs=2, learning_rate=2e-3",
                stacklevel=1,
            )

    def _get_constructor_parameters(self) -> dict[str, Any]:
        ours = inspect.signature(MovePolicy).parameters
        inherited = super()._get_constructor_parameters()
        return {name: value for name, value in inherited.items() if name in ours}


def _check_gradient(gradient: Tensor | None) -> None:
    """Stop an update before it turns the weights into NaN."""
    if gradient is None or gradient.sum().isfinite():
        return
    if len(gradient) == 1:
        raise ValueError(
            "a minibatch of one decision makes MaskablePPO's loss NaN. Choose a batch_size that "
            "divides n_steps times the number of games"
        )
    raise DivergedError("the loss")
