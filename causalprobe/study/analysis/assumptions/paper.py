"""A1–A7. The margins follow a rule fixed beforehand; docs/methods/assumptions.md lists them."""

import numpy as np

from causalprobe.inference.estimates import Estimate, Mean
from causalprobe.inference.reasons import Reason, Untestable
from causalprobe.study.analysis import contrasts
from causalprobe.study.analysis.assumptions import damage
from causalprobe.study.analysis.assumptions.judging import Assumption, Check
from causalprobe.study.analysis.assumptions.unexplained import unexplained
from causalprobe.study.analysis.contrasts import (
    ALPHA_MARGIN as OF_ALPHA,
    PROBABILITY_MARGIN as SMALL,
    READABLE,
    SHARE_MARGIN as SHARE,
    attraction,
    floor,
    share_of_attraction,
    subject_effect,
)
from causalprobe.study.analysis.evidence import Evidence, over_radii
from causalprobe.study.analysis.verdicts import Missing
from causalprobe.study.arms import BASELINE, IDENTITY, MATCH_SUBJECT, SWAP_RANDOM, SWAP_SUBSPACE
from causalprobe.study.wording.reasons import Lacks

PAPER_RULES = ("match-subject", "baseline")
FROM_THE_GAP = ("gap", "q1-changes", "q1-predicted", "q1-specific", "q1-special")


def _decoded(e: Evidence, column: str, intervention: str) -> Mean:
    return e.mean(e.values(column, intervention), of_outcome=False)


def _controlled(e: Evidence) -> list[str]:
    if not e.controlled:
        raise Missing(Reason(Lacks.CONTROLLED_ARM))
    return e.controlled


def _above_shuffled(e: Evidence) -> Mean:
    real, shuffled = (contrasts.decoded_right(e, name) for name in ("n_hidden", "n_shuffled"))
    return e.clusters.mean(real - shuffled, contrasts.DECODED_RIGHT)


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


def _gaps_of_arms(e: Evidence) -> dict[str, Estimate]:
    """A gap is (1 − Δ)·α_a·(1 − γ), so it shows the sign of the second term under each arm."""
    return {arm: e.mean(e.gap(arm)) for arm in e.targeted}


A3 = Assumption(
    "A3",
    "One weight α shares the model's attention between the subject and the distractor.",
    "M increases in both (1 − α)·N_h(s) and α·N_h(d′), with 0 ≤ α ≤ 1 under every arm",
    (
        Check("0 ≤ α ≤ 1", lambda e: e.mean(attraction(e)), 0, 1),
        Check("M rises with (1 − α)·N_h(s)", lambda e: e.mean(subject_effect(e)), low=0),
        Check("M rises with α·N_h(d′)", _gaps_of_arms, low=0),
    ),
    PAPER_RULES,
)


def _interaction(e: Evidence) -> Estimate:
    return share_of_attraction(e, e.gap(IDENTITY) - e.gap(SWAP_SUBSPACE))


def _against_random(e: Evidence) -> Estimate:
    """Both with the complement left alone, the one state in which both were run."""
    return share_of_attraction(e, e.M(SWAP_RANDOM) - e.M(SWAP_SUBSPACE))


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


A5 = Assumption(
    "A5",
    "Leaving the model's usual manifold raises the error, the more the further one goes.",
    "M = g(δ) along baseline, swapped, with g increasing",
    (
        Check("g increases (farthest less identity)", damage.rise, low=0),
        Check("g does not fall over the arms' radii (as a share of α)", damage.near, low=-OF_ALPHA),
        Check("g does not fall in δ", lambda e: damage.steps(e, "delta"), low=-SHARE),
        Check(
            "g does not fall in hidden distance",
            lambda e: damage.steps(e, "delta_hidden"),
            low=-SHARE,
        ),
    ),
    PAPER_RULES,
)

A6_PRIME = Assumption(
    "A6'",
    "Nothing else affects the error.",
    "M depends only on α, δ and the three numbers N_h(s), N⊥(d′) and N(d′)",
    (
        Check(
            "the arm explains nothing more",
            lambda e: {arm: unexplained(e, arm) for arm in _controlled(e)},
            -OF_ALPHA,
            OF_ALPHA,
        ),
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
        unclear = Reason(Untestable.DENOMINATOR_NOT_POSITIVE, name="the gap under identity")
        return {"all": Mean(np.nan, problem=unclear)}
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
        Check("ε = 0", lambda e: e.ratio(floor(e), 1 - attraction(e), "1 − α"), high=SMALL),
        Check("ε is small beside α", lambda e: share_of_attraction(e, floor(e)), high=OF_ALPHA),
        Check("c = 1", _ceiling, low=1 - SMALL),
        Check("the gap shrinks as 1 − Δ", _gap_shrinks, -SHARE, SHARE),
        Check(
            "β_s + β_d = 1",
            lambda e: e.mean(subject_effect(e) + attraction(e)),
            1 - SHARE,
            1 + SHARE,
        ),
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
