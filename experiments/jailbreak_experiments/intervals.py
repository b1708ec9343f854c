"""Intervals for a mean of independent observations, such as one figure for each deal.

Each misses the truth with a chance of `error`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

ERROR = 0.05
STAKES = np.geomspace(0.004, 0.9, 12)  # shares of its wealth that each gambler bets on a value
ELO = 400 / np.log(10)
PRIOR_WINS = 0.5  # for each side of each pairing, so that a policy with no wins stays finite
RESAMPLES, MOST_BLOCKS = 400, 500


class Estimate(NamedTuple):
    mean: float
    interval: list[float] | None  # None when one observation gives no measure of spread

    def under(self, name: str) -> dict[str, Any]:
        return {name: self.mean, f"{name}_ci": self.interval}

    @property
    def verdict(self) -> str:
        """For a gain: what its interval says of its sign."""
        low, high = self.interval or (0, 0)
        return "better" if low > 0 else "worse" if high < 0 else "undecided"


def together(gains: Sequence[Callable[[float], Estimate]]) -> list[Estimate]:
    """Estimates whose verdicts all hold at once, by Holm's method. Each gain takes an error.

    The undecided share the error equally, so each verdict that is reached helps the rest.
    """
    found: dict[int, Estimate] = {}
    undecided, before = list(range(len(gains))), 0
    while undecided and len(undecided) != before:
        before = len(undecided)
        found |= {place: gains[place](ERROR / before) for place in undecided}
        undecided = [place for place in undecided if found[place].verdict == "undecided"]
    return list(found.values())


def mean_of(values: np.ndarray, error: float = ERROR) -> Estimate:
    """Student's t interval."""
    count, mean = len(values), float(values.mean())
    if count < 2:
        return Estimate(mean, None)
    reach = float(special.stdtrit(count - 1, 1 - error / 2) * values.std(ddof=1) / np.sqrt(count))
    return Estimate(mean, [mean - reach, mean + reach])


def share_of(
    values: np.ndarray, lowest: float = 0, highest: float = 1, error: float = ERROR
) -> Estimate:
    """The mean of bounded values, allowing for extremes that the sample happened to miss.

    Imaginary observations are added at each bound, about two at 95%. For values of 0 and 1 this is
    the Agresti-Coull interval. Unlike a t interval, it keeps a width when all values are equal.
    """
    z = special.ndtri(1 - error / 2)
    added, mean = z**2 / 2, float(values.mean())
    count = len(values) + 2 * added
    centre = (values.sum() + added * (lowest + highest)) / count
    squares = np.square(values - centre).sum()
    squares += added * ((lowest - centre) ** 2 + (highest - centre) ** 2)
    reach = z * np.sqrt(squares) / count
    low, high = max(centre - reach, lowest), min(centre + reach, highest)
    return Estimate(mean, [float(min(low, mean)), float(max(high, mean))])


def evidence_above(
    mean: float, values: np.ndarray, counts: np.ndarray, error: float = ERROR
) -> float:
    """Positive if values of at least 0, each seen so often, rule out a mean as low as this one.

    That is when betting against it, value by value, would have multiplied wealth by 2 / error.
    For the true mean, the chance that this ever happens is at most error / 2 (Ville's inequality;
    see Waudby-Smith and Ramdas, "Estimating means of bounded random variables by betting").
    """
    wealths = np.log1p(np.outer(STAKES, values / mean - 1)) @ counts
    return float(np.logaddexp.reduce(wealths) - np.log(2 / error * len(STAKES)))


def anytime_share_of(
    values: np.ndarray, lowest: float, highest: float, error: float = ERROR
) -> Estimate:
    """The mean of bounded values, with an interval that holds however often one looks."""
    from scipy.optimize import brentq  # loads slowly

    distinct, counts = np.unique(values, return_counts=True)

    def least_mean(gains: np.ndarray) -> float:
        if evidence_above(1e-9, gains, counts, error) <= 0:
            return 0
        return brentq(evidence_above, 1e-9, highest - lowest, (gains, counts, error))

    low, high = lowest + least_mean(distinct - lowest), highest - least_mean(highest - distinct)
    return Estimate(float(values.mean()), [float(low), float(high)])


