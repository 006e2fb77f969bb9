"""The paired test on any outcome: treated less reference, on the same items."""

from dataclasses import dataclass

import numpy as np

from causalprobe.inference.clusters import FLOAT64_ROUNDING, Clusters, Resolution
from causalprobe.inference.conventional import Conventional, conventional
from causalprobe.inference.estimates import Estimate, Mean, Unanimous
from causalprobe.inference.reasons import Untestable, is_cause


@dataclass(frozen=True)
class Difference:
    mean: Mean
    estimate: Estimate  # the mean, or an exact bound where that has no variance
    conventional: Conventional


def paired_difference(
    clusters: Clusters,
    treated: np.ndarray,
    reference: np.ndarray,
    *,
    step: float = 0.0,
    bounds: tuple[float, float] | None = None,
) -> Difference:
    """A two-valued outcome has a `step` between its values, and `bounds` on the difference."""
    size = float(np.abs([treated, reference]).max(initial=0))
    resolution = Resolution(FLOAT64_ROUNDING * size, step)
    mean = clusters.mean(treated - reference, resolution)
    estimate: Estimate = mean
    if bounds and is_cause(mean.problem, Untestable.NO_VARIANCE):
        value = float(treated[0] - reference[0])  # the weighted mean would be off by rounding
        estimate = Unanimous(int(mean.df) + 1, value, *bounds)
    return Difference(mean, estimate, conventional(treated, reference, resolution))
