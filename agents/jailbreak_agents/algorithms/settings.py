"""What every trainer can be told. A setting is a keyword, a flag and a key of a TOML config."""

import functools
import inspect
import json
import typing
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple, NoReturn, Self

import msgspec
import numpy as np

from jailbreak_agents.networks.inputs import Design
from jailbreak_env.engine.rewards import REWARDS
from jailbreak_env.engine.spec import MAIN_GAME, GameSpec, find_spec
from jailbreak_env.support.errors import brief, check_names
from jailbreak_env.support.files import typed_number

MOST_LISTED = 16
OWN_PAST = "self"  # as the opponents: snapshots of the network that is trained
BUDGETS = {"steps", "seconds"}  # a run has one or the other


def about(meaning: str, low: float | None = None, high: float | None = None) -> msgspec.Meta:
    """The help of a setting, as in `weight: Annotated[float, about("Of my loss.", 0, 1)] = 0.5`.

    Args:
        meaning: A sentence for `--help` and `help()`.
        low: The least value of a number.
        high: Its greatest value.
    """
    return msgspec.Meta(description=meaning, ge=low, le=high)


Sizes = tuple[Annotated[int, about("", 2, 10)], ...]
Widths = tuple[Annotated[int, about("", 1, 4096)], ...]


class Settings(msgspec.Struct, frozen=True):
    """A subclass adds settings, or gives one a new default, as in `rollout: int = 64`."""

    most_rollout: ClassVar[int] = 1 << 22  # decisions, of about 4 KB each

    game: Annotated[str, about("The game to play.")] = MAIN_GAME
    players: Annotated[Sizes, about("Table sizes, which share the games.")] = (2, 3, 4, 5)
    options: Annotated[dict[str, Any], about("The rule options, as one table.")] = {}
    reward: Annotated[str, about("'margin', 'win', or your own function as module:attr.")] = (
        "margin"
    )
    steps: Annotated[int, about("Decisions to train on.", 1, 2**62)] = 5_000_000
    seconds: Annotated[float, about("CPU seconds to train for, in place of steps.", 1e-3, 1e9)] = 0
    seed: Annotated[int, about("Seeds the deals and the network.", 0, 2**62)] = 0
    games: Annotated[int, about("Games played side by side in a process.", 1, 1 << 17)] = 256
    rollout: Annotated[int, about("Steps of each game between updates.", 2, 1 << 16)] = 32
    layers: Annotated[Widths, about("Widths of the hidden layers.")] = (128, 128)
    batch_size: Annotated[int, about("Decisions in a gradient step.", 2, 2**62)] = 1024
    epochs: Annotated[int, about("Passes over each rollout.", 1, 1000)] = 1
    learning_rate: Annotated[float, about("Adam's step size at the start.", 0, 1)] = 2e-3
    gae_lambda: Annotated[float, about("Lambda of the returns.", 0, 1)] = 0.9
    eval_every: Annotated[
        int, about("Decisions between the curve's points; with 0, a tenth of the budget.", 0, 2**62)
    ] = 0
    eval_deals: Annotated[int, about("Deals in an evaluation, from every seat.", 1, 10**5)] = 200
    eval_against: Annotated[
        tuple[str, ...], about("The curve's opponent; may be repeated. In Hunt, its yardstick.")
    ] = ("builtin:champion-v0",)
    opponents: Annotated[str, about("Train one seat against this policy, not against itself.")] = ""
    device: Annotated[str, about("A torch device, such as 'cpu' or 'cuda'.")] = "cpu"
    threads: Annotated[int, about("CPU threads for torch.", 1, 1024)] = 1

    def __post_init__(self) -> None:
        if not self.has_own_reward and self.reward not in REWARDS:
            raise ValueError(
                "reward must be 'margin', 'win', or a function or its module:attr, "
                f"not {brief(self.reward)}"
            )
        if "num_players" in self.options:
            raise ValueError("give the table size as players, not among the options")
        if not (self.players and self.layers):
            raise ValueError(f"players and layers must each list 1 to {MOST_LISTED} numbers")
        if len(set(self.players)) < len(self.players):
            raise ValueError(f"players names a table size twice: {list(self.players)}")
        self.tables()  # checks the rule options
        if self.games * self.rollout > self.most_rollout:
            raise ValueError(f"games times rollout must be at most {self.most_rollout:,}")

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """From values as people type them. A name that is no setting may be a rule option."""
        fields = fields_of(cls)
        spec = find_spec(values.get("game", MAIN_GAME))
        check_names("setting", values, [*fields, *spec.rule_options])
        if values.keys() >= BUDGETS:
            raise ValueError("give steps or seconds, not both: a run has one budget")
        if spec.name != MAIN_GAME:
            values = {**cls.in_other_games(), **values}

        settings = {
            name: _converted(name, fields[name], value)
            for name, value in values.items()
            if name in fields
        }
        options = {name: value for name, value in values.items() if name not in fields}
        options = _converted("options", fields["options"], options)
        settings["options"] = settings.get("options", {}) | options
        if "steps" in settings:
            settings["seconds"] = 0  # a subclass may have that budget as its default
        return cls(**settings)

    @classmethod
    def nones(cls, names: Iterable[str]) -> dict[str, None]:
        """None for each of these that is a setting whose type allows it."""
        fields = fields_of(cls)
        known = [name for name in names if name in fields]
        return {name: None for name in known if _allows_none(fields[name].annotation)}

    @classmethod
    def in_other_games(cls) -> dict[str, Any]:
        """Defaults for a game that has neither the ladder's policies nor move features."""
        return {"eval_against": []}

    def as_json(self) -> dict[str, Any]:
        """As a checkpoint stores them, and as `of` reads them back."""
        text = json.dumps(msgspec.to_builtins(self, enc_hook=_refuse_to_store))
        values = json.loads(text, parse_constant=str)  # JSON has no infinity, so it stays text
        del values["steps" if self.seconds else "seconds"]
        return values

    @property
    def spec(self) -> GameSpec:
        return find_spec(self.game)

    @property
    def has_own_reward(self) -> bool:
        """Whether `reward` is the name of a function of the user's."""
        return ":" in self.reward

    def table(self, players: int) -> dict[str, Any]:
        """The rule options that were given, for one table size."""
        return {**self.options, "num_players": players}

    def tables(self) -> list[dict[str, Any]]:
        """All the rule options, defaults included, for each table size."""
        return [self.spec.check_options(self.table(players)) for players in self.players]

    def design(self) -> Design:
        """What a new network reads and puts out."""
        return Design()

    @property
    def opponent_name(self) -> str:
        """The policy to seat in training, if any."""
        return self.opponents

    @property
    def eval_opponent_names(self) -> tuple[str, ...]:
        """The policies to seat in evaluations."""
        return self.eval_against or (f"builtin:{self.spec.yardstick}",)


