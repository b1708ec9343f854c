"""The loop of every algorithm: `act` for a rollout, `estimate` returns, and descend the `loss`."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from jailbreak_agents.algorithms.choices import Choices, check_choices
from jailbreak_agents.algorithms.learner_settings import LearnerSettings
from jailbreak_agents.networks.inputs import pick_moves
from jailbreak_env.support.errors import brief

if TYPE_CHECKING:  # these import torch
    from torch import Tensor, nn

    from jailbreak_agents.algorithms.games import Decisions, TrainingGames
    from jailbreak_agents.algorithms.ranks import Ranks
    from jailbreak_agents.algorithms.rollout import Minibatch, Rollout
    from jailbreak_agents.networks.modules import Inputs, Network
    from jailbreak_agents.networks.optimizer import Optimizer

FINAL_MUON_SHARE = 0.02  # of its rate at the start
# The settings that shape the default network alone, and those that shape any network.
DEFAULT_NETWORK_SETTINGS = ("layers", "move_layers", "critic_sees_hands")
NETWORK_SETTINGS = (*DEFAULT_NETWORK_SETTINGS, "move_features", "mirror", "history")


class Learner:
    """The base of `PPO`, `TD` and your own algorithms. A subclass writes at least `loss`.

    `selfplay` builds it, calls `setup`, and then calls `learn` until the budget is spent. The
    arguments become attributes of the same names. A checkpoint also holds the attributes that you
    add, unless their names begin with an underscore.

    Args:
        settings: The run's settings, of this class's own `Settings`.
        network: `network(inputs)` gives `[n, actions]` scores, in which illegal moves are masked,
            and `[n]` values.
        optimizer: Muon and Adam, over all the network's parameters.
        games: The games that are learned from.
        rollout: The memory of the decisions between two updates.
        ranks: The processes of the run, among which gradients are averaged.
        rng: Draws the moves and shuffles the minibatches.

    Attributes:
        progress: The share of the budget that is spent, from 0 to 1.
        weight_decay: Of the matrices that Muon trains. A subclass may set this and the next.
        max_grad_norm: The norm to which the gradient is clipped, or None.
    """

    class Settings(LearnerSettings, frozen=True):
        """Subclass this in your algorithm, to add settings or to change their defaults."""

    weight_decay = 0.0
    max_grad_norm: float | None = 1.0

    def __init__(
        self,
        settings: Settings,
        network: "Network",
        optimizer: "Optimizer",
        games: "TrainingGames",
        rollout: "Rollout",
        ranks: "Ranks",
        rng: np.random.Generator,
    ) -> None:
        self.settings = settings
        self.network = network
        self.optimizer = optimizer
        self.games = games
        self.rollout = rollout
        self.ranks = ranks
        self.rng = rng
        self.progress = 0.0
        self._recorded: dict[str, list[Tensor | float]] = defaultdict(list)

    @property
    def module(self) -> "nn.Module":
        """Your own network as you wrote it, with all its methods. Without one, the default."""
        return self.network.stored

    # The hooks that a subclass overrides.

    def setup(self) -> None:
        """Make the algorithm's own attributes. A resumed run then restores them."""

    def act(self, inputs: "Inputs") -> Choices:
        """Choose a move in each game. By default, sample from the softmax of the network's scores.

        Args:
            inputs: What the network reads, for one decision of each game.

        Returns:
            The actions and the values, each `[games]`.
        """
        log_probs, values = self.network.move_log_probs(inputs)
        move_log_probs = log_probs.cpu().numpy()
        picks, actions = self.sample(move_log_probs, inputs)
        baselines = values[:, -1].cpu().numpy()  # the critic's, if there is one
        return Choices(actions, baselines, move_log_probs[picks])

    def estimate(self, rollout: "Rollout") -> tuple[np.ndarray, np.ndarray]:
        """Estimate advantages. By default, by GAE along each seat's own decisions.

        Args:
            rollout: The decisions that have just been played.

        Returns:
            Each decision's advantage, and whether to learn from it. Both are `[steps, games]`.
        """
        return rollout.advantages(self.settings.gae_lambda)

    def loss(self, batch: "Minibatch") -> "Tensor":
        """Compute the loss of one gradient step.

        Args:
            batch: Some decisions of the rollout. It has their `inputs`, and `[n]` tensors of
                `actions`, `log_probs`, `values`, `advantages` and `returns`. With
                `full_state=True` it also has their true `state`.

        Returns:
            The one number to minimise.
        """
        raise NotImplementedError

    def after_update(self) -> None:
        """Called once a rollout's gradient steps are taken."""

    # The loop.

    def learn(self) -> dict[str, float]:
        """Play one rollout, and take its gradient steps.

        Returns:
            The mean of each number that was given to `record`, by its name.
        """
        settings = self.settings
        self.optimizer.set_rates(
            adam=self.schedule(settings.learning_rate, settings.final_learning_rate),
            muon=self.schedule(1, FINAL_MUON_SHARE) * settings.muon_rate,
        )
        self.collect()
        advantages, usable = self.estimate(self.rollout)
        self.update(self.rollout.minibatches(advantages, self._shuffled_groups(usable)))

        check_finite(self._describe_loss(), float(sum(self._recorded.get("loss", []))))
        self.after_update()

        means = {name: float(sum(values) / len(values)) for name, values in self._recorded.items()}
        self._recorded.clear()
        return means

    def collect(self) -> None:
        """Fill the rollout by playing."""
        with self.network.playing():
            for step in range(self.rollout.steps):
                decisions = self._observe()
                choices = check_choices(self.act(decisions.inputs), self.rollout.games)
                check_finite("the network's output", choices.values, choices.bootstraps)
                actions = self.rollout.store(step, decisions, choices)
                self.rollout.store_feedback(step, self.games.step(actions))

    def update(self, minibatches: Iterable["Minibatch"]) -> None:
        """Take the gradient steps. Nothing here waits for the device.

        Args:
            minibatches: One for each step.
        """
        self.network.train()
        for batch in minibatches:
            self.network.zero_grad()
            # One decision has no spread to normalise by. Other ranks still await our gradients.
            if len(batch.actions) > 1:
                self._backpropagate(batch)
            self.ranks.average_gradients(self.network)
            self.optimizer.step()

    # What the hooks may call.

    def schedule(self, first: float, last: float) -> float:
        """Anneal a number linearly over the run.

        Args:
            first: Its value at the start.
            last: Its value when the budget is spent.

        Returns:
            Its value now.
        """
        return first + (last - first) * self.progress

    def record(self, **values: "Tensor | float") -> None:
        """Log numbers to TensorBoard, as their means over an update.

        Args:
            **values: Each is one number, and is shown as `train/NAME`.
        """
        for name, value in values.items():
            self._recorded[name].append(value.detach() if hasattr(value, "detach") else value)

    def sample(self, logits: np.ndarray, inputs: "Inputs") -> tuple[np.ndarray, np.ndarray]:
        """Draw a move for each decision, by the softmax of its legal moves' logits.

        Args:
            logits: `[moves]`, one for each entry of `inputs["move_actions"]`.
            inputs: Those of the `n` decisions.

        Returns:
            The places of the drawn moves in `logits`, and their actions. Both are `[n]`.
        """
        check_finite("the network's output", logits)
        starts = inputs["move_starts"].cpu().numpy()
        actions = inputs["move_actions"].cpu().numpy()
        picks = pick_moves(logits, starts, self.rng.random(len(starts) - 1))
        return picks, actions[picks]

    def _observe(self) -> "Decisions":
        decisions = self.games.observe()
        if self.settings.critic_sees_hands and decisions.state is not None:
            # Only the default network's critic reads them, and it has no part in choosing a move.
            spec = self.settings.spec
            hidden = decisions.state[:, spec.observation.size :]
            decisions.inputs["hands"] = hidden[:, spec.hidden.slices["hands"]]
        return decisions

    def _shuffled_groups(self, usable: np.ndarray) -> list[np.ndarray]:
        """The decisions of each gradient step. Every rank takes as many, whatever it could use."""
        steps_in_epoch = max(usable.size // self.settings.batch_size, 1)
        groups = []
        for _ in range(self.settings.epochs):
            shuffled = self.rng.permutation(np.flatnonzero(usable))
            groups += np.array_split(shuffled, steps_in_epoch)
        return groups

    def _backpropagate(self, batch: "Minibatch") -> None:
        loss = self.loss(batch)
        if not getattr(loss, "requires_grad", False) or loss.numel() != 1:
            raise ValueError(
                f"{self._describe_loss()} must be one number that depends on the network's "
                f"outputs, not {brief(loss)}"
            )
        (loss + self.network.take_distillation_loss()).backward()
        self.record(loss=loss)

    def _describe_loss(self) -> str:
        """For an error message. A user's own loss is given with its file and line."""
        code = getattr(self.loss, "__code__", None)
        if code is None or self.loss.__module__.startswith(__package__):
            return "the loss"
        return f"the loss of {type(self).__name__} ({code.co_filename}, line {code.co_firstlineno})"


class DivergedError(ValueError):
    """Training has left the finite numbers, so the weights in memory must not be saved.

    Args:
        what: The quantity that is not finite, such as "the loss".
    """

    def __init__(self, what: str) -> None:
        super().__init__(
            f"training diverged: {what} is not finite (NaN or infinite). A lower learning rate "
            "may help. The last good checkpoint, if any, is kept"
        )


def check_finite(what: str, *arrays: ArrayLike) -> None:
    """Raise `DivergedError(what)` if any of the arrays holds NaN or an infinity."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise DivergedError(what)
