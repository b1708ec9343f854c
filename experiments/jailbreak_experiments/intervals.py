"""Intervals for a mean of independent observations, such as one figure for each deal.

Each misses the truth with a chance of `error`. A share has bounds, as a win share does.

                                     any figure      a share
one policy                           mean_of         share_of, anytime_share_of
one training run, or several         mean_of_runs    share_of_runs
policies or groups, or a difference  figure_of       score_of
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

ERROR = 0.05
ROUNDING = 1e-9  # a smaller difference comes from the order of a sum
STAKES = np.geomspace(0.004, 0.9, 12)  # shares of its wealth that each gambler bets on a value
ELO = 400 / np.log(10)
PRIOR_WINS = 0.5  # for each side of each pairing, so that a policy with no wins stays finite
RESAMPLES = 400
MOST_BLOCKS = 500  # of deals, which are resampled whole


class Estimate(NamedTuple):
    mean: float
    interval: list[float] | None  # None when one observation gives no measure of spread

    def under(self, name: str) -> dict[str, Any]:
        """As the two entries of a result's row."""
        return {name: self.mean, f"{name}_ci": self.interval}

    @property
    def verdict(self) -> str:
        """For a gain: what its interval says of its sign."""
        low, high = self.interval or (0, 0)
        return "better" if low > 0 else "worse" if high < 0 else "undecided"


def holm(gains: Sequence[Callable[[float], Estimate]]) -> list[Estimate]:
    """Estimates whose verdicts all hold at once, by Holm's method. Each gain takes an error.

    The undecided share the error equally, so each verdict that is reached helps the rest.
    """
    found: dict[int, Estimate] = {}
    undecided = list(range(len(gains)))
    before = 0
    while undecided and len(undecided) != before:
        before = len(undecided)
        found |= {place: gains[place](ERROR / before) for place in undecided}
        undecided = [place for place in undecided if found[place].verdict == "undecided"]
    return list(found.values())


def mean_of(values: np.ndarray, error: float = ERROR) -> Estimate:
    """Student's t interval."""
    count = len(values)
    mean = float(values.mean())
    if count < 2:
        return Estimate(mean, None)
    quantile = special.stdtrit(count - 1, 1 - error / 2)
    half_width = float(quantile * values.std(ddof=1) / np.sqrt(count))
    return Estimate(mean, [mean - half_width, mean + half_width])


def share_of(
    values: np.ndarray, lowest: float = 0, highest: float = 1, error: float = ERROR
) -> Estimate:
    """The mean of bounded values, allowing for extremes that the sample happened to miss.

    Imaginary observations are added at each bound, about two at 95%. For values of 0 and 1 this is
    the Agresti-Coull interval. Unlike a t interval, it keeps a width when all values are equal.
    """
    z = special.ndtri(1 - error / 2)
    added = z**2 / 2
    mean = float(values.mean())
    count = len(values) + 2 * added
    centre = (values.sum() + added * (lowest + highest)) / count
    squares = np.square(values - centre).sum()
    squares += added * ((lowest - centre) ** 2 + (highest - centre) ** 2)
    half_width = z * np.sqrt(squares) / count
    low = max(centre - half_width, lowest)
    high = min(centre + half_width, highest)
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

    low = lowest + least_mean(distinct - lowest)
    high = highest - least_mean(highest - distinct)
    return Estimate(float(values.mean()), [float(low), float(high)])


def mean_of_runs(values: np.ndarray, error: float = ERROR) -> Estimate:
    """From values at `[run, deal]`. The interval of a single run covers only the deals."""
    return mean_of(values[0], error) if len(values) == 1 else figure_of(values, error=error)


def share_of_runs(values: np.ndarray, highest: float = 1, error: float = ERROR) -> Estimate:
    """From shares at `[run, deal]`. The interval of a single run covers only the deals."""
    if len(values) == 1:
        return share_of(values[0], 0, highest, error)
    return score_of(values, error=error)


def score_of(ours: np.ndarray, theirs: np.ndarray | None = None, error: float = ERROR) -> Estimate:
    """`figure_of` for shares, whose bounds give an interval even to values that are all alike."""
    sample = _Sample(ours, theirs)
    lowest = 0 if theirs is None else -1
    if sample.has_single_run:
        return Estimate(sample.mean, None)
    if not sample.has_spread:
        return share_of(sample.by_deal, lowest, error=error)
    half_width = sample.half_width(error)
    low = max(sample.mean - half_width, lowest)
    high = min(sample.mean + half_width, 1)
    return Estimate(sample.mean, [low, high])


