"""What differs between kinds of run: their settings, their network, and what a warm start takes."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from jailbreak_agents import legacy
from jailbreak_agents.algorithms import ALGORITHMS, TD, Learner
from jailbreak_agents.algorithms.learner import DEFAULT_NETWORK_SETTINGS
from jailbreak_agents.algorithms.settings import (
    OWN_PAST,
    Settings,
    Sizes,
    about,
    fields_of,
    overridden,
)
from jailbreak_agents.entrants.names import BUILT_IN
from jailbreak_agents.features.encoding import has_features
from jailbreak_agents.networks.checkpoint import FIRST_IS_TRAINED, Checkpoint, errors_about
from jailbreak_agents.networks.inputs import Design, Tensors
from jailbreak_agents.training.request import Request
from jailbreak_agents.users_code import MODULE_ATTR, code_name, find_attribute
from jailbreak_env.support.errors import brief, check_choice

JAX_SELFPLAY = "selfplay --backend jax"  # the name of that kind of run


@dataclasses.dataclass(frozen=True)
class Plan:
    """What is trained, and how."""

    settings: Settings
    design: Design
    algorithm: Any = None  # a `Learner`'s class, or under JAX the user's own
    network: object = None  # the user's class, if that is what is trained


class Kind:
    """A kind of run. It makes the plan of a new run, of a warm start and of a resumed run.

    Args:
        name: The command that makes such runs. Checkpoints store it, and no other resumes them.
        settings_type: The class of its settings.
        defaults: Values for a new run in place of that class's own. Any that it lacks are ignored.
    """

    def __init__(
        self, name: str, settings_type: type[Settings], defaults: Mapping[str, Any] = {}
    ) -> None:
        self.name = name
        self.settings_type = settings_type
        self.defaults = defaults

    def new(self, request: Request) -> Plan:
        """The plan of a run that starts from nothing."""
        settings = settle(self.settings_type, self.defaults, request.given)
        return Plan(settings, settings.design())

    def warm(self, request: Request, name: str, source: Checkpoint) -> Plan:
        """The plan of a run that starts with the weights of `source`, which is called `name`."""
        raise ValueError(f"{self.name} takes no warm_start")

    def stored(self, request: Request, checkpoint: Checkpoint) -> Plan:
        """The plan that a checkpoint's run had. `settle_start` applies the request's changes."""
        return Plan(self.settings_type.of(checkpoint.settings), checkpoint.design)


def settle(
    settings_type: type[Settings], defaults: Mapping[str, Any], given: Mapping[str, Any]
) -> Settings:
    """The given settings, over those of the defaults that this class has."""
    known = {name: value for name, value in defaults.items() if name in fields_of(settings_type)}
    if fields_of(settings_type)["seconds"].default:  # the class has a budget of its own
        known.pop("steps", None)
    return settings_type.of(overridden(known, given))


def layer_widths(weights: Tensors, stack: str) -> list[int]:
    """The outputs of the layers `stack.0`, `stack.1` and so on."""
    widths: list[int] = []
    while f"{stack}.{len(widths)}.bias" in weights:
        widths.append(len(weights[f"{stack}.{len(widths)}.bias"]))
    return widths


def shape_of(source: Checkpoint) -> dict[str, Any]:
    """The settings that describe a checkpoint's network, from its design and its weights."""
    design = source.design
    shape: dict[str, Any] = {
        "move_features": bool(design.features),
        "mirror": design.mirror,
        "history": design.history,
    }
    if not design.module:
        shape["layers"] = layer_widths(source.weights, "trunk")
        shape["move_layers"] = layer_widths(source.weights, "moves")[:-1]
        shape["critic_sees_hands"] = bool(layer_widths(source.weights, "critic"))
    return shape


def check_shape(settings: Settings, shape: Mapping[str, Any], source_name: str) -> None:
    """Refuse settings that ask for another network than that of their warm start."""
    asked = settings.as_json()
    for setting, value in shape.items():
        if asked.get(setting, value) != value:
            raise _keeps_shape(source_name, setting, value)


def algorithm_not_given(folder: Path, name: str) -> ValueError:
    return ValueError(
        f"the run in {folder} trains by your own algorithm, {name[:200]!r}, and a checkpoint never "
        "imports code by itself: give it again as --algorithm, or algorithm= in Python"
    )