def score_of(ours: np.ndarray, theirs: np.ndarray | None = None, error: float = ERROR) -> Estimate:
    """A mean share, or the difference of two on the same deals, as Welch's t interval.

    Each is one policy's shares at `[deal]`, or those of a group of runs at `[run, deal]`. A group
    adds the variance between its runs to the variance between deals.
    """
    sides = [ours] if theirs is None else [ours, -theirs]
    by_deal = np.sum([np.atleast_2d(side).mean(axis=0) for side in sides], axis=0)
    by_run = [side.mean(axis=1) for side in sides if side.ndim == 2]
    lowest, mean = 0 if theirs is None else -1, float(by_deal.mean())
    if any(len(runs) < 2 for runs in by_run):
        return Estimate(mean, None)
    sizes = np.array([len(sample) for sample in (by_deal, *by_run)])
    if len(by_deal) < 2 or max(map(np.ptp, (by_deal, *by_run))) < 1e-12:  # no spread to go by
        return share_of(by_deal, lowest, error=error)
    variances = np.array([sample.var(ddof=1) for sample in (by_deal, *by_run)]) / sizes
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    if by_run:
        # Welch's formula is too generous when a small group happens to look steady.
        # This cap leaves it alone for two groups of one size.
        runs = sizes[1:]
        freedom = min(freedom, (runs.min() - 1) * runs.sum() / runs.max())
    reach = float(special.stdtrit(freedom, 1 - error / 2) * np.sqrt(variances.sum()))
    return Estimate(mean, [max(mean - reach, lowest), min(mean + reach, 1)])


def ratio_terms(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Values whose mean is the sum of `totals` over that of `counts`, and which vary as it does.

    This is the delta method, along the last axis. Deals with nothing to count are left out.
    """
    if (counts == 1).all():
        return totals
    counted = np.atleast_2d(counts).any(axis=0)
    totals = totals[..., counted]
    counts = counts[..., counted]
    mean_count = counts.mean(axis=-1, keepdims=True)
    ratio = totals.mean(axis=-1, keepdims=True) / mean_count
    return ratio + (totals - ratio * counts) / mean_count


def slope_of(causes: np.ndarray, effects: np.ndarray) -> Estimate:
    """The least-squares slope. Rows are independent; the values within a row need not be."""
    causes = (causes - causes.mean()).reshape(len(causes), -1)
    effects = (effects - effects.mean()).reshape(len(effects), -1)
    spreads, products = np.square(causes).sum(axis=1), (causes * effects).sum(axis=1)
    if not spreads.any():
        raise ValueError("too few deals: they are all alike in what is being studied")
    slope = products.sum() / spreads.sum()
    # Each row's pull on the slope. Their t interval is the cluster-robust one.
    return mean_of(slope + (products - slope * spreads) / spreads.mean())


def rate(
    pairings: Sequence[tuple[int, int, np.ndarray]], players: int, anchor: int, error: float = ERROR
) -> list[Estimate]:
    """Bradley-Terry ratings on the Elo scale, with a Bayesian bootstrap of the deals.

    A pairing has one policy, another among whose copies it sat, and its win share in each deal.
    A seat's chance of winning is taken to be its strength over the sum of the table's strengths.
    So the lone seat's wins, set against the wins of one of its opponents, are a pairwise contest.
    """
    import choix  # loads slowly

    count = 1 + max(max(one, other) for one, other, _ in pairings)
    deals = len(pairings[0][2])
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
    # So few draws cannot show rarer tails than those of 95%, so for these the interval is scaled.
    scale = special.ndtri(error / 2) / special.ndtri(0.025)
    lows, highs = best + scale * (np.quantile(draws, [0.025, 0.975], axis=0) - best)
    # Rounding hides the last bits, which vary with the linear algebra library.
    rows = np.round(ELO * np.array([best, np.minimum(lows, best), np.maximum(highs, best)]), 1)
    return [Estimate(mean, [low, high]) for mean, low, high in rows.T.tolist()]
