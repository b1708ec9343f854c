"""Trying moves in sampled worlds, with a network playing on."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from jailbreak_agents.networks.inputs import Moves, best_moves
from jailbreak_env.engine.game_array import Games
from jailbreak_env.engine.play import CALLER, Seats
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.view import BaseView, Views
from jailbreak_env.kernels.compile import kernel
from jailbreak_env.one_am.actions import STOP
from jailbreak_env.one_am.baselines import greedy
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.one_am.rules import apply
from jailbreak_env.one_am.state import AFTER_SHOT, OPTIONAL_DRAW
from jailbreak_env.support.copies import repeated


class Guide(Protocol):
    """A network that a search plays on with."""

    reward: str  # what it was trained on
    training: Mapping[str, Any]

    @property
    def digest(self) -> str: ...

    def act(self, view: BaseView) -> int: ...

    def score_movers(self, states: np.ndarray) -> tuple[Moves, np.ndarray, np.ndarray]:
        """The legal moves of each state's mover, a logit for each, and a value for each state."""


class Endings(NamedTuple):
    """Where the trials stopped. Arrays begin with `[actions, worlds]`."""

    totals: np.ndarray  # each seat's score, which includes this round if the trial saw its end
    values: np.ndarray  # the network's for the mover, or NaN where the round ended
    evaluations: int  # of the network, in all


def play_trials(
    network: Guide,
    worlds: np.ndarray,
    actions: Sequence[int] | np.ndarray,
    depth: int | None = None,
    placed: Sequence[int] | None = None,
) -> Endings:
    """Make each move in each world, and play on to the end of the round.

    After `depth` decisions a trial also ends at the mover's next one; with no depth, the turn that
    brings daybreak is played exactly. `placed` holds each action's leaders, as `apply` takes them.
    """
    root = worlds[0]
    seat = root["to_move"]
    before = root["scores"][: root["num_players"]].astype(np.int64)
    states = repeated(worlds, len(actions))
    trials = np.arange(len(states))
    chosen = np.repeat(actions, len(worlds))
    leaders = np.repeat(placed or [0] * len(actions), len(worlds))
    totals = np.tile(before, (len(states), 1))
    going = np.ones(len(states), bool)
    stopped = np.full(len(states), np.nan)
    played = 0
    cost = 0
    while count := _advance(states, trials, chosen, leaders, going, totals):
        states = states[:count]
        trials = trials[:count]
        played += 1
        cost += count
        moves, logits, values = network.score_movers(states)
        chosen = moves.actions[best_moves(logits, moves.starts)]
        leaders[:] = 0
        if depth is None:
            _finish_last_turns(states, chosen)
        else:
            going = (states["to_move"] != seat) | (played < depth)
            stopped[trials[~going]] = values[~going]
    shape = len(actions), len(worlds)
    return Endings(totals.reshape(*shape, -1), stopped.reshape(shape), max(cost, len(worlds)))


def play_among(
    network: Guide,
    others: Player,
    view: Views,
    worlds: np.ndarray,
    actions: np.ndarray,
    depth: int | None,
) -> Endings:
    """`play_trials` with any policy in the other seats. They are told the history of `view`."""
    seat = worlds[0]["to_move"]
    shape = (len(actions), len(worlds))
    states = repeated(worlds, len(actions))
    games = Games(SPEC, len(states), view.options)
    rows = games.rows
    chosen = np.repeat(actions, len(worlds))
    games.put(rows, states, view.log, states["seed"].copy())
    seats = Seats(games, [others])
    seats.fill(rows, np.where(np.arange(games.num_players) == seat, CALLER, 0))
    stopped = np.full(len(states), np.nan)
    begun = games.log.lengths.copy()
    while len(rows):
        games.step(rows, chosen)
        seats.play()
        in_round = (games.states["round"] == worlds[0]["round"]) & ~games.states["is_over"]
        rows = rows[in_round[rows]]
        moves, logits, values = network.score_movers(games.states[rows])
        going = (games.log.lengths - begun)[rows] < (depth or np.inf)
        stopped[rows[~going]] = values[~going]
        rows = rows[going]
        chosen = moves.actions[best_moves(logits, moves.starts)][going]
    totals = games.states["scores"][:, : games.num_players].astype(np.int64)
    cost = int((games.log.lengths - begun).sum())
    return Endings(totals.reshape(*shape, -1), stopped.reshape(shape), cost)


@kernel
def _finish_last_turns(states: np.ndarray, actions: np.ndarray) -> None:
    """Once daybreak is sure, only the count of cards matters. A network can still get it wrong."""
    for i in range(len(states)):
        state = states[i]
        if state.phase == OPTIONAL_DRAW and state.deck_size <= state.cell_gaps:
            actions[i] = STOP
        elif state.phase == AFTER_SHOT and state.deck_size == 1:
            actions[i] = greedy(state, np.uint64(0))  # a largest group


@kernel
def _advance(
    states: np.ndarray,
    trials: np.ndarray,
    actions: np.ndarray,
    placed: np.ndarray,
    going: np.ndarray,
    totals: np.ndarray,
) -> int:
    """Move the trials that go on, note the totals where a round ends, and pack the rest."""
    count = 0
    for i in range(len(states)):
        state = states[i]
        if not going[i]:
            continue
        if apply(state, actions[i], placed[i]):
            for seat in range(state.num_players):
                totals[trials[i], seat] = state.scores[seat]
        else:
            states[count] = state
            trials[count] = trials[i]
            count += 1
    return count
