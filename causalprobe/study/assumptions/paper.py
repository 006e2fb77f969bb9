"""A1–A7. The margins do not depend on the data; docs/assumptions.md lists them."""

from itertools import pairwise

import numpy as np

from causalprobe.arms import BASELINE, IDENTITY, MATCH_SUBJECT, SWAP_RANDOM, SWAP_SUBSPACE
from causalprobe.inference.estimates import Estimate, LargestDeparture, Mean
from causalprobe.inference.reasons import Reason, Untestable
from causalprobe.study import contrasts
from causalprobe.study.assumptions.judging import Assumption, Check
from causalprobe.study.contrasts import (
    PROBABILITY_MARGIN as SMALL,
    READABLE,
    SHARE_MARGIN as SHARE,
    attraction,
    subject_effect,
)
from causalprobe.study.evidence import DECODED_RIGHT, Evidence, over_radii
from causalprobe.study.verdicts import (
    Lacks,
    Missing,
)

PAPER_RULES = ("match-subject", "baseline")
FROM_THE_GAP = ("gap", "q1-changes", "q1-predicted", "q1-special")


def _decoded(e: Evidence, column: str, intervention: str) -> Mean:
    return e.mean(e.values(column, intervention), of_outcome=False)


def _controlled(e: Evidence) -> list[str]:
    if not e.controlled:
        raise Missing(Reason(Lacks.CONTROLLED_ARM))
    return e.controlled


def _above_shuffled(e: Evidence) -> Mean:
    real, shuffled = (contrasts.decoded_right(e, name) for name in ("n_hidden", "n_shuffled"))
    return e.clusters.mean(real - shuffled, DECODED_RIGHT)


A1 = Assumption(
    "A1",
    "A hidden vector encodes its noun's number.",
    "N_h(x) = logistic(w·x_h + b), fitted on other lemmas",
    (
        Check("held-out accuracy", lambda e: contrasts.accuracy(e, "n_hidden"), low=READABLE),
        Check("accuracy above shuffled labels", _above_shuffled, low=SHARE),
    ),
    PAPER_RULES,
)

A2 = Assumption(
    "A2",
    "The model has the subject's and the distractor's numbers right.",
    "N_h(s) = 0 and N_h(d) = 1; also N(s) = 0, on which match-subject rests",
    (
        Check("N_h(s) = 0", lambda e: _decoded(e, "n_subject", IDENTITY), high=SHARE),
        Check("N_h(d) = 1", lambda e: _decoded(e, "n_hidden", IDENTITY), low=1 - SHARE),
        Check("N(s) = 0", lambda e: _decoded(e, "n_subspace", MATCH_SUBJECT), high=SHARE),
    ),
    PAPER_RULES,
)

A3_PRIME = Assumption(
    "A3'",
    "The error rises with the number the model perceives in each noun.",
    "M = β₀ + β_s·N_h(s) + β_d·N_h(d), with both slopes positive",
    (
        # A claim about a sign has no margin; α itself is about the size of the usual one.
        Check("β_s > 0", lambda e: e.mean(subject_effect(e)), low=0),
        Check("β_d > 0", lambda e: e.mean(attraction(e)), low=0),
    ),
    (*PAPER_RULES, *FROM_THE_GAP, "q2-used"),
)


def _largest_change(e: Evidence) -> Estimate:
    return LargestDeparture([contrasts.alpha_ratio(e, arm) for arm in _controlled(e)], centre=1)


A3 = Assumption(
    "A3",
    "One weight α says how much the model looks at the distractor, and interventions can move it.",
    "β_d = α and β_s = 1 − α, with 0 ≤ α ≤ 1",
    (
        Check("0 ≤ α ≤ 1", lambda e: e.mean(attraction(e)), -SMALL, 1 + SMALL),
        Check("α answers to interventions (largest |α_a/α − 1|)", _largest_change, low=SHARE),
    ),
    PAPER_RULES,
)


def _interaction(e: Evidence) -> Estimate:
    return contrasts.share_of_attraction(e, e.gap(IDENTITY) - e.gap(SWAP_SUBSPACE))


def _against_random(e: Evidence) -> Estimate:
    """Both with the complement left alone, the one state in which both were run."""
    return contrasts.share_of_attraction(e, e.M(SWAP_RANDOM) - e.M(SWAP_SUBSPACE))


A4 = Assumption(
    "A4",
    "A vector's number is a weighted average of the subspace's and its complement's.",
    "N_h = γ·N + (1 − γ)·N⊥, with 0 ≤ γ ≤ 1, from the 2 × 2 swap of the two",
    (
        Check("no interaction (as a share of α)", _interaction, -SHARE, SHARE),
        Check("0 ≤ γ ≤ 1", contrasts.gamma, -SHARE, 1 + SHARE),
        Check("for Q2, γ = 0", contrasts.gamma, -SHARE, SHARE, decides=False),
        Check(
            "for Q2, γ = a random subspace's share", _against_random, -SHARE, SHARE, decides=False
        ),
    ),
    (*PAPER_RULES, *FROM_THE_GAP, "q2-used"),
)


def _ladder(e: Evidence, distance: str) -> np.ndarray:
    """M at δ = 0 and along `baseline`, (1 + radii, items), in each item's order of `distance`.

    Swapped where the table allows, so that the distractor's own pull is out of the way.
    """
    swapped = all(
        any(a.swapped and a.intervention == name for a in e.means.arms)
        for name in (IDENTITY, BASELINE)
    )
    radii = list(contrasts.baseline_radii(e))
    error = e.by_radius(e.outcome, BASELINE, radii, swapped=swapped)
    lengths = e.by_radius(distance, BASELINE, radii)
    order = np.argsort(lengths, axis=0, kind="stable")
    # An item that lacks a radius keeps the radii's own order, so that its steps stay aligned.
    order = np.where(np.isfinite(lengths).all(0), order, np.arange(len(radii))[:, None])
    return np.vstack([e.M(IDENTITY, swapped=swapped), np.take_along_axis(error, order, 0)])


