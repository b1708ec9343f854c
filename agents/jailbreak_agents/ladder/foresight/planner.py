"""The search of a turn, as a policy."""

from typing import Any

import numpy as np

from jailbreak_agents.ladder.foresight.model import Model, make_model
from jailbreak_agents.ladder.foresight.turn import value_moves
from jailbreak_agents.networks.forward import choose_move
from jailbreak_agents.networks.inputs import (
    REWARD_SCALE,
    TEMPERATURE,
    Design,
    Moves,
    Tensors,
    best_values,
)
from jailbreak_agents.networks.trained import TrainedPolicy, weights_digest
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.choosers import Chooser
from jailbreak_env.kernels.compile import EntryPoints, kernel
from jailbreak_env.kernels.legal import count_legal, nth_legal
from jailbreak_env.one_am.game import SPEC
from jailbreak_env.one_am.state import TABLE_SIZES

# How far a shortlist may trail the scout's best, in points, for two to five players. With more
# rivals any one answer matters less, and so the scout misses less.
MARGINS = 1.5, 0.7, 0.4, 0.4
_LOGITS_PER_VALUE = np.float32(REWARD_SCALE / TEMPERATURE)


class Planner(TrainedPolicy):
    """`champion-v2`. Its moves' values come from `turn.value_moves`."""

    reward = "win"
    reads_history = False
    stateless = True
    searches = True

    def __init__(self, weights: Tensors, seed: int | None = None) -> None:
        super().__init__(SPEC, Design(move_values=True), weights, seed)
        tables = [SPEC.check_options({"num_players": players}) for players in TABLE_SIZES]
        self.training = {"options": tables}
        self._prepare()

    def _prepare(self) -> None:
        self._model = make_model(self.weights, MARGINS)
        self._choosers = [Chooser(_choose, sampled, self._model) for sampled in (True, False)]

    def __getstate__(self) -> dict[str, Any]:
        """Without the 19 MB table of `solitaire.py`, which all copies in a process share."""
        return {name: x for name, x in vars(self).items() if name not in ("_model", "_choosers")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._prepare()

    @property
    def digest(self) -> str:
        return weights_digest([super().digest, MARGINS], {})

    def compiled_chooser(self) -> Chooser:
        return self._choosers[bool(self.deterministic)]

    def score_movers(self, states: np.ndarray) -> tuple[Moves, np.ndarray, np.ndarray]:
        """As `NetworkPolicy.score_movers`."""
        moves, logits = _score(np.ascontiguousarray(states), self._model)
        return moves, logits, best_values(logits, moves)

    def _score_views(self, views: Views) -> tuple[Moves, np.ndarray, np.ndarray]:
        return self.score_movers(views.states)

    def _choose(self, views: Views) -> np.ndarray:
        actions = np.empty(len(views), np.int64)
        _CHOOSE[None](views.states, views.seeds, actions, not self.deterministic, self._model)
        return actions


@kernel
def _score(states: np.ndarray, model: Model) -> tuple[Moves, np.ndarray]:
    starts = np.zeros(len(states) + 1, np.int64)
    for row in range(len(states)):
        starts[row + 1] = starts[row] + count_legal(states[row])
    moves = Moves(np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int64), starts)
    logits = np.empty(starts[-1], np.float32)
    for row in range(len(states)):
        actions, values = value_moves(states[row : row + 1], model, np.False_)
        for i in range(len(actions)):
            move = starts[row] + i
            moves.rows[move] = row
            moves.actions[move] = actions[i]
            logits[move] = values[i] * _LOGITS_PER_VALUE
    return moves, logits


@kernel
def _choose(
    states: np.ndarray, seeds: np.ndarray, actions: np.ndarray, sampled: bool, model: Model
) -> None:
    for row in range(len(states)):
        count = count_legal(states[row])
        if count < 2:
            actions[row] = nth_legal(states[row], 0) if count else 0
            continue
        legal, logits = value_moves(states[row : row + 1], model, not sampled)
        for move in range(count):
            logits[move] *= _LOGITS_PER_VALUE
        actions[row] = legal[choose_move(logits, sampled, seeds[row])]


_CHOOSE = EntryPoints(_choose)
