"""What a network reads, in training and in play alike, and how a move is picked from its scores.

A decision has about ten legal moves among 176 actions. So scores are kept as one flat list of the
legal moves of many decisions, and `Moves` says which decision each belongs to.
"""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from jailbreak_agents.features.encoding import (
    FEATURE_SETS,
    FeatureSet,
    encode,
    has_features,
)
from jailbreak_env.engine.log import LONGEST_WINDOW
from jailbreak_env.engine.spec import GameSpec
from jailbreak_env.kernels.compile import inline, kernel
from jailbreak_env.support.errors import brief, check_choice, check_flag, check_integer

Tensors = dict[str, np.ndarray]

NO_HISTORY = np.zeros((0, 0, 0), np.float32)
ILLEGAL = -1e9  # a logit whose probability is 0. It is finite, so that `p * log p` is 0 too
REWARD_SCALE = 0.25  # the reward for which a network of afterstates puts out 1
TEMPERATURE = 0.1 / 12  # the reward, a tenth of a point, that makes a move e times as likely

_ALWAYS_STORED = ("activation", "move_features", "mirror")
_FLAGS = ("move_features", "mirror", "lookahead", "afterstates", "move_values", "round_values")


@dataclasses.dataclass(frozen=True)
class Design:
    """What a network reads and puts out, which its weights alone do not say.

    Ours pass the observation through `trunk` layers, then through `policy` and `value`. With no
    `features`, the policy's output is a logit for each action, and otherwise a context:

    - "lookahead": a move's logit is the dot product of the context and the move's features.
    - "basic": the context is added to the first of the `moves` layers, which score each move.
    - "afterstates": likewise, but the score is the move's value. The trunk reads only what no move
      changes, and there is no `value` stack.
    """

    features: str = ""
    mirror: bool = False  # it reads each card value v as 9 - v when its hand leans high
    module: str = ""  # the name of the user's own class, which is never imported
    history: int = 0  # events that it reads
    move_values: bool = False  # set where no `features` imply `scores_are_values`
    round_values: bool = False  # its value is this round's `round_rewards`, not the whole game's

    @classmethod
    def from_json(cls, stored: object) -> Self:
        names = {*_ALWAYS_STORED, *_FLAGS, "module", "history"}
        if not isinstance(stored, dict) or not set(_ALWAYS_STORED) <= stored.keys() <= names:
            raise ValueError(
                f"its network must give {', '.join(_ALWAYS_STORED)}, and no unknown key"
            )
        check_choice("activation", stored["activation"], ["relu"])
        flags = {name: check_flag(name, stored.get(name, False)) for name in _FLAGS}
        sets = [name for name in ("lookahead", "afterstates") if flags[name]]
        if len(sets) > flags["move_features"]:
            raise ValueError("lookahead and afterstates need move_features, and exclude each other")
        module = stored.get("module", "")
        if not isinstance(module, str):
            raise ValueError(f"module must be text, not {brief(module)}")
        history = check_integer("history", stored.get("history", 0), 0, LONGEST_WINDOW)
        features = [*sets, "basic"][0] if flags["move_features"] else ""
        return cls(
            features, flags["mirror"], module, history, flags["move_values"], flags["round_values"]
        )

    def as_json(self) -> dict[str, Any]:
        """Digests cover this, so its keys and their order are fixed. Unused ones are left out."""
        values = {
            "activation": "relu",
            "move_features": bool(self.features),
            "mirror": self.mirror,
            "lookahead": self.features == "lookahead",
            "afterstates": self.features == "afterstates",
            "module": self.module,
            "history": self.history,
            "move_values": self.move_values,
            "round_values": self.round_values,
        }
        return {name: value for name, value in values.items() if value or name in _ALWAYS_STORED}

    @property
    def feature_set(self) -> FeatureSet:
        return FEATURE_SETS[self.features]

    @property
    def scores_are_values(self) -> bool:
        """Whether a move's score is the reward that it is worth, and not a logit."""
        return self.move_values or self.feature_set.afterstates

    @property
    def values_one_round(self) -> bool:
        """Whether its value is this round's reward, and not that of the rest of the game."""
        return self.scores_are_values or self.round_values

    def check_game(self, spec: GameSpec) -> None:
        if (self.features or self.mirror) and not has_features(spec):
            raise ValueError(f"{spec.title} has no move features or mirror for this network")

    def trunk_inputs(self, spec: GameSpec) -> int:
        """The width of the observation, the hand's features and the history, side by side."""
        observed = 0 if self.feature_set.afterstates else spec.observation.size
        return observed + self.feature_set.decision_size + self.history * spec.history.size