def _keeps_shape(source_name: str, setting: str, value: object) -> ValueError:
    return ValueError(
        f"warm_start takes the shape of {source_name}, which has {setting} = {value}: "
        f"leave out --{setting.replace('_', '-')}"
    )


class SelfPlayKind(Kind):
    """Runs of a `Learner`, whose class decides the settings.

    Args:
        name: As for `Kind`.
        defaults: As for `Kind`.
        trains_network: Whether the request's `network` is to be trained. Otherwise it serves only
            to load opponents and a warm start.
    """

    def __init__(
        self, name: str, defaults: Mapping[str, Any] = {}, trains_network: bool = True
    ) -> None:
        super().__init__(name, Learner.Settings, defaults)
        self._trains_network = trains_network

    def new(self, request: Request) -> Plan:
        algorithm = _find_algorithm(request, self.defaults.get("algorithm", "ppo"))
        if self._trains_network and request.trains_own_network:
            return _plan_for_own_network(request, algorithm)
        settings = settle(algorithm.Settings, self.defaults, request.given)
        return Plan(settings, settings.design(), algorithm)

    def warm(self, request: Request, name: str, source: Checkpoint) -> Plan:
        """The source decides the network and, unless they are given, the algorithm and its rate."""
        if not (source.design.module or is_default_network(source.weights)):
            raise ValueError(
                f"warm_start needs a network as selfplay makes them, and {name} is not: it must "
                "have a trunk, and one layer each for the policy and the value"
            )
        if self._trains_network and request.trains_own_network and not source.design.module:
            raise ValueError(
                f"warm_start needs a run of your own network, not {name}. {FIRST_IS_TRAINED}"
            )
        if source.design.module:
            _refuse_default_networks_settings(request)
            if self._trains_network and request.networks and not request.trains_own_network:
                raise ValueError(f"warm_start trains the network of {name}: leave out 'default'")
        family = "td" if source.design.scores_are_values else "ppo"
        algorithm = _find_algorithm(request, family)
        if issubclass(algorithm, TD) != source.design.scores_are_values:
            raise _keeps_shape(name, "algorithm", family)

        defaults = {}
        if source.settings:
            defaults["muon_rate"] = legacy.selfplay_settings(source.settings)["muon_rate"]
        shape = shape_of(source)
        settings = settle(algorithm.Settings, {**defaults, **self.defaults, **shape}, request.given)
        check_shape(settings, shape, name)
        design = dataclasses.replace(source.design, round_values=False)  # ours values whole games
        return Plan(settings, design, algorithm, _own_network(request, source))

    def stored(self, request: Request, checkpoint: Checkpoint) -> Plan:
        folder = request.folder
        stored = legacy.selfplay_settings(checkpoint.settings)
        was = str(stored["algorithm"])
        if was not in ALGORITHMS and request.algorithm is None:
            raise algorithm_not_given(folder, was)
        algorithm = _find_algorithm(request, was)
        # `settle_start` compares the user's class by its digest, if the run has recorded one.
        is_own = was not in ALGORITHMS and algorithm not in ALGORITHMS.values()
        if is_own and checkpoint.training.get("code_digests"):
            may_be_same = stored.keys() <= fields_of(algorithm.Settings).keys()
        else:
            may_be_same = algorithm.__name__ == legacy.class_name(was)
        if not may_be_same:
            raise ValueError(f"the run in {folder} has algorithm = {was}, which cannot change")
        if self._trains_network and request.trains_own_network and not checkpoint.design.module:
            raise ValueError(
                f"the run in {folder} trains the default network, and takes no other. "
                f"{FIRST_IS_TRAINED}"
            )
        with errors_about(folder):
            network = _own_network(request, checkpoint)
        return Plan(algorithm.Settings.of(stored), checkpoint.design, algorithm, network)


