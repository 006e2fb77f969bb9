"""Estimates and tables whose means and intervals are set by hand, for testing verdict rules."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import hadamard
from scipy.special import ndtr, ndtri, stdtrit

from causalprobe.inference.estimates import Estimate, Mean
from causalprobe.inference.reasons import Reason, Untestable
from causalprobe.study.analysis.evidence import headline, scopes
from causalprobe.study.samples.means import Arm, ItemMeans

ITEMS = 32
# Rows of ±1 that are uncorrelated, and of which no sum is skewed.
NOISE = hadamard(ITEMS)[[row for row in range(ITEMS) if row.bit_count() % 2]]
UNTESTABLE = Mean(1.0, problem=Reason(Untestable.ONE_ITEM, stratified=False))


def around(mean, se=1e-4, noise=0):
    """Item values with exactly this mean and standard error."""
    return mean + se * np.sqrt(ITEMS - 1) * NOISE[noise]


def t_for(p):
    """How many standard errors from 0 give a two-sided p-value of `p`."""
    return float(stdtrit(ITEMS - 1, 1 - p / 2))


def spanning(low, high, noise=0):
    """Item values whose mean has this 95% interval."""
    return around((low + high) / 2, (high - low) / 2 / t_for(0.05), noise)


@dataclass(frozen=True)
class Between(Estimate):
    """A normal estimate whose 95% interval is exactly this."""

    low: float
    high: float
    problem: Reason | None = None

    @property
    def value(self):
        return (self.low + self.high) / 2

    def p_greater(self, null=0.0):
        return float(ndtr((null - self.value) / (self.high - self.value) * ndtri(0.975)))

    def p_less(self, null=0.0):
        return 1 - self.p_greater(null)

    def interval(self, level=0.05):
        wider = (self.high - self.value) * (ndtri(1 - level / 2) / ndtri(0.975) - 1)
        return self.low - wider, self.high + wider


def with_p(p, sign=1):
    """An estimate whose two-sided p-value is `p`."""
    z = -sign * ndtri(p / 2)
    return Between(z - ndtri(0.975), z + ndtri(0.975))


def causes(reasons):
    return [reason.cause for reason in reasons]


class Table:
    """The study's item means, arm by arm. Items are independent, unless `factors` are named."""

    def __init__(self, datasets=("one",), *, two_scales=False, **of_items):
        self.items = pd.DataFrame({"dataset": np.repeat(datasets, ITEMS)})
        self.items["item"] = self.items.index.astype(str)
        self.items = self.items.assign(**{k: self._filled(x) for k, x in of_items.items()})
        self.two_scales, self.arms = two_scales, {}

    def _filled(self, values):
        return np.resize(values, len(self.items))

    def arm(self, name, radius=1.0, *, control=False, swapped=False, **columns):
        """δ is 1, and log-odds are the same numbers as `prob`, unless they are given."""
        usual = {"delta": 1.0} | ({"logit": columns["prob"]} if self.two_scales else {})
        self.arms[Arm(name, radius, control, swapped)] = usual | columns
        return self

    def gap(self, name, radius=1.0, *, control=False, **columns):
        """Both of an arm's rows, with gaps of `prob` and `logit`."""
        level = {scale: 0.0 for scale in ("prob", "logit") if scale in columns}
        self.arm(name, radius, control=control, swapped=True, **columns | level)
        return self.arm(name, radius, control=control, **columns)

    def ratio(self, name, radius=1.0, **ratios):
        """An arm whose gap is `prob` and `logit` times its control's, which is 0.25."""
        self.gap(name, radius, control=True, prob=0.25)
        return self.gap(name, radius, **{scale: 0.25 * x for scale, x in ratios.items()})

    def means(self, **fields):
        rows = self.arms.values()
        values = {
            column: np.array([self._filled(row.get(column, np.nan)) for row in rows], float)
            for column in {column for row in rows for column in row}
        }
        arms = {arm: row for row, arm in enumerate(self.arms)}
        counts = np.ones((len(arms), len(self.items)))
        return ItemMeans(self.items, arms, values, counts, **{"factors": ()} | fields)

    def evidence(self, **fields):
        """Of the only dataset, or of all."""
        means = self.means(**fields)
        return headline(scopes(means, means.metric))
