"""A5's quantities: how the error moves along `baseline`, the random moves."""

from itertools import pairwise

import numpy as np

from causalprobe.inference.estimates import Estimate, Mean
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.evidence import Evidence, over_radii
from causalprobe.study.arms import BASELINE, IDENTITY


def _ladder(e: Evidence, distance: str) -> np.ndarray:
    """M at δ = 0 and along `baseline`, (1 + radii, items), in each item's order of `distance`."""
    radii = list(contrasts.baseline_radii(e))
    # Swapped where the table allows, so that the distractor's own pull is out of the way.
    swapped = {arm.intervention for arm in e.means.arms if arm.swapped} >= {IDENTITY, BASELINE}
    error = e.by_radius(e.outcome, BASELINE, radii, swapped=swapped)
    lengths = e.by_radius(distance, BASELINE, radii)
    order = np.argsort(lengths, axis=0, kind="stable")
    # An item that lacks a radius keeps the radii's own order, so that its steps stay aligned.
    order = np.where(np.isfinite(lengths).all(0), order, np.arange(len(radii))[:, None])
    return np.vstack([e.M(IDENTITY, swapped=swapped), np.take_along_axis(error, order, 0)])


def rise(e: Evidence) -> Mean:
    clean, *_, farthest = _ladder(e, "delta")
    return e.mean(farthest - clean)


def steps(e: Evidence, distance: str) -> dict[str, Estimate]:
    """Each step outward, as a share of the whole rise."""
    clean, *_, farthest = ladder = _ladder(e, distance)
    return {
        f"step {index}": e.ratio(outer - inner, farthest - clean, "the rise to the farthest radius")
        for index, (inner, outer) in enumerate(pairwise(ladder), start=1)
    }


def _arms_radii(e: Evidence) -> list[float]:
    """The `baseline` radii up to the first that moves as far as any targeted arm does."""
    reach = max(
        (e.average(row) for arm in e.targeted for row in e.by_radius(e.means.delta, arm)), default=0
    )
    radii = []
    for radius, delta in contrasts.baseline_radii(e).items():
        radii.append(radius)
        if delta >= reach:
            break
    return radii


def near(e: Evidence) -> dict[str, Estimate]:
    """The damage at each radius that the arms use, as a share of α.

    A random move also blurs the subspace's number, which A4 already accounts for, so that part
    of the change is taken out.
    """
    clean = e.M(IDENTITY, swapped=True)
    of_number = clean - contrasts.floor(e)
    clean_number = e.average(over_radii(contrasts.number(e, IDENTITY)))
    shares: dict[str, Estimate] = {}
    for radius in _arms_radii(e):
        lost = clean_number - e.average(contrasts.number(e, BASELINE, [radius])[0])
        damage = e.M(BASELINE, [radius], swapped=True) - (clean - lost * of_number)
        shares[f"radius {radius:g}"] = contrasts.share_of_attraction(e, damage)
    return shares