def _find_algorithm(request: Request, default: str) -> type[Learner]:
    """The class that the request names, if it can train with the request's settings."""
    given = default if request.algorithm is None else request.algorithm
    found = given
    if isinstance(given, str):
        found = find_attribute(given) if MODULE_ATTR.fullmatch(given) else ALGORITHMS.get(given)
    if not (isinstance(found, type) and issubclass(found, Learner)):
        raise ValueError(
            "algorithm must be 'ppo', 'td', or a subclass of PPO, TD or Learner, as the class or "
            f"as module:attr; not {brief(given)}"
        )
    if found.loss is Learner.loss:
        raise ValueError(f"the algorithm {found.__name__} must define loss(self, batch)")
    for base in found.__bases__:
        if not issubclass(found.Settings, getattr(base, "Settings", object)):
            raise ValueError(f"{found.__name__}.Settings must be a subclass of its base's Settings")

    called = request.given.get("algorithm", default)
    for setting in sorted(request.given.keys() - fields_of(found.Settings).keys()):
        for name, other in ALGORITHMS.items():
            if setting in fields_of(other.Settings):
                raise ValueError(
                    f"only {name} reads {setting}, and this run's algorithm is {called}"
                )
    return found


def _plan_for_own_network(request: Request, algorithm: type[Learner]) -> Plan:
    from jailbreak_agents.networks.user_module import build, has_move_head  # this imports torch

    _refuse_default_networks_settings(request)
    network = request.networks[0]
    defaults = {
        "move_features": has_move_head(build(network)),
        "mirror": False,
        "critic_sees_hands": False,
    }
    settings = algorithm.Settings.of(defaults | request.given)
    offered = has_features(settings.spec)
    design = Design(
        features="lookahead" if settings.move_features and offered else "",
        mirror=settings.mirror and offered,
        module=code_name(network),
        history=settings.history,
        move_values=issubclass(algorithm, TD),
    )
    return Plan(settings, design, algorithm, network)


def _refuse_default_networks_settings(request: Request) -> None:
    for name in DEFAULT_NETWORK_SETTINGS:
        if request.given.get(name, False) is not False:
            raise ValueError(f"{name} shapes the default network, and cannot apply to your own")


def _own_network(request: Request, checkpoint: Checkpoint) -> object:
    return checkpoint.own_network(request.networks) if checkpoint.design.module else None


def is_default_network(weights: Tensors) -> bool:
    """Whether they have a trunk, and at most one layer each for the policy and the value."""
    heads = [layer_widths(weights, stack) for stack in ("policy", "value")]
    return bool(layer_widths(weights, "trunk")) and all(len(head) <= 1 for head in heads)


class TrainSettings(Settings, frozen=True):
    """`jailbreak train`: MaskablePPO against its own past, or against fixed opponents."""

    policy: Annotated[str, about("'MovePolicy', or 'MlpPolicy' as in Hunt.")] = "MovePolicy"
    players: Annotated[Sizes, about("The table size.")] = (2,)
    steps: int = 300_000
    epochs: int = 2
    gae_lambda: float = 0.8
    opponents: Annotated[
        str, about("A policy, or 'self' for a pool of past snapshots. In Hunt, its yardstick.")
    ] = OWN_PAST
    final_learning_rate: Annotated[float, about("Adam's step size at the end.", 0, 1)] = 2e-5
    entropy: Annotated[float, about("Weight of the entropy bonus.", 0, 100)] = 0.01
    clip: Annotated[float, about("PPO's clipping range.", 0, 100)] = 0.2
    pool_size: Annotated[int, about("With 'self': how many snapshots play.", 1, 1000)] = 8
    snapshot_every: Annotated[
        int, about("With 'self': decisions between two snapshots.", 1, 2**62)
    ] = 8192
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
    def in_other_games(cls) -> dict[str, Any]:
        return super().in_other_games() | {"policy": "MlpPolicy", "opponents": ""}

    def design(self) -> Design:
        return Design("lookahead", mirror=True) if self.policy == "MovePolicy" else Design()

    @property
    def opponent_name(self) -> str:
        if self.opponents == OWN_PAST:
            return ""
        return self.opponents or BUILT_IN + self.spec.yardstick


class TrainKind(Kind):
    """Runs of Stable-Baselines3's MaskablePPO."""

    def __init__(self) -> None:
        super().__init__("train", TrainSettings)

    def stored(self, request: Request, checkpoint: Checkpoint) -> Plan:
        settings = TrainSettings.of(legacy.train_settings(checkpoint.settings))
        return Plan(settings, checkpoint.design)
