"""The user's code of the files beside this one. They hold its checksums: do not edit it."""

import torch
from torch import nn

from jailbreak_agents.algorithms import PPO


class Counting(PPO):
    class Settings(PPO.Settings):
        value_weight: float = 1.0

    def setup(self):
        self.updates = 0
        self.tally = torch.zeros(2)

    def loss(self, batch):
        logits, values = self.network(batch.inputs)
        chosen = logits.log_softmax(1).gather(1, batch.actions[:, None])[:, 0]
        error = (values - batch.returns).square().mean()
        return self.settings.value_weight * error - (chosen * batch.advantages).mean()

    def after_update(self):
        self.updates += 1
        self.tally += 1


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Linear(200, 3)
        self.policy = nn.Linear(3, 176)
        self.value = nn.Linear(3, 1)

    def forward(self, inputs):
        hidden = self.trunk(inputs["observation"]).tanh()
        return self.policy(hidden), self.value(hidden)[:, 0]


def last_legal(observation, mask):
    return int(mask.nonzero()[0][-1])
