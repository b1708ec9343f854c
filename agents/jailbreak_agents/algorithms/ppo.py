"""Masked PPO (Schulman et al., 2017), with one network in every seat.

It acts as `Learner` does, by sampling the network's policy. Advantages are GAE along each seat's
own decisions, and the loss is the clipped objective with a value term and an entropy bonus.
"""

from typing import TYPE_CHECKING, Annotated

import numpy as np

from jailbreak_agents.algorithms.learner import Learner
from jailbreak_agents.algorithms.settings import about

if TYPE_CHECKING:
    from torch import Tensor

    from jailbreak_agents.algorithms.rollout import Minibatch, Rollout


class PPO(Learner):
    """The default algorithm. It learns a policy, and a value of each decision.

    Pass it, or a subclass, to `selfplay` as `algorithm`. `Learner` explains its arguments, its
    attributes and the hooks that a subclass may override.
    """

    class Settings(Learner.Settings, frozen=True):
        """Those of every algorithm, and PPO's own."""

        clip: Annotated[float, about("PPO's clipping range.", 0, 100)] = 0.2
        entropy: Annotated[float, about("Weight of PPO's entropy bonus at first.", 0, 100)] = 0.05
        final_entropy: Annotated[float, about("That weight at the end.", 0, 100)] = 0.01
        skip_forced: Annotated[bool, about("PPO learns only from decisions with a choice.")] = True

    settings: Settings

    def estimate(self, rollout: "Rollout") -> tuple[np.ndarray, np.ndarray]:
        """Estimate advantages by GAE. `skip_forced` leaves out decisions with one legal move.

        Args:
            rollout: The decisions that have just been played.

        Returns:
            Each decision's advantage, and whether to learn from it. Both are `[steps, games]`.
        """
        advantages, usable = rollout.advantages(self.settings.gae_lambda)
        if self.settings.skip_forced:
            usable &= rollout.move_counts > 1
        return advantages, usable

    def loss(self, batch: "Minibatch") -> "Tensor":
        """The clipped objective and the values' squared error, less the entropy bonus.

        Args:
            batch: The decisions of one gradient step, as for `Learner.loss`.

        Returns:
            The one number to minimise.
        """
        settings = self.settings
        # One entry for each legal move. That spares the 166 or so illegal ones of each decision.
        log_probs, values = self.network.move_log_probs(batch.inputs)

        log_ratio = log_probs.index_select(0, batch.moves) - batch.log_probs
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        advantages = batch.advantages - batch.advantages.mean()
        advantages = advantages / (batch.advantages.std(correction=0) + 1e-8)
        policy_loss = -(ratio * advantages).minimum(clipped * advantages).mean()

        # With a critic there are two columns of values, and each is fitted to the returns.
        value_loss = (values - batch.returns[:, None]).square().mean(dim=0).sum()
        entropy = -(log_probs.exp() * log_probs).sum() / len(values)

        self.record(
            policy_loss=policy_loss,
            value_loss=value_loss,
            entropy=entropy,
            approx_kl=(ratio - 1 - log_ratio).mean(),
        )
        entropy_weight = self.schedule(settings.entropy, settings.final_entropy)
        return policy_loss + value_loss - entropy_weight * entropy
