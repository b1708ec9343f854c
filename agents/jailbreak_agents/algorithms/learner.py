"""The loop of every algorithm: `act` for a rollout, `estimate` returns, and descend the `loss`."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np

from jailbreak_agents.algorithms.settings import Settings, Widths, about
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import Design, pick_moves
from jailbreak_env.engine.log import LONGEST_WINDOW
from jailbreak_env.support.errors import brief, users_code

if TYPE_CHECKING:
    from torch import Tensor

    from jailbreak_agents.algorithms.games import TrainingGames
    from jailbreak_agents.algorithms.ranks import Ranks
    from jailbreak_agents.algorithms.rollout import Minibatch, Rollout
    from jailbreak_agents.networks.modules import Inputs, Network
    from jailbreak_agents.networks.optimizer import Optimizer

FINAL_MUON_SHARE = 0.02  # of its rate at the start
MOST_EVENTS = 1 << 25  # of history in a rollout: about 5 GB
# The settings that shape a network: the default one alone, and any.
OUR_SHAPE = ("layers", "move_layers", "critic_sees_hands")
SHAPE = (*OUR_SHAPE, "move_features", "mirror", "history")


class Choices(NamedTuple):
    """What `act` decides: tensors or arrays, with one entry for each game."""

    actions: Any  # as the network's outputs number them
    values: Any  # the baseline of each decision's advantage
    log_probs: Any = None  # of those actions; by default 0
    bootstraps: Any = None  # what the decision is worth to those before it; by default its value


class Learner:
    """The base of `PPO`, `TD` and your own algorithms. A subclass writes at least `loss`.

    `network(inputs)` gives `[n, actions]` scores, with illegal moves masked, and `[n]` values.
    A checkpoint holds each attribute that is a module, an optimizer, a tensor, an array or a
    number, unless its name begins with an underscore.
    """

    class Settings(Settings, frozen=True):
        algorithm: Annotated[str, about("'ppo', 'td', or your own class as module:attr.")] = "ppo"
        final_learning_rate: Annotated[float, about("Adam's step size at the end.", 0, 1)] = 2e-5
        muon_rate: Annotated[
            float, about("Muon's step size for the hidden layers; with 0, Adam trains all.", 0, 1)
        ] = 0.02
        move_features: Annotated[bool, about("Score each move by what it leaves in hand.")] = True
        move_layers: Annotated[Widths, about("Do so with such layers, not a dot product.")] = ()
        mirror: Annotated[bool, about("Use the symmetry of the values.")] = True
        critic_sees_hands: Annotated[bool, about("Show the critic the other hands.")] = False
        history: Annotated[int, about("Latest events shown to the network.", 0, LONGEST_WINDOW)] = 0
        warm_start: Annotated[str, about("Start from this self-play network and its shape.")] = ""

        def __post_init__(self) -> None:
            super().__post_init__()
            if self.games < len(self.players):
                raise ValueError("games must be at least the number of table sizes in players")
            if self.games * self.rollout * self.history > MOST_EVENTS:
                raise ValueError(
                    f"games times rollout times history must be at most {MOST_EVENTS:,}"
                )

        def design(self) -> Design:
            offered = has_features(self.spec)
            features = "plain" if self.move_layers else "lookahead"
            features = features if offered and self.move_features else ""
            return Design(features, offered and self.mirror, history=self.history)

    weight_decay = 0.0  # of the matrices that Muon trains
    max_grad_norm: float | None = 1.0

    def __init__(
        self,
        settings: Any,
        network: "Network",
        optimizer: "Optimizer",
        games: "TrainingGames",
        rollout: "Rollout",
        ranks: "Ranks",
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.network, self.optimizer = settings, network, optimizer
        self.games, self.rollout, self.ranks, self.rng = games, rollout, ranks, rng
        self.progress = 0.0  # the share of the budget that is spent
        self._recorded: dict[str, list[Any]] = defaultdict(list)

    def setup(self) -> None:
        """Make the algorithm's own attributes. A resumed run then restores them."""

    def act(self, inputs: "Inputs") -> Choices:
        """Choose a move in each game. This samples from the softmax of the network's scores."""
        log_probs, values = (each.cpu().numpy() for each in self.network.move_log_probs(inputs))
        picks, actions = self.sample(log_probs, inputs)
        return Choices(actions, values[:, -1], log_probs[picks])  # the best informed of its values

    def estimate(self, rollout: "Rollout") -> tuple[np.ndarray, np.ndarray]:
        """Each decision's advantage, and whether to learn from it, as `[steps, games]`."""
        return rollout.advantages(self.settings.gae_lambda)

    def loss(self, batch: "Minibatch") -> "Tensor":
        """The number to minimise for one minibatch of decisions."""
        raise NotImplementedError

    def after_update(self) -> None:
        """Called once a rollout's gradient steps are taken."""

    def learn(self) -> dict[str, float]:
        """One rollout and its gradient steps. Returns the means of what was recorded."""
        settings, rollout = self.settings, self.rollout
        self.optimizer.set_rates(
            adam=self.schedule(settings.learning_rate, settings.final_learning_rate),
            muon=self.schedule(1, FINAL_MUON_SHARE) * settings.muon_rate,
        )
        self.collect()
        advantages, usable = self.estimate(rollout)
        self.update(rollout.minibatches(advantages, self._groups(usable)))
        recorded, self._recorded = self._recorded, defaultdict(list)
        means = {name: float(sum(values) / len(values)) for name, values in recorded.items()}
        check_finite(self._loss_in_words(), means.get("loss", 0.0))
        self.after_update()
        return means

    def collect(self) -> None:
        """Fill the rollout by playing."""
        with self.network.playing():
            for step in range(self.rollout.steps):
                inputs, moves, seats = self.games.observe()
                picks = self.rollout.store(step, inputs, moves, seats, self.act(inputs))
                self.rollout.store_feedback(step, self.games.step(moves.actions[picks]))

    def update(self, minibatches: Iterable["Minibatch"]) -> None:
        """A gradient step for each minibatch. Nothing here waits for the device."""
        self.network.train()
        for batch in minibatches:
            self.network.zero_grad()
            if len(batch.actions) > 1:  # else there is nothing to learn, but other ranks await us
                self._differentiate(batch)
            self.ranks.average_gradients(self.network)
            self.optimizer.step()

    def schedule(self, first: float, last: float) -> float:
        """A number that goes linearly from `first` to `last` as the budget is spent."""
        return first + (last - first) * self.progress

    def record(self, **values: Any) -> None:
        """Log numbers to TensorBoard, as their means over an update."""
        for name, value in values.items():
            self._recorded[name].append(value.detach() if hasattr(value, "detach") else value)

    def sample(self, logits: np.ndarray, inputs: "Inputs") -> tuple[np.ndarray, np.ndarray]:
        """Given a logit for each legal move: the places of those drawn, and their actions."""
        check_finite("the network's output", logits)
        starts, actions = (inputs[name].cpu().numpy() for name in ("move_starts", "move_actions"))
        picks = pick_moves(logits, starts, self.rng.random(len(starts) - 1))
        return picks, actions[picks]

    def _groups(self, usable: np.ndarray) -> list[np.ndarray]:
        """The decisions of each gradient step. Every rank takes as many, whatever it could use."""
        count = max(usable.size // self.settings.batch_size, 1)
        return [
            group
            for _ in range(self.settings.epochs)
            for group in np.array_split(self.rng.permutation(np.flatnonzero(usable)), count)
        ]

    def _differentiate(self, batch: "Minibatch") -> None:
        with users_code(f"{type(self).__name__}.loss"):
            loss = self.loss(batch)
        if not getattr(loss, "requires_grad", False) or loss.numel() != 1:
            raise ValueError(
                f"{self._loss_in_words()} must be one number that depends on the network's "
                f"outputs, not {brief(loss)}"
            )
        with users_code(f"the gradient of {self._loss_in_words()}"):
            (loss + self.network.take_side_loss()).backward()
        self.record(loss=loss)

    def _loss_in_words(self) -> str:
        code = getattr(self.loss, "__code__", None)
        if code is None or self.loss.__module__.startswith(__package__):
            return "the loss"
        return f"the loss of {type(self).__name__} ({code.co_filename}, line {code.co_firstlineno})"


class DivergedError(ValueError):
    """Training has left the finite numbers, so the weights in memory must not be saved."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"training diverged: {what} is not finite (NaN or infinite). A lower learning rate "
            "may help. The last good checkpoint, if any, is kept"
        )


def check_finite(what: str, *arrays: Any) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise DivergedError(what)
