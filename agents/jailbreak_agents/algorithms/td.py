"""TD(λ) on afterstates. See Sutton and Barto, "Reinforcement Learning", sections 6.8 and 12.1.

There is no policy to learn. The network values what each legal move would leave, the mover picks
by those values, and the value of the move that was made is fitted to its λ-return. Each round is
an episode of its own.
"""

from typing import TYPE_CHECKING, Annotated

import numpy as np

from jailbreak_agents.algorithms.choices import Choices
from jailbreak_agents.algorithms.learner import Learner, check_finite
from jailbreak_agents.algorithms.settings import Widths, about
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import REWARD_SCALE, Design
from jailbreak_agents.networks.trained import NetworkPolicy

if TYPE_CHECKING:
    from torch import Tensor

    from jailbreak_agents.algorithms.rollout import Minibatch
    from jailbreak_agents.networks.modules import Inputs


class TD(Learner):
    """Learns what each move is worth. A decision is worth as much as its best move.

    Pass it, or a subclass, to `selfplay` as `algorithm`. `Learner` explains its arguments, its
    attributes and the hooks that a subclass may override.
    """

    class Settings(Learner.Settings, frozen=True):
        """Those of every algorithm, some with other defaults, and TD's own."""

        algorithm: str = "td"
        rollout: int = 64
        layers: Widths = (128,)
        move_layers: Widths = (256, 64, 64)
        learning_rate: float = 1e-3
        gae_lambda: float = 0.5
        temperature: Annotated[float, about("TD's exploration at first, in points.", 1e-3, 100)] = (
            0.2
        )
        final_temperature: Annotated[float, about("That temperature at the end.", 1e-3, 100)] = 0.05

        def __post_init__(self) -> None:
            super().__post_init__()
            if not has_features(self.spec):
                raise ValueError(f"{self.spec.title} has no afterstates for td: use ppo")
            if self.has_own_reward:
                raise ValueError(
                    "td values each round alone, and in points, so it cannot learn from a reward "
                    "function: use ppo"
                )

        def design(self) -> Design:
            """What a new default network reads."""
            if self.critic_sees_hands or not self.move_features or not self.move_layers:
                raise ValueError(
                    "td needs move_features and move_layers, and has no critic_sees_hands"
                )
            return Design("afterstates", self.mirror, history=self.history)

    settings: Settings
    weight_decay = 0.03
    max_grad_norm = None
    _compiled: NetworkPolicy | None = None  # the network in our kernels, for this rollout

    def collect(self) -> None:
        """Fill the rollout by playing, with two shortcuts for the default network."""
        design = self.games.design
        if not design.module:
            # The loss below reads only the move that was made. A subclass's may read them all.
            self.rollout.keeps_all_moves = type(self).loss is not TD.loss
            if self.rollout.device.type == "cpu":  # where our kernels are faster than torch
                weights = self.network.weights()
                check_finite("a weight", *weights.values())
                self._compiled = NetworkPolicy(self.settings.spec, design, weights)
        super().collect()

    def act(self, inputs: "Inputs") -> Choices:
        """Explore by a softmax of the moves' values.

        Args:
            inputs: What the network reads, for one decision of each game.

        Returns:
            The actions and their values, and as bootstraps the best moves' values: `[games]` each.
        """
        settings = self.settings
        move_values = self._move_values(inputs)
        points = self.schedule(settings.temperature, settings.final_temperature)
        temperature = np.float32(points * abs(settings.spec.point_value))
        picks, actions = self.sample(move_values / temperature, inputs)

        # Bootstrapping from the best move keeps the cost of exploring out of the returns.
        starts = inputs["move_starts"].cpu().numpy()
        best_values = np.maximum.reduceat(move_values, starts[:-1])
        return Choices(actions, move_values[picks], bootstraps=best_values)

    def loss(self, batch: "Minibatch") -> "Tensor":
        """The squared error between the values of the moves that were made and their returns.

        Args:
            batch: The decisions of one gradient step, as for `Learner.loss`.

        Returns:
            The one number to minimise.
        """
        move_values, _ = self.network.score_moves(batch.inputs)
        errors = move_values.index_select(0, batch.moves) - batch.returns
        return (errors / REWARD_SCALE).square().mean()

    def _move_values(self, inputs: "Inputs") -> np.ndarray:
        if self._compiled is not None:
            arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
            return self._compiled.move_values(arrays)
        move_values, _ = self.network.score_moves(inputs)
        return move_values.cpu().numpy()
