"""A6′'s quantity: what an arm does to the error beyond what its α, δ and numbers explain.

An arm and its control share δ and N_h(s), and when swapped N⊥. So their swapped errors may differ
only through N(d′) and α.
"""

from itertools import product

import numpy as np

from causalprobe.inference.estimates import AnyOf, Estimate, Mean
from causalprobe.inference.reasons import Reason
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.contrasts import ALPHA_MARGIN, SHARE_MARGIN, share_of_attraction
from causalprobe.study.analysis.evidence import Evidence, over_radii
from causalprobe.study.arms import IDENTITY
from causalprobe.study.wording.reasons import Lacks


def _beyond_a6(
    swapped: float, number_gap: float, gap: float, S: float, A: float, L: float
) -> float:
    """The change in M, swapped, less A6's [γ·change in N·gap − ε·change in gap]/(1 − γ)."""
    gamma, epsilon = S / A, L / (1 - A)
    return swapped - (gamma * number_gap - epsilon * gap) / (1 - gamma)


def unexplained(e: Evidence, arm: str) -> Estimate:
    """As a share of α, by A6's linear account.

    A6′ allows any function of its five arguments. So where the linear account fails, the interval
    widens to take in the others: N(d′) may explain anything up to the effect of swapping the
    subspace, and α as much as it changes the gap, either way.
    """
    gamma = contrasts.gamma(e)
    if gamma.problem or not gamma.interval()[1] < 1 - SHARE_MARGIN:
        return Mean(np.nan, problem=gamma.problem or Reason(Lacks.GAMMA_BELOW_1))
    gaps = {control: e.gaps(arm, control=control) for control in (False, True)}
    N = {control: contrasts.number(e, arm, control=control) for control in (False, True)}
    M = {c: e.by_radius(e.outcome, arm, control=c, swapped=True) for c in (False, True)}
    swapped, gap = over_radii(M[False] - M[True]), over_radii(gaps[False] - gaps[True])
    number_gap = over_radii(gaps[False] * N[False] - gaps[True] * N[True])
    levels = contrasts.inside(e), contrasts.attraction(e), contrasts.floor(e)
    residual = e.clusters.linearised(_beyond_a6, swapped, number_gap, gap, *levels)
    linear = share_of_attraction(e, residual)
    low, high = linear.interval()
    if not (low > ALPHA_MARGIN or high < -ALPHA_MARGIN):
        return linear
    whole_subspace = e.M(IDENTITY, swapped=True) - contrasts.floor(e)
    direction = np.sign(e.average(over_radii(N[False] - N[True])))
    rivals = [
        share_of_attraction(e, swapped - of_number * whole_subspace - of_alpha * gap)
        for of_number, of_alpha in product((0, direction), (-1, 1))
    ]
    return AnyOf(linear.value, [linear, *(rival for rival in rivals if not rival.problem)])
