"""The games that self-play learns from: all table sizes as one batch, in a network's terms."""

from typing import Any

import numpy as np
import torch

from jailbreak_agents.networks.design import Design
from jailbreak_agents.networks.inputs import NO_HISTORY, Moves
from jailbreak_agents.networks.modules import Inputs, make_inputs
from jailbreak_agents.training.settings import SelfPlaySettings
from jailbreak_env.engine.batch import Batch
from jailbreak_env.engine.observations import whole_table
from jailbreak_env.engine.player import Player
from jailbreak_env.engine.solo import Solo
from jailbreak_env.kernels.chance import derive_seed

Outcome = tuple[np.ndarray, np.ndarray, np.ndarray]  # rewards[game, seat], terminated, truncated


class TrainingGames:
    """Games restart when they end. Against an `opponent`, only the learner's seat is shown."""

    def __init__(
        self,
        settings: SelfPlaySettings,
        design: Design,
        opponent: Player | None,
        seed: int,
        device: torch.device,
    ) -> None:
        self._settings, self._design, self._device = settings, design, device
        self._rows = np.array_split(np.arange(settings.games), len(settings.players))
        self._parts: list[_EverySeat | _OneSeat] = []
        for players, rows in zip(settings.players, self._rows, strict=True):
            options = {"game": settings.game, "reward": settings.reward, "history": design.history}
            options |= settings.table(players)
            shared = len(rows), derive_seed(seed, players), settings.critic_sees_hands, options
            self._parts.append(_OneSeat(*shared, opponent) if opponent else _EverySeat(*shared))

    def observe(self) -> tuple[Inputs, Moves, np.ndarray]:
        """The network's inputs, the legal moves, and the seats that are to choose among them."""
        columns = zip(*(part.observe() for part in self._parts), strict=True)
        observations, masks, histories, states, seats = map(_joined, columns)
        hands, spec = None, self._settings.spec
        if self._settings.critic_sees_hands:
            hands = states[:, spec.observation.size :][:, spec.hidden.slices["hands"]]
        inputs, moves = make_inputs(self._design, observations, masks, histories, hands)
        return {name: tensor.to(self._device) for name, tensor in inputs.items()}, moves, seats

    def step(self, actions: np.ndarray) -> Outcome:
        rewards = np.zeros((len(actions), max(self._settings.players)), np.float32)
        terminated, truncated = np.zeros((2, len(actions)), bool)
        for part, rows in zip(self._parts, self._rows, strict=True):
            paid, terminated[rows], truncated[rows] = part.step(actions[rows])
            rewards[rows, : paid.shape[1]] = paid
        return rewards, terminated, truncated


class _EverySeat:
    def __init__(self, count: int, seed: int, full_state: bool, options: dict[str, Any]) -> None:
        self._batch = Batch(count, full_state=full_state, reuse_buffers=True, **options)
        self._step, self._has_history = self._batch.reset(seed), options["history"] > 0

    def observe(self) -> tuple[Any, ...]:
        step = self._step
        history = step.history if self._has_history else NO_HISTORY
        return step.observation, step.action_mask, history, step.state, step.to_move

    def step(self, actions: np.ndarray) -> Outcome:
        self._step = step = self._batch.step(actions)
        return step.rewards, step.terminated, step.truncated


class _OneSeat:
    def __init__(
        self, count: int, seed: int, full_state: bool, options: dict[str, Any], opponent: Player
    ) -> None:
        self._solo, self._full_state = Solo(count, opponents=opponent, **options), full_state
        self._solo.reset(seed)

    def observe(self) -> tuple[Any, ...]:
        solo = self._solo
        seen, masks = solo.observe()
        vectors, history = seen.values() if solo.history else (seen, NO_HISTORY)
        state = whole_table(solo.spec, solo.games.states, vectors) if self._full_state else None
        return vectors, masks, history, state, np.zeros(len(masks), np.int64)

    def step(self, actions: np.ndarray) -> Outcome:
        solo = self._solo
        rewards = solo.step(actions)
        ended, truncated = solo.ended, solo.truncated
        solo.restart(np.flatnonzero(ended))
        return rewards[:, None], ended & ~truncated, truncated


def _joined(parts: tuple[Any, ...]) -> Any:
    return parts[0] if len(parts) == 1 or parts[0] is None else np.concatenate(parts)
