"""Whether a table's probabilities were rounded so far that their log-odds mean nothing."""

import numpy as np

MAX_DECIMALS = 8
BLURRED_STEPS = 5  # this near to 0 or 1, rounding can move the log-odds by 0.1
MOST_BLURRED = 0.01  # as a share of the rows
_LIMITS = [*(BLURRED_STEPS * 10.0 ** -np.arange(MAX_DECIMALS + 1)), 0]


class Rounding:
    def __init__(self) -> None:
        self._decimals = 0  # enough for every probability so far; past the maximum, unrounded
        self._blurred = np.zeros(len(_LIMITS), int)  # were they rounded to so many decimals
        self._rows = 0

    def add(self, prob: np.ndarray) -> None:
        prob = prob[np.isfinite(prob)]
        # The tolerance lets a rounded number have passed through float32.
        while self._decimals <= MAX_DECIMALS and not np.allclose(
            prob, prob.round(self._decimals), rtol=1e-7, atol=0
        ):
            self._decimals += 1
        edge = np.minimum(prob, 1 - prob)
        self._blurred += [np.count_nonzero(edge <= limit) for limit in _LIMITS]
        self._rows += len(prob)

    @property
    def fault(self) -> str | None:
        share = self._blurred[self._decimals] / max(self._rows, 1)
        if share <= MOST_BLURRED:
            return None
        if self._decimals > MAX_DECIMALS:
            return f"{share:.0%} of the probabilities are exactly 0 or 1"
        return (
            f"the probabilities are rounded to {self._decimals} decimals, which blurs the "
            f"{share:.0%} of them that are near 0 or 1"
        )
