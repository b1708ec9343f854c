"""TD(λ) on afterstates. See Sutton and Barto, "Reinforcement Learning", sections 6.8 and 12.1.

There is no policy to learn. The network values what each legal move would leave, the mover picks
by those values, and the value of the move that was made is fitted to its λ-return. Each round is
an episode of its own.
"""

from typing import TYPE_CHECKING, Annotated

import numpy as np

from jailbreak_agents.algorithms.learner import Choices, Learner, check_finite
from jailbreak_agents.algorithms.settings import Widths, about
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import REWARD_SCALE, Design
from jailbreak_agents.networks.policy import NetworkPolicy

if TYPE_CHECKING:
    from torch import Tensor

    from jailbreak_agents.algorithms.rollout import Minibatch
    from jailbreak_agents.networks.modules import Inputs


class TD(Learner):
    """Its network's scores are the moves' values, and a decision's value is that of its best."""

    class Settings(Learner.Settings, frozen=True):
        algorithm: str = "td"
        rollout: int = 64
        layers: Widths = (128,)
        move_layers: Widths = (256, 64, 64)
        learning_rate: float = 1e-3
        gae_lambda: float = 0.5
        temperature: Annotated[float, about("TD's exploration in points, at first.", 1e-3, 100)] = (
            0.2
        )
        final_temperature: Annotated[float, about("That temperature at the end.", 1e-3, 100)] = 0.05

        def __post_init__(self) -> None:
            super().__post_init__()
            if not has_features(self.spec):
                raise ValueError(f"{self.spec.title} has no afterstates for td: use ppo")

        def design(self) -> Design:
            if self.critic_sees_hands or not self.move_features or not self.move_layers:
                raise ValueError(
                    "td needs move_features and move_layers, and has no critic_sees_hands"
                )
            return Design("afterstates", self.mirror, history=self.history)

    weight_decay = 0.03
    max_grad_norm = None
    _compiled: NetworkPolicy | None = None

    def collect(self) -> None:
        design = self.games.design
        if not design.module:
            # The loss below reads one move of each decision, so the others need not be kept.
            self.rollout.keeps_all_moves = type(self).loss is not TD.loss
            if self.rollout.device.type == "cpu":  # where our kernels are faster than torch
                weights = self.network.weights()
                check_finite("a weight", *weights.values())
                self._compiled = NetworkPolicy(self.settings.spec, design, weights)
        super().collect()

    def act(self, inputs: "Inputs") -> Choices:
        """Explore by a softmax of the moves' values."""
        if self._compiled is None:
            values = self.network.score_moves(inputs)[0].cpu().numpy()
        else:
            values = self._compiled.move_values({name: x.numpy() for name, x in inputs.items()})
        points = self.schedule(self.settings.temperature, self.settings.final_temperature)
        temperature = np.float32(points * abs(self.settings.spec.point_value))
        picks, actions = self.sample(values / temperature, inputs)
        # Bootstrapping from the best move keeps the cost of exploring out of the returns.
        best = np.maximum.reduceat(values, inputs["move_starts"].cpu().numpy()[:-1])
        return Choices(actions, values[picks], bootstraps=best)

    def loss(self, batch: "Minibatch") -> "Tensor":
        values = self.network.score_moves(batch.inputs)[0].index_select(0, batch.moves)
        return ((values - batch.returns) / REWARD_SCALE).square().mean()