def _rise(e: Evidence) -> Mean:
    ladder = _ladder(e, "delta")
    return e.mean(ladder[-1] - ladder[0])


def _steps(e: Evidence, distance: str) -> dict[str, Estimate]:
    steps = enumerate(pairwise(_ladder(e, distance)), start=1)
    return {f"step {index}": e.mean(far - near) for index, (near, far) in steps}


A5 = Assumption(
    "A5",
    "Leaving the model's usual manifold raises the error, the more the further one goes.",
    "M = g(δ) along baseline, swapped, with g increasing",
    (
        Check("g increases (farthest less identity)", _rise, low=0),
        Check("g does not fall in δ", lambda e: _steps(e, "delta"), low=-SMALL),
        Check(
            "g does not fall in hidden distance", lambda e: _steps(e, "delta_hidden"), low=-SMALL
        ),
    ),
    PAPER_RULES,
)


def _unexplained(e: Evidence) -> dict[str, Estimate]:
    """M(arm, 0) − M(control, 0), less A6's [γ·change in N·gap − ε·change in gap]/(1 − γ)."""
    names, gamma = _controlled(e), contrasts.gamma(e)
    if gamma.problem or not gamma.interval()[1] < 1 - SHARE:
        return {"all": Mean(np.nan, problem=gamma.problem or Reason(Lacks.GAMMA_BELOW_1))}
    found: dict[str, Estimate] = {}
    for arm in names:
        change = [
            over_radii(of(False) - of(True))
            for of in (
                lambda c, arm=arm: e.by_radius(e.outcome, arm, control=c, swapped=True),
                lambda c, arm=arm: e.gaps(arm, control=c) * contrasts.number(e, arm, control=c),
                lambda c, arm=arm: e.gaps(arm, control=c),
            )
        ]
        found[arm] = e.smooth(
            lambda m, n_gap, gap, S, A, L: m - (S / A * n_gap - L / (1 - A) * gap) / (1 - S / A),
            *change,
            contrasts.inside(e),
            attraction(e),
            contrasts.floor(e),
        )
    return found


A6_PRIME = Assumption(
    "A6'",
    "Nothing else affects the error.",
    "M depends only on α, δ and the nouns' numbers, so β_s + β_d = 1",
    (
        Check(
            "β_s + β_d = 1",
            lambda e: e.mean(subject_effect(e) + attraction(e)),
            1 - SHARE,
            1 + SHARE,
        ),
        Check("the arm explains nothing more", _unexplained, -SMALL, SMALL),
    ),
    (*PAPER_RULES, "gap", "q1-changes"),
)


def _ceiling(e: Evidence) -> Mean:
    c = contrasts.ceiling(e)
    if c.problem or c.interval()[0] > 1 - SMALL or contrasts.levelled_off(e):
        return c
    return Mean(c.value, problem=Reason(Lacks.CEILING))


def _gap_shrinks(e: Evidence) -> dict[str, Estimate]:
    """gap(r)/gap(identity) − (1 − Δ(r)) at each `baseline` radius."""
    deltas, unit = contrasts.baseline_radii(e), e.gap(IDENTITY)
    farthest = list(deltas)[-1]
    if not contrasts.levelled_off(e):
        return {"all": Mean(np.nan, problem=Reason(Lacks.DAMAGE_SCALE))}
    if not e.mean(unit).interval()[0] > 0:
        return {
            "all": Mean(
                np.nan,
                problem=Reason(Untestable.DENOMINATOR_NOT_POSITIVE, name="the gap under identity"),
            )
        }
    return {
        f"radius {radius:g}": e.smooth(
            lambda gap, unit, damage, most: gap / unit - (1 - damage / most),
            e.gap(BASELINE, [radius]),
            unit,
            *contrasts.damage(e, radius, farthest),
        )
        for radius in deltas
    }


A6 = Assumption(
    "A6",
    "The error is linear in its causes, from 0 with no distractor to 1 when the vector is destroyed.",
    "M = Δ(δ)·c + (1 − Δ(δ))·[(1 − α)·ε + α·(γ·N(d′) + (1 − γ)·k)], with ε = 0 and c = 1",
    (
        Check("ε = 0", contrasts.epsilon, high=SMALL),
        Check("c = 1", _ceiling, low=1 - SMALL),
        Check("the gap shrinks as 1 − Δ", _gap_shrinks, -SHARE, SHARE),
    ),
    ("baseline", *FROM_THE_GAP),
)


def _number_kept(e: Evidence) -> dict[str, Estimate]:
    def lead(arm: str) -> np.ndarray:
        control, own = (e.by_radius("n_subspace", arm, control=c) for c in (True, False))
        return over_radii(control - own)

    return {arm: e.mean(lead(arm), of_outcome=False) for arm in _controlled(e)}


A7 = Assumption(
    "A7",
    "A random move leaves at least as much of the distractor's number as a targeted one.",
    "E[N(d′₀)] − N(d′₁) ≥ 0, for each targeted arm and its control",
    (Check("E[N₀] ≥ N₁", _number_kept, low=-SHARE),),
    ("baseline",),
)

ASSUMPTIONS = (A1, A2, A3_PRIME, A3, A4, A5, A6_PRIME, A6, A7)
