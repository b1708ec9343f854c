"""`champion-v2`: a small network, the scout, makes a shortlist of moves for a large one.

Most moves then cost little, and some of the saving is spent on shots. A network misjudges them
most, since it has to foresee the play that follows. So a shot is made, and those plays are weighed.
"""

from typing import Any

import numpy as np

from jailbreak_agents.features.encoding import FeatureSet, encode
from jailbreak_agents.networks.forward import choose_move, movers_moves, score_moves
from jailbreak_agents.networks.inputs import REWARD_SCALE, TEMPERATURE, Moves, best_moves
from jailbreak_agents.networks.policy import NetworkPolicy, weights_digest
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.choosers import Chooser
from jailbreak_env.kernels.compile import Direct, inline, kernel
from jailbreak_env.kernels.legal import count_legal, nth_legal
from jailbreak_env.one_am.actions import DRAW_DECK, SHOOT
from jailbreak_env.one_am.encoding import OBSERVATION, observe
from jailbreak_env.one_am.rules import find_legal, make_move

# The logits, or tenths of a point, by which a move on the shortlist may trail the scout's best.
LEEWAY, SHOTS_LEEWAY = 5.0, 10.0
HINDSIGHT = 0.75  # the share of a shot's value that comes from the best play after it
_SEEN, _SEEN_SIZE, _SCALE = OBSERVATION.dtype, OBSERVATION.size, REWARD_SCALE / TEMPERATURE
_NO, _YES = np.array([False, True])  # for Python's own, Numba would compile a kernel twice


class Planner(NetworkPolicy):
    """Both networks value afterstates, through the mirror and with no history."""

    def __init__(
        self, network: NetworkPolicy, scout: NetworkPolicy, seed: int | None = None
    ) -> None:
        super().__init__(network._spec, network._design, network._weights, seed)
        self.reward, self._scout = network.reward, scout
        both = (self._vector, self._layers), (scout._vector, scout._layers)
        self._both = *both, self._design.feature_set
        self._likeliest, self._sampling = (Chooser(_choose, x, self._both) for x in (False, True))

    @property
    def digest(self) -> str:
        settings = LEEWAY, SHOTS_LEEWAY, HINDSIGHT
        return weights_digest([super().digest, self._scout.digest, *settings], {})

    def compiled_chooser(self) -> Chooser:
        return super().compiled_chooser()  # the play loop trusts none that is only inherited

    def score_movers(self, states: np.ndarray) -> tuple[Moves, np.ndarray, np.ndarray]:
        moves, logits = _score(np.ascontiguousarray(states), self._both)
        return moves, logits, logits[best_moves(logits, moves.starts)] * np.float32(TEMPERATURE)

    def _score_views(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        return self.score_movers(views.states)

    def _choose(self, views: Views) -> np.ndarray:
        actions = np.empty(len(views), np.int64)
        _CHOOSE[None](views.states, views.seeds, actions, not self.deterministic, self._both)
        return actions


@kernel
def _shortlist(table: np.ndarray, both: Any, only_to_choose: bool) -> tuple[Any, ...]:
    """The mover's actions, their logits, and the places of those that the large network weighed.

    The others stay as far behind the scout's best as the scout put them. `table` is one state.
    """
    network, scout, features = both
    moves, vector = movers_moves(table[0]), np.zeros((1, _SEEN_SIZE), np.float32)
    observe(table[0], table[0].to_move, np.frombuffer(vector, _SEEN)[0])
    seen = encode(vector, np.empty((0, 0, 0), np.float32), moves, features, _YES)
    logits = _weigh(scout, features, seen.hand_features, seen.move_features, moves.starts)
    top, listed, count = logits.argmax(), np.empty(len(logits), np.int64), 0
    for move in range(len(logits)):
        leeway = SHOTS_LEEWAY if _is_shot(moves.actions[move]) else LEEWAY
        listed[count] = move
        count += logits[top] - logits[move] < leeway
    if count > only_to_choose:
        described = np.empty((count, features.move_size), np.float32)
        for i in range(count):
            for j in range(np.uint64(features.move_size)):
                described[i, j] = seen.move_features[listed[i], j]
        exact = _weigh(network, features, seen.hand_features, described, np.array([0, count]))
        shift = exact[np.searchsorted(listed[:count], top)] - logits[top]
        for move in range(len(logits)):
            logits[move] += shift
        for i in range(count):
            logits[listed[i]] = exact[i]
    return moves, logits, listed[:count]


@kernel
def _plan(table: np.ndarray, both: Any, only_to_choose: bool) -> tuple[Moves, np.ndarray]:
    """`_shortlist`, with a second look at its shots. A shot turns up no card, so none can leak."""
    moves, logits, listed = _shortlist(table, both, only_to_choose)
    if len(listed) > 1 and table[0].hand_sizes[table[0].to_move] > 1:
        for move in listed:
            if _is_shot(moves.actions[move]):
                after = table.copy()
                make_move(after[0], moves.actions[move], 0)
                find_legal(after[0])
                best = _shortlist(after, both, _NO)[1].max()
                logits[move] += HINDSIGHT * (best - logits[move])
    return moves, logits


@kernel
def _score(states: np.ndarray, both: Any) -> tuple[Moves, np.ndarray]:
    starts = np.zeros(len(states) + 1, np.int64)
    for row in range(len(states)):
        starts[row + 1] = starts[row] + count_legal(states[row])
    every = Moves(np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int64), starts)
    logits = np.empty(starts[-1], np.float32)
    for row in range(len(states)):
        moves, own = _plan(states[row : row + 1], both, _NO)
        for i in range(len(own)):
            move = starts[row] + i
            every.rows[move], every.actions[move], logits[move] = row, moves.actions[i], own[i]
    return every, logits


@kernel
def _choose(
    states: np.ndarray, seeds: np.ndarray, actions: np.ndarray, sampled: bool, both: Any
) -> None:
    for row in range(len(states)):
        count = count_legal(states[row])
        if count < 2:
            actions[row] = nth_legal(states[row], 0) if count else 0
        else:
            moves, logits = _plan(states[row : row + 1], both, _YES)
            actions[row] = choose_move(moves, logits, sampled, seeds[row])


_CHOOSE = Direct(_choose)


@inline
def _weigh(packed: Any, features: FeatureSet, table: Any, described: Any, starts: Any) -> Any:
    unread = np.empty(len(described), np.int64)  # afterstates are scored without their actions
    return score_moves(packed[0], packed[1], features, table, unread, described, starts, _SCALE)[0]


@inline
def _is_shot(action: int) -> bool:
    return SHOOT <= action < DRAW_DECK