class Field(NamedTuple):
    annotation: Any
    default: Any

    @property
    def meaning(self) -> str:
        return self.annotation.__metadata__[-1].description


def _allows_none(annotation: Any) -> bool:
    try:
        msgspec.convert(None, annotation)
    except msgspec.ValidationError:
        return False
    return True


@functools.cache
def fields_of(kind: type[Settings]) -> dict[str, Field]:
    """A setting that a subclass only gives a new default keeps its range and its help."""
    fields: dict[str, Field] = {}
    for base in reversed(kind.__mro__[: kind.__mro__.index(Settings) + 1]):
        for field in msgspec.structs.fields(base):
            if not inspect.ismemberdescriptor(getattr(base, field.name)):
                raise ValueError(
                    f"{base.__qualname__}.{field.name} would hide the setting of that name. To "
                    f"give it a new default, write its type too, as in `rollout: int = 64`"
                )
            is_new = field.name not in fields or _allows_none(field.type)
            described = is_new or typing.get_origin(field.type) is Annotated
            annotation = field.type if described else fields[field.name].annotation
            default = field.default_factory() if callable(field.default_factory) else field.default
            if field.name == "players" and isinstance(default, int):
                raise ValueError(f"{base.__qualname__}.players lists table sizes, as in (2,)")
            fields[field.name] = Field(annotation, default)
    return fields


