"""`MovePolicy`: the network of `jailbreak selfplay`, as a policy for MaskablePPO."""

import functools
import inspect
import warnings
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
from jailbreak_env.one_am.actions import GROUPS
from jailbreak_env.one_am.state import LEADER
from jailbreak_env.support.errors import brief

MUON_RATE = 10  # as a multiple of the model's learning rate
MUON_BATCH = 512  # with fewer decisions in a minibatch, such as SB3's default of 64, Adam is better
LONG_ROLLOUT = 1 << 17  # decisions; SB3's default of 2,048 steps gives 256 games four times that
_CARDS_PLAYED = np.array([np.bincount(group, minlength=LEADER + 1)[1:] for group in GROUPS])


class MovePolicy(MaskableActorCriticPolicy):
    """Scores each legal move by the hand that it leaves: `MaskablePPO(MovePolicy, env)`.

    Among `policy_kwargs`, `net_arch` lists the widths of the layers that policy and value share.
    Muon trains those if minibatches are large, and Adam all else, unless `optimizer_class` is set.
    """

    net_arch: list[int]
    optimizer: Any
    _decisions = 0  # since the last update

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
        self._decisions += len(actions)
        if self._decisions - len(actions) <= LONG_ROLLOUT < self._decisions:
            warnings.warn(
                f"no update in {LONG_ROLLOUT:,} decisions. With many games, MaskablePPO learns far "
                "sooner given n_steps=32, batch_size=1024, n_epochs=2, learning_rate=2e-3",
                stacklevel=1,
            )
        return actions, values, choice.log_prob(actions)

    def evaluate_actions(self, obs: Any, actions: Tensor, action_masks: Any = None) -> Any:
        self._decisions = 0
        if isinstance(self.optimizer, MuonAndAdam):
            self.optimizer.batch_size = len(actions)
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
        shape = len(seen), self.spec.num_actions
        masks = torch.as_tensor(masks).cpu().numpy().reshape(shape) != 0
        self._check(seen, masks)
        arrays, moves = input_arrays(self.design, seen, masks.view(np.int8), history)
        inputs = as_inputs(arrays, self.device)
        logits, values = self.network.score_moves(inputs)
        # The network saw some hands in the mirror, and the game knows their moves by other ids.
        inputs["move_actions"] = torch.as_tensor(moves.actions, device=self.device)
        return spread(logits, inputs, *shape, ILLEGAL), values

    def _check(self, seen: np.ndarray, masks: np.ndarray) -> None:
        """The compiled features trust their inputs, and check no bounds."""
        if not is_unchanged(self.spec, seen):
            raise ValueError(
                "MovePolicy reads the cards from the observation, which something has changed. "
                "Remove the wrapper that does so, or give VecNormalize norm_obs=False"
            )
        rows, plays = masks[:, : len(GROUPS)].nonzero()
        hands = 4 * seen[rows, self.spec.observation.slices["hand"]]
        lacking = np.maximum(_CARDS_PLAYED[plays] - hands[:, :LEADER], 0).sum(axis=1)
        if (lacking > hands[:, LEADER]).any():
            raise ValueError("action_masks allow a play of cards that the observed hand lacks")

    def _get_constructor_parameters(self) -> dict[str, Any]:
        taken = inspect.signature(MovePolicy).parameters
        return {k: v for k, v in super()._get_constructor_parameters().items() if k in taken}


class MuonAndAdam:
    """Our optimizer, with what Stable-Baselines3 asks of one of torch's."""

    def __init__(self, network: Network, lr: float) -> None:
        self._network, self.param_groups, self.batch_size = network, [{"lr": lr}], 0

    @functools.cached_property
    def _by_batch(self) -> dict[str, Optimizer]:
        """Made late, since a policy is moved to its device only after it is built."""
        matrices = self._network.hidden_matrices()
        return {"small": Optimizer(self._network, []), "large": Optimizer(self._network, matrices)}

    def zero_grad(self) -> None:
        self._network.zero_grad()

    def step(self) -> None:
        rate = self.param_groups[0]["lr"]
        optimizer = self._by_batch["small" if self.batch_size < MUON_BATCH else "large"]
        optimizer.set_rates(adam=rate, muon=MUON_RATE * rate)
        optimizer.step()

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{size}/{name}": torch.from_numpy(array)
            for size, optimizer in self._by_batch.items()
            for name, array in optimizer.state().items()
        }

    def load_state_dict(self, state: dict[str, Any], strict: bool = True) -> None:
        arrays = {name: torch.as_tensor(each).cpu().numpy() for name, each in state.items()}
        for size, optimizer in self._by_batch.items():
            own = [name for name in arrays if name.startswith(f"{size}/")]
            optimizer.set_state({name.removeprefix(f"{size}/"): arrays[name] for name in own})
