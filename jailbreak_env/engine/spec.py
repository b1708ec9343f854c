"""The Python half of the game interface: all that the shared code knows about a game."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jailbreak_env.engine.options import RuleOption
from jailbreak_env.kernels.vectors import Layout
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.pictures.scene import Scene
from jailbreak_env.support.errors import check_choice

if TYPE_CHECKING:
    from jailbreak_env.engine.game import BaseGame
    from jailbreak_env.engine.own_reward import RoundEnd
    from jailbreak_env.engine.view import BaseView

GAMES = ("one_am", "hunt")
MAIN_GAME = GAMES[0]


@dataclasses.dataclass(frozen=True, eq=False)
class GameSpec:
    """One game. A `state` below is one struct of the game's dtype; `states` is an array of them."""

    name: str
    title: str
    env_id: str  # ends in the version, which changes with the rules, actions or observations
    game_type: type[BaseGame]
    view_type: type[BaseView]
    action_names: tuple[str, ...]
    observation: Layout
    hidden: Layout  # follows the mover's observation in `state()`; has a field named `hands`
    event: np.dtype  # what the log keeps of a decision; begins with `hooks.COMMON_EVENT_FIELDS`
    history: Layout  # one event in a history array
    read_events: Callable[[np.ndarray], tuple[Any, ...]]  # logged events -> `view.history`
    event_details: Callable[[np.ndarray], np.ndarray]  # logged events -> each move's detail
    point_value: float  # margin reward for a point of one's own; negative if low scores win
    baselines: tuple[str, ...]  # compiled policies, in the order of `hooks.baseline`
    yardstick: str  # the baseline that results are quoted against
    table_sizes: range
    presets: Mapping[str, Mapping[str, Any]]  # named sets of options
    rule_options: Mapping[str, RuleOption]  # by name, `num_players` among them
    # Given options -> all options, checked, with defaults filled in.
    check_options: Callable[[Mapping[str, Any]], dict[str, Any]]
    # All options -> an array of one state that holds them, ready for `hooks.start`.
    blank_state: Callable[[Mapping[str, Any]], np.ndarray]
    # A position and given options -> an array of one state, and all options.
    read_position: Callable[[Any, Mapping[str, Any]], tuple[np.ndarray, dict[str, Any]]]
    write_position: Callable[[Any], dict[str, Any]]
    # A state and a move's name -> its action, and the detail for `hooks.make_move`.
    parse_move: Callable[[Any, str], tuple[int, int]]
    why_illegal: Callable[[Any, int], str]
    # A state and the seats whose hidden cards may be shown -> the table as text.
    text: Callable[[Any, tuple[int, ...]], str]
    # A state -> a bound on the margin reward that any seat can still lose.
    most_to_lose: Callable[[Any], float]
    # Finished states -> named per-seat rates, each `[games, seats]` within 0..1.
    tallies: Callable[[np.ndarray], dict[str, np.ndarray]]
    # A state and the seats whose hidden cards may be shown -> the table to draw.
    scene: Callable[[Any, tuple[int, ...]], Scene]
    # A record holds a deal for each shuffle. `before` and `after` are arrays of one state, around
    # the move that shuffled; `before` is None for the first deal.
    # `before` and `after` -> what the shuffle decided, as JSON-ready data.
    write_deal: Callable[[np.ndarray | None, np.ndarray], dict[str, Any]]
    # `before`, `after`, an array of the move's event, a deal and all options -> what `after` would
    # be had the shuffle given that deal. Mends the event. Raises ValueError if no shuffle could.
    read_deal: Callable[
        [np.ndarray | None, np.ndarray, np.ndarray, Mapping[str, Any], Mapping[str, Any]],
        np.ndarray,
    ]
    move_help: str  # a few lines for a new player: the aim, and how to type moves
    # A state and what a person typed -> a name for `parse_move`. ValueError if it is ambiguous.
    read_typed: Callable[[Any, str], str] = lambda _state, typed: typed
    # An action and a detail other than 0 -> the name that `parse_move` reads back as them.
    name_move: Callable[[int, int], str] = lambda action, _detail: str(action)
    # A state and a legal action -> its name, with what it would spend. None if names say it all.
    spell_move: Callable[[Any, int], str] | None = None

    # In a game that deals each round anew, the state's field for the number of rounds.
    last_round_field: str | None = None
    # A state -> the rounds that a reward function is paid for if the seat to move forfeits. Only a
    # game that has this takes such a function. Its state has `hands`, as counts by seat and card.
    forfeited_rounds: Callable[[Any], RoundEnd] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return find_spec, (self.name,)

    @functools.cached_property
    def num_actions(self) -> int:
        return len(self.action_names)

    @functools.cached_property
    def state_slices(self) -> dict[str, slice]:
        """The parts of a full state: the mover's observation, then the fields of `hidden`."""
        start = self.observation.size
        hidden = {
            name: slice(start + part.start, start + part.stop)
            for name, part in self.hidden.slices.items()
        }
        return {"observation": slice(0, start), **hidden}

    def picture(self, state: Any, shown: tuple[int, ...], names: Sequence[str] = ()) -> Picture:
        """The table, with the hidden cards of the seats in `shown` face up."""
        return Picture(self.title, self.scene(state, shown), self.text(state, shown), names)


def find_spec(game: str) -> GameSpec:
    return _import_spec(check_choice("game", game, GAMES))


@functools.cache
def _import_spec(game: str) -> GameSpec:
    return importlib.import_module(f"jailbreak_env.{game}.game").SPEC
