"""95% intervals for a mean of independent observations, such as one figure for each deal."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

Z = float(special.ndtri(0.975))


class Estimate(NamedTuple):
    mean: float
    interval: list[float] | None  # None when one observation gives no measure of spread

    def under(self, name: str) -> dict[str, Any]:
        return {name: self.mean, f"{name}_ci": self.interval}


def mean_of(values: np.ndarray) -> Estimate:
    """Student's t interval."""
    count, mean = len(values), float(values.mean())
    if count < 2:
        return Estimate(mean, None)
    reach = float(special.stdtrit(count - 1, 0.975) * values.std(ddof=1) / np.sqrt(count))
    return Estimate(mean, [mean - reach, mean + reach])


def share_of(values: np.ndarray, lowest: float = 0, highest: float = 1) -> Estimate:
    """The mean of bounded values, allowing for extremes that the sample happened to miss.

    About two imaginary observations are added at each bound. For values of 0 and 1 this is the
    Agresti-Coull interval. Unlike a t interval, it keeps a width when all values are equal.
    """
    added, mean = Z**2 / 2, float(values.mean())
    count = len(values) + 2 * added
    centre = (values.sum() + added * (lowest + highest)) / count
    squares = np.square(values - centre).sum()
    squares += added * ((lowest - centre) ** 2 + (highest - centre) ** 2)
    reach = Z * np.sqrt(squares) / count
    low, high = max(centre - reach, lowest), min(centre + reach, highest)
    return Estimate(mean, [float(min(low, mean)), float(max(high, mean))])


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
