"""The contrasts of arms that A6 turns into parameters, and their plain estimates.

    M = Δ(δ)·c + (1 − Δ(δ))·[(1 − α_a)·ε + α_a·(γ·N(d′) + (1 − γ)·k)]

with k = 1 as the paper runs an arm and k = 0 when swapped.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from causalprobe.inference.clusters import FLOAT32_ROUNDING, Resolution
from causalprobe.inference.estimates import Estimate, Mean, Ratio, Unanimous
from causalprobe.inference.reasons import Reason
from causalprobe.study import arms
from causalprobe.study.analysis.evidence import Evidence, Radii, paired
from causalprobe.study.analysis.verdicts import Missing, measured
from causalprobe.study.arms import BASELINE, IDENTITY, MATCH_SUBJECT, SWAP_SUBJECT, SWAP_SUBSPACE
from causalprobe.study.wording.reasons import Lacks

TIE = 1e-4  # relative; a δ that ties by construction is checked, since testing would find its noise
DELTA_MARGIN = 0.05  # as a share of δ
SHARE_MARGIN = 0.1  # for a share or a decoded number
READABLE = 0.6  # a decoder's accuracy on held-out nouns
ALPHA_MARGIN = 0.2  # as a share of α, for what could be mistaken for it; α ratios have the same
PROBABILITY_MARGIN = 0.02  # for a probability that should be 0
DECODED_RIGHT = Resolution(FLOAT32_ROUNDING, step=1)


def floor(e: Evidence) -> np.ndarray:
    """L = (1 − α)·ε: the error when the whole vector is the twin's."""
    return e.M(SWAP_SUBSPACE, swapped=True)


def attraction(e: Evidence) -> np.ndarray:
    """A = α."""
    return e.M(IDENTITY) - floor(e)


def inside(e: Evidence) -> np.ndarray:
    """S = γ·α: the effect of swapping the subspace, averaged over k."""
    usual, swapped = (
        e.M(IDENTITY, swapped=k) - e.M(SWAP_SUBSPACE, swapped=k) for k in (False, True)
    )
    return (usual + swapped) / 2


def share_of_attraction(e: Evidence, y: np.ndarray) -> Ratio:
    return e.ratio(y, attraction(e), "the distractor's effect (α)")


def gamma(e: Evidence) -> Ratio:
    return share_of_attraction(e, inside(e))


def as_far(own: float, other: float, margin: float) -> bool:
    """Whether two moves have one length. A shorter one would lose for that reason alone."""
    return not abs(own - other) > (margin + TIE) * own


def alpha_ratio(e: Evidence, arm: str, radii: Radii = None, margin: float = DELTA_MARGIN) -> Ratio:
    """α_a/α: the gap is (1 − Δ)·α_a·(1 − γ), and a control that moves as far shares Δ and γ."""
    ratio = e.ratio(*e.paired_gaps(arm, radii), "the control's gap")
    own, control = (e.by_radius(e.means.delta, arm, radii, control=c) for c in (False, True))
    known = np.isfinite(own + control)
    if ratio.problem or not known.any():
        return replace(ratio, problem=ratio.problem or Reason(Lacks.DELTA))
    a, b = own[known].mean(), control[known].mean()
    if not as_far(a, b, margin):
        return replace(ratio, problem=Reason(Lacks.MATCHED_CONTROL, own=a, control=b))
    return ratio


def rival_ratio(e: Evidence, rival: str, margin: float) -> Ratio:
    """`match-subject`'s gap over the rival's. A table without the moves' lengths is trusted."""
    ratio = e.ratio(e.gap(MATCH_SUBJECT), e.gap(rival), f"the gap under {rival}")
    length = "delta_hidden" if rival in arms.OUTSIDE_RIVALS else "delta"
    if ratio.problem or length not in e.means.values:
        return ratio
    a, b = map(e.average, paired(*(e.values(length, x)[None] for x in (MATCH_SUBJECT, rival))))
    if not as_far(a, b, margin):
        return replace(ratio, problem=Reason(Lacks.MATCHED_RIVAL, own=a, rival=b))
    return ratio


def subject_effect(e: Evidence) -> np.ndarray:
    """β_s: the rise in error when the subject's vector is that of the other number."""
    return e.M(SWAP_SUBJECT) - e.M(IDENTITY)


def number(e: Evidence, arm: str, radii: Radii = None, control: bool = False) -> np.ndarray:
    """N(d′), (radii, items): decoded, or else as the paper assumes it."""
    if "n_subspace" in e.means.values:
        return e.by_radius("n_subspace", arm, radii, control=control)
    assumed = float(control or arm not in (MATCH_SUBJECT, SWAP_SUBSPACE))
    return np.full((len(radii or e.radii(arm)), len(e.items)), assumed)


def baseline_radii(e: Evidence) -> dict[float, float]:
    """Each `baseline` radius with its mean δ, nearest first. Δ(0) = 0 needs no estimate."""
    radii = e.radii(BASELINE)
    deltas = [e.average(row) for row in e.by_radius(e.means.delta, BASELINE)]
    moved = sorted((delta, r) for r, delta in zip(radii, deltas, strict=True) if delta > 0)
    if not moved:
        raise Missing(Reason(Lacks.MOVED_BASELINE))
    return {r: delta for delta, r in moved}


def damage(e: Evidence, radius: float, farthest: float | None) -> tuple[np.ndarray, np.ndarray]:
    """B = Δ·(c − base), and c − base. c is the error at the `farthest` radius, or else 1.

    The base is what `baseline`, swapped, would give if Δ were 0: L + N̄·(M(identity, 0) − L).
    """
    base = e.M(IDENTITY, swapped=True)
    mean_number = e.average(number(e, BASELINE, [radius])[0])
    with suppress(Missing):  # without swap-subspace, the subspace's small share stays in
        base = floor(e) + mean_number * (base - floor(e))
    c = 1.0 if farthest is None else e.M(BASELINE, [farthest], swapped=True)
    return e.M(BASELINE, [radius], swapped=True) - base, c - base


def Delta(e: Evidence, radius: float, farthest: float) -> Ratio:
    return e.ratio(*damage(e, radius, farthest), "the damage at the farthest radius")


def levelled_off(e: Evidence) -> bool:
    """Whether a radius well short of the farthest already does the same damage."""
    deltas = baseline_radii(e)
    *nearer, farthest = deltas
    shorter = [r for r in nearer if 1.5 * deltas[r] <= deltas[farthest]]
    if not shorter:
        return False
    low, high = measured(Delta, e, shorter[-1], farthest).interval()
    return low > 1 - 2 * SHARE_MARGIN and high < 1 + 2 * SHARE_MARGIN


def ceiling(e: Evidence) -> Mean:
    return e.mean(e.M(BASELINE, list(baseline_radii(e))[-1:], swapped=True))


def decoded_right(e: Evidence, column: str) -> np.ndarray:
    """The share of two clean vectors, the distractor's and its twin's, that a decoder gets right."""
    own, twin = e.values(column, IDENTITY), e.values(column, SWAP_SUBSPACE, swapped=True)
    return (np.heaviside(own - 0.5, 0.5) + np.heaviside(0.5 - twin, 0.5)) / 2


def accuracy(e: Evidence, column: str) -> Estimate:
    """A perfect score is bounded by the lemmas and templates.

    Five probes could never bound it above 0.48, though with one error the bound would be 0.99.
    """
    right = decoded_right(e, column)
    share = e.clusters.share(right, DECODED_RIGHT)
    if isinstance(share, Unanimous):
        return e.holding_fixed("probe").clusters.share(right, DECODED_RIGHT)
    return share
