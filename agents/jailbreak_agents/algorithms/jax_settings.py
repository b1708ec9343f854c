"""The settings of `selfplay(backend="jax")`. They can be listed without importing JAX."""

from typing import Annotated, ClassVar

from jailbreak_agents.algorithms.settings import OWN_PAST, Settings, Widths, about
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.inputs import Design
from jailbreak_env.engine.log import LONGEST_WINDOW
from jailbreak_env.support.errors import check_choice


class JaxSettings(Settings, frozen=True):
    """The defaults are an accelerator's. On a CPU, a new run takes those of `JaxOnCpu`."""

    most_rollout: ClassVar[int] = 1 << 30  # the device's memory is the nearer limit

    algorithm: Annotated[str, about("'ppo', or your own class.")] = "ppo"
    steps: int = 1_000_000_000
    seconds: Annotated[float, about("Seconds on the clock.", 1e-3, 1e9)] = 0
    games: Annotated[int, about("Games played side by side on each device.", 1, 1 << 22)] = 65536
    rollout: int = 48
    layers: Widths = (512, 512, 512, 512)
    batch_size: Annotated[int, about("Decisions in a gradient step, on each device.", 2, 2**62)] = (
        32768
    )
    learning_rate: float = 5e-4
    final_learning_rate: Annotated[float, about("Adam's step size at the end.", 0, 1)] = 2.5e-6
    muon_rate: Annotated[
        float, about("Muon's step size for the hidden layers; with 0, Adam trains all.", 0, 1)
    ] = 6e-3
    gae_lambda: Annotated[float, about("Lambda of the advantages.", 0, 1)] = 0.4
    value_lambda: Annotated[float, about("Lambda of the returns that the value learns.", 0, 1)] = (
        0.6
    )
    value_weight: Annotated[float, about("Weight of the value's loss.", 0, 100)] = 3.0
    clip: Annotated[float, about("PPO's clipping range.", 0, 100)] = 0.2
    entropy: Annotated[float, about("Weight of PPO's entropy bonus at first.", 0, 100)] = 0.3
    final_entropy: Annotated[float, about("That weight at the end.", 0, 100)] = 0.02
    mirror: Annotated[bool, about("Read each value v as 9 - v when the hand leans high.")] = True
    history: Annotated[int, about("Latest events shown to the network.", 0, LONGEST_WINDOW)] = 0
    dtype: Annotated[str, about("Of the network's products: 'bfloat16' or 'float32'.")] = "bfloat16"
    warm_start: Annotated[str, about("Start from this plain network and its shape.")] = ""
    opponents: Annotated[
        str, about("A plain network, a Mixture of them, or 'self' for its own past.")
    ] = ""
    opponent_share: Annotated[
        float, about("Share of the games that have the opponents. The rest are self-play.", 0, 1)
    ] = 1.0
    past_share: Annotated[
        float, about("Share of the opponents' seats that its own past takes instead.", 0, 1)
    ] = 0.0
    pool_size: Annotated[int, about("With its own past: how many snapshots play.", 1, 32)] = 4
    snapshot_every: Annotated[
        int, about("With its own past: decisions between two snapshots.", 1, 2**62)
    ] = 50_000_000
    eval_against: tuple[str, ...] = ("builtin:champion-v2",)
    device: Annotated[str, about("'cpu', 'gpu' or 'tpu'. By default, JAX's own choice.")] = ""

    def __post_init__(self) -> None:
        if not has_features(self.spec):
            raise ValueError(f"{self.spec.title} has no rules in JAX: leave out backend")
        if self.has_own_reward:
            raise ValueError(
                "a reward function cannot run on the device: leave out backend, or give "
                "reward='margin' or 'win'"
            )
        super().__post_init__()
        check_choice("dtype", self.dtype, ("bfloat16", "float32"))
        if self.games < len(self.players):
            raise ValueError("games must be at least the number of table sizes in players")
        if self.past_share and not self.opponent_name:
            raise ValueError(
                "past_share divides the seats of other opponents. To play only its own past, "
                f"give opponents={OWN_PAST!r}"
            )
        if self.opponent_share == 0 or self.past_share == 1:
            raise ValueError(
                "with opponent_share=0 or past_share=1, the opponents would never play"
            )
        if (self.entropy == 0) != (self.final_entropy == 0):
            raise ValueError(
                "the entropy bonus changes by a steady factor, so entropy and final_entropy must "
                "both be 0, or both be above it"
            )
        if self.opponent_share < 1 and not self.opponents:
            raise ValueError("opponent_share needs opponents")

    @property
    def opponent_name(self) -> str:
        return "" if self.opponents == OWN_PAST else self.opponents

    @property
    def seats_of_past(self) -> float:
        """The share of the opponents' seats in which its own past plays."""
        return 1.0 if self.opponents == OWN_PAST else self.past_share

    def design(self) -> Design:
        return Design(mirror=self.mirror, history=self.history, round_values=True)


class JaxOnCpu(JaxSettings, frozen=True):
    """A CPU gets through far fewer decisions, so it takes smaller batches and higher rates."""

    steps: int = 5_000_000
    games: int = 512
    rollout: int = 32
    layers: Widths = (192, 192, 192)
    batch_size: int = 2048
    learning_rate: float = 2e-3
    final_learning_rate: float = 1e-5
    muon_rate: float = 0.04
    gae_lambda: float = 0.7
    value_lambda: float = 0.8
    entropy: float = 0.2
    dtype: str = "float32"
    snapshot_every: int = 250_000
    eval_against: tuple[str, ...] = ("builtin:champion-v0",)
