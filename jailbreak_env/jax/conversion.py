"""From a `Game` to the trees of arrays, and back."""

from typing import Any

import numpy as np

import jax
from jailbreak_env.jax import rules
from jailbreak_env.jax.state import Deals, Event, Options, Pile, TableArrays
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.one_am import actions
from jailbreak_env.one_am.game import SPEC, Game
from jailbreak_env.one_am.notation import tunnel_values
from jailbreak_env.one_am.rules import deal_round, opener
from jailbreak_env.one_am.state import CARDS, OPENERS, TURN, VALUES
from jailbreak_env.support.copies import copy_array
from jailbreak_env.support.errors import brief

_NUMBERS = ("cell_gaps", "deck_size", "round", "to_move", "phase")  # alike in both forms


def arrays_of(options: Options, game: Game) -> tuple[TableArrays, Deals]:
    if not isinstance(game, Game):
        raise ValueError(f"from_game takes a Game of {SPEC.title}, not {brief(game)}")
    for name, value in _as_given(options).items():
        if game.options[name] != value:
            raise ValueError(
                f"the game has {name}={game.options[name]!r}, but this environment has {value!r}; "
                "make(**game.options) gives one that fits"
            )
    state = game.states[0]
    seats = slice(options.num_players)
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
    hands = Pile.of(rounds["hands"][:, seats])
    cells = Pile.of(rounds["cell"])
    return table, Deals(hands, cells, decks.copy(), np.int32(0), np.array(options, np.int8))


def events_of(game: Game, count: int) -> Event:
    """A game's latest events, after as many blanks as make up the count."""
    logged: Any = game.log.of(0)[::-1][:count][::-1]
    one_hot = np.eye(CARDS + 1, CARDS, dtype=np.int32)  # the last row is for -1, which is no card
    kinds: Any = actions.KIND[logged["action"]]
    events = Event(
        seat=logged["seat"].astype(np.int32),
        kind=kinds.astype(np.int32),
        cards=Pile.of(actions.LAID[logged["action"]] + one_hot[logged["drawn"]]),
        leaders=Pile.of(np.pad(logged["leaders"], [(0, 0), (0, 1)])),
        refill=Pile.of(one_hot[logged["refill"]].sum(axis=1)),
        hand_size=logged["hand_size"].astype(np.int32),
        ends_round=logged["ends_round"],
    )
    return jax.tree.map(np.append, Event.blank(count - len(logged)), events)


def _as_given(options: Options) -> dict[str, Any]:
    return options._asdict() | {
        "pass_on_empty_tunnel": bool(options.pass_on_empty_tunnel),
        "opener": OPENERS[options.opener],
    }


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
    given = _as_given(options)
    seats = slice(options.num_players)
    players = (np.arange(options.num_players) + deals.first_player) % options.num_players
    state = SPEC.blank_state(given)[0]
    for name in (*_NUMBERS, "is_over"):
        state[name] = getattr(table, name)
    state["to_move"] = (table.to_move - deals.first_player) % options.num_players
    state["hands"][seats] = np.asarray(table.hands.counts())[players]
    state["known"][seats] = np.asarray(table.known.counts())[players]
    state["scores"][seats] = table.scores[players]
    state["cell"] = table.cell.counts()
    state["deck"][: table.deck_size] = deals.deck[table.round - 1, : table.deck_size]
    state["tunnel_leaders"] = table.tunnel_leaders.counts()[:VALUES]
    if group := rules.TUNNELS[table.tunnel]:
        state["tunnel_size"] = len(group)
        state["tunnel_low"] = group[0] - 1
        state["tunnel_high"] = group[-1] - 1
    game = Game.from_position(SPEC.write_position(state), **given)

    if table.is_over:  # a position does not say how its game ended
        daybreak = table.deck_size == 0 and table.phase == TURN
        scored = daybreak or (table.hand_sizes == 0).sum() >= options.escapes_to_end
        game.states["forfeited"] = not scored
        game.states["points"][0, seats] = table.hand_sizes[players] * scored
    return game
