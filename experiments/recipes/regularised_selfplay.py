"""Magnetic mirror descent: PPO that is also pulled towards a slowly moving copy of its policy.

From this folder: `jailbreak selfplay --algorithm regularised_selfplay:Regularised --set pull=0.2`.
"""

import argparse
import copy

import torch

import jailbreak_agents
from jailbreak_agents.algorithms import PPO
from jailbreak_experiments import ArenaResult, arena


class Regularised(PPO):
    class Settings(PPO.Settings):
        pull: float = 0.05  # the weight of the KL divergence from the magnet
        magnet_rate: float = 0.05  # how far the magnet follows the policy after each update

    def setup(self) -> None:
        self.magnet = copy.deepcopy(self.network).requires_grad_(False)  # checkpoints hold it

    def loss(self, batch) -> torch.Tensor:
        settings = self.settings
        logits, values = self.network(batch.inputs)
        log_probs = logits.log_softmax(1)
        probs = logits.softmax(1)

        chosen = log_probs.gather(1, batch.actions[:, None])[:, 0]
        ratio = (chosen - batch.log_probs).exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std() + 1e-8)
        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
        value_loss = (values - batch.returns).square().mean()
        entropy = -(probs * log_probs).sum(1).mean()

        magnet_logits, _ = self.magnet(batch.inputs)
        divergence = (probs * (log_probs - magnet_logits.log_softmax(1))).sum(1).mean()
        self.record(entropy=entropy, divergence=divergence)
        entropy_weight = self.schedule(settings.entropy, settings.final_entropy)
        return policy_loss + value_loss - entropy_weight * entropy + settings.pull * divergence

    def after_update(self) -> None:
        for slow, fast in zip(self.magnet.parameters(), self.network.parameters(), strict=True):
            slow.lerp_(fast.detach(), self.settings.magnet_rate)


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time to train for")
    parser.add_argument("--deals", type=int, default=500, help="deals in the arena")
    parser.add_argument("--out", default="runs/regularised", help="a run there is resumed")
    args = parser.parse_args(arguments)
    run = jailbreak_agents.selfplay(
        args.out,
        algorithm=Regularised,
        players=2,
        options={"rounds": 1},
        seconds=args.seconds,
        eval_deals=args.deals,
        resume=True,
    )
    return arena(run, "champion", players=2, deals=args.deals)


if __name__ == "__main__":
    print(main())
