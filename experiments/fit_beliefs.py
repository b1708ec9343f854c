"""Fits a master's beliefs about hidden hands to the self-play of its champion.

python experiments/fit_beliefs.py [--positions 100000] [--out runs/beliefs.safetensors]

The fit maximises the likelihood of the real hands. Newton's method moves the weights until hands
sampled from the model have, on average, the features that the real ones have.
"""

import argparse
from pathlib import Path

import numpy as np
import safetensors.numpy

import jailbreak_agents
from jailbreak_agents.search import evidence
from jailbreak_agents.search.beliefs import Beliefs
from jailbreak_agents.search.metropolis import draw_worlds
from jailbreak_env import Batch
from jailbreak_env.kernels.chance import derive_seeds
from jailbreak_env.one_am.state import VALUES
from jailbreak_env.support.files import write_atomically

SPLIT = VALUES * evidence.LEVELS  # where HAND turns from single values to the whole hand
BY_VALUE = evidence.ON_VALUE.size, evidence.LEVELS
BY_HAND = evidence.ON_HAND.size, evidence.HAND.size - SPLIT


class Positions:
    """Decisions of self-play at every table size, with the real hands and the evidence."""

    def __init__(self, policy: str, count: int, seed: int) -> None:
        player, rng = jailbreak_agents.load(policy), np.random.default_rng(seed)
        self.views, real, gathered = [], [], []
        for players in range(2, 6):
            batch = Batch(max(count // 100, 1), num_players=players, history=1)
            batch.reset(seed)
            for _ in range(250):
                for row in np.flatnonzero(rng.random(batch.num_envs) < 0.1):
                    game = batch.game(row)
                    view = game.view(game.to_move)
                    # A typed table has no history, so a sixth are fitted without theirs.
                    events = view.log.of(0) if row % 6 else view.log.of(0)[:0]
                    gathered.append(evidence.gather(view.states, events))
                    self.views.append(view.states)
                    real.append(game.states)
                batch.step(player.act_batch(batch.views()))
        self.on_values, self.on_hands, self.passed_up = map(np.stack, zip(*gathered, strict=True))
        self.real = _joined(real)

    def sample(self, beliefs: Beliefs, seed: int) -> np.ndarray:
        slopes = beliefs.slopes(self.on_values, self.on_hands)
        seeds = derive_seeds(seed, np.arange(len(self.views)))[:, None]
        each = zip(self.views, slopes, self.passed_up, seeds, strict=True)
        return _joined([draw_worlds(*position) for position in each])

    def features(self, states: np.ndarray) -> np.ndarray:
        """What each weight is multiplied by, summed over the hidden hands."""
        hands = evidence.describe_hands(states, self.passed_up)
        levels = hands[..., :SPLIT].reshape(len(hands), -1, evidence.LEVELS)
        by_value = self.on_values.reshape(len(hands), -1, BY_VALUE[0]).swapaxes(1, 2) @ levels
        by_hand = self.on_hands.swapaxes(1, 2) @ hands[..., SPLIT:]
        return np.hstack([part.reshape(len(hands), -1) for part in (by_value, by_hand)])

    def squared_error(self, beliefs: Beliefs) -> float:
        """Of the counts of cards that the beliefs expect in the hands, for each hidden card."""
        # Two independent samples give the error of their mean, with no bias from the sampling.
        one, two = (self.sample(beliefs, seed)["hands"] - self.real["hands"] for seed in (0, 1))
        return (one * two).sum() / (self.real["hands"] - _joined(self.views)["hands"]).sum()


def as_beliefs(weights: np.ndarray) -> Beliefs:
    by_value, by_hand = np.split(weights.astype(np.float32), [np.prod(BY_VALUE)])
    return Beliefs(by_value.reshape(BY_VALUE), by_hand.reshape(BY_HAND))


def fit(positions: Positions) -> np.ndarray:
    real = positions.features(positions.real)
    weights = np.zeros(real.shape[1])
    for step, rate in enumerate([1] * 10 + [0.5, 0.3, 0.2]):
        gaps = real - positions.features(positions.sample(as_beliefs(weights), step))
        # The ridge keeps weights of rare evidence small.
        curvature = gaps.T @ gaps / 2 + 10 * np.eye(len(weights))
        weights += rate * np.linalg.solve(curvature, gaps.sum(axis=0) - 10 * weights)
    return weights


def _joined(states: list[np.ndarray]) -> np.ndarray:
    return np.frombuffer(bytearray(b"".join(each.tobytes() for each in states)), states[0].dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", default="champion-v1")
    parser.add_argument("--positions", type=int, default=100_000)
    parser.add_argument("--out", type=Path, default=Path("runs/beliefs.safetensors"))
    args = parser.parse_args()

    weights = fit(Positions(args.policy, args.positions, seed=0))
    write_atomically(args.out, safetensors.numpy.save(vars(as_beliefs(weights))))

    unseen = Positions(args.policy, args.positions // 4, seed=1)
    for name, each in {"uniform": 0 * weights, "fitted": weights}.items():
        error = unseen.squared_error(as_beliefs(each))
        print(f"{name}: a squared error of {error:.3f} for each hidden card, in other games")


if __name__ == "__main__":
    main()
