"""How much more data would settle what an interval leaves open."""

import math
from collections.abc import Iterable

from scipy.special import ndtri

from causalprobe.inference.estimates import LEVEL


def times_the_data(
    value: float, low: float, high: float, bounds: Iterable[float], tests: int = 1
) -> float:
    """The multiple of the data at which the interval clears `bounds`, if the estimate stays put.

    An interval shrinks as 1/√n when every factor grows alike. With `tests`, a 95% interval is
    first widened to Bonferroni's. It is NaN if there is no interval, or no bound lies inside it.
    """
    wider = ndtri(LEVEL / 2 / tests) / ndtri(LEVEL / 2)
    multiples = []
    for bound in bounds:
        reach = wider * (high - value if bound > value else value - low)
        if reach >= (distance := abs(bound - value)):
            multiples.append((reach / distance) ** 2 if distance else math.inf)
    return max(multiples, default=math.nan)
