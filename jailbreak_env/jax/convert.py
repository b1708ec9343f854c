"""From a `Game` to the trees of arrays, and back."""

from typing import Any

import numpy as np

import jax
from jailbreak_env.jax.piles import Pile
from jailbreak_env.jax.table import TUNNELS, Deals, Options, Table
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.one_am.game import Game
from jailbreak_env.one_am.notation import tunnel_values
from jailbreak_env.one_am.rules import deal_round, opener
from jailbreak_env.one_am.spec import SPEC
from jailbreak_env.one_am.state import OPENERS, TURN, VALUES
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import brief

_NUMBERS = ("cell_gaps", "deck_size", "round", "to_move", "phase")


def from_game(options: Options, game: Game) -> tuple[Table, Deals]:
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
    numbers |= {"tunnel": TUNNELS.index(tuple(tunnel_values(state))), "opener": first}
    table = Table(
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
    return table, Deals(Pile.of(rounds["hands"][:, seats]), Pile.of(rounds["cell"]), decks.copy())


def _as_given(options: Options) -> dict[str, Any]:
    return {**options._asdict(), "opener": OPENERS[options.opener]}


@kernel
def _deal_later_rounds(states: np.ndarray, rounds: np.ndarray) -> int:
    """Overwrite the rounds to come with their deals. Return who opened the present one."""
    first = opener(states[0])
    for index in range(states[0].round, len(rounds)):
        deal_round(states[0])
        rounds[index] = states[0]
    return first


def to_game(options: Options, table: Table, deals: Deals) -> Game:
    if np.ndim(table.round):
        raise ValueError(
            "to_game takes one game. For game i of a batch, "
            "give it jax.tree.map(lambda rows: rows[i], state)"
        )
    table, deals = jax.device_get((table, deals))
    given = _as_given(options)
    state, seats = SPEC.blank_state(given)[0], slice(options.num_players)
    for name in (*_NUMBERS, "is_over"):
        state[name] = getattr(table, name)
    state["hands"][seats], state["known"][seats] = table.hands.counts(), table.known.counts()
    state["scores"][seats], state["cell"] = table.scores, table.cell.counts()
    state["deck"][: table.deck_size] = deals.deck[table.round - 1, : table.deck_size]
    state["tunnel_leaders"] = table.tunnel_leaders.counts()[:VALUES]
    if group := TUNNELS[table.tunnel]:
        state["tunnel_size"] = len(group)
        state["tunnel_low"], state["tunnel_high"] = group[0] - 1, group[-1] - 1
    game = Game.from_position(SPEC.write_position(state), **given)

    if table.is_over:  # a position does not say how its game ended
        daybreak = table.deck_size == 0 and table.phase == TURN
        scored = daybreak or (table.hand_sizes == 0).sum() >= options.escapes_to_end
        game.states["forfeited"] = not scored
        game.states["points"][0, seats] = table.hand_sizes * scored
    return game