def figure_of(ours: np.ndarray, theirs: np.ndarray | None = None, error: float = ERROR) -> Estimate:
    """A mean, or the difference of two on the same deals.

    Each is one policy's values at `[deal]`, which get Student's t interval, or a group's at
    `[run, deal]`, whose interval also covers the choice of its runs. So one run has none.
    """
    sample = _Sample(ours, theirs)
    # A few deals may agree by chance. It takes as many as a sign test needs to say otherwise.
    is_fluke = not sample.has_spread and 2 * 0.5 ** len(sample.by_deal) > error
    if sample.has_single_run or is_fluke:
        return Estimate(sample.mean, None)
    half_width = sample.half_width(error) if sample.has_spread else 0
    return Estimate(sample.mean, [sample.mean - half_width, sample.mean + half_width])


class _Sample:
    """The values of a policy or a group, less those of another if there is one."""

    def __init__(self, ours: np.ndarray, theirs: np.ndarray | None) -> None:
        sides = [ours] if theirs is None else [ours, -theirs]
        self.groups = [side for side in sides if side.ndim == 2]
        self.by_deal = np.sum([np.atleast_2d(side).mean(axis=0) for side in sides], axis=0)
        self.by_deal[np.abs(self.by_deal) < ROUNDING] = 0
        self.by_run = [group.mean(axis=1) for group in self.groups]
        self.mean = float(self.by_deal.mean())
        self.has_single_run = any(len(group) == 1 for group in self.groups)
        spread = max(map(np.ptp, [self.by_deal, *self.by_run]))
        self.has_spread = len(self.by_deal) > 1 and spread > ROUNDING

    def half_width(self, error: float) -> float:
        """Half the interval's width, from the spread between deals and that between runs.

        Each has the t quantile of its own degrees of freedom, and they add in quadrature, as in
        Banerjee's interval. So the few runs widen only their own part.
        """
        deals = len(self.by_deal)
        deal_quantile = special.stdtrit(deals - 1, 1 - error / 2)
        from_deals = deal_quantile**2 * self.by_deal.var(ddof=1) / deals
        if not self.groups:
            return float(np.sqrt(from_deals))

        runs = np.array([len(means) for means in self.by_run])
        variances = np.array([means.var(ddof=1) for means in self.by_run]) / runs
        run_quantile = special.stdtrit(_degrees_of_freedom(variances, runs), 1 - error / 2)
        from_runs = run_quantile**2 * variances.sum()
        # The luck of one run in one deal shows in both spreads, and is counted once.
        in_both = deal_quantile**2 * sum(map(_residual_variance, self.groups))
        return float(np.sqrt(from_deals + max(from_runs - in_both, 0)))


def _degrees_of_freedom(variances: np.ndarray, sizes: np.ndarray) -> float:
    """Welch's degrees of freedom, for the sum of the variances of some samples' means.

    His formula is too generous when a small sample happens to look steady, so it has a cap, which
    leaves it alone for samples of one size.
    """
    cap = (sizes.min() - 1) * sizes.sum() / sizes.max()
    if not variances.any():
        return cap
    shares = variances / variances.sum()
    return min(1 / (shares**2 / (sizes - 1)).sum(), cap)


def _residual_variance(values: np.ndarray) -> float:
    """Of the mean of values at `[run, deal]`: the part that neither runs nor deals explain."""
    runs, deals = values.shape
    residuals = values - values.mean(axis=0) - values.mean(axis=1, keepdims=True) + values.mean()
    return np.square(residuals).sum() / ((runs - 1) * (deals - 1)) / values.size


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
    spreads = np.square(causes).sum(axis=1)
    products = (causes * effects).sum(axis=1)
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
    rng = np.random.default_rng(0)
    draws = [
        fit(wins @ rng.gamma(sizes) + np.maximum(rng.gamma(prior), prior / 1000), best)
        for _ in range(RESAMPLES)
    ]
    # So few draws cannot show rarer tails than those of 95%, so for these the interval is scaled.
    scale = special.ndtri(error / 2) / special.ndtri(0.025)
    lows, highs = best + scale * (np.quantile(draws, [0.025, 0.975], axis=0) - best)
    # Rounding hides the last bits, which vary with the linear algebra library.
    rows = np.round(ELO * np.array([best, np.minimum(lows, best), np.maximum(highs, best)]), 1)
    return [Estimate(mean, [low, high]) for mean, low, high in rows.T.tolist()]
