"""`train` and its settings. Torch is imported only when it runs."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from jailbreak_agents.algorithms.settings import Settings, Sizes, about
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import Design
from jailbreak_agents.registry import BUILT_IN
from jailbreak_agents.training.api import Request, Run
from jailbreak_env.engine.spec import MAIN_GAME, find_spec
from jailbreak_env.support.errors import check_choice, require_extra
from jailbreak_env.support.files import PathLike

POOL = "self"  # as the opponents


def train(out: PathLike, *, resume: bool = False, progress: bool = True, **settings: Any) -> Run:
    """Train sb3-contrib's MaskablePPO against fixed opponents, and keep the run in `out`.

    It takes the settings of `jailbreak train --help`, and otherwise behaves as `selfplay` does.
    """
    require_extra("train", "torch", "stable_baselines3", "sb3_contrib")
    request = Request(out, {**settings, "resume": resume, "progress": progress}, "train", {})
    from jailbreak_agents.algorithms.ranks import Ranks
    from jailbreak_agents.sb3.trainer import MaskablePPOTrainer
    from jailbreak_agents.training.run import run

    return run(MaskablePPOTrainer, request, Ranks())


class TrainSettings(Settings, frozen=True):
    """`jailbreak train`: MaskablePPO against fixed opponents, or against its own past."""

    policy: Annotated[str, about("'MovePolicy', or 'MlpPolicy' as in Hunt.")] = "MovePolicy"
    players: Annotated[Sizes, about("The table size.")] = (2,)
    steps: int = 300_000
    epochs: int = 2
    gae_lambda: float = 0.8
    eval_every: int = 50_000
    eval_against: tuple[str, ...] = (f"{BUILT_IN}heuristic",)
    opponents: Annotated[
        str, about("A policy, or 'self' for a pool of past snapshots. In Hunt, its yardstick.")
    ] = f"{BUILT_IN}heuristic"
    final_learning_rate: Annotated[float, about("Adam's step size at the end.", 0, 1)] = 2e-5
    entropy: Annotated[float, about("Weight of the entropy bonus.", 0, 100)] = 0.01
    clip: Annotated[float, about("PPO's clipping range.", 0, 100)] = 0.2
    pool_size: Annotated[int, about("With 'self': how many snapshots play.", 1, 1000)] = 8
    gamma: Annotated[float, about("The discount.", 0, 1)] = 0.99

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("policy", self.policy, ("MovePolicy", "MlpPolicy"))
        self.design().check_game(self.spec)
        if len(self.players) > 1:
            raise ValueError("train takes one table size in players; selfplay can mix several")
        if self.games * self.rollout % self.batch_size == 1:
            raise ValueError(
                "games times rollout leaves a last batch of one decision, which MaskablePPO "
                "turns into NaN: change batch_size"
            )

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """Other games have neither move features nor `heuristic`."""
        if has_features(find_spec(values.get("game", MAIN_GAME))):
            return super().of(values)
        return super().of({"policy": "MlpPolicy", "opponents": "", "eval_against": [], **values})

    def design(self) -> Design:
        return Design("lookahead", mirror=True) if self.policy == "MovePolicy" else Design()

    @property
    def opponent_name(self) -> str:
        return "" if self.opponents == POOL else self.opponents or BUILT_IN + self.spec.yardstick
