"""The environment and its state, in the shape of Pgx."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp

import jax
from jailbreak_env.engine.log import check_window
from jailbreak_env.engine.rewards import check_built_in
from jailbreak_env.jax import encoding, rules
from jailbreak_env.jax.conversion import arrays_of, events_of, game_of
from jailbreak_env.jax.state import Deals, Event, Options, TableArrays, look_up, select
from jailbreak_env.one_am.game import SPEC, Game
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.support.errors import as_integer, check_integer
from jailbreak_env.support.files import PathLike
from jax import Array

MOST_SHOWN = 4  # games of a batch, in a notebook


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """One game, with the fields of a Pgx state.

    Attributes:
        current_player: Who is to move.
        observation: What that player sees, float32 `[200]`.
        rewards: What the last step paid each player, float32 `[players]`.
        terminated: Whether the game is over.
        truncated: Never set by the game. A game in which you set it stands still.
        legal_action_mask: Bool `[176]`. Once the game is over, every entry is True.
        history: What that player saw of the latest events, float32 `[history, 40]`.
        table, deals, events: The game itself, hidden cards included. Show a policy none of them.
        _step_count: The moves made so far, as in Pgx.
    """

    current_player: Array
    observation: Array
    rewards: Array
    terminated: Array
    truncated: Array
    legal_action_mask: Array
    _step_count: Array
    table: TableArrays
    deals: Deals
    history: Array
    events: Event

    @property
    def env_id(self) -> str:
        """The game's name, as Pgx's tools expect it."""
        return SPEC.name

    @property
    def first_player(self) -> Array:
        """Who opened the first round: the player in seat 0 of `to_game`."""
        return self.deals.first_player

    def to_svg(self, *, color_theme: str | None = None) -> str:
        """Draw one game with every hand face up.

        Args:
            color_theme: "light" or "dark".

        Returns:
            The text of an SVG picture.
        """
        return self._picture().svg(color_theme)

    def save_svg(self, filename: PathLike, *, color_theme: str | None = None) -> None:
        """Write `to_svg` in that `color_theme` to `filename`, which ends in .svg."""
        self._picture().save(filename, color_theme or "light")

    def _repr_html_(self) -> str:
        if not self.terminated.shape:
            return self._picture().html()
        count = len(self.terminated)
        shown = [look_up(self, row)._repr_html_() for row in range(min(count, MOST_SHOWN))]
        return f"<p>The first {len(shown)} of a batch of {count:,}</p>{''.join(shown)}"

    def _picture(self) -> Picture:
        game = game_of(self.table, self.deals)
        seats = tuple(range(game.num_players))
        names = [f"player {(int(self.first_player) + seat) % len(seats)}" for seat in seats]
        return SPEC.picture(game.states[0], seats, names)

    def replace(self, **changes: Any) -> State:
        """Returns a copy in which the fields named in `changes` have those values."""
        return dataclasses.replace(self, **changes)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Env:
    """What `make` returns. Its methods take one game: `vmap` them for many.

    Attributes:
        options: The rule options.
        for_win: Whether the reward is "win".
        first_player: Who opens every game, or None to draw that for each.
        history: How many events a state keeps.
    """

    options: Options
    for_win: bool
    first_player: int | None
    history: int = dataclasses.field(metadata={"static": True})

    id = SPEC.name
    version = SPEC.env_id.rpartition("-")[2]
    num_actions = SPEC.num_actions
    observation_shape = (SPEC.observation.size,)

    @property
    def num_players(self) -> int:
        """How many seats the table has."""
        return self.options.num_players

    @functools.partial(jax.jit, static_argnums=0)
    def init(self, key: Array) -> State:
        """Returns a new game. `key` decides who opens, and the deals of all its rounds."""
        options = self.options
        random_bits = jax.random.bits(key, (options.rounds, options.pack.sum()), jnp.uint32)
        rounds = jax.vmap(lambda bits: rules.shuffle(options, bits, self.num_players))(random_bits)
        # `bits` has used up the key's small numbers.
        drawn = jax.random.randint(jax.random.fold_in(key, 2**31 - 1), (), 0, self.num_players)
        first_player = jnp.int32(drawn if self.first_player is None else self.first_player)
        deals = Deals(*rounds, first_player, jnp.array(options, jnp.int8))
        table = self._begin_round(deals, jnp.int32(1), jnp.zeros(self.num_players, jnp.int32))
        return self._state(table, deals, Event.blank(self.history))

    @jax.jit
    def step(self, state: State, action: Any, key: Array | None = None) -> State:
        """Make a move. An illegal one forfeits the game, and a finished game stays as it is.

        Args:
            state: One game.
            action: An integer from 0 to 175.
            key: Unused, since nothing is left to chance after `init`. Pgx's tools pass one.

        Returns:
            The next state, with the `rewards` of this move.
        """
        action = jnp.asarray(action)
        games = state.terminated.shape
        if games or action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
            raise ValueError(
                "step takes one game and one integer action; for many, use jax.vmap(env.step). "
                f"It got games of shape {games}, and {action.dtype} of shape {action.shape}"
            )
        action = action.astype(jnp.int32)
        before = state.table
        deals = state.deals
        live = ~(state.terminated | state.truncated | before.is_over)
        legal = live & rules.is_legal(state.legal_action_mask, action)

        earlier_decks = (before.round - 1) * deals.deck.shape[1]
        top_cards = rules.top_two(deals.deck.ravel(), earlier_decks + before.deck_size)
        moved, event = rules.move(self.options, before, top_cards, action)
        paid = rules.pay(self.options, self.for_win, moved, moved.scores - before.scores)
        dealt = self._begin_round(deals, moved.round + 1, moved.scores)
        moved = select(event.ends_round & ~moved.is_over, dealt, moved)

        table = select(legal, moved, before._replace(is_over=before.is_over | live))
        events = select(legal, state.events.followed_by(event), state.events)
        rewards = jnp.where(legal, paid, live * self._forfeit(before))
        return self._state(table, deals, events).replace(
            rewards=rewards.astype(jnp.float32),
            terminated=state.terminated | table.is_over,
            truncated=state.truncated,
            _step_count=state._step_count + live,
        )

    def observe(self, state: State, player_id: Any = None) -> Array:
        """What any player sees.

        Args:
            state: One game.
            player_id: By default, the one to move. An id beyond the table is refused. In compiled
                code, which cannot raise, it sees all zeros.

        Returns:
            The observation, float32 `[200]`.
        """
        if as_integer(player_id) is not None:
            check_integer("player_id", player_id, 0, state.rewards.shape[-1] - 1)
        return self._observe(state.table, state.current_player if player_id is None else player_id)

    @jax.jit
    def _observe(self, table: TableArrays, player: Array) -> Array:
        seated = (player >= 0) & (player < len(table.scores))
        return seated * encoding.observe(self.options, table, jnp.int32(player))

    def from_game(self, game: Game) -> State:
        """Returns the table, history and later deals of `game`, which needs the same options."""
        table, deals = arrays_of(self.options, game)
        return self._state(table, deals, events_of(game, self.history))

    def to_game(self, state: State) -> Game:
        """Returns the table of `state`, with its first player in seat 0. Later deals differ."""
        return game_of(state.table, state.deals)

    @jax.jit
    def _state(self, table: TableArrays, deals: Deals, events: Event) -> State:
        return State(
            current_player=table.to_move,
            observation=encoding.observe(self.options, table, table.to_move),
            rewards=jnp.zeros(len(table.scores), jnp.float32),
            terminated=table.is_over,
            truncated=jnp.bool_(False),
            legal_action_mask=rules.legal_actions(self.options, table),
            _step_count=jnp.int32(0),
            table=table,
            deals=deals,
            history=encoding.observe_history(self.options, events, table.to_move),
            events=events,
        )

    def _begin_round(self, deals: Deals, number: Array, scores: Array) -> TableArrays:
        deal = deals.of_round(number)
        return rules.begin_round(self.options, deal, number, deals.first_player, scores)

    def _forfeit(self, table: TableArrays) -> Array:
        """The mover gets the worst that playing on could bring, and the others share it."""
        players = len(table.scores)
        most_points = self.options.pack.sum() * (self.options.rounds - table.round + 1)
        loss = jnp.where(self.for_win, 1 / (players - 1), -SPEC.point_value * most_points)
        return jnp.where(jnp.arange(players) == table.to_move, -loss, loss / (players - 1))


def make(
    num_players: int = 4,
    *,
    reward: str = "margin",
    first_player: int | None = None,
    history: int = 0,
    **options: Any,
) -> Env:
    """1 A.M. Jailbreak for `jit`, `vmap` and `scan`.

    Args:
        num_players: The table size, from 2 to 5.
        reward: "margin" pays each round's points, and "win" pays only the end of the game.
        first_player: Who opens every game. By default that is drawn for each.
        history: How many of the latest events `state.history` holds.
        **options: The rule options of `jailbreak_env.Game`.

    Returns:
        An environment whose `init` and `step` take one game.
    """
    checked = Options.of(SPEC.check_options({"num_players": num_players, **options}))
    if first_player is not None:
        first_player = check_integer("first_player", first_player, 0, checked.num_players - 1)
    for_win = check_built_in(reward, "The JAX game") == "win"
    return Env(checked, for_win, first_player, check_window(history))