def users_defaults(kind: type[Settings]) -> dict[str, Any]:
    """The defaults that a user's subclass adds to those of our class, or changes."""
    ours = next(base for base in kind.__mro__ if base.__module__.startswith(__package__))
    inherited = {name: field.default for name, field in fields_of(ours).items()}
    return {
        name: field.default
        for name, field in fields_of(kind).items()
        if name not in inherited or field.default != inherited[name]
    }


def setting_help(
    name: str, kinds: Mapping[str, type[Settings]], defaults: Mapping[str, Any] = {}
) -> str:
    """What a setting means, and its default.

    Args:
        name: The setting.
        kinds: Classes of settings, the usual one first, by what selects each, such as "td".
        defaults: Values to show in place of those of the classes.
    """
    fields = {case: fields_of(kind).get(name) for case, kind in kinds.items()}
    cases = {case: field for case, field in fields.items() if field is not None}
    first = next(iter(cases.values()))
    meanings = {first.meaning: first.meaning}
    shown = [_as_typed(defaults.get(name, first.default))]
    for case, field in cases.items():
        meanings.setdefault(field.meaning, f"With {case}: {field.meaning}")
        if field.default != first.default and name != "algorithm" and name not in defaults:
            shown.append(f"with {case}: {_as_typed(field.default)}")
    meaning = " ".join(meanings.values())
    if name == "seconds" or shown == ["none"]:
        return meaning
    return f"{meaning}  [default: {'; '.join(shown)}]"


def setting_names(kinds: Mapping[str, type[Settings]]) -> list[str]:
    """Those of all these classes, each once."""
    return list(dict.fromkeys(name for kind in kinds.values() for name in fields_of(kind)))


def _as_typed(value: object) -> str:
    if value in ("", (), {}):
        return "none"
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def overridden(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """`earlier | later`, except that a later budget replaces an earlier one of either kind."""
    replaced = BUDGETS if later.keys() & BUDGETS else set()
    return {name: value for name, value in earlier.items() if name not in replaced} | dict(later)


def _refuse_to_store(value: object) -> NoReturn:
    raise ValueError(f"a run stores its settings as JSON, which cannot hold {brief(value)}")


def _converted(name: str, field: Field, value: Any) -> Any:
    """A value of the setting's own type. A flag gives all of them as text."""
    value = _without_numpy(value)
    if isinstance(field.default, tuple):
        if isinstance(value, str) and name != "eval_against":
            value = value.replace(",", " ").split()
        value = value if isinstance(value, list) else [value]
        if len(value) > MOST_LISTED:
            raise ValueError(f"{name} must list at most {MOST_LISTED} items, not {len(value)}")
    if type(field.default) is int and isinstance(value, str):
        value = value.replace("_", "")  # as in 5_000_000
    if name == "options" and isinstance(value, dict):
        value = {key: typed_number(item) for key, item in value.items()}
    try:
        return msgspec.convert(value, field.annotation, strict=False)
    except (msgspec.ValidationError, OverflowError):
        wanted = _in_words(msgspec.inspect.type_info(field.annotation))
        raise ValueError(f"{name} must be {wanted}, not {brief(value)}") from None


def _without_numpy(value: Any) -> Any:
    """With Python's numbers and lists in place of NumPy's."""
    if isinstance(value, list | tuple):
        return [_without_numpy(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _without_numpy(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def _in_words(kind: msgspec.inspect.Type) -> str:
    types = msgspec.inspect
    if isinstance(kind, types.Metadata):
        return _in_words(kind.type)
    if isinstance(kind, types.VarTupleType):
        return f"a list, each item {_in_words(kind.item_type)}"
    if isinstance(kind, types.IntType | types.FloatType):
        noun = "an integer" if isinstance(kind, types.IntType) else "a number"
        return noun if None in (kind.ge, kind.le) else f"{noun} from {kind.ge} to {kind.le}"
    words = {"BoolType": "True or False", "StrType": "text", "DictType": "a table"}
    return words.get(type(kind).__name__, f"of the type {kind}")
