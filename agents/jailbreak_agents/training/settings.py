"""The trainers' settings. Each is a command-line flag and a key of a TOML config."""

import dataclasses
import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from jailbreak_agents.programs.program import PREFIX as PROGRAM
from jailbreak_env.engine.log import LONGEST_WINDOW
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec, find_spec
from jailbreak_env.support.errors import brief, check_choice, check_flag, check_integer, check_names
from jailbreak_env.support.files import read_text, typed_number

MOST_CONFIG_BYTES = 1 << 16
MOST_ROLLOUT = 1 << 22
MOST_EVENTS = 1 << 25  # of history in a rollout: about 5 GB
POOL = "self"  # as the opponents of `train`
TD_DEFAULTS = {
    "rollout": 64,
    "layers": (128,),
    "move_layers": (256, 64, 64),
    "learning_rate": 1e-3,
    "gae_lambda": 0.5,
}
READ_ONLY_BY = {
    "ppo": ("entropy", "final_entropy", "clip", "skip_forced"),
    "td": ("temperature", "final_temperature"),
}


def setting(default: Any, meaning: str, low: float = 0, high: float = 2**62) -> Any:
    """A field whose type is that of its default. Numbers lie in `low..high`."""
    metadata = {"help": meaning, "low": low, "high": high, "default": default}
    return dataclasses.field(default_factory=lambda: default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Settings:
    """What the trainers share."""

    trainer: ClassVar[str]

    game: str = setting(MAIN_GAME, "The game to play.")
    players: tuple[int, ...] = setting((2,), "The table size.", 2, 10)
    options: Mapping[str, Any] = setting({}, "Rule options.")
    reward: str = setting("margin", "'margin' or 'win'.")
    steps: int = setting(300_000, "Decisions to train on.", 1)
    seed: int = setting(0, "Seeds the deals and the network.")
    games: int = setting(256, "Games played side by side.", 1, 1 << 17)
    rollout: int = setting(32, "Steps of each game between updates.", 2, 1 << 16)
    layers: tuple[int, ...] = setting((128, 128), "Widths of the hidden layers.", 1, 4096)
    batch_size: int = setting(1024, "Decisions in a gradient step.", 2)
    epochs: int = setting(2, "Passes over each rollout.", 1, 1000)
    learning_rate: float = setting(2e-3, "Adam's step size.", 0, 1)
    entropy: float = setting(0.0, "Weight of the entropy bonus.", 0, 100)
    gae_lambda: float = setting(0.9, "Lambda of the advantage estimate.", 0, 1)
    clip: float = setting(0.2, "PPO's clipping range.", 0, 100)
    eval_every: int = setting(50_000, "Decisions between evaluations and checkpoints.", 1)
    eval_deals: int = setting(200, "Deals in an evaluation, each played from every seat.", 1, 10**5)
    eval_against: tuple[str, ...] = setting(
        [], "A policy to draw the curve against; may be repeated. By default the game's yardstick."
    )
    opponents: str = setting("", "The policy in the other seats.")
    device: str = setting("cpu", "A torch device, such as 'cpu' or 'cuda'.")
    threads: int = setting(1, "CPU threads for torch.", 1, 1024)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, _check(field, getattr(self, field.name)))
        check_choice("reward", self.reward, ("margin", "win"))
        if "num_players" in self.options:
            raise ValueError("give the table size as players, not among the options")
        if len(set(self.players)) < len(self.players):
            raise ValueError(f"players names a table size twice: {list(self.players)}")
        for players in self.players:
            self.spec.check_options(self.table(players))
        if self.games * self.rollout > MOST_ROLLOUT:
            raise ValueError(f"games times rollout must be at most {MOST_ROLLOUT:,}")

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        check_names("setting", values, [field.name for field in dataclasses.fields(cls)])
        return cls(**values)

    @property
    def spec(self) -> GameSpec:
        return find_spec(self.game)

    def table(self, players: int) -> dict[str, Any]:
        return {**self.options, "num_players": players}

    def as_json(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}


@dataclasses.dataclass(frozen=True)
class TrainSettings(Settings):
    """`jailbreak train`: MaskablePPO against fixed opponents, or against its own past."""

    trainer = "train"

    opponents: str = setting(
        "", "A policy, or 'self' for a pool of past snapshots. By default the game's yardstick."
    )
    pool_size: int = setting(8, "With 'self': how many of the latest snapshots play.", 1, 1000)
    gamma: float = setting(0.99, "The discount.", 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.players) > 1:
            raise ValueError("train takes one table size in players; selfplay can mix several")
        if self.games * self.rollout % self.batch_size == 1:
            raise ValueError(
                "games times rollout leaves a last batch of one decision, which MaskablePPO "
                "turns into NaN: change batch_size"
            )


