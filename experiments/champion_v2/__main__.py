"""Trains `champion-v2`. The README of the weights has the commands.

python -m champion_v2 --turns 1000000 --out weights.safetensors
"""

import argparse
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from champion_v2.games import TURNS, Style, collect
from champion_v2.network import LOSSES, Network
from jailbreak_agents.ladder.foresight.turn import POINT, make_mind
from jailbreak_agents.ladder.names import shipped
from jailbreak_agents.networks.checkpoint import read_tensors, serialised
from jailbreak_agents.networks.inputs import Tensors
from jailbreak_agents.networks.modules import set_weights, weights_of
from jailbreak_agents.networks.optimizer import Optimizer
from jailbreak_env.kernels.chance import derive_seed
from jailbreak_env.one_am.state import (
    TABLE_SIZES,
)
from jailbreak_env.support.files import write_atomically

STEP, BATCH = 16384, 2048  # turns that are played with the same weights, and learned at once
AVERAGED = 40  # steps that the saved weights are a moving average of
LEEWAYS = 0.8, 0.8, 0.8, 0.8  # in points, as in `foresight.policy`


def learn(
    network: Network, optimizer: Optimizer, turns: np.ndarray, order: np.ndarray, trust: float
) -> float:
    """One pass over the turns. Returns the mean squared error of their worth, in points."""
    errors, weights = [], LOSSES | {"taught": trust}
    for rows in np.array_split(order, round(len(order) / BATCH)):
        batch = turns.take(rows)
        losses = network({name: torch.from_numpy(batch[name].copy()) for name in TURNS.names})
        network.zero_grad()
        sum(weight * losses[name] for name, weight in weights.items()).backward()
        optimizer.step()
        errors.append(losses["value"].item())
    return float(np.mean(errors)) / POINT**2


def train(given: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(given.seed)
    network, done, saved = Network(), 0, given.out.with_suffix(".resume")
    matrices = [each for name, each in network.named_parameters() if name.endswith("weight")]
    optimizer = Optimizer(network, matrices, decay=0.03)
    if given.warm_start:
        set_weights(network, read_tensors(given.warm_start))
    average = weights_of(network)
    command = np.frombuffer(repr(sorted((vars(given) | {"out": None}).items())).encode(), np.uint8)
    if saved.exists():
        state = read_tensors(saved)
        if not np.array_equal(state["command"], command):
            raise SystemExit(f"{saved} is from a run with other settings: choose another --out")
        done, average = int(state.pop("done")[0]), part(state, "average")
        set_weights(network, part(state, "network"))
        optimizer.set_state(part(state, "optimizer"))
    elif given.out.exists():
        raise SystemExit(f"{given.out} exists, and is not from a run that can go on")
    steps, teacher = max(given.turns // STEP, 1), shipped("champion-v1").policy()._network

    def start_games(step: int) -> list[Future]:
        mind, seed = make_mind(weights_of(network), LEEWAYS), derive_seed(given.seed, step)
        temperature = np.interp(step, [0, steps], given.temperature) * POINT
        style, count = Style(temperature, given.teachers_seats, teacher), STEP // len(given.players)
        return [
            pool.submit(collect, players, derive_seed(seed, i), mind, style, count)
            for i, players in enumerate(given.players)
        ]

    with ThreadPoolExecutor(2) as pool:  # it plays the next games while these are learned
        games, recent = start_games(done), []
        for step in range(done, steps):
            recent = [*recent[-len(games) :], *(each.result() for each in games)]
            games, turns = start_games(step + 1), np.concatenate(recent)
            rate = np.interp(step, [0, steps], given.muon_rate) * min((step + 1) / 10, 1)
            optimizer.set_rates(rate / 6, rate)
            order = np.random.default_rng([given.seed, step]).permutation(len(turns))
            trust = np.interp(step, [0, steps], given.trust)
            error = learn(network, optimizer, turns, order, trust)
            weights, share = weights_of(network), max(1 / AVERAGED, 4 / (step + 4))
            average = {name: x + share * (weights[name] - x) for name, x in average.items()}
            if (step + 1) % 25 == 0 or step + 1 == steps:
                parts = {"network": weights, "average": average, "optimizer": optimizer.state()}
                state = {f"{a}/{b}": x for a, each in parts.items() for b, x in each.items()}
                state |= {"done": np.array([step + 1]), "command": command}
                write_atomically(saved, serialised(state))
                write_atomically(given.out, serialised(average))
                print(f"{(step + 1) * STEP:,} turns: squared error {error:.3f}", flush=True)


def part(state: Tensors, name: str) -> Tensors:
    return {key.partition("/")[2]: x for key, x in state.items() if key.startswith(f"{name}/")}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--out", type=Path, required=True, help="The weights. The same command resumes.")
    add("--turns", type=int, required=True)
    add("--seed", type=int, default=0)
    add("--warm-start", type=Path)
    add("--players", type=int, nargs="+", default=list(TABLE_SIZES), choices=TABLE_SIZES)
    add("--muon-rate", type=float, nargs=2, default=[0.015, 0], help="At first and at the end.")
    add("--temperature", type=float, nargs=2, default=[0.3, 0.1], help="Likewise, in points.")
    add("--trust", type=float, nargs=2, default=[0, 0], help="Likewise: the teacher's weight.")
    add("--teachers-seats", type=int, default=0, help="The percentage that champion-v1 plays.")
    train(parser.parse_args(arguments))


if __name__ == "__main__":
    main()
