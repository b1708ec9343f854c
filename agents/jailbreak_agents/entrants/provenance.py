"""How a network was trained, as far as its checkpoint says."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import msgspec

from jailbreak_agents import legacy

# Options that change nothing within a round, so that what was learned under others carries over.
BETWEEN_ROUNDS = ("rounds", "opener")


@dataclasses.dataclass(frozen=True)
class Training:
    """The facts of a network's training. One that was not stored has its default."""

    steps: int | None = None
    planned_steps: int | None = None
    updates: int | None = None  # Stable-Baselines3's count, which goes on where its steps restart
    finished: bool = True
    cpu_seconds: float | None = None
    seed: int | None = None
    warm_start: str = ""  # the network that it began as
    tables: tuple[Mapping[str, Any], ...] = ()  # all rule options, for each table size
    # The name of each opponent, with its digest if it has one. Self-play has no opponents.
    opponents: dict[str, str | None] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, stored: Mapping[str, Any]) -> Self:
        """From a checkpoint's description. `save_network` lets a user note anything there."""
        settings = _entry(stored, "settings", dict, {})
        steps = _entry(stored, "steps", int)
        planned_steps = _entry(settings, "steps", int)
        reached_plan = steps is None or planned_steps is None or steps >= planned_steps
        tables = _entry(stored, "options", list[dict[str, Any]], [])
        opponents = _entry(stored, "opponents_met", dict[str, str | None])
        if opponents is None:
            opponents = legacy.opponents_met(settings, _entry(stored, "digests", dict, {}))
        return cls(
            steps=steps,
            planned_steps=planned_steps,
            updates=_entry(stored, "updates", int),
            finished=_entry(stored, "finished", bool, reached_plan),
            cpu_seconds=_entry(stored, "cpu_seconds", float),
            seed=_entry(stored, "seed", int),
            warm_start=_entry(settings, "warm_start", str, ""),
            tables=tuple(table for table in tables if _entry(table, "num_players", int)),
            opponents=opponents,
        )

    def unlearned(self, name: str, options: Mapping[str, Any]) -> str | None:
        """A sentence about the network `name`, if it never trained under these rule options."""
        if not self.tables:
            return None
        tables = {table["num_players"]: table for table in self.tables}
        learned = tables.get(options["num_players"])
        if learned is None:
            sizes = ",".join(map(str, sorted(tables)))
            return f"{name} was trained only with {sizes} players."
        differing = [
            option
            for option, value in options.items()
            if option not in BETWEEN_ROUNDS and learned.get(option, value) != value
        ]
        if not differing:
            return None
        then = ", ".join(f"{option}={learned[option]}" for option in differing)
        now = ", ".join(f"{option}={options[option]}" for option in differing)
        return f"{name} was trained with {then}, never with {now}."


def _entry(table: Mapping[str, Any], key: str, kind: Any, default: Any = None) -> Any:
    """The value at `key`, or `default` if there is none of that type."""
    try:
        return msgspec.convert(table.get(key), kind)
    except msgspec.ValidationError:
        return default
