"""What a network reads, and so what its weights alone do not say."""

import dataclasses
from typing import Any, Self

from jailbreak_agents.networks import afterstates, features, lookahead
from jailbreak_agents.networks.inputs import Wanted
from jailbreak_env.engine.log import LONGEST_WINDOW
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec
from jailbreak_env.support.errors import brief, check_choice, check_flag, check_integer

_ALWAYS_STORED = ("activation", "move_features", "mirror")


@dataclasses.dataclass(frozen=True)
class Design:
    """Our networks pass the observation through `trunk` layers, then through `policy` and `value`.

    The policy's output is a logit for each action or, with `move_features`, a context. That is
    added to the first of the `moves` layers, which score each legal move. With `lookahead` there
    are no such layers: a move's logit is the dot product of the context and its features.

    With `afterstates` the trunk reads only what no move changes, the `moves` layers put out each
    move's value, and there is no `value` stack.
    """

    activation: str = "relu"
    move_features: bool = False
    mirror: bool = False
    lookahead: bool = False
    afterstates: bool = False
    module: str = ""  # the name of the user's own class, which is only ever shown
    history: int = 0  # events that it reads

    def __post_init__(self) -> None:
        check_choice("activation", self.activation, ("relu", "tanh"))
        for name in ("move_features", "mirror", "lookahead", "afterstates"):
            check_flag(name, getattr(self, name))
        check_integer("history", self.history, 0, LONGEST_WINDOW)
        if not isinstance(self.module, str):
            raise ValueError(f"module must be text, not {brief(self.module)}")
        if self.lookahead + self.afterstates > self.move_features:
            raise ValueError("lookahead and afterstates need move_features, and exclude each other")

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        names = {field.name for field in dataclasses.fields(cls)}
        if not isinstance(stored, dict) or not set(_ALWAYS_STORED) <= stored.keys() <= names:
            raise ValueError(
                f"its network must give {', '.join(_ALWAYS_STORED)}, and no unknown key"
            )
        return cls(**stored)

    def as_json(self) -> dict[str, Any]:
        """Unused additions are left out, so that every release reads what it can play."""
        values = dataclasses.asdict(self)
        return {name: value for name, value in values.items() if value or name in _ALWAYS_STORED}

    def check_game(self, spec: GameSpec) -> None:
        if (self.move_features or self.mirror) and not has_features(spec):
            raise ValueError(f"{spec.title} has no move features or mirror for this network")

    @property
    def encoding(self) -> tuple[bool, Wanted, Wanted, Wanted]:
        """The arguments that `inputs.encode` ends with."""
        plain = self.move_features and not (self.lookahead or self.afterstates)
        return self.mirror, plain or None, self.lookahead or None, self.afterstates or None

    @property
    def move_size(self) -> int:
        kind = lookahead if self.lookahead else afterstates if self.afterstates else features
        return kind.MOVE.size * self.move_features

    def trunk_inputs(self, spec: GameSpec) -> int:
        """The width of the observation, the hand's features and the history, side by side."""
        seen = spec.observation.size + lookahead.HAND.size * self.lookahead
        seen = afterstates.TABLE.size if self.afterstates else seen
        return seen + self.history * spec.history.size


def has_features(spec: GameSpec) -> bool:
    """Whether a game has move features and a mirror."""
    return spec.name == MAIN_GAME
