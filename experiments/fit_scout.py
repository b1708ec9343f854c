"""How `champion-v2`'s scout was trained. The README of the weights has the commands."""

import numpy as np
import torch

import jailbreak_agents
from jailbreak_agents.algorithms import TD, Choices
from jailbreak_agents.networks.modules import ILLEGAL, spread

POINT = 1 / 12  # as a reward


class Scout(TD):
    """Learns how `champion-v1` ranks the moves of its own games, the best most exactly."""

    class Settings(TD.Settings):
        softness: float = 0.3  # points: the temperature at which the two are compared

    def setup(self) -> None:
        self._teacher = jailbreak_agents.load("builtin:champion-v1")

    def act(self, inputs) -> Choices:
        values = self._teacher.move_values({name: x.numpy() for name, x in inputs.items()})
        inputs["move_taught"] = torch.from_numpy(values)  # the rollout keeps it with the moves
        picks, actions = self.sample(values / np.float32(self.settings.temperature * POINT), inputs)
        return Choices(actions, values[picks])

    def loss(self, batch) -> torch.Tensor:
        inputs, softness = batch.inputs, self.settings.softness * POINT
        taught, own = (
            spread(values / softness, inputs, *inputs["action_mask"].shape, ILLEGAL).log_softmax(1)
            for values in (inputs["move_taught"], self.network.score_moves(inputs)[0])
        )
        return (taught.exp() * (taught - own)).sum(1).mean()
