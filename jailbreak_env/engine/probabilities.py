"""The exact probability of each move of a player, which solvers need in place of its moves."""

from typing import Any

import numpy as np

from jailbreak_env.engine.moves import WrongAnswerError, check_answer, list_answers
from jailbreak_env.engine.policy import Player
from jailbreak_env.engine.view import Views
from jailbreak_env.kernels.chance import derive_seeds
from jailbreak_env.support.errors import IllegalActionError


def check_knowable(player: Player) -> Player:
    """Solvers visit positions in any order, so no game is ever played through."""
    if player.remembers:
        raise ValueError(
            f"{player.name} has new_game, so its moves may depend on a memory that a solver "
            "cannot see: give a policy that reads view.history instead"
        )
    return player


def move_probabilities(player: Player, views: Views) -> np.ndarray:
    """The chance of each action at `[view, action]`. Each view needs a seed of its own."""
    weights = views.action_mask.astype(float)
    free = np.flatnonzero(weights.sum(axis=1) > 1)
    if len(free):
        weights[free] *= _weights(player, views if len(free) == len(views) else views[free])
    totals = weights.sum(axis=1, keepdims=True)
    if not (np.isfinite(totals).all() and (totals > 0).all() and (weights >= 0).all()):
        raise ValueError(f"{player.name}.assess gave no probabilities for the legal moves")
    return weights / totals


def _weights(player: Player, views: Views) -> np.ndarray:
    weights = np.zeros(views.action_mask.shape)
    rows = np.arange(len(views))
    if player.baseline >= 0:
        # It picks uniformly by the top bits of its seed, so evenly spaced seeds find every pick.
        picks = int(views.action_mask.sum(axis=1).max())
        for pick in range(picks):
            seeds = np.full(len(views), (2 * pick + 1) * 2**63 // picks, np.uint64)
            weights[rows, player.decide(_reseeded(views, seeds))] = 1
    elif player.assess is None or getattr(player.policy, "deterministic", False):
        weights[rows, _only_moves(player, views)] = 1
    elif player.assesses_batches:
        weights[:] = player.policy.assess_batch(views)[0]
    else:
        weights[:] = [player.assess(view)[0] for view in views]
    return weights


def _only_moves(player: Player, views: Views) -> list[int]:
    """Asks twice, with different seeds, which soon catches a policy that is not deterministic."""
    first, second = (
        _actions(player, _reseeded(views, derive_seeds(views.seeds, index))) for index in range(2)
    )
    if first != second:
        raise ValueError(
            f"{player.name} chose different moves in one position, so its probabilities are "
            "unknown: give it assess(view), which returns them and a value"
        )
    return first


def _actions(player: Player, views: Views) -> list[int]:
    answers = player.decide(views)
    actions = []
    try:
        for row, answer in enumerate(list_answers(answers, len(views))):
            action, detail = check_answer(views.spec, views.states, answer, row)
            name = views.spec.name_move(action, detail) if detail else None
            if name and _after(views[row], name) != _after(views[row], action):
                why = f"solvers know only action ids, and none is {name!r}"
                raise WrongAnswerError(f"made an illegal move: {why}")
            actions.append(action)
    except WrongAnswerError as error:
        raise IllegalActionError(f"policy {player.name} {error}") from None
    return actions


def _after(view: Any, move: int | str) -> bytes:
    game = view.sample_game(0)
    game.step(move)
    return game.states.tobytes()


def _reseeded(views: Views, seeds: np.ndarray) -> Views:
    return Views(views.spec, views.states, views.options, seeds, views.log)
