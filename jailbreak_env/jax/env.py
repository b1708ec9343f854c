"""The environment and its state, in the shape of Pgx, and the way from a `Game` and back."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

import jax
from jailbreak_env.engine.rewards import Payoff
from jailbreak_env.jax import rules
from jailbreak_env.jax.state import Deals, Options, Pile, TableArrays, look_up, select
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.one_am.game import SPEC, Game
from jailbreak_env.one_am.notation import tunnel_values
from jailbreak_env.one_am.rules import deal_round, opener
from jailbreak_env.one_am.state import OPENERS, TURN, VALUES
from jailbreak_env.pictures.picture import Picture
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import as_integer, brief, check_integer
from jailbreak_env.support.files import PathLike
from jax import Array

MOST_SHOWN = 4  # games of a batch, in a notebook
_NUMBERS = ("cell_gaps", "deck_size", "round", "to_move", "phase")  # alike in both forms


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class State:
    """One game, with the fields of a Pgx state. `table` and `deals` hold the hidden cards.

    `observation` is what `current_player` sees. `rewards` has what the last step paid each player.
    Once the game has `terminated`, every entry of `legal_action_mask` is True.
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

    @property
    def env_id(self) -> str:
        """The game's name, as Pgx's tools expect it."""
        return SPEC.name

    @property
    def first_player(self) -> Array:
        """Who opened the first round: the player in seat 0 of `to_game`."""
        return self.deals.first_player

    def to_svg(self, *, color_theme: str | None = None) -> str:
        """One game with every hand face up. The theme is "light" or "dark"."""
        return self._picture().svg(color_theme)

    def save_svg(self, filename: PathLike, *, color_theme: str | None = None) -> None:
        """Write `to_svg` to a file whose name ends in .svg."""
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
        """A copy with these fields changed."""
        return dataclasses.replace(self, **changes)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Env:
    """What `make` returns. Its methods take one game: `vmap` them for many."""

    options: Options
    for_win: bool  # whether the reward is "win"
    first_player: int | None  # None to draw one for each game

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
        """A new game. The key decides who opens, and the deals of all its rounds."""
        deals = rules.shuffle(self.options, key, self.first_player)
        scores = jnp.zeros(self.num_players, jnp.int32)
        return self._state(rules.deal_round(self.options, deals, jnp.int32(1), scores), deals)

    @jax.jit
    def step(self, state: State, action: Any, key: Array | None = None) -> State:
        """Make a move. An illegal one forfeits the game, and a finished game stays as it is.

        Nothing is left to chance after `init`, so `key` goes unused.
        """
        action, games = jnp.asarray(action), state.terminated.shape
        if games or action.shape or not jnp.issubdtype(action.dtype, jnp.integer):
            raise ValueError(
                "step takes one game and one integer action; for many, use jax.vmap(env.step). "
                f"It got games of shape {games}, and {action.dtype} of shape {action.shape}"
            )
        action = action.astype(jnp.int32)
        live = ~(state.terminated | state.truncated | state.table.is_over)
        known = (action >= 0) & (action < self.num_actions)
        legal = live & known & look_up(state.legal_action_mask, action)

        moved, points = rules.apply(self.options, state.deals, state.table, action)
        table = select(legal, moved, state.table._replace(is_over=state.table.is_over | live))
        rewards = jnp.where(legal, self._pay(moved, points), live * self._forfeit(state.table))
        return self._state(table, state.deals).replace(
            rewards=rewards.astype(jnp.float32),
            terminated=state.terminated | table.is_over,
            truncated=state.truncated,
            _step_count=state._step_count + live,
        )

    def observe(self, state: State, player_id: Any = None) -> Array:
        """What a player sees; by default, the one to move.

        An id beyond the table is refused. In compiled code, which cannot raise, it sees all zeros.
        """
        if as_integer(player_id) is not None:
            check_integer("player_id", player_id, 0, state.rewards.shape[-1] - 1)
        return self._observe(state.table, state.current_player if player_id is None else player_id)

    @jax.jit
    def _observe(self, table: TableArrays, player: Array) -> Array:
        seated = (player >= 0) & (player < len(table.scores))
        return seated * rules.observe(self.options, table, jnp.int32(player))

    def from_game(self, game: Game) -> State:
        """The same table, with the same later deals. The game needs this environment's options."""
        return self._state(*arrays_of(self.options, game))

    def to_game(self, state: State) -> Game:
        """One state's present table, with `first_player` in seat 0. Its later deals differ."""
        return game_of(state.table, state.deals)

    @jax.jit
    def _state(self, table: TableArrays, deals: Deals) -> State:
        return State(
            current_player=table.to_move,
            observation=rules.observe(self.options, table, table.to_move),
            rewards=jnp.zeros(len(table.scores), jnp.float32),
            terminated=table.is_over,
            truncated=jnp.bool_(False),
            legal_action_mask=rules.legal_actions(self.options, table),
            _step_count=jnp.int32(0),
            table=table,
            deals=deals,
        )

    def _pay(self, table: TableArrays, points: Array) -> Array:
        """The rewards of `engine/rewards.py`, for the points just scored."""
        players = len(points)
        margins = (points * players - points.sum()) * SPEC.point_value
        winners = table.scores == table.scores.min()
        wins = table.is_over * (winners * players / winners.sum() - 1)
        return jnp.where(self.for_win, wins, margins) / (players - 1)

    def _forfeit(self, table: TableArrays) -> Array:
        """The mover gets the worst that playing on could bring, and the others share it."""
        players = len(table.scores)
        most_points = self.options.pack.sum() * (self.options.rounds - table.round + 1)
        loss = jnp.where(self.for_win, 1 / (players - 1), -SPEC.point_value * most_points)
        return jnp.where(jnp.arange(players) == table.to_move, -loss, loss / (players - 1))


