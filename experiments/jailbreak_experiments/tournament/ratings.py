"""Bradley-Terry ratings on the Elo scale, fitted by choix."""

from collections.abc import Sequence
from typing import NamedTuple

import choix
import numpy as np

from jailbreak_experiments.intervals import Estimate

ELO = 400 / np.log(10)
PRIOR_WINS = 0.5  # for each side of each pairing, so that a policy with no wins stays finite
RESAMPLES, MOST_BLOCKS = 400, 500


class Pairing(NamedTuple):
    """`one` against copies of `other`, and its win share in each deal."""

    one: int
    other: int
    shares: np.ndarray


def rate(pairings: Sequence[Pairing], players: int, anchor: int) -> list[Estimate]:
    """Ratings with the anchor at 0, and intervals from a Bayesian bootstrap of the deals.

    A seat's chance of winning is taken to be its strength over the sum of the table's strengths.
    So the lone seat's wins, set against the wins of one of its opponents, are a pairwise contest.
    """
    count = 1 + max(max(pairing.one, pairing.other) for pairing in pairings)
    deals = len(pairings[0].shares)
    starts = np.linspace(0, deals, min(deals, MOST_BLOCKS), endpoint=False).astype(int)
    sizes = np.diff(starts, append=deals)
    wins = np.zeros((count, count, len(starts)))  # a deal's mean, in each block of deals
    for one, other, shares in pairings:
        mean = np.add.reduceat(shares, starts) / sizes
        wins[one, other] += mean * players
        wins[other, one] += (1 - mean) * players / (players - 1)
    prior = PRIOR_WINS * (1 - np.eye(count))

    def fit(contests: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        strengths = choix.ilsr_pairwise_dense(
            contests, initial_params=start, max_iter=100_000, tol=1e-5
        )
        return strengths - strengths[anchor]

    best = fit(wins @ sizes + prior)
    # The prior is resampled too. Otherwise a policy with no wins would get a narrow interval.
    dice = np.random.default_rng(0)
    draws = [
        fit(wins @ dice.gamma(sizes) + np.maximum(dice.gamma(prior), prior / 1000), best)
        for _ in range(RESAMPLES)
    ]
    lows, highs = np.quantile(draws, [0.025, 0.975], axis=0)
    # Rounding hides the last bits, which vary with the linear algebra library.
    rows = np.round(ELO * np.array([best, np.minimum(lows, best), np.maximum(highs, best)]), 1)
    return [Estimate(mean, [low, high]) for mean, low, high in rows.T.tolist()]
