"""The settings that every algorithm of `selfplay` has, beyond those of every trainer."""

from typing import Annotated

from jailbreak_agents.algorithms.settings import Settings, Widths, about
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import Design
from jailbreak_env.engine.log import LONGEST_WINDOW

MOST_EVENTS = 1 << 25  # of history in a rollout: about 5 GB


class LearnerSettings(Settings, frozen=True):
    """An algorithm adds its own in a nested class, as in `class Settings(PPO.Settings)`."""

    algorithm: Annotated[str, about("'ppo', 'td', or your own class as module:attr.")] = "ppo"
    final_learning_rate: Annotated[float, about("Adam's step size at the end.", 0, 1)] = 2e-5
    muon_rate: Annotated[
        float, about("Muon's step size for the hidden layers; with 0, Adam trains all.", 0, 1)
    ] = 0.02
    move_features: Annotated[bool, about("Score each move by what it leaves in hand.")] = True
    move_layers: Annotated[
        Widths,
        about("Score moves with such layers, on a smaller set of features with no lookahead."),
    ] = ()
    mirror: Annotated[bool, about("Read each value v as 9 - v when the hand leans high.")] = True
    full_state: Annotated[bool, about("Give your own loss the true state, as batch.state.")] = False
    critic_sees_hands: Annotated[bool, about("Show the critic the other hands.")] = False
    history: Annotated[int, about("Latest events shown to the network.", 0, LONGEST_WINDOW)] = 0
    warm_start: Annotated[str, about("Start from this self-play network and its shape.")] = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.games < len(self.players):
            raise ValueError("games must be at least the number of table sizes in players")
        if self.games * self.rollout * self.history > MOST_EVENTS:
            raise ValueError(f"games times rollout times history must be at most {MOST_EVENTS:,}")

    @property
    def needs_state(self) -> bool:
        """Whether training reads the true state, for a loss or for the critic."""
        return self.full_state or self.critic_sees_hands

    def design(self) -> Design:
        """What a new default network reads."""
        if self.move_layers and not (self.move_features and has_features(self.spec)):
            raise ValueError("move_layers need move_features, and a game that has those")
        if not has_features(self.spec):
            return Design(history=self.history)
        if not self.move_features:
            features = ""
        elif self.move_layers:
            features = "basic"
        else:
            features = "lookahead"
        return Design(features, self.mirror, history=self.history)
