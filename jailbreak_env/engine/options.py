"""Rule options. A game defines each once, and its checks and its help both come from that."""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from jailbreak_env.support.errors import check_choice, check_flag, check_integer, check_names


@dataclasses.dataclass(frozen=True)
class ByPlayers:
    """A number that depends on the size of the table."""

    words: str
    value: Callable[[int], int]

    def __str__(self) -> str:
        return self.words


@dataclasses.dataclass(frozen=True)
class RuleOption:
    """An integer from `low` to `high`, one of `choices`, or else True or False."""

    meaning: str
    default: int | str | ByPlayers
    low: int = 0
    high: int | ByPlayers | None = None
    choices: tuple[str, ...] = ()

    def check(self, name: str, given: Mapping[str, Any], players: int) -> int | str:
        """The value that is given under this name, or else the default."""
        value = given.get(name, _at_table(self.default, players))
        if self.high is not None:
            return check_integer(name, value, self.low, _at_table(self.high, players))
        if self.choices:
            return check_choice(name, value, self.choices)
        return check_flag(name, value)

    def __str__(self) -> str:
        if self.high is not None:
            return f"{self.meaning}. From {self.low} to {self.high}. Default: {self.default}."
        if self.choices:
            choices = ", ".join(f'"{choice}"' for choice in self.choices)
            return f'{self.meaning}. One of {choices}. Default: "{self.default}".'
        return f"{self.meaning}. Default: {self.default}."


def _at_table(value: Any, players: int) -> Any:
    return value.value(players) if isinstance(value, ByPlayers) else value


def fill_options(known: Mapping[str, RuleOption], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every known option, checked, with defaults for those that are not given."""
    check_names("option", given, known)
    players = int(known["num_players"].check("num_players", given, players=0))
    return {name: option.check(name, given, players) for name, option in known.items()}


def describe_options(known: Mapping[str, RuleOption]) -> str:
    """A section for a docstring, with an entry for each option."""
    entries = [
        textwrap.fill(f"{name}: {option}", 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
        for name, option in known.items()
    ]
    return "\n".join(["Rule options:", *entries])


def document_options(known: Mapping[str, RuleOption], *documented: object) -> None:
    """End the docstrings of these functions and classes with the options."""
    for each in documented:
        each.__doc__ = f"{inspect.cleandoc(each.__doc__ or '')}\n\n{describe_options(known)}"
