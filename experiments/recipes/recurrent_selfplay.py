"""Self-play with your own network: a small GRU over the history, under our move head.

From this folder, a run enters any command with `--network recurrent_selfplay:Net`.
"""

import argparse

import torch
from torch import Tensor, nn

import jailbreak_agents
from jailbreak_agents.nn import MoveHead
from jailbreak_experiments import ArenaResult, arena

EVENT_SIZE = 40  # numbers in a row of the history


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.memory = nn.GRU(EVENT_SIZE, 32, batch_first=True)
        self.trunk = nn.Sequential(nn.LazyLinear(128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
        self.policy = MoveHead(128)
        self.value = nn.Linear(128, 1)

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        _, memory = self.memory(inputs["history"])
        seen = torch.cat([inputs["observation"], inputs["hand_features"], memory[-1]], dim=1)
        hidden = self.trunk(seen)
        return self.policy(hidden, inputs), self.value(hidden)[:, 0]


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500_000, help="decisions to train on")
    parser.add_argument("--deals", type=int, default=500, help="deals in the arena")
    parser.add_argument("--out", default="runs/recurrent", help="a run there is resumed")
    args = parser.parse_args(arguments)
    run = jailbreak_agents.selfplay(
        args.out,
        network=Net,
        history=8,
        players=2,
        options={"rounds": 1},
        steps=args.steps,
        eval_deals=args.deals,
        resume=True,
    )
    return arena(run.policy, "greedy", names=["recurrent", "greedy"], players=2, deals=args.deals)


if __name__ == "__main__":
    print(main())
