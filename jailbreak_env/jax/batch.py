"""Many games of mixed table sizes that restart themselves, for a training loop under `jit`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import jax
from jailbreak_env.engine.log import check_window
from jailbreak_env.engine.rewards import check_built_in
from jailbreak_env.jax import encoding, rules
from jailbreak_env.jax.state import Deal, Event, Options, TableArrays, look_up, select
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.support.errors import brief, check_integer
from jax import Array

MOST_GAMES = 1 << 22
DECISIONS_IN_A_TURN = 3  # at least: a play or a pass, a draw, and a second draw or a stop


class Seen(NamedTuple):
    """What the mover of each game may know.

    Attributes:
        current_player: Who is to move, `[games]`.
        observation: Float32 `[games, 200]`.
        legal_action_mask: Bool `[games, 176]`.
        history: The latest events, float32 `[games, history, 40]`.
    """

    current_player: Array
    observation: Array
    legal_action_mask: Array
    history: Array


class Outcome(NamedTuple):
    """What one step brought about in each game, before any restart. Empty seats have zeros.

    Attributes:
        rewards: Float32 `[games, seats]`. They are NaN after an illegal action.
        terminated: Whether the game ended, `[games]`.
        round_over: Whether a round ended, `[games]`.
        points: What each seat scored by this step, `[games, seats]`.
        totals: Each seat's score with those points, `[games, seats]`.
        rounds_left: How many rounds follow the one in which the step was made, `[games]`.
    """

    rewards: Array
    terminated: Array
    round_over: Array
    points: Array
    totals: Array
    rounds_left: Array


class _Spare(NamedTuple):
    """What a game's next round will begin with."""

    deal: Deal
    first_player: Array  # used if that round begins a new game


class _Game(NamedTuple):
    table: TableArrays
    deck: Array
    first_player: Array
    events: Event


class BatchState(NamedTuple):
    """The games of a `Batch`, hidden cards included. Carry it through a `scan`."""

    games: _Game
    spares: _Spare
    next_group: Array  # of rows, whose spares the next step deals anew
    key: Array