class Moves(NamedTuple):
    """The legal moves of many decisions, in order of decision."""

    rows: np.ndarray  # each move's decision
    actions: np.ndarray
    starts: np.ndarray  # each decision's first move, and last the number of moves


def input_arrays(
    design: Design,
    observations: np.ndarray,
    masks: np.ndarray,
    histories: np.ndarray = NO_HISTORY,
) -> tuple[Tensors, Moves]:
    """What a network of this design reads, and the moves as the game names them.

    The arrays whose names begin with "move_" list the legal moves.
    """
    moves = list_moves(masks)
    features = design.feature_set
    seen = encode(observations, histories, moves, features, design.mirror)
    arrays = {
        "observation": seen.observation,
        "action_mask": np.zeros(masks.shape, bool),
        "move_rows": moves.rows,
        "move_actions": seen.move_actions,
        "move_starts": moves.starts,
    }
    arrays["action_mask"][moves.rows, seen.move_actions] = True
    if design.history:
        arrays["history"] = seen.history
    if features.move_size:
        arrays["move_features"] = seen.move_features
    if features.decision_size:
        arrays["hand_features"] = seen.hand_features
    return arrays, moves


@kernel
def list_moves(masks: np.ndarray) -> Moves:
    starts = np.zeros(len(masks) + 1, np.int64)
    for row in range(len(masks)):
        count = 0
        for action in range(masks.shape[1]):
            count += masks[row, action] != 0
        starts[row + 1] = starts[row] + count
    rows = np.empty(starts[-1], np.int64)
    actions = np.empty(starts[-1] + 1, np.int64)
    move = np.uint64(0)
    for row in range(len(masks)):
        for action in range(masks.shape[1]):
            actions[move] = action  # kept only if legal: writing is cheaper than branching
            move += np.uint64(masks[row, action] != 0)
        rows[starts[row] : starts[row + 1]] = row
    return Moves(rows, actions[:-1], starts)


@kernel
def pick_moves(logits: np.ndarray, starts: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """Sample one move for each decision by softmax, given a uniform chance in 0..1 for each."""
    picks = np.empty(len(starts) - 1, np.int64)
    for row in range(len(picks)):
        picks[row] = starts[row] + sample_move(logits[starts[row] : starts[row + 1]], chances[row])
    return picks


@kernel
def best_moves(logits: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The likeliest move of each decision."""
    picks = np.empty(len(starts) - 1, np.int64)
    for row in range(len(picks)):
        picks[row] = starts[row] + best_move(logits[starts[row] : starts[row + 1]])
    return picks


def best_values(logits: np.ndarray, moves: Moves) -> np.ndarray:
    """Each decision's value, for a network whose logits are its moves' values over TEMPERATURE."""
    return logits[best_moves(logits, moves.starts)] * np.float32(TEMPERATURE)


@inline
def best_move(logits: np.ndarray) -> int:
    """Among the logits of one decision. The first of equals wins."""
    best = 0
    for move in range(len(logits)):
        if logits[move] > logits[best]:
            best = move
    return best


@inline
def sample_move(logits: np.ndarray, chance: float) -> int:
    """Among the logits of one decision, by softmax."""
    best = best_move(logits)
    total = 0.0
    for move in range(len(logits)):
        total += np.exp(logits[move] - logits[best])
    left = chance * total
    for move in range(len(logits)):
        left -= np.exp(logits[move] - logits[best])
        if left < 0:
            return move
    return best