@dataclasses.dataclass(frozen=True)
class SelfPlaySettings(Settings):
    """`jailbreak selfplay`: one network in every seat."""

    trainer = "selfplay"

    algorithm: str = setting("ppo", "'ppo', or 'td' to learn the value of what each move leaves.")
    players: tuple[int, ...] = setting((2, 3, 4, 5), "Table sizes, which share the games.", 2, 10)
    steps: int = setting(5_000_000, "Decisions to train on, over all processes.", 1)
    games: int = setting(256, "Games played side by side in each process.", 1, 1 << 17)
    rollout: int = setting(32, "Steps of each game between updates.", 2, 1 << 16)
    layers: tuple[int, ...] = setting((128, 128), "Widths of the trunk's layers.", 1, 4096)
    epochs: int = setting(1, "Passes over each rollout.", 1, 1000)
    learning_rate: float = setting(2e-3, "Adam's step size at the start.", 0, 1)
    entropy: float = setting(0.05, "Weight of the entropy bonus at the start.", 0, 100)
    eval_every: int = setting(500_000, "Decisions between evaluations and checkpoints.", 1)
    final_learning_rate: float = setting(2e-5, "The step size falls linearly to this.", 0, 1)
    muon_rate: float = setting(
        0.02, "Muon's step size for the hidden layers at the start; with 0, Adam trains all.", 0, 1
    )
    final_entropy: float = setting(0.01, "The entropy weight falls linearly to this.", 0, 100)
    temperature: float = setting(0.2, "With 'td': exploration at the start, in points.", 1e-3, 100)
    final_temperature: float = setting(0.05, "The temperature falls linearly to this.", 1e-3, 100)
    move_features: bool = setting(True, "Score each move by what it leaves in hand.")
    move_layers: tuple[int, ...] = setting(
        (), "Do so with layers of these widths, not with a dot product.", 1, 4096
    )
    mirror: bool = setting(True, "Use the symmetry of the values.")
    critic_sees_hands: bool = setting(False, "Show the critic the other hands.")
    skip_forced: bool = setting(True, "Leave decisions with one legal move out of the updates.")
    history: int = setting(0, "Show the network this many of the latest events.", 0, LONGEST_WINDOW)
    opponents: str = setting("", "Train one seat against this frozen policy, not against itself.")
    warm_start: str = setting("", "Start from this self-play network, and take its design.")

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        return super().of({**TD_DEFAULTS, **values} if values.get("algorithm") == "td" else values)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("algorithm", self.algorithm, ("ppo", "td"))
        if self.algorithm == "td" and self.game != MAIN_GAME:
            raise ValueError(f"{self.spec.title} has no afterstates for td: use ppo")
        if self.algorithm == "td" and (
            self.critic_sees_hands or not self.move_features or not self.move_layers
        ):
            raise ValueError("td needs move_features and move_layers, and has no critic_sees_hands")
        if self.games < len(self.players):
            raise ValueError("games must be at least the number of table sizes in players")
        if self.games * self.rollout * self.history > MOST_EVENTS:
            raise ValueError(f"games times rollout times history must be at most {MOST_EVENTS:,}")


@dataclasses.dataclass(frozen=True)
class ExploitSettings(SelfPlaySettings):
    """`jailbreak exploit`: the same trainer, with one seat against a frozen policy."""

    trainer = "exploit"

    players: tuple[int, ...] = setting((2,), "Table sizes, which share the games.", 2, 10)
    steps: int = setting(2_000_000, "Decisions to train on.", 1)
    entropy: float = setting(0.02, "Weight of the entropy bonus at the start.", 0, 100)
    final_entropy: float = setting(0.002, "The entropy weight falls linearly to this.", 0, 100)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.opponents:
            raise ValueError("name the policy to exploit")


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a TOML file. Keys may be spelled as the flags are."""
    try:
        config = tomllib.loads(read_text(path, MOST_CONFIG_BYTES))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None
    settings = {key.strip().lower().replace("-", "_"): value for key, value in config.items()}
    if len(settings) < len(config):
        raise ValueError(f"{path} gives a setting twice, in two spellings")
    for name in ("opponents", "eval_against"):
        if PROGRAM in str(settings.get(name)):
            raise ValueError(f"{path} names a program in {name}, which only a flag may do")
    return settings


def _check(field: dataclasses.Field[Any], value: Any) -> Any:
    name, kind = field.name, type(field.metadata["default"])
    low, high = field.metadata["low"], field.metadata["high"]
    if kind is bool:
        return check_flag(name, value)
    if kind is int:
        return check_integer(name, typed_number(value), low, high)
    if kind is list:
        names = [value] if isinstance(value, str) else value
        if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in names):
            raise ValueError(f"{name} must list policies, not {brief(value)}")
        if len(names) > 16:
            raise ValueError(f"{name} must list at most 16 policies, not {len(names)}")
        return tuple(dict.fromkeys(names))
    if kind is tuple:
        items = value.replace(",", " ").split() if isinstance(value, str) else value
        items = items if isinstance(items, list | tuple) else [items]
        if len(items) > 16 or (not items and field.metadata["default"]):
            raise ValueError(f"{name} must list 1 to 16 numbers, not {len(items)}")
        return tuple(check_integer(name, typed_number(item), low, high) for item in items)
    if kind is float:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not low <= number <= high:
            raise ValueError(f"{name} must be a number from {low} to {high}, not {brief(value)}")
        return number
    if not isinstance(value, kind):
        raise ValueError(
            f"{name} must be {'text' if kind is str else 'a table'}, not {brief(value)}"
        )
    return {key: typed_number(item) for key, item in value.items()} if kind is dict else value
