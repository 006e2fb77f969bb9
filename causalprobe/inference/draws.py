"""Whether a targeted arm stands out among the draws of its reference, such as random directions.

A test across items takes the draws as fixed, and finds that any one of them differs from the rest.
"""

import math

import numpy as np

from causalprobe.inference.estimates import LEVEL
from causalprobe.inference.families import DIRECTED

LIKE_RANDOM = "like-random"
TIE = 1e-9  # relative; closer values differ by rounding


def fewest_draws(arms: int = 1) -> int:
    """For any p-value to reach the level, which `arms` that meet the same draws must share."""
    return math.ceil(arms / LEVEL) - 1


def rank_test(targeted: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Two-sided p-values for a family, from `targeted` (tests,) and `draws` (tests, draws).

    Each test is standardised over all its arms, and the targeted one is ranked against each draw's
    largest (Westfall and Young's max-T). That is exact if it is one more draw. Ties count against it.
    """
    arms = np.column_stack([targeted, draws])
    spread = arms.std(1, keepdims=True)
    varies = spread > TIE * np.abs(arms).max(1, keepdims=True)
    distance = np.abs(arms - arms.mean(1, keepdims=True))
    z = np.divide(distance, spread, out=np.zeros(arms.shape), where=varies)
    as_far = z[:, 1:].max(0) >= z[:, :1] - TIE
    return np.where(np.isnan(spread[:, 0]), np.nan, (1 + as_far.sum(1)) / arms.shape[1])


def among_draws(verdict: str, p_random: float) -> str:
    """The items' verdict keeps its direction only if the rank test agrees."""
    return LIKE_RANDOM if verdict in DIRECTED and not p_random <= LEVEL else verdict


def central_range(draws: np.ndarray) -> np.ndarray:
    """The ends (2, tests) of the middle 95% of `draws` (tests, draws)."""
    return np.quantile(draws, [LEVEL / 2, 1 - LEVEL / 2], axis=1)
