"""TorchRL: masked PPO in self-play, on the PettingZoo environment."""

import argparse
from collections.abc import Callable

import numpy as np
import torch
from tensordict.nn import TensorDictModule
from torchrl.collectors import Collector
from torchrl.envs import PettingZooWrapper, check_env_specs
from torchrl.modules import MLP, MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import jailbreak_env
from jailbreak_experiments import ArenaResult, arena

ROLLOUT, BATCH, EPOCHS = 1024, 256, 4
OBSERVATION = ("seats", "observation", "observation")
KEYS = {name: ("seats", name) for name in ("reward", "done", "terminated")}
KEYS |= {name: ("seats", name) for name in ("value", "advantage", "value_target")}


def make_env(seed: int) -> PettingZooWrapper:
    table = jailbreak_env.env(num_players=2)
    groups = {"seats": table.possible_agents}  # one group, so one network plays every seat
    return PettingZooWrapper(table, use_mask=True, group_map=groups, seed=seed)


def train(steps: int, seed: int) -> Callable[[np.ndarray, np.ndarray], int]:
    env = make_env(seed)
    check_env_specs(env, seed=seed)
    torch.manual_seed(seed)
    inputs = env.observation_spec[OBSERVATION].shape[-1]
    actions = env.observation_spec["seats", "action_mask"].shape[-1]
    network = MLP(inputs, actions, num_cells=[64, 64])
    actor = ProbabilisticActor(
        TensorDictModule(network, [OBSERVATION], [("seats", "logits")]),
        # "action_mask" holds the legal actions; "mask" says which seat is to move.
        in_keys={"logits": ("seats", "logits"), "mask": ("seats", "action_mask")},
        out_keys=[env.action_key],
        distribution_class=MaskedCategorical,
        return_log_prob=True,
        log_prob_key=("seats", "log_prob"),
    )
    critic = TensorDictModule(MLP(inputs, 1, num_cells=[64, 64]), [OBSERVATION], [KEYS["value"]])
    advantage = GAE(gamma=0.99, lmbda=0.95, value_network=critic, time_dim=0)
    advantage.set_keys(**KEYS)
    loss = ClipPPOLoss(actor, critic, entropy_bonus=False, normalize_advantage=False)
    loss.set_keys(action=env.action_key, sample_log_prob=("seats", "log_prob"), **KEYS)
    optimiser = torch.optim.Adam(loss.parameters(), lr=2e-3)

    rollouts = -(-steps // ROLLOUT)
    collector = Collector(env, actor, frames_per_batch=ROLLOUT, total_frames=rollouts * ROLLOUT)
    for rollout in collector:
        # Each seat has its own rewards and values at every step, whoever moved.
        with torch.no_grad():
            advantage(rollout)
        # The wrapper drops the actions of waiting seats, so they must not be reinforced.
        gains, moved = rollout[KEYS["advantage"]], rollout["seats", "mask"].unsqueeze(-1)
        rollout[KEYS["advantage"]] = moved * (gains - gains[moved].mean()) / gains[moved].std()
        for _ in range(EPOCHS):
            for rows in torch.randperm(ROLLOUT).split(BATCH):
                losses = loss(rollout[rows])
                optimiser.zero_grad()
                (losses["loss_objective"] + losses["loss_critic"]).backward()
                optimiser.step()
    collector.shutdown()

    @torch.no_grad()
    def policy(observation: np.ndarray, mask: np.ndarray) -> int:
        return int(np.where(mask, network(torch.tensor(observation)), -np.inf).argmax())

    return policy


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=15_000, help="decisions to train on")
    parser.add_argument("--deals", type=int, default=100, help="deals in the arena")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(arguments)
    policy = train(args.steps, args.seed)
    return arena(policy, "greedy", names=["TorchRL", "greedy"], players=2, deals=args.deals)


if __name__ == "__main__":
    print(main())
