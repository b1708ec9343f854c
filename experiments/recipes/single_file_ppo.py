"""PPO in your own loop, in the manner of CleanRL. One network plays every seat of a `Batch`.

From this folder, its run enters any command with `--network single_file_ppo:Net`.
"""

import argparse
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from jailbreak_agents import advantages, save_network
from jailbreak_agents.nn import MoveHead, network_inputs
from jailbreak_env import Batch
from jailbreak_experiments import ArenaResult, arena

GAMES = 512  # side by side. One step of them all is a minibatch
ROLLOUT = 32  # steps between updates
LEARNING_RATE = 2e-3
GAE_LAMBDA = 0.8
CLIP = 0.2
ENTROPY = 0.02
SAVE_EVERY = 10  # updates


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(239, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
        self.policy = MoveHead(128)
        self.value = nn.Linear(128, 1)

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        hidden = self.trunk(torch.cat([inputs["observation"], inputs["hand_features"]], dim=1))
        logits = self.policy(hidden, inputs).masked_fill(~inputs["action_mask"], -1e9)
        return logits, self.value(hidden)[:, 0]


def train(out: Path, steps: int, players: int, seed: int) -> Net:
    torch.manual_seed(seed)
    net = Net()
    optimizer = torch.optim.Adam(net.parameters(), LEARNING_RATE, eps=1e-5)
    batch = Batch(GAMES, num_players=players, seed=seed)
    step = batch.reset()

    seats = torch.zeros(ROLLOUT, GAMES, dtype=torch.long)
    actions = torch.zeros(ROLLOUT, GAMES, dtype=torch.long)
    log_probs = torch.zeros(ROLLOUT, GAMES)
    values = torch.zeros(ROLLOUT, GAMES)
    rewards = torch.zeros(ROLLOUT, GAMES, players)  # a move can pay every seat
    terminated = torch.zeros(ROLLOUT, GAMES, dtype=torch.bool)
    truncated = torch.zeros(ROLLOUT, GAMES, dtype=torch.bool)

    updates = max(steps // (ROLLOUT * GAMES), 1)
    for update in range(1, updates + 1):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - (update - 1) / updates)

        # Play. Each step is one decision in each game, by whichever seat is to move there.
        inputs = []
        for t in range(ROLLOUT):
            inputs.append(network_inputs(batch.views()))
            seats[t] = torch.from_numpy(step.to_move)
            with torch.no_grad():
                logits, values[t] = net(inputs[t])
            policy = Categorical(logits=logits)
            actions[t] = policy.sample()
            log_probs[t] = policy.log_prob(actions[t])
            step = batch.step(actions[t].numpy())
            rewards[t] = torch.from_numpy(step.rewards)
            terminated[t] = torch.from_numpy(step.terminated)
            truncated[t] = torch.from_numpy(step.truncated)

        # Credit each decision with what its own seat was paid afterwards.
        estimates = advantages(seats, values, rewards, terminated, GAE_LAMBDA, truncated=truncated)
        gains, usable = map(torch.from_numpy, estimates)
        returns = values + gains
        gains = (gains - gains[usable].mean()) / (gains[usable].std() + 1e-8)

        # Learn, from the decisions whose outcome is known.
        for t in torch.randperm(ROLLOUT).tolist():
            logits, new_values = net(inputs[t])
            policy = Categorical(logits=logits)
            ratio = (policy.log_prob(actions[t]) - log_probs[t]).exp()
            clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
            policy_loss = -torch.minimum(ratio * gains[t], clipped * gains[t])
            value_loss = (new_values - returns[t]).square()
            losses = policy_loss + value_loss - ENTROPY * policy.entropy()
            optimizer.zero_grad()
            (losses * usable[t]).mean().backward()
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            optimizer.step()

        if update % SAVE_EVERY == 0 or update == updates:
            done = update * ROLLOUT * GAMES
            save_network(out / "checkpoints" / str(done), net, seed=seed, steps=done)
            print(f"saved after {done:,} decisions", flush=True)
    return net


def main(arguments: list[str] | None = None) -> ArenaResult:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_500_000, help="decisions to train on")
    parser.add_argument("--players", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deals", type=int, default=1000, help="deals in the arena")
    parser.add_argument("--out", type=Path, default=Path("runs/single-file"), help="a new folder")
    args = parser.parse_args(arguments)
    if args.out.exists():
        parser.error(f"{args.out} already exists: give another --out")
    torch.set_num_threads(1)  # more are no faster for a network this small
    net = train(args.out, args.steps, args.players, args.seed)
    return arena(net, against="heuristic", players=args.players, deals=args.deals)


if __name__ == "__main__":
    print(main())
