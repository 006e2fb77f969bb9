"""The paired test on any outcome: treated less reference, on the same items."""

from dataclasses import dataclass

import numpy as np

from causalprobe.inference.clusters import FLOAT64_ROUNDING, Clusters, Resolution
from causalprobe.inference.conventional import Conventional, conventional
from causalprobe.inference.crossing import levels_by_stratum
from causalprobe.inference.estimates import Estimate, Mean, Unanimous
from causalprobe.inference.reasons import Untestable, is_cause


@dataclass(frozen=True)
class Difference:
    mean: Mean
    estimate: Estimate  # the mean, or an exact bound where that has no variance
    conventional: Conventional


def _unanimous(
    clusters: Clusters, y: np.ndarray, mean: Mean, bounds: tuple[float, float]
) -> Unanimous:
    """y is constant within each stratum. Its weighted mean would be off by rounding."""
    values = y[np.unique(clusters.strata, return_index=True)[1]]
    if np.ptp(values) == 0:
        return Unanimous(int(mean.df) + 1, float(values[0]), *bounds)
    # One stratum alone may hide the whole error, so only the smallest one's clusters count.
    crossing = clusters.crossing
    groupings = filter(None, (crossing.cells, *crossing.factors.values()))
    levels = np.concatenate([levels_by_stratum(clusters.strata, g.codes) for g in groupings])
    return Unanimous(int(levels[levels > 0].min()), float(values.mean()), *bounds)


def paired_difference(
    clusters: Clusters,
    treated: np.ndarray,
    reference: np.ndarray,
    step: float = 0.0,
    bounds: tuple[float, float] | None = None,
) -> Difference:
    """A two-valued outcome has a `step` between its values, and `bounds` on the difference."""
    size = float(np.abs([treated, reference]).max(initial=0))
    resolution = Resolution(FLOAT64_ROUNDING * size, step)
    mean = clusters.mean(treated - reference, resolution)
    estimate: Estimate = mean
    if bounds and is_cause(mean.problem, Untestable.NO_VARIANCE):
        estimate = _unanimous(clusters, treated - reference, mean, bounds)
    return Difference(mean, estimate, conventional(treated, reference, resolution))
