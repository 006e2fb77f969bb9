"""Corrections for many tests."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import false_discovery_control


def holm(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment. NaNs are not tests, and stay NaN.

    statsmodels' version collects garbage on each call, which is most of a simulation's time.
    """
    p = np.array(p_values, float)
    order = np.argsort(p)[: np.isfinite(p).sum()]
    p[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return p


def adjust(p_values: Sequence[float], primary: Sequence[bool]) -> np.ndarray:
    """Holm among the primary tests, Benjamini–Hochberg among the rest."""
    p, first = np.array(p_values, float), np.array(primary, bool)
    p[first] = holm(p[first])
    if (rest := ~first & np.isfinite(p)).any():
        p[rest] = false_discovery_control(p[rest])
    return p