def make(
    num_players: int = 4, *, reward: str = "margin", first_player: int | None = None, **options: Any
) -> Env:
    """1 A.M. Jailbreak for `jit`, `vmap` and `scan`.

    `reward` is "margin" or "win". `first_player` opens every game, and by default is drawn for
    each. The other keywords are the rule options of `Game`.
    """
    checked = SPEC.check_options({"num_players": num_players, **options})
    checked["opener"] = OPENERS.index(checked["opener"])
    if first_player is not None:
        first_player = check_integer("first_player", first_player, 0, checked["num_players"] - 1)
    return Env(Options(**checked), Payoff(SPEC, reward).for_win, first_player)


# From a `Game` to the trees of arrays, and back


def arrays_of(options: Options, game: Game) -> tuple[TableArrays, Deals]:
    if not isinstance(game, Game):
        raise ValueError(f"from_game takes a Game of {SPEC.title}, not {brief(game)}")
    for name, value in _as_given(options).items():
        if game.options[name] != value:
            raise ValueError(
                f"the game has {name}={game.options[name]!r}, but this environment has {value!r}; "
                "make(**game.options) gives one that fits"
            )
    state, seats = game.states[0], slice(options.num_players)
    rounds = np.repeat(game.states, options.rounds)
    first = _deal_later_rounds(copy_array(game.states), rounds)
    numbers = {name: state[name] for name in _NUMBERS}
    numbers |= {"tunnel": rules.TUNNELS.index(tuple(tunnel_values(state))), "opener": first}
    table = TableArrays(
        hands=Pile.of(state["hands"][seats]),
        known=Pile.of(state["known"][seats]),
        hand_sizes=state["hand_sizes"][seats].astype(np.int32),
        scores=state["scores"][seats].astype(np.int32),
        cell=Pile.of(state["cell"]),
        played=Pile.of(state["played"]),
        tunnel_leaders=Pile.of(np.append(state["tunnel_leaders"], 0)),
        is_over=state["is_over"],
        **{name: np.int32(number) for name, number in numbers.items()},  # type: ignore[arg-type]
    )
    decks: Any = rounds["deck"][:, : options.pack.sum()]
    hands, cells = Pile.of(rounds["hands"][:, seats]), Pile.of(rounds["cell"])
    return table, Deals(hands, cells, decks.copy(), np.int32(0), np.array(options, np.int8))


def _as_given(options: Options) -> dict[str, Any]:
    may_pass, opener_rule = bool(options.pass_on_empty_tunnel), OPENERS[options.opener]
    return options._asdict() | {"pass_on_empty_tunnel": may_pass, "opener": opener_rule}


@kernel
def _deal_later_rounds(states: np.ndarray, rounds: np.ndarray) -> int:
    """Overwrite the rounds to come with their deals. Return who opened the present one."""
    first = opener(states[0])
    for index in range(states[0].round, len(rounds)):
        deal_round(states[0])
        rounds[index] = states[0]
    return first


def game_of(table: TableArrays, deals: Deals) -> Game:
    """Seat 0 opens every `Game`, so the table is turned until the first player sits there."""
    if np.ndim(table.round):
        raise ValueError(
            "to_game takes one game. For game i of a batch, "
            "give it jax.tree.map(lambda rows: rows[i], state)"
        )
    table, deals = jax.device_get((table, deals))
    options = Options(*deals.options.tolist())
    given, seats = _as_given(options), slice(options.num_players)
    players = (np.arange(options.num_players) + deals.first_player) % options.num_players
    state = SPEC.blank_state(given)[0]
    for name in (*_NUMBERS, "is_over"):
        state[name] = getattr(table, name)
    state["to_move"] = (table.to_move - deals.first_player) % options.num_players
    state["hands"][seats] = np.asarray(table.hands.counts())[players]
    state["known"][seats] = np.asarray(table.known.counts())[players]
    state["scores"][seats], state["cell"] = table.scores[players], table.cell.counts()
    state["deck"][: table.deck_size] = deals.deck[table.round - 1, : table.deck_size]
    state["tunnel_leaders"] = table.tunnel_leaders.counts()[:VALUES]
    if group := rules.TUNNELS[table.tunnel]:
        state["tunnel_size"] = len(group)
        state["tunnel_low"], state["tunnel_high"] = group[0] - 1, group[-1] - 1
    game = Game.from_position(SPEC.write_position(state), **given)

    if table.is_over:  # a position does not say how its game ended
        daybreak = table.deck_size == 0 and table.phase == TURN
        scored = daybreak or (table.hand_sizes == 0).sum() >= options.escapes_to_end
        game.states["forfeited"] = not scored
        game.states["points"][0, seats] = table.hand_sizes[players] * scored
    return game
