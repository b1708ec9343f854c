"""`MovePolicy`: the network of `jailbreak selfplay`, as a policy for MaskablePPO."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import Tensor
from torch.distributions import Categorical

from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import NO_HISTORY, Design, input_arrays
from jailbreak_agents.networks.modules import ILLEGAL, Network, PolicyNetwork, as_inputs, spread
from jailbreak_agents.networks.optimizer import Optimizer
from jailbreak_agents.networks.sb3_model import game_of, is_unchanged
from jailbreak_env.support.errors import brief

MUON_RATE = 10  # as a multiple of the model's learning rate


class MovePolicy(MaskableActorCriticPolicy):
    """Scores each legal move by the hand that it leaves: `MaskablePPO(MovePolicy, env)`.

    Among `policy_kwargs`, `net_arch` lists the widths of the layers that policy and value share.
    Muon trains those, and Adam the rest, unless an `optimizer_class` is given.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Any,
        net_arch: Sequence[int] = (128, 128),
        optimizer_class: Any = None,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if not (isinstance(net_arch, list | tuple) and net_arch):
            raise ValueError(f"net_arch must list widths, as [128, 128], not {brief(net_arch)}")
        optimizer = {"optimizer_class": optimizer_class, "optimizer_kwargs": optimizer_kwargs}
        super().__init__(observation_space, action_space, lr_schedule, list(net_arch), **optimizer)

    def _build(self, lr_schedule: Any) -> None:
        self.spec, history = game_of(self.observation_space, self.action_space)
        self.design = Design("lookahead", mirror=True, history=history)
        if not has_features(self.spec):
            raise ValueError(f'{self.spec.title} has no move features: use "MlpPolicy"')
        self.network = PolicyNetwork(self.spec, self.design, self.net_arch)
        settings = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        if self.optimizer_class:
            self.optimizer = self.optimizer_class(self.parameters(), **settings)
        else:
            self.optimizer = MuonAndAdam(self.network, **settings)

    def forward(self, obs: Any, deterministic: bool = False, action_masks: Any = None) -> Any:
        logits, values = self._outputs(obs, action_masks)
        choice = Categorical(logits=logits, validate_args=False)
        actions = logits.argmax(dim=1) if deterministic else choice.sample()
        return actions, values, choice.log_prob(actions)

    def evaluate_actions(self, obs: Any, actions: Tensor, action_masks: Any = None) -> Any:
        logits, values = self._outputs(obs, action_masks)
        choice = Categorical(logits=logits, validate_args=False)
        return values, choice.log_prob(actions), choice.entropy()

    def get_distribution(self, obs: Any, action_masks: Any = None) -> Any:
        return self.action_dist.proba_distribution(self._outputs(obs, action_masks)[0])

    def predict_values(self, obs: Any) -> Tensor:
        count = len(obs["observation"] if self.design.history else obs)
        return self._outputs(obs, np.zeros((count, self.spec.num_actions), bool))[1]

    def _outputs(self, obs: Any, masks: Any) -> tuple[Tensor, Tensor]:
        """`[n, actions]` masked logits and `[n, 1]` values."""
        if masks is None:
            raise ValueError(
                "MovePolicy scores the legal moves, so it needs action_masks: pass them to "
                "predict, and evaluate with sb3-contrib's MaskableEvalCallback or evaluate_policy"
            )
        history = obs["history"].cpu().float().numpy() if self.design.history else NO_HISTORY
        seen = (obs["observation"] if self.design.history else obs).cpu().float().numpy()
        if not is_unchanged(self.spec, seen):  # the compiled features check no bounds
            raise ValueError(
                "MovePolicy reads the cards from the observation, which something has changed. "
                "Remove the wrapper that does so, or give VecNormalize norm_obs=False"
            )
        shape = len(seen), self.spec.num_actions
        masks = torch.as_tensor(masks).cpu().numpy().reshape(shape) != 0
        arrays, moves = input_arrays(self.design, seen, masks.view(np.int8), history)
        inputs = as_inputs(arrays, self.device)
        logits, values = self.network.score_moves(inputs)
        # The network saw some hands in the mirror, and the game knows their moves by other ids.
        inputs["move_actions"] = torch.as_tensor(moves.actions, device=self.device)
        return spread(logits, inputs, *shape, ILLEGAL), values

    def _get_constructor_parameters(self) -> dict[str, Any]:
        taken = inspect.signature(MovePolicy).parameters
        return {k: v for k, v in super()._get_constructor_parameters().items() if k in taken}


class MuonAndAdam:
    """Our optimizer, with what Stable-Baselines3 asks of one of torch's."""

    def __init__(self, network: Network, lr: float) -> None:
        self._network, self.param_groups = network, [{"lr": lr}]

    @functools.cached_property
    def inner(self) -> Optimizer:
        """Made late, since a policy is moved to its device only after it is built."""
        return Optimizer(self._network, self._network.hidden_matrices())

    def zero_grad(self) -> None:
        self._network.zero_grad()

    def step(self) -> None:
        rate = self.param_groups[0]["lr"]
        self.inner.set_rates(adam=rate, muon=MUON_RATE * rate)
        self.inner.step()

    def state_dict(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(array) for name, array in self.inner.state().items()}

    def load_state_dict(self, state: dict[str, Tensor], strict: bool = True) -> None:
        self.inner.set_state({name: tensor.cpu().numpy() for name, tensor in state.items()})