class Batch:
    """Games that go on for ever: each is replaced by a new one in the step that ends it.

    Every game holds one spare deal, and each step deals new spares for a fixed share of the games.
    They all have their turn within the time of the shortest possible round. So no deal is played
    twice, and the work of a step does not depend on how many rounds it ends.

    Args:
        num_games: How many games are played side by side.
        num_players: A table size, or a list of sizes that the games take in turn.
        reward: "margin" pays each round's points, and "win" pays only the end of the game.
        history: How many of the latest events `observe` gives.
        **options: The rule options of `jailbreak_env.Game`.

    Attributes:
        num_players: The table size of each game, `[games]`.
        seats: The largest table size.
    """

    def __init__(
        self,
        num_games: int,
        num_players: int | Sequence[int] = 4,
        *,
        reward: str = "margin",
        history: int = 0,
        **options: Any,
    ) -> None:
        sizes = list(num_players) if isinstance(num_players, Sequence) else [num_players]
        if not sizes:
            raise ValueError(f"num_players must name a table size, not {brief(num_players)}")
        self.num_games = check_integer("num_games", num_games, len(sizes), MOST_GAMES)
        self.history = check_window(history)
        self._for_win = check_built_in(reward, "The JAX game") == "win"
        self._tables = [
            Options.of(SPEC.check_options({**options, "num_players": size})) for size in sizes
        ]
        self.num_players = np.resize([table.num_players for table in self._tables], self.num_games)
        self.seats = int(self.num_players.max())
        self._cards = max(int(table.pack.sum()) for table in self._tables)
        self._groups = min(map(_fewest_decisions_in_a_round, self._tables))

    def init(self, key: Array) -> BatchState:
        """Returns new games. `key` decides all their deals, and who opens each."""
        key, first_key, spare_key = jax.random.split(key, 3)
        rows = jnp.arange(self.num_games, dtype=jnp.int32)
        games = jax.vmap(self._new_game)(rows, self._deal(first_key, rows))
        return BatchState(games, self._deal(spare_key, rows), jnp.int32(0), key)

    def observe(self, state: BatchState) -> Seen:
        """Returns what the mover of each game of `state` sees."""
        return jax.vmap(self._observe)(jnp.arange(self.num_games, dtype=jnp.int32), state.games)

    def step(self, state: BatchState, actions: Array) -> tuple[BatchState, Outcome]:
        """Make a move in each game.

        Args:
            state: What `init` or the last step returned.
            actions: Integers `[games]`. Compiled code cannot raise, so an illegal action leaves its
                game as it is, and pays NaN.

        Returns:
            The next state, and what the moves brought about.
        """
        actions = jnp.asarray(actions)
        if actions.shape != (self.num_games,) or not jnp.issubdtype(actions.dtype, jnp.integer):
            raise ValueError(
                f"step takes {self.num_games} integer actions, one for each game, "
                f"not {actions.dtype} of shape {actions.shape}"
            )
        key, deal_key = jax.random.split(state.key)
        spares = self._renew_spares(state.spares, state.next_group, deal_key)
        rows = jnp.arange(self.num_games, dtype=jnp.int32)
        games, outcome = jax.vmap(self._step)(rows, state.games, spares, jnp.int32(actions))
        return BatchState(games, spares, (state.next_group + 1) % self._groups, key), outcome

    def _renew_spares(self, spares: _Spare, group: Array, key: Array) -> _Spare:
        count = math.ceil(self.num_games / self._groups)
        first = jnp.minimum(group * count, self.num_games - count)
        dealt = self._deal(key, first + jnp.arange(count, dtype=jnp.int32))
        return jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, first, 0), spares, dealt
        )

    def _deal(self, key: Array, rows: Array) -> _Spare:
        def deal_one(row: Array, random_bits: Array) -> _Spare:
            options = self._options(row)
            first_player = jnp.int32(random_bits[0] >> 1) % options.num_players
            return _Spare(rules.shuffle(options, random_bits[1:], self.seats), first_player)

        random_bits = jax.random.bits(key, (len(rows), 1 + self._cards), jnp.uint32)
        return jax.vmap(deal_one)(rows, random_bits)

    # The rest is for one game, which is known by its row.

    def _options(self, row: Array) -> Options:
        """An option that all table sizes share stays a Python number, for the compiler to fold."""

        def of_this_row(*by_size: int) -> Any:
            if len(set(by_size)) == 1:
                return by_size[0]
            return look_up(np.array(by_size, np.int32), row % len(by_size))

        return jax.tree.map(of_this_row, *self._tables)

    def _new_game(self, row: Array, spare: _Spare) -> _Game:
        deal, first_player = spare
        scores = jnp.zeros(self.seats, jnp.int32)
        table = rules.begin_round(self._options(row), deal, jnp.int32(1), first_player, scores)
        return _Game(table, deal.deck, first_player, Event.blank(self.history))

    def _observe(self, row: Array, game: _Game) -> Seen:
        options = self._options(row)
        mover = game.table.to_move
        return Seen(
            current_player=mover,
            observation=encoding.observe(options, game.table, mover),
            legal_action_mask=rules.legal_actions(options, game.table),
            history=encoding.observe_history(options, game.events, mover),
        )

    def _step(self, row: Array, game: _Game, spare: _Spare, action: Array) -> tuple[_Game, Outcome]:
        options = self._options(row)
        legal = rules.is_legal(rules.legal_actions(options, game.table), action)
        top_cards = rules.top_two(game.deck, game.table.deck_size)
        table, event = rules.move(options, game.table, top_cards, action)
        moved = game._replace(table=table, events=game.events.followed_by(event))
        moved = select(legal, moved, game)

        table = moved.table
        points = table.scores - game.table.scores
        outcome = Outcome(
            rewards=jnp.where(legal, rules.pay(options, self._for_win, table, points), jnp.nan),
            terminated=table.is_over,
            round_over=legal & event.ends_round,
            points=points,
            totals=table.scores,
            rounds_left=options.rounds - table.round,
        )

        number = table.round + 1
        dealt = rules.begin_round(options, spare.deal, number, game.first_player, table.scores)
        next_round = moved._replace(table=dealt, deck=spare.deal.deck)
        following = select(outcome.terminated, self._new_game(row, spare), next_round)
        return select(outcome.round_over, following, moved), outcome


def _fewest_decisions_in_a_round(options: Options) -> int:
    """A lower bound. A round ends by daybreak, or no sooner than its first escape."""
    turns_to_daybreak = math.ceil(options.deck_size / 2)  # a turn takes two cards from it at most
    hand_sizes = [options.hand_size] * options.num_players
    for turn in itertools.count():
        if turn == turns_to_daybreak:
            return turn * DECISIONS_IN_A_TURN
        # The opener plays 3 at most. A shot and a longer group then add 2 to the tunnel each turn.
        most_laid = 3 if turn == 0 else 4 + 2 * turn
        seat = turn % options.num_players
        if most_laid >= hand_sizes[seat]:
            break
        hand_sizes[seat] += 1 - most_laid
    return turn * DECISIONS_IN_A_TURN + 1
